import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { expect, test } from 'vitest';

/** Runs a script, bundled and minified, in a process that has to end by itself. Gives what it printed. */
async function runScript(script, env = {}, limit = 'unlimited') {
  const contents = `
    import { openCpu } from '../../../src/device/cpu/backend.js';
    import { affine } from '../../compiler/emit/wasm/build.js';
    const cpu = openCpu({ threads: 2 });
    const [queue, program, { address, bytes }] = [cpu.createQueue(), cpu.load(affine()), cpu.allocateHost(4)];
    ${script}`;
  const stdin = { contents, resolveDir: fileURLToPath(new URL('.', import.meta.url)) };
  const options = { bundle: true, minify: true, keepNames: true, platform: 'node', format: 'esm', write: false };
  const running = promisify(execFile)(
    '/bin/sh',
    ['-c', `ulimit -v ${limit}; exec "$0" --input-type=module`, process.execPath],
    { env, timeout: 60_000 },
  );
  running.child.stdin.end(buildSync({ stdin, ...options }).outputFiles[0].text);
  const { stdout, stderr } = await running;
  expect(stderr).toBe('');
  return stdout.trim();
}

test.each([{}, { NODE_OPTIONS: '--input-type=module' }])('a process ends once it is idle, with %j', async (env) => {
  const script = `
    for (let count = 0; count < 200; count++) {
      queue.launch(program, 1, [address, 1, 1]);
      await queue.finished();
    }
    console.log(bytes[0]);`;
  expect(await runScript(script, env)).toBe('200');
});

test('work that nobody waits for keeps a process alive', async () => {
  const script = `
    for (let count = 0; count < 200; count++) queue.launch(program, 1, [address, 1, 1]);
    process.on('exit', () => console.log(bytes[0]));`;
  expect(await runScript(script)).toBe('200');
});

test('a process hears of a trap, and then ends', async () => {
  const script = `
    queue.launch(program, 1, [2 ** 32 - 64, 1, 1]);
    await queue.finished().catch((error) => console.log(error.code));`;
  expect(await runScript(script)).toBe('DEVICE_ERROR');
});

test('under a limit on virtual memory it names the one that it needs, and works with that', async () => {
  const script = `
    queue.launch(program, 2, [address, 1, 1]);
    await queue.finished();
    console.log('works');`;
  const { stderr, code } = await runScript(script, {}, '11500000').catch((error) => error);
  expect([code, stderr]).toEqual([1, expect.stringContaining('OUT_OF_MEMORY')]);
  const needed = Number(/ulimit -v (\d+)/.exec(stderr)[1]);
  // What the process itself has reserved by then differs a little from run to run.
  expect(await runScript(script, {}, String(needed + 140_000))).toBe('works');
});
