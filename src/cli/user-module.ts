import { Console } from 'node:console';
import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { definitionOf } from '../device/kernel-definition.js';
import type { Kernel } from '../device/kernel-types.js';
import { Grain, type GrainClass } from '../grains/types.js';
import type { Catalog } from '../kernels/catalog/types.js';
import { behaviourOf } from '../schema/actor.js';
import type { Contract, Implementation } from '../schema/actor-types.js';

/** What a user's module exports, each thing once. */
export interface UserModule {
  readonly actors: Implementation<Contract>[];
  readonly grains: GrainClass[];
  readonly kernels: { readonly name: string; readonly kernel: Kernel<unknown> }[];
}

const TYPESCRIPT = /\.[cm]?tsx?$/;
/** What Node throws when it cannot strip types, or meets TypeScript that stripping alone does not run. */
const NEEDS_LOADER = ['ERR_UNKNOWN_FILE_EXTENSION', 'ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX'];
const AS_ES_MODULE = 'An ES module needs "type": "module" in its package.json, or a name that ends in .mjs or .mts.';

/** Runs a user's module, and sorts its exports. What it logs goes to stderr, which leaves stdout to the command. */
export async function loadModule(path: string): Promise<UserModule> {
  const stats = await stat(path).catch(() => undefined);
  if (!stats?.isFile()) throw invalidArgument(`${path} is not a file. Give the path of a module, with its extension.`);
  globalThis.console = new Console(process.stderr);
  const exported = (await importOrFail(path).catch((cause: unknown) => {
    throw cause instanceof GpuActorsError ? cause : cannotLoad(path, cause);
  })) as object;

  const names = namesIn(exported);
  const values = [...names.keys()];
  const [actors, kernels] = [behaviourOf, definitionOf].map((read) => values.filter((value) => passes(read, value)));
  const grains = hostedAmong(values.filter(isGrainClass));
  const foreign = values.find((value) => looksDeclared(value) && !actors.includes(value) && !kernels.includes(value));
  if (foreign) {
    throw invalidArgument(
      `${names.get(foreign)} in ${path} was made by another copy of gpu-actors than this command's. ` +
        `Run npx gpu-actors in its project, on an ES module that does not bundle the library. ${AS_ES_MODULE}`,
    );
  }
  if (actors.length + grains.length + kernels.length === 0) {
    throw invalidArgument(
      `${path} exports no actor, grain or kernel. Export the results of Type.implement() and kernel(), and grain classes.`,
    );
  }
  return {
    actors: actors as UserModule['actors'],
    grains,
    kernels: kernels.map((kernel) => ({ name: names.get(kernel)!, kernel: kernel as Kernel<unknown> })),
  };
}

/** Imports a module. It rejects if the module awaits what can never settle, where Node would silently exit. */
function importOrFail(path: string): Promise<unknown> {
  return new Promise((settle, reject) => {
    const onIdle = (): void => reject(new Error('it awaits a promise that never settles'));
    process.once('beforeExit', onIdle);
    void import(pathToFileURL(resolve(path)).href)
      .then(settle, reject)
      .finally(() => process.off('beforeExit', onIdle));
  });
}

function cannotLoad(path: string, cause: unknown): GpuActorsError {
  const { code = '' } = Object(cause) as NodeJS.ErrnoException;
  // Where Node strips no types, it takes a file that is outside any ES package for JavaScript.
  const lacksFile = code === 'ERR_MODULE_NOT_FOUND' && !String(cause).includes('Cannot find package');
  const needsLoader =
    TYPESCRIPT.test(path) && (NEEDS_LOADER.includes(code) || lacksFile || cause instanceof SyntaxError);
  const remedy = needsLoader
    ? 'Node strips types itself from 22.18, if imports name .ts files. Otherwise install tsx and set ' +
      `NODE_OPTIONS='--import tsx', or give the compiled JavaScript. ${AS_ES_MODULE}`
    : `Mend it until \`node ${path}\` runs.`;
  return new GpuActorsError('INVALID_ARGUMENT', `${path} cannot be loaded (${String(cause)}). ${remedy}`, { cause });
}

/** Names each exported value, and each one in an exported array, catalog or default object. The first name wins. */
function namesIn(exported: object): Map<unknown, string> {
  const names = new Map<unknown, string>();
  // The list grows while it is read, so a direct export names a value before any array that holds it does.
  const entries: [string, unknown][] = Object.entries(exported).sort(
    ([a], [b]) => +(a === 'default') - +(b === 'default'),
  );
  for (const [name, value] of entries) {
    if (Object(value) !== value || names.has(value)) continue;
    names.set(value, name);
    if (Array.isArray(value))
      value.forEach((item, i) => Object(item) === item && entries.push([`${name}[${i}]`, item]));
    else if (isCatalog(value)) for (const entry of value.list()) entries.push([entry.name, entry.kernel]);
    else if (name === 'default' && !looksDeclared(value)) entries.push(...Object.entries(value as object));
  }
  return names;
}

function passes(read: (value: unknown) => unknown, value: unknown): boolean {
  try {
    return Boolean(read(value));
  } catch {
    return false;
  }
}

const isCatalog = (value: unknown): value is Catalog => Object.keys(value as object).join() === 'register,has,get,list';

/** Whether a value has the form of an implementation or a kernel, from any copy of the library. */
const looksDeclared = (value: unknown): boolean =>
  Object.isFrozen(value) && ['type,handlers', 'params'].includes(Object.keys(value as object).join());

const isGrainClass = (value: unknown): value is GrainClass =>
  typeof value === 'function' && value.prototype instanceof Grain;

/** The grain classes to host. A base class is left out unless it has an id that its subclasses do not use. */
const hostedAmong = (classes: GrainClass[]): GrainClass[] =>
  classes.filter(
    (base) => !classes.some((each) => each.prototype instanceof base && (!base.id || each.id === base.id)),
  );
