// Deep copies of the values that grains pass, save and publish, so that no two grains share an object.

import { types } from 'node:util';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { isArrow } from '../schema/arrow-column.js';
import { isShape } from '../schema/shape.js';
import { copyReference, GrainReference } from './reference.js';
import type { Origin } from './sender.js';

const MAX_DEPTH = 500;

/** The classes that an error keeps. Another arrives as the nearest of these, with its name and fields. */
const ERROR_CLASSES = { GpuActorsError, TypeError, RangeError, SyntaxError, ReferenceError, URIError, Error };
export type ErrorKind = keyof typeof ERROR_CLASSES;
const HIDDEN_ERROR_FIELDS = ['name', 'message', 'stack', 'cause', 'errors'];

const errorKindOf = (error: Error): ErrorKind =>
  (Object.keys(ERROR_CLASSES) as ErrorKind[]).find((kind) => error instanceof ERROR_CLASSES[kind]) ?? 'Error';

/** Gives an empty error a class and fields. */
export function fillError(error: Error, kind: ErrorKind, fields: Record<string, unknown>): Error {
  Object.setPrototypeOf(error, ERROR_CLASSES[kind].prototype);
  for (const [name, value] of Object.entries(fields)) define(error, name, value, !HIDDEN_ERROR_FIELDS.includes(name));
  return error;
}

const define = (target: object, name: string, value: unknown, enumerable = true): object =>
  Object.defineProperty(target, name, { value, enumerable, writable: true, configurable: true });

const isPrimitive = (value: unknown): boolean =>
  typeof value === 'object' ? value === null : typeof value !== 'function' && typeof value !== 'symbol';

const isBorrowable = (value: object): boolean =>
  Array.isArray(value) || ArrayBuffer.isView(value) || isShape(value) || isArrow(value);

/** Copies one value, keeping the cycles and shared parts in it. Only what can be stored or sent gets through. */
export class Copier {
  /** Roughly how much memory the copy takes. */
  bytes = 0;
  readonly #what: string;
  readonly #holder: Origin | undefined;
  readonly #borrows: boolean;
  // The objects copied so far. Most values have only one, and need no map.
  #first: object | undefined;
  #firstCopy: unknown;
  #copies: Map<object, unknown> | undefined;

  /** With `borrows`, arrays, typed arrays, Arrow data and data types are passed as they are. */
  constructor(what: string, holder: Origin | undefined, borrows = false) {
    this.#what = what;
    this.#holder = holder;
    this.#borrows = borrows;
  }

  copy(value: unknown, depth = 0): unknown {
    if (isPrimitive(value)) {
      this.bytes += typeof value === 'string' ? 16 + value.length : 8;
      return value;
    }
    if (typeof value !== 'object' || value === null) throw this.#refusal(value);
    if (this.#borrows && isBorrowable(value)) return value;
    if (value === this.#first) return this.#firstCopy;
    const known = this.#copies?.get(value);
    if (known !== undefined) return known;
    if (depth >= MAX_DEPTH)
      throw new GpuActorsError('LIMIT_EXCEEDED', `${this.#what} is over ${MAX_DEPTH} levels deep. Flatten it.`);
    this.bytes += 32;
    if (Array.isArray(value)) return this.#array(value, depth + 1);
    const prototype: unknown = Object.getPrototypeOf(value);
    // The last test finds the plain objects of another realm, such as Jest's sandbox.
    if (prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null)
      return this.#object(value as Record<string, unknown>, depth + 1);
    return this.#instance(value, depth + 1);
  }

  /** As `copy`, but it shares nothing with what was copied before. */
  copyAlone(value: unknown): unknown {
    this.#first = this.#copies = undefined;
    return this.copy(value);
  }

  // `encode` overrides these three, for what V8 cannot write.
  protected reference(reference: GrainReference): object {
    return copyReference(reference, this.#holder);
  }

  protected buffer(bytes: Uint8Array): object {
    return Buffer.from(bytes.buffer);
  }

  protected error(blank: Error, kind: ErrorKind, fields: Record<string, unknown>): void {
    fillError(blank, kind, fields);
  }

  #remember<T>(original: object, copy: T): T {
    if (this.#first) (this.#copies ??= new Map()).set(original, copy);
    else {
      this.#first = original;
      this.#firstCopy = copy;
    }
    return copy;
  }

  #array(array: unknown[], depth: number): unknown[] {
    const copy = this.#remember<unknown[]>(array, []);
    for (let i = 0; i < array.length; i++) copy.push(this.copy(array[i], depth));
    return copy;
  }

  #object(object: Record<string, unknown>, depth: number): object {
    const copy = this.#remember<Record<string, unknown>>(object, {});
    // V8 reads fields far faster in this form of loop than from a list of keys.
    for (const name in object) {
      if (!Object.prototype.hasOwnProperty.call(object, name)) continue;
      const value = object[name];
      if (name === '__proto__') define(copy, name, this.copy(value, depth));
      else copy[name] = this.copy(value, depth);
    }
    return copy;
  }

  #instance(value: object, depth: number): object {
    if (ArrayBuffer.isView(value)) return this.#remember(value, this.#view(value));
    if (value instanceof GrainReference) return this.#remember(value, this.reference(value));
    if (types.isDate(value)) return this.#remember(value, new Date(value));
    if (types.isRegExp(value)) return this.#remember(value, new RegExp(value));
    if (types.isAnyArrayBuffer(value)) return this.#remember(value, this.#memory(value, 0, value.byteLength));
    if (types.isMap(value)) {
      const map = this.#remember(value, new Map());
      for (const [key, item] of value) map.set(this.copy(key, depth), this.copy(item, depth));
      return map;
    }
    if (types.isSet(value)) {
      const set = this.#remember(value, new Set());
      for (const item of value) set.add(this.copy(item, depth));
      return set;
    }
    if (value instanceof Error || types.isNativeError(value)) return this.#error(value, depth);
    throw this.#refusal(value);
  }

  #memory(buffer: ArrayBufferLike, offset: number, length: number): ArrayBuffer {
    this.bytes += 128 + length;
    return new Uint8Array(buffer, offset, length).slice().buffer;
  }

  /** Only the viewed bytes are copied, since the buffer may be a pool or a device's whole heap. */
  #view(view: ArrayBufferView): object {
    const memory = this.#memory(view.buffer, view.byteOffset, view.byteLength);
    if (Buffer.isBuffer(view)) return this.buffer(new Uint8Array(memory));
    const kind = (view as Uint8Array)[Symbol.toStringTag];
    return new globalThis[kind](memory);
  }

  #error(error: Error, depth: number): Error {
    const blank = this.#remember(error, new Error());
    const fields: Record<string, unknown> = {};
    for (const name of new Set([...HIDDEN_ERROR_FIELDS, 'code', ...Object.keys(error)])) {
      if (!(name in error) || name === '__proto__') continue;
      try {
        fields[name] = this.copy(error[name as keyof Error], depth);
      } catch {
        // A field such as a socket is left behind, so that the error itself still arrives.
      }
    }
    this.error(blank, errorKindOf(error), fields);
    return blank;
  }

  #refusal(value: unknown): Error {
    return invalidArgument(
      `${this.#what} holds ${describe(value)}, which cannot be copied. Use plain objects, arrays, typed arrays, Maps, Sets, Dates, errors and grain references.`,
    );
  }
}

/** Copies a value. `what` names it in an error, and its grain references become `holder`'s. */
export const copy = <T>(value: T, what: string, holder?: Origin, borrows = false): T =>
  isPrimitive(value) ? value : (new Copier(what, holder, borrows).copy(value) as T);

/** Replaces each element by its copy. */
export function copyEach(values: unknown[], what: string, holder: Origin, borrows = false): void {
  let copier: Copier | undefined;
  for (let i = 0; i < values.length; i++)
    if (!isPrimitive(values[i])) values[i] = (copier ??= new Copier(what, holder, borrows)).copy(values[i]);
}
