import { inspect } from 'node:util';
import { describe } from '../base/describe.js';
import { GpuActorsError } from '../base/errors.js';
import type { GrainCallOptions, RequestContext } from './types.js';

/** One run of a transaction's work. Its retries keep their age, and a lower age is older. */
export interface TransactionTag {
  readonly id: number;
  readonly age: number;
  /** Its place among this host's calls. */
  readonly arrival: number;
}

/** What a call hands on to the calls that it makes. It is plain data. */
export interface Heritage {
  readonly id: number;
  readonly request: RequestContext;
  readonly transaction: TransactionTag | undefined;
}

/** Whoever holds a reference: a grain or a transaction. Host code has none. */
export interface Origin {
  /** The call on whose behalf it is acting now. */
  sender(): Heritage | undefined;
  /** Fires when it ends. */
  readonly lifetime?: AbortSignal;
}

// Symbols, because every name on a reference is a grain's method.
export const TYPE_ID = Symbol('grain');
export const KEY = Symbol('key');
export const OPTIONS = Symbol('options');
export const ORIGIN = Symbol('origin');

/**
 * Each grain type has a subclass with its methods. Its options and its origin lead to callers' request contexts, so they
 * are private, where nothing that prints or walks an object finds them.
 */
export class GrainReference {
  declare readonly [TYPE_ID]: string;
  declare readonly [KEY]: unknown;
  readonly #options: GrainCallOptions | undefined;
  readonly #origin: Origin | undefined;

  constructor(key: unknown, options: GrainCallOptions | undefined, origin: Origin | undefined) {
    // Once here, rather than at each call. A key that is not valid stays as it is, for its calls to refuse.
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

/** The same grain, for another holder. Options belong to whoever set them, and stay behind. */
export const handOver = (reference: GrainReference, holder: Origin | undefined): GrainReference =>
  new (reference.constructor as ReferenceClass)(reference[KEY], undefined, holder);

/** For a class whose methods are not known here. Its references have every name. */
export function openReference(
  typeId: string,
  call: (reference: GrainReference, method: string, args: unknown[]) => Promise<unknown>,
): ReferenceClass {
  class Reference extends GrainReference {}
  const get = (target: object, name: string | symbol, reference: GrainReference): unknown => {
    if (name === TYPE_ID) return typeId;
    if (typeof name === 'symbol' || name in target || name === 'then') return Reflect.get(target, name, reference);
    return (...args: unknown[]) => call(reference, name, args);
  };
  Object.setPrototypeOf(Reference.prototype, new Proxy(Object.create(GrainReference.prototype), { get }));
  return Reference;
}

/** Each call rejects with the reason. */
export const unhostedReference = (typeId: string): ReferenceClass =>
  openReference(typeId, () => Promise.reject(notHosted(typeId)));

export const notHosted = (typeId: string): Error =>
  new GpuActorsError('UNKNOWN_ACTOR', `This silo does not host ${typeId}. List its class in startSilo({ actors }).`);
