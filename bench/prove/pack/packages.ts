// The npm packages that the kit needs, without the files that it does not.
import { cpSync, existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { ROOT } from '../../../scripts/tools.js';

const manifestOf = (folder: string) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

/** The library's own, and those that the GPU's tests and the benchmark import. */
export const PACKAGES = [
  ...Object.keys({ ...manifestOf(ROOT).dependencies, ...manifestOf(ROOT).optionalDependencies }),
  'uplot',
  'vitest',
  'fast-check',
  'esbuild',
  'tsx',
  'csv-parse',
  'nact',
];

/** Vite loads this only for style sheets, and it is 10 MB. */
const UNUSED_PACKAGE = /^lightningcss/;
/** Types, source maps, C sources, and add-ons for another C library or for one version of Node. */
const UNUSED_FILE = /\.(d\.[cm]?ts|map|c|cc|cpp|h|hh)$|musl|\.abi\d+\./;

/** Where Node would find a package from within `folder`. An optional one for another platform is not installed. */
function find(name: string, folder: string): string | undefined {
  const place = join(folder, 'node_modules', name);
  if (existsSync(place)) return place;
  return relative(ROOT, folder) === '' ? undefined : find(name, dirname(folder));
}

export function copyPackages(kit: string): void {
  // A set's loop also visits what is added during it.
  const folders = new Set(PACKAGES.map((name) => join(ROOT, 'node_modules', name)));
  for (const folder of folders) {
    const { dependencies, optionalDependencies } = manifestOf(folder);
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies })) {
      const found = !UNUSED_PACKAGE.test(name) && find(name, folder);
      if (found) folders.add(found);
    }
    const filter = (path: string) => !UNUSED_FILE.test(relative(ROOT, path));
    cpSync(folder, join(kit, relative(ROOT, folder)), { recursive: true, dereference: true, filter });
  }
}
