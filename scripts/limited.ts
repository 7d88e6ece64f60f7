import { spawn } from 'node:child_process';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface Limits {
  readonly limitMs: number;
  /** Added to this process's environment. */
  readonly variables?: Readonly<Record<string, string>>;
  readonly cwd?: string;
}

export interface Ending {
  /** Why it did not succeed, as a sentence. */
  readonly problem?: string;
  readonly status?: number;
  readonly timedOut: boolean;
  readonly stdout: string;
  readonly stderr: string;
}

/** Runs a program, and kills all that it started when it ends or its time is up. It never rejects. */
export function runLimited(
  [program, ...args]: readonly string[],
  { limitMs, variables, cwd }: Limits,
): Promise<Ending> {
  const hasGroups = process.platform !== 'win32';
  const env = { ...process.env, ...variables };
  const child = spawn(program, args, { cwd, env, detached: hasGroups, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const)
    child[name].setEncoding('utf8').on('data', (text: string) => (output[name] += text));

  function kill(): void {
    try {
      if (child.pid) process.kill(hasGroups ? -child.pid : child.pid, 'SIGKILL');
    } catch {
      // Nothing was left of it.
    }
  }
  // A group of its own does not hear the terminal's Ctrl-C.
  function passOn(signal: NodeJS.Signals): void {
    kill();
    process.kill(process.pid, signal);
  }
  for (const signal of SIGNALS) process.once(signal, passOn);

  return new Promise((resolve) => {
    function end(ending: Partial<Ending>): void {
      clearTimeout(timer);
      for (const signal of SIGNALS) process.off(signal, passOn);
      resolve({ timedOut: false, ...output, ...ending });
    }
    // It does not wait for the exit, since a process that is stuck in a driver can outlast SIGKILL.
    const timer = setTimeout(() => {
      kill();
      child.stdout.destroy();
      child.stderr.destroy();
      child.unref();
      end({ timedOut: true, problem: `It was stopped at its limit of ${Number((limitMs / 1e3).toFixed(1))} s.` });
    }, limitMs);
    child.on('error', (error) => end({ problem: `It could not start: ${error.message}.` }));
    child.on('exit', kill);
    child.on('close', (status, signal) => {
      const problem = status === 0 ? undefined : `The process ended with ${signal ?? `status ${status}`}.`;
      end({ status: status ?? undefined, problem });
    });
  });
}

/** The problem, and the end of what the program said about it. */
export const explain = ({ problem, stderr }: Ending): string =>
  [problem, ...stderr.trim().split('\n').slice(-30)].join('\n').trim();
