import { isDeepStrictEqual, types } from 'node:util';
import type { DeviceFunction } from '../../schema/actor.js';
import { getOrAdd } from '../maps.js';
import { isDeclaration } from './locate.js';
import { hasOrdinaryMethod } from './ordinary.js';
import { stubContentsOf } from './portable/stubs.js';
import { hidesUninitialised, scopesOf, scopeWith, throwsReferenceError, type Scope } from './scopes.js';

const UNSTABLE = Symbol('unstable');
const COPY = Symbol('copy');
const DECLARED = Symbol('declared');
/** A longer array is not copied. It is over every limit, and so is refused wherever its length matters. */
const MAX_COPIED_LENGTH = 1 << 26;
const MAX_COMPARED_DEPTH = 4;

const constantScopes = new WeakMap<object, Scope[]>();

/** The scopes of each function, as they were when it was first asked about. */
export type ScopeCopies = Map<object, Scope[]>;

/** The values that functions capture. Each variable, field and element is read once, so all kernels see the same. */
export class Captures {
  readonly #scopes: ScopeCopies;
  readonly #variables = new Map<object, Map<string, unknown>>();
  readonly #known = new Map<unknown, Map<PropertyKey, unknown>>();
  readonly #originals = new Map<object, object>();

  constructor(scopes: ScopeCopies = new Map()) {
    this.#scopes = scopes;
  }

  /**
   * Says that a function is the library's own, whose variables never change. Reading scopes through the inspector is
   * slow, so those of such a function are read once in a process.
   */
  assumeConstant(fn: object): void {
    getOrAdd(this.#scopes, fn, () => getOrAdd(constantScopes, fn, () => scopesOf(fn)));
  }

  /** Calls `find` the first time that it is asked about an object and a key, and remembers the result. */
  once<T>(object: unknown, key: PropertyKey, find: () => T): T {
    const known = getOrAdd(this.#known, object, () => new Map());
    return getOrAdd(known, key, find) as T;
  }

  /** Reads a field. A plain array is returned as a copy, so that its length is fixed too. */
  read(object: unknown, key: string | number): unknown {
    const value = this.once(object, key, () => (object as Record<string, unknown>)[key]);
    if (!Array.isArray(value) || value.length > MAX_COPIED_LENGTH) return value;
    return this.once(value, COPY, () => {
      const copy = copyOf(value);
      this.#originals.set(copy, value);
      return copy;
    });
  }

  /** The array of which `read` gave this copy. Any other object is its own original. */
  originalOf(object: object): object {
    return this.#originals.get(object) ?? object;
  }

  /** Whether a field gives different data on two reads in a row, as a getter that counts does. */
  isUnstable(object: unknown, key: string): boolean {
    const read = (): unknown => (object as Record<string, unknown>)[key];
    const known = this.once(object, UNSTABLE, () => new Map<string, boolean>());
    return getOrAdd(known, key, () => differ(this.once(object, key, read), read()));
  }

  /** The same for a free variable that has a value. Only a global can have a getter. */
  isUnstableVariable(fn: object, name: string): boolean {
    return this.isUnstable(this.#scopeWith(fn, name), name);
  }

  /** Whether a free variable for which `lookup` gave `undefined` has a declaration that has not run yet. */
  isUninitialised(fn: object, name: string): boolean {
    const scope = this.#scopeWith(fn, name)!;
    if (throwsReferenceError(() => this.read(scope, name))) return true;
    if (scope === this.#scopes.get(fn)!.at(-1)) return false;
    // No variable's name has a space.
    return this.once(scope, `${name} is uninitialised`, () => hidesUninitialised(fn, name));
  }

  /**
   * The value of a free variable of `fn`, or undefined if no scope declares it. A `const`, `let` or `class` whose
   * declaration has not run yet has the value `undefined`.
   */
  lookup(fn: object, name: string): { value: unknown } | undefined {
    const scope = this.#scopeWith(fn, name);
    if (!scope) return undefined;
    const value = this.#readVariable(scope, name);
    getOrAdd(this.#variables, fn, () => new Map()).set(name, value);
    return { value };
  }

  /**
   * What a function's own name means inside it, or undefined if that cannot be found out. The name of a function
   * expression always means the function. That of a declaration is a variable around it, which may have been assigned.
   */
  lookupOwnName(fn: DeviceFunction, name: string): { value: unknown } | undefined {
    const scope = this.#scopeWith(fn, name);
    if (!scope || this.#readVariable(scope, name) === fn) return { value: fn };
    // A stub has such a variable only if its sender found the function to be a declaration.
    const declared = stubContentsOf(fn) ? true : this.once(fn, DECLARED, () => isDeclaration(fn));
    if (declared === undefined) return undefined;
    return declared ? this.lookup(fn, name) : { value: fn };
  }

  /** The free variables of `fn` that have been looked up. */
  variablesRead(fn: object): [string, unknown][] {
    return [...(this.#variables.get(fn) ?? [])];
  }

  fieldsRead(object: object): [string, unknown][] {
    const keys = [...(this.#known.get(object)?.keys() ?? [])].filter((key) => typeof key !== 'symbol');
    return keys.map((key) => [String(key), this.read(object, key)]);
  }

  /** The objects for which `once` has been called with this key. */
  askedAbout(key: symbol): unknown[] {
    return [...this.#known].filter(([, known]) => known.has(key)).map(([object]) => object);
  }

  #scopeWith(fn: object, name: string): Scope | undefined {
    if (!this.#scopes.has(fn)) this.#scopes.set(fn, scopesOf(fn));
    return scopeWith(this.#scopes.get(fn)!, name);
  }

  #readVariable(scope: Scope, name: string): unknown {
    return throwsReferenceError(() => this.read(scope, name)) ? undefined : this.read(scope, name);
  }
}

/** Compares two results of a getter by their data, to a limited depth, since it may make a new object each time. */
function differ(a: unknown, b: unknown, depth = 0): boolean {
  if (Object.is(a, b)) return false;
  if (Object(a) !== a || Object(b) !== b) return true;
  if (ArrayBuffer.isView(a) || types.isDate(a)) return !isDeepStrictEqual(a, b);
  const [first, second] = [a, b] as Record<string, unknown>[];
  const names = new Set(depth < MAX_COMPARED_DEPTH ? [...Object.keys(first), ...Object.keys(second)] : []);
  return [...names].some((name) => differ(first[name], second[name], depth + 1));
}

/** Copies an array's elements and holes into an ordinary array, without calling any code of a subclass. */
function copyOf(array: unknown[]): unknown[] {
  if (hasOrdinaryMethod(array, 'slice')) return array.slice();
  const copy = new Array<unknown>(array.length);
  for (let i = 0; i < copy.length; i++) if (i in array) copy[i] = array[i];
  return copy;
}
