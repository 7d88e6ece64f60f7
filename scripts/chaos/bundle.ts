import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { ROOT } from '../tools.js';

/** Builds a program and the library into one file, which starts several times sooner than their sources would. */
export async function bundle(entry: string): Promise<{ path: string } & Disposable> {
  // Inside the project, so that it finds the dependencies.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(ROOT, '.cache', 'bundle-'));
  const path = join(folder, 'main.mjs');
  await build({
    absWorkingDir: ROOT,
    entryPoints: [entry],
    outfile: path,
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target: 'node20',
  });
  return { path, [Symbol.dispose]: () => rmSync(folder, { recursive: true }) };
}
