// Node takes longer to find and link hundreds of modules than to run them. So the build joins those that every program
// loads, and leaves in each one's place a file that exports the same names from the joined code.
import { cpSync, rmSync } from 'node:fs';
import { isAbsolute, join, relative, resolve } from 'node:path';
import { rolldown, type InputOptions } from 'rolldown';

/** These, and all that they import other than on demand, are loaded before the first reply on the CPU. */
const ROOTS = ['index.js', 'device/cpu/provider.js', 'engine/cpu/executor.js'];

/**
 * Each has the modules that match, and all that they import which no earlier one has. There are several because the
 * inspector copies every variable of a file for each function in it that is compiled for a device.
 */
const CHUNKS = [
  {
    name: 'joined-compiler',
    test: /[\\/](base[\\/]disposal|compiler[\\/](compile|front[\\/]kernel|emit[\\/]wasm))\.js$/,
  },
  { name: 'joined-engine', test: /[\\/]engine[\\/](actor-engine|cpu[\\/]executor)\.js$/ },
  { name: 'joined' },
];

/** Replaces the folder `to` with the compiled modules in `from`, and joins those that every program loads. */
export async function joinModules(from: string, to: string): Promise<void> {
  const pathOf = (file: string): string => relative(from, file).replaceAll('\\', '/');
  const options: InputOptions = {
    cwd: from,
    platform: 'node',
    tsconfig: false,
    makeAbsoluteExternalsRelative: false,
    // The compiler reads the library's own device code from the result, so that has to stay as it was written.
    treeshake: false,
    optimization: { inlineConst: false },
    plugins: [
      {
        name: 'leave-out',
        resolveId(id, importer, { kind }) {
          if (!id.startsWith('.')) return isAbsolute(id) ? null : false;
          return kind === 'dynamic-import' ? { id: `./${pathOf(resolve(importer!, '..', id))}`, external: true } : null;
        },
      },
    ],
  };
  const { output } = await (await rolldown({ ...options, input: ROOTS.map((root) => join(from, root)) })).generate();
  const found = output.flatMap((chunk) => (chunk.type === 'chunk' ? chunk.moduleIds : [])).filter(isAbsolute);
  // The index goes first, since what it imports first has to run first.
  const modules = [join(from, ROOTS[0]), ...found.sort()];
  const input = Object.fromEntries(modules.map((file) => [pathOf(file).slice(0, -'.js'.length), file]));

  rmSync(to, { recursive: true, force: true });
  cpSync(from, to, { recursive: true, filter: (path) => !path.endsWith('.tsbuildinfo') });
  const joined = await rolldown({ ...options, input });
  await joined.write({
    dir: to,
    chunkFileNames: '[name].js',
    codeSplitting: { groups: CHUNKS },
    comments: false,
    minify: false,
    minifyInternalExports: false,
  });
}
