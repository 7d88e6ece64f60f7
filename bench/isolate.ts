// Each row runs in a plain Node process of its own, so it inherits no JIT state, no garbage and no loader.
import { spawnSync } from 'node:child_process';
import { basename, join, relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { ROOT } from '../scripts/tools.js';
import type { Outcome } from './measure.js';
import type { Row, Setting } from './row.js';
import { ROWS } from './rows/index.js';

const ROW_LIMIT_MS = 600_000;

/** Builds `bench/programs` into `programs`. They import the package from `dist`, and hold none of it. */
export async function buildPrograms(dist: string, programs: string): Promise<void> {
  const builtPackage: Plugin = {
    name: 'built-package',
    setup({ onResolve }) {
      const built = (file: string) => ({ path: pathToFileURL(join(dist, file)).href, external: true });
      onResolve({ filter: /^gpu-actors$/ }, () => built('index.js'));
      onResolve({ filter: /^gpu-actors\// }, ({ path }) => built(`${basename(path)}/index.js`));
      onResolve({ filter: /^(\.\.\/)+src\// }, ({ resolveDir, path }) =>
        built(relative(join(ROOT, 'src'), resolve(resolveDir, path))),
      );
    },
  };
  await build({
    absWorkingDir: ROOT,
    entryPoints: ['bench/programs/*'],
    outdir: programs,
    outExtension: { '.js': '.mjs' },
    loader: { '.cu': 'copy' },
    plugins: [builtPackage],
    bundle: true,
    // It keeps a dynamic import of the package from becoming a static one, which would run before the clock starts.
    splitting: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target: 'node20',
  });
}

export function measureInChild(row: Row, { sizes, programs }: Pick<Setting, 'sizes' | 'programs'>): Outcome {
  const args = ['--expose-gc', join(programs, 'one-row.mjs'), String(ROWS.indexOf(row)), JSON.stringify(sizes)];
  const { error, status, signal, stdout, stderr } = spawnSync(process.execPath, args, {
    encoding: 'utf8',
    timeout: ROW_LIMIT_MS,
  });
  if (status === 0) return JSON.parse(stdout);
  const ending = error?.message ?? `The process ended with ${signal ?? `status ${status}`}.`;
  return { verdict: 'failed', reason: `${ending}\n${stderr ?? ''}`.trim() };
}
