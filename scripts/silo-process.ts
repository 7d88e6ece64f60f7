// A silo in a process of its own, for the tests, the chaos run and the benchmark.

import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { startSilo, type SiloOptions } from 'gpu-actors';

type PlainOptions = Omit<SiloOptions, 'actors'>;

/** For the program in that process. It stops the silo when its parent asks, and ends if its parent does. */
export async function hostForParent(actors: SiloOptions['actors']): Promise<void> {
  process.on('disconnect', () => process.exit());
  const log = (_: object, message: string): void => console.error(new Date().toISOString(), process.pid, message);
  const logger = process.env.GPU_ACTORS_TEST_LOG ? { debug: log, info: log, warn: log, error: log } : undefined;
  const silo = await startSilo({ actors, logger, ...(JSON.parse(process.argv[2]) as PlainOptions) });
  process.once('message', () => void silo.stop().then(() => process.disconnect()));
  process.send!('ready');
}

export class SiloProcess {
  /** Settles once the silo has started, and rejects if the process ends first. */
  readonly ready: Promise<void>;
  readonly #child: ChildProcess;
  readonly #exit: Promise<unknown[]>;
  #isDoomed = false;

  constructor(program: string, options: PlainOptions) {
    this.#child = fork(program, [JSON.stringify(options)], { execArgv: [] });
    this.#exit = once(this.#child, 'exit');
    const ended = this.#exit.then(([status, signal]) =>
      Promise.reject(new Error(`A silo ended with ${signal ?? `status ${status}`}.`)),
    );
    this.ready = Promise.race([once(this.#child, 'message').then(() => {}), ended]);
    this.ready.catch(() => {});
  }

  get pid(): number {
    return this.#child.pid!;
  }

  /** The signal or status with which it has ended, if it was not told to. */
  get crash(): string | undefined {
    const { exitCode, signalCode } = this.#child;
    return this.#isDoomed ? undefined : (signalCode ?? (exitCode === null ? undefined : `status ${exitCode}`));
  }

  signal(signal: 'SIGSTOP' | 'SIGCONT'): void {
    this.#child.kill(signal);
  }

  async kill(): Promise<void> {
    this.#isDoomed = true;
    this.#child.kill('SIGKILL');
    await this.#exit;
  }

  async stop(): Promise<void> {
    await this.ready;
    this.#isDoomed = true;
    this.#child.send('stop');
    const [status] = await this.#exit;
    if (status !== 0) throw new Error(`A silo that was stopped ended with status ${status}.`);
  }
}
