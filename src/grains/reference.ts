import { inspect } from 'node:util';
import type { GrainPort } from '../actors/client.js';
import { describe } from '../base/describe.js';
import { GpuActorsError } from '../base/errors.js';
import { requireGrainClass } from './checks.js';
import type { GrainScope } from './grain-scope.js';
import { refuse, type Origin } from './sender.js';
import type { GrainCallOptions } from './types.js';

// Symbols, because every name on a reference is a grain's method.
export const TYPE_ID = Symbol('grain');
export const KEY = Symbol('key');
export const OPTIONS = Symbol('options');
export const ORIGIN = Symbol('origin');

/**
 * The base class of references to grains. Each grain type has a subclass with its methods. The options and the origin
 * lead to callers' request contexts, so they are private fields, which nothing that prints or walks an object finds.
 */
export class GrainReference {
  declare readonly [TYPE_ID]: string;
  declare readonly [KEY]: unknown;
  readonly #options: GrainCallOptions | undefined;
  readonly #origin: Origin | undefined;

  constructor(key: unknown, options: GrainCallOptions | undefined, origin: Origin | undefined) {
    // Converted here rather than at each call. An invalid key is kept, so that its calls reject and `get` does not throw.
    this[KEY] = Number.isFinite(key) ? String(key) : key;
    this.#options = options;
    this.#origin = origin;
  }

  get [OPTIONS](): GrainCallOptions | undefined {
    return this.#options;
  }

  get [ORIGIN](): Origin | undefined {
    return this.#origin;
  }

  [inspect.custom](): string {
    const key = this[KEY];
    return `${this[TYPE_ID]}(${typeof key === 'string' ? inspect(key) : describe(key)})`;
  }

  /** Without it, a logger that writes JSON would call a method of this name on any grain whose class is not known here. */
  toJSON(): { grain: string; key: unknown } {
    return { grain: this[TYPE_ID], key: this[KEY] };
  }
}

/** Turns a blank object, which other values already point to, into a reference. */
export function makeReference(blank: object, type: ReferenceClass, key: unknown, origin: Origin | undefined): void {
  Object.defineProperties(blank, {
    [KEY]: { value: key, enumerable: true },
    [OPTIONS]: { value: undefined },
    [ORIGIN]: { value: origin },
  });
  Object.setPrototypeOf(blank, type.prototype);
}

export type ReferenceClass = typeof GrainReference;

/** Copies a reference for a new holder, without the options that the old holder set. */
export const copyReference = (reference: GrainReference, holder: Origin | undefined): GrainReference =>
  new (reference.constructor as ReferenceClass)(reference[KEY], undefined, holder);

/** A reference class for a grain type whose methods are not known here, so any name is one. `call` throws to refuse. */
export function openReference(
  typeId: string,
  call: (reference: GrainReference, method: string, args: unknown[]) => Promise<unknown>,
): ReferenceClass {
  class Reference extends GrainReference {}
  const get = (target: object, name: string | symbol, reference: GrainReference): unknown => {
    if (name === TYPE_ID) return typeId;
    if (typeof name === 'symbol' || name in target || name === 'then') return Reflect.get(target, name, reference);
    return async (...args: unknown[]) => {
      try {
        return call(reference, name, args);
      } catch (error) {
        return refuse(error, reference[OPTIONS], reference[ORIGIN]);
      }
    };
  };
  Object.setPrototypeOf(Reference.prototype, new Proxy(Object.create(GrainReference.prototype), { get }));
  return Reference;
}

/** A reference class whose calls all reject, for a grain type that this silo does not host. */
export const unhostedReference = (typeId: string): ReferenceClass =>
  openReference(typeId, () => {
    throw new GpuActorsError(
      'UNKNOWN_ACTOR',
      `This silo does not host ${typeId}. List its class in startSilo({ actors }).`,
    );
  });

/** Makes references to grains, with one class of reference for each grain type. */
export class References {
  readonly #byId = new Map<string, ReferenceClass>();
  readonly #byClass = new WeakMap<object, ReferenceClass>();
  readonly #make: (typeId: string) => ReferenceClass;

  constructor(make: (typeId: string) => ReferenceClass = unhostedReference) {
    this.#make = make;
  }

  referenceClass(typeId: string): ReferenceClass {
    if (!this.#byId.has(typeId)) this.#byId.set(typeId, this.#make(typeId));
    return this.#byId.get(typeId)!;
  }

  /** A class stands for whichever hosted class has its id, so a caller needs to know only a base class. */
  get(type: unknown, key: unknown, options: unknown, origin: Origin | undefined): object {
    let Reference = this.#byClass.get(type as object);
    if (!Reference) this.#byClass.set(type as object, (Reference = this.referenceClass(requireGrainClass(type).id)));
    return new Reference(key, options as GrainCallOptions, origin);
  }
}

/** A `GrainPort` that grains can use too. `origin` is the grain or the transaction that asks. */
export interface GrainAccess extends GrainPort {
  readonly scope: GrainScope;
  get(type: unknown, key: unknown, options: unknown, origin?: Origin): object;
  stream(args: unknown[], origin?: Origin): object;
  transaction(args: unknown[], origin?: Origin): Promise<unknown>;
}
