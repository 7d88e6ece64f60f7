// Each row runs in a plain Node process of its own, so it inherits no JIT state, no garbage and no loader.
import { basename, join, relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { explain, runLimited, type Ending, type Limits } from '../scripts/limited.js';
import { ROOT } from '../scripts/tools.js';
import type { Outcome } from './measure.js';
import type { Row, Setting } from './row.js';
import { ROWS } from './rows/index.js';

export const DIST = join(ROOT, 'dist');
export const PROGRAMS = join(ROOT, '.cache', 'bench');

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
    loader: { '.cu': 'copy', '.py': 'copy' },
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

/** Runs one of the built programs. Its arguments are given to it as JSON. */
export function runProgram(programs: string, name: string, args: readonly unknown[], limits: Limits): Promise<Ending> {
  const file = join(programs, `${name}.mjs`);
  return runLimited([process.execPath, '--expose-gc', file, ...args.map((arg) => JSON.stringify(arg))], limits);
}

export async function measureInChild(
  row: Row,
  { sizes, programs }: Pick<Setting, 'sizes' | 'programs'>,
  limitMs = ROW_LIMIT_MS,
): Promise<Outcome> {
  const ending = await runProgram(programs, 'one-row', [ROWS.indexOf(row), sizes], { limitMs });
  return ending.problem ? { verdict: 'failed', reason: explain(ending) } : JSON.parse(ending.stdout);
}
