// Runs the library and the simulated driver as Node's own ES modules. vitest.config.js loads it.
// vitest's module runner makes each use of an import a call of a getter, and sends every module to every process.
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build } from 'esbuild';
import type { Plugin } from 'vitest/config';
import { ROOT } from '../../scripts/tools.ts';

const FOLDER = '.cache/native';

/** These are built. All that they import must be among them, and `vi.mock` does not reach their imports. */
const NATIVE = [
  // The entry points are left to the runner, so that test/cluster/use-cluster.ts can mock what they call.
  /^src\/(?!index\.ts|start-silo\.ts|cli\/|extras\/)/,
  /^test\/support\/(ptx\/|cuda\/(?!fixtures)|(ptxas|sizes|left-out)\.ts)/,
  /^scripts\/tools\.ts/,
];

const SIMULATED_LIBRARY =
  "export const loadDriver = async () => (await import('../../../test/support/cuda/index.js')).loadDriver();\n";

const isNative = (file: string): boolean => file.endsWith('.ts') && NATIVE.some((pattern) => pattern.test(file));
const fromRoot = (path: string): string => relative(ROOT, path).replaceAll('\\', '/');
const builtFrom = (file: string): string => join(ROOT, FOLDER, file.replace(/\.ts$/, '.js'));
const changedAt = (path: string): number => statSync(path, { throwIfNoEntry: false })?.ctimeMs ?? 0;

const filesUnder = (folder: string): string[] =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' }).map((path) =>
    fromRoot(join(ROOT, folder, path)),
  );

/** Builds the files that have changed since their last build, with the simulated driver in place of NVIDIA's. */
async function buildChanged(): Promise<void> {
  const rulesChangedAt = changedAt(join(ROOT, 'test/support/native-modules.ts'));
  const hasChanged = (file: string) =>
    Math.max(changedAt(join(ROOT, file)), rulesChangedAt) >= changedAt(builtFrom(file));
  const entryPoints = ['src', 'test/support', 'scripts'].flatMap(filesUnder).filter(isNative).filter(hasChanged);
  if (entryPoints.length === 0) return;
  await build({
    absWorkingDir: ROOT,
    entryPoints,
    outbase: '.',
    outdir: FOLDER,
    target: 'node20',
    sourcemap: true,
    // A built file finds other files as its source would.
    define: { 'import.meta.url': 'urlOfSource' },
    banner: { js: `const urlOfSource = import.meta.url.replace('/${FOLDER}/', '/');` },
  });
  writeFileSync(builtFrom('src/device/cuda/library.ts'), SIMULATED_LIBRARY);
}

let built: Promise<void> | undefined;

/** Leads each import of such a file to its build, which vitest leaves to Node. */
export const nativeModules = (): Plugin => ({
  name: 'native-modules',
  enforce: 'pre',
  async config() {
    await (built ??= buildChanged());
    return { test: { server: { deps: { external: [new RegExp(`/${FOLDER}/`)] } } } };
  },
  async resolveId(source, importer, options) {
    const resolved = await this.resolve(source, importer, options);
    return resolved && isNative(fromRoot(resolved.id)) ? builtFrom(fromRoot(resolved.id)) : resolved;
  },
});
