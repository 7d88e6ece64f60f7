// Where this package's code is running from, and so where its dependencies are. A bundler drops `import.meta.url`, or
// fixes it at the path on the machine that built the bundle, so the place is read from the call stack.

import Module from 'node:module';
import { basename, isAbsolute, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { runInNewContext } from 'node:vm';

/** It reads the stack in a context of its own, since the program may have frozen `Error` or changed how it writes stacks. */
const FILES_ON_STACK = `
  Error.stackTraceLimit = 10;
  Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName() ?? '');
  new Error().stack`;

const filesOnStack = (): string[] =>
  (runInNewContext(FILES_ON_STACK) as string[])
    .map((name) => (name.startsWith('file:') ? fileURLToPath(name) : name))
    .filter(isAbsolute);

/** The package's own file, or the bundle that holds it. Code that is in no file counts as in the working directory. */
export const RUNNING_FILE = filesOnStack()[0] ?? resolve('[eval]');

/** The package's own build has this code under this file's name, or in the files that it joins. */
export const IS_BUNDLED = !/^(installation|joined(-\w+)?)\.[jt]s$/.test(basename(RUNNING_FILE));

/** A `require` that bundlers leave alone. webpack would follow one that was made by the function's own name. */
export const requireAtRunTime = Reflect.get(Module, 'createRequire')(RUNNING_FILE);

let borrowers = 0;

/**
 * Imports a module that depends on CommonJS packages. In an ES module that esbuild has bundled, those find Node's own
 * modules only through a global `require`, so there is one while they load.
 */
export async function importWithRequire<T>(load: () => Promise<T>): Promise<T> {
  if (!IS_BUNDLED || ('require' in globalThis && borrowers === 0)) return load();
  if (borrowers++ === 0) Object.assign(globalThis, { require: requireAtRunTime });
  return load().finally(() => --borrowers === 0 && Reflect.deleteProperty(globalThis, 'require'));
}
