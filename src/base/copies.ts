// What copies of this package in one process share, so that each accepts what another has declared. A program has two
// if it both imports and requires the package, or if a dependency brings its own.

/** Raise it when a shared value changes its form or its meaning. Copies with different numbers share nothing. */
const FORMAT = 1;

const globals = globalThis as Record<symbol, Map<string, unknown> | undefined>;
const values = (globals[Symbol.for(`gpu-actors.shared.${FORMAT}`)] ??= new Map());

/** The value of this name that the first copy offered. */
export function shared<T>(name: string, offered: T): T {
  if (!values.has(name)) values.set(name, offered);
  return values.get(name) as T;
}

/** Makes `instanceof type` true for instances of any copy's class of this name. Subclasses keep the ordinary test. */
export function shareClass(name: string, type: abstract new (...args: never[]) => object): void {
  const brand = Symbol.for(`gpu-actors.${name}`);
  Object.defineProperty(type.prototype, brand, { value: true });
  function hasInstance(this: unknown, value: unknown): boolean {
    if (this !== type) return Function.prototype[Symbol.hasInstance].call(this, value);
    return Object(value) === value && brand in Object(Object.getPrototypeOf(value));
  }
  Object.defineProperty(type, Symbol.hasInstance, { value: hasInstance });
}

const functionNames = shared('function names', new WeakMap<object, string>());
const ownFunctions = new Map<string | undefined, unknown>();

/** Names functions that are recognised by identity, for `ownCopyOf`. */
export function shareFunctions(functions: Record<string, object>): void {
  for (const [name, fn] of Object.entries(functions)) {
    functionNames.set(fn, name);
    ownFunctions.set(name, fn);
  }
}

/** This copy's version of a function that any copy has shared. Any other value is itself. */
export const ownCopyOf = <T>(value: T): T => (ownFunctions.get(functionNames.get(value as object)) ?? value) as T;
