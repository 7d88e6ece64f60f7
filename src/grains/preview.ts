// State as text, for the dashboard. An active grain's state may hold anything, and through it the whole silo, so this
// follows only what could be saved, runs none of the user's code, and stops after a bounded number of values.

import { inspect, types } from 'node:util';
import { GrainReference } from './reference.js';

const MAX_DEPTH = 16;
export const MAX_ENTRIES = 200;
const MAX_VALUES = 10_000;
const MAX_CHARACTERS = 100_000;
const FORMAT = { depth: MAX_DEPTH, maxArrayLength: MAX_ENTRIES + 1, maxStringLength: 2000, breakLength: 48 };

/** Stands for a value, and is printed as `text`. */
const shownAs = (text: string): object => ({ [inspect.custom]: () => text });

/** Stands for a set or a map that was cut short, and is printed with the size of the whole. */
const withSize = (cut: { readonly size: number }, size: number): object =>
  cut.size === size ? cut : { [inspect.custom]: () => inspect(cut, FORMAT).replace(/\d+/, String(size)) };

const fieldOf = (object: object | null, name: string): unknown =>
  object && Object.getOwnPropertyDescriptor(object, name)?.value;

/** `sizes` has the real sizes of the collections in it that have been cut short already. */
export function previewOf(state: unknown, sizes: ReadonlyMap<object, number> = new Map()): string {
  const text = inspect(new Pruner(sizes).prune(state), FORMAT);
  return text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text;
}

/** Copies as much of a value as is shown. */
class Pruner {
  #valuesLeft = MAX_VALUES;
  #charactersLeft = MAX_CHARACTERS;
  readonly #path: object[] = [];
  readonly #sizes: ReadonlyMap<object, number>;

  constructor(sizes: ReadonlyMap<object, number>) {
    this.#sizes = sizes;
  }

  prune(value: unknown): unknown {
    this.#valuesLeft--;
    if (typeof value === 'string') this.#charactersLeft -= Math.min(value.length, FORMAT.maxStringLength);
    if (typeof value === 'function') return shownAs('[Function]');
    if (typeof value !== 'object' || value === null) return value;
    if (types.isProxy(value)) return shownAs('[Proxy]');
    if (this.#path.includes(value)) return shownAs('[Circular]');
    if (this.#path.length >= MAX_DEPTH) return shownAs('…');
    this.#path.push(value);
    const pruned = this.#object(value);
    this.#path.pop();
    return pruned;
  }

  #object(value: object): unknown {
    if (value instanceof GrainReference) return shownAs(GrainReference.prototype[inspect.custom].call(value));
    if (types.isDate(value)) return new Date(value);
    if (types.isRegExp(value)) return new RegExp(value);
    if (types.isAnyArrayBuffer(value)) return this.#typedArray(new Uint8Array(value));
    if (types.isTypedArray(value)) return this.#typedArray(value);
    if (Array.isArray(value)) return this.#list(value, this.#sizes.get(value) ?? value.length);
    if (types.isSet(value)) {
      const size = this.#sizes.get(value) ?? value.size;
      return withSize(new Set(this.#list(value, size)), size);
    }
    if (types.isMap(value)) {
      const size = this.#sizes.get(value) ?? value.size;
      const entries = this.#first(value, ([key, item]): [unknown, unknown] => [this.prune(key), this.prune(item)]);
      if (entries.length < size) entries.push([shownAs('…'), shownAs(`${size - entries.length} more`)]);
      return withSize(new Map(entries), size);
    }
    if (types.isNativeError(value)) return this.#fields(value, ['message', ...Object.keys(value)]);
    const prototype = Object.getPrototypeOf(value) as object | null;
    if (prototype === null || Object.getPrototypeOf(prototype) === null) return this.#fields(value, Object.keys(value));
    const name = fieldOf((fieldOf(prototype, 'constructor') as object | undefined) ?? null, 'name');
    return shownAs(`[${(typeof name === 'string' && name) || 'Object'}]`);
  }

  #typedArray(array: NodeJS.TypedArray): object {
    const length = this.#sizes.get(array) ?? array.length;
    const items = this.#list(array, length);
    return { [inspect.custom]: () => `${array[Symbol.toStringTag]}(${length}) ${inspect(items, FORMAT)}` };
  }

  #list(items: Iterable<unknown>, size: number): unknown[] {
    const list = this.#first(items, (item) => this.prune(item));
    return list.length < size ? [...list, shownAs(`… ${size - list.length} more`)] : list;
  }

  #fields(object: object, names: readonly string[]): object {
    const fields = this.#first(names, (name): [string, unknown] => {
      const { get, value } = Object.getOwnPropertyDescriptor(object, name) ?? {};
      return [name.slice(0, FORMAT.maxStringLength), get ? shownAs('[Getter]') : this.prune(value)];
    });
    if (fields.length < names.length) fields.push(['…', shownAs(`${names.length - fields.length} more`)]);
    return Object.fromEntries(fields);
  }

  /** As many of the items as there is room for. */
  #first<T, U>(items: Iterable<T>, show: (item: T) => U): U[] {
    const shown: U[] = [];
    for (const item of items) {
      if (shown.length >= MAX_ENTRIES || this.#valuesLeft <= 0 || this.#charactersLeft <= 0) break;
      shown.push(show(item));
    }
    return shown;
  }
}
