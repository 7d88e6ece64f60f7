// What the paths of single calls, to actors and to grains, do to stay fast.

export type Settle = (value: unknown) => void;
export const ignore: Settle = () => {};

/** How to settle the promise that `pendingPromise` made last. */
export const latest = { resolve: ignore, reject: ignore };

function capture(resolve: Settle, reject: Settle): void {
  latest.resolve = resolve;
  latest.reject = reject;
}

/** One executor serves every call, since a closure for each would be a large part of a call's cost. */
export const pendingPromise = (): Promise<unknown> => new Promise(capture);

const specimens = new WeakMap<object, object>();

/** A full collection that finds no instance of a class makes V8 discard all the optimised code that knows its shape. */
export const keepShapeOf = (specimen: object): void => void specimens.set(specimen.constructor, specimen);

/**
 * The value of an expression, in which `scope`'s names are constants, or nothing where Node may not generate code. V8
 * shares what it learns of a function among all its closures, so only code of its own stays fast among many types.
 */
export function evaluated<T>(expression: string, scope: Record<string, unknown>): T | undefined {
  try {
    return new Function('scope', `const { ${Object.keys(scope).join()} } = scope; return ${expression};`)(scope) as T;
  } catch (error) {
    if (error instanceof EvalError) return undefined;
    throw error;
  }
}
