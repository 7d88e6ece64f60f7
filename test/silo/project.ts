import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { afterAll, beforeAll } from 'vitest';

const ROOT = join(import.meta.dirname, '../..');

/** A user's project in a temporary folder, with the library built from source and installed in both module formats. */
export function temporaryProject() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'silo-')));
  const write = (name, text) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  };

  beforeAll(() => {
    const library = join(folder, 'node_modules/gpu-actors');
    write('package.json', '{}');
    write(
      'node_modules/gpu-actors/package.json',
      JSON.stringify({ exports: { import: './index.mjs', require: './index.cjs' } }),
    );
    symlinkSync(join(ROOT, 'node_modules'), join(library, 'node_modules'), 'junction');
    const options = {
      entryPoints: [join(ROOT, 'src/index.ts')],
      bundle: true,
      packages: 'external',
      platform: 'node',
      target: 'node20',
    };
    buildSync({ ...options, format: 'esm', outfile: join(library, 'index.mjs') });
    buildSync({
      ...options,
      format: 'cjs',
      define: { 'import.meta.url': '__filename' },
      outfile: join(library, 'index.cjs'),
    });
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  /** Runs Node there, in a process that has to end by itself, and gives what it printed. */
  const run = async (...args) =>
    (await promisify(execFile)(process.execPath, args, { cwd: folder, timeout: 100_000 })).stdout;
  return { folder, write, run };
}
