import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ROOT } from '../../../scripts/tools.js';

describe.runIf(process.platform === 'linux')('a process whose driver thread is stuck', () => {
  let folder;
  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), 'stuck-'));
    symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
    const [source, outfile] = [join(ROOT, 'src/device/library-thread.ts'), join(folder, 'thread.mjs')];
    buildSync({ entryPoints: [source], bundle: true, platform: 'node', format: 'esm', outfile });
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  async function runStuck(ending) {
    const script = `import { startThread } from './thread.mjs';
      const thread = startThread({ library: 'libc.so.6', prototypes: { sleep: 'uint sleep(uint)' } });
      await thread.sleep(0);
      void thread.sleep(200);
      ${ending}`;
    const options = { cwd: folder, timeout: 20_000, killSignal: 'SIGKILL' };
    return (await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], options)).stdout;
  }

  test.concurrent('can exit', () =>
    expect(runStuck('setTimeout(() => process.exit(3), 50);')).rejects.toMatchObject({ code: 3 }),
  );

  test.concurrent('ends by itself once the call has been given up', async () =>
    expect(await runStuck("thread.unref(); process.on('exit', () => console.log('last words'));")).toBe('last words\n'),
  );
});
