import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { ROOT } from '../../scripts/tools.js';

/** A user's project in a temporary folder, with these modules, and with the command and the library built from source. */
export function projectWith(modules = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'cli-')));
  const library = join(folder, 'node_modules/gpu-actors');

  beforeAll(() => {
    mkdirSync(library, { recursive: true });
    copyFileSync(join(ROOT, 'package.json'), join(library, 'package.json'));
    symlinkSync(join(ROOT, 'node_modules'), join(library, 'node_modules'), 'junction');
    buildSync({
      absWorkingDir: ROOT,
      entryPoints: ['src/index.ts', 'src/extras/grains/index.ts', 'src/extras/pipeline/index.ts', 'src/cli/main.ts'],
      outdir: join(library, 'dist'),
      bundle: true,
      splitting: true,
      packages: 'external',
      format: 'esm',
      platform: 'node',
      target: 'node20',
    });
    for (const [name, text] of Object.entries({ 'package.json': '{ "type": "module" }', ...modules }))
      writeFileSync(join(folder, name), text);
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  // In a run this short, V8's optimiser takes as much CPU time as the command itself.
  const argsOf = (args) => ['--no-opt', join(library, 'dist/cli/main.js'), ...args];
  const optionsOf = (env) => ({ cwd: folder, env: { ...process.env, GPU_ACTORS_DEVICE: 'cpu', ...env } });

  /** Runs the command to its end. */
  function cli(args, env = {}) {
    const limits = { timeout: 100_000, killSignal: 'SIGKILL', maxBuffer: 2 ** 28 };
    const ended = spawnSync(process.execPath, argsOf(args), { ...optionsOf(env), ...limits, encoding: 'utf8' });
    return { status: ended.status, stdout: ended.stdout, stderr: ended.stderr };
  }

  /** The same with `--json`, which has to be all that it prints. */
  function json(args, env = {}) {
    const { status, stdout } = cli([...args, '--json'], env);
    return { status, ...JSON.parse(stdout) };
  }

  /** Starts it, for as long as the test lasts at most. */
  function begin(args, env = {}) {
    const child = spawn(process.execPath, argsOf(args), optionsOf(env));
    onTestFinished(() => void child.kill('SIGKILL'));
    const running = { child, stdout: '', stderr: '', closed: once(child, 'close') };
    for (const name of ['stdout', 'stderr']) child[name].on('data', (text) => (running[name] += text));
    return running;
  }
  return { folder, cli, json, begin };
}
