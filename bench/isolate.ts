// Each row runs in a plain Node process of its own, so it inherits no JIT state, no garbage and no loader.
import { readdirSync, readFileSync } from 'node:fs';
import { join, parse, relative, resolve, sep } from 'node:path';
import { build, type Plugin } from 'esbuild';
import { explain, resultIn, runLimited, type Ending, type Limits } from '../scripts/limited.js';
import { ROOT } from '../scripts/tools.js';
import type { Outcome } from './measure.js';
import type { Row, Setting } from './row.js';
import { ROWS } from './rows/index.js';

export const DIST = join(ROOT, 'dist');
export const PROGRAMS = join(ROOT, '.cache', 'bench');

const ROW_LIMIT_MS = 600_000;

/**
 * Builds `bench/programs` into `programs`, with `others`, which gives more sources by the names that they get there. They
 * hold none of the package: they import it from `dist` by a relative path, so the two folders can be moved together.
 */
export async function buildPrograms(
  dist: string,
  programs: string,
  others: Record<string, string> = {},
): Promise<void> {
  const sources = readdirSync(join(ROOT, 'bench/programs')).map((file) => [parse(file).name, `bench/programs/${file}`]);
  const { exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const builtPackage: Plugin = {
    name: 'built-package',
    setup({ onResolve }) {
      const built = (file: string) => ({
        path: relative(programs, join(dist, file)).replaceAll(sep, '/'),
        external: true,
      });
      onResolve({ filter: /^gpu-actors(\/|$)/ }, ({ path }) =>
        built(relative('dist', exports[path.replace('gpu-actors', '.')].default)),
      );
      onResolve({ filter: /^(\.\.\/)+src\// }, ({ resolveDir, path }) =>
        built(relative(join(ROOT, 'src'), resolve(resolveDir, path))),
      );
    },
  };
  await build({
    absWorkingDir: ROOT,
    entryPoints: { ...Object.fromEntries(sources), ...others },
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
  limits: Limits = { limitMs: ROW_LIMIT_MS },
): Promise<Outcome> {
  const ending = await runProgram(programs, 'one-row', [ROWS.indexOf(row), sizes], limits);
  return ending.problem ? unfinished(ending) : resultIn(ending);
}

/** The verdict on a program that gave no result. Running out of time is no failure. */
export const unfinished = (ending: Ending) =>
  ({ verdict: ending.timedOut ? 'not measured' : 'failed', reason: explain(ending) }) as const;
