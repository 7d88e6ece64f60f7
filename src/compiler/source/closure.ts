import { Inspector } from './inspector.js';

/** A copy of one scope's variables, or the global object itself. */
type Scope = Record<string, unknown>;

/** What functions captured. It serves one compilation, since it reads each function's variables only once. */
export class Captures {
  readonly #scopes = new Map<object, Scope[]>();

  /**
   * The value of a free variable of `fn`, or nothing if no scope declares it. A `const`, `let` or `class` whose
   * declaration has not run yet has the value `undefined`: Node 20 cannot tell the two apart.
   */
  lookup(fn: object, name: string): { value: unknown } | undefined {
    let scopes = this.#scopes.get(fn);
    if (!scopes) this.#scopes.set(fn, (scopes = scopesOf(fn)));
    const global = scopes.at(-1);
    const scope = scopes.find((each) => (each === global ? name in each : Object.hasOwn(each, name)));
    if (!scope) return undefined;
    try {
      return { value: scope[name] };
    } catch (error) {
      // Later versions of Node throw for a variable that is not initialised. The error may be of another realm.
      if ((error as Error | undefined)?.name === 'ReferenceError') return { value: undefined };
      throw error;
    }
  }
}

/** Innermost first, and the global object last. Native and bound functions have none. */
function scopesOf(fn: object): Scope[] {
  return Inspector.with((inspector) => {
    const list = inspector.internalProperty(fn, '[[Scopes]]');
    if (!list) return [];
    return Array.from(inspector.resolve(list) as ArrayLike<{ object: Scope }>, (scope) => scope.object);
  });
}
