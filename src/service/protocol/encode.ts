// Encodes values as JSON. A value that JSON lacks becomes an object whose "$" says what it is.

import { createHash } from 'node:crypto';
import { types } from 'node:util';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { bytesOf, storageOf, type TypedArray } from '../../schema/storage.js';
import { PackedCollections } from './collections.js';
import { lengthOf, type Outgoing } from './frames.js';
import { MAX_DEPTH, type Fields } from './definitions.js';

/** A longer list of strings goes in a part, where the limit on a frame's JSON does not count it. */
const MAX_INLINE_STRINGS = 256;

/** Stands for a device array. */
export class Handle {
  readonly number: number;

  constructor(number: number) {
    this.number = number;
  }
}

/** Encodes a request or a reply. With `inline`, arrays are written out in the JSON, and there are no parts. */
export function encodeFrame(head: Fields, inline = false): Outgoing {
  const encoder = new Encoder(inline);
  const json = encoder.encode(head, 0) as Fields;
  const { parts } = encoder;
  if (parts.length > 0) json.parts = parts.map((part) => part.length);
  return { text: JSON.stringify(json), parts };
}

/** The hash and the size of a value's wire form. */
export function fingerprintOf(value: unknown): { hash: string; byteLength: number } {
  const frame = encodeFrame({ value });
  const hash = frame.parts.reduce((sum, part) => sum.update(part), createHash('sha256').update(frame.text));
  return { hash: hash.digest('base64'), byteLength: lengthOf(frame) };
}

const isPlainNumber = (value: number): boolean => Number.isFinite(value) && !Object.is(value, -0);
const spellOut = (value: number | bigint): string => (Object.is(value, -0) ? '-0' : String(value));

class Encoder {
  readonly parts: Uint8Array[] = [];
  readonly #inline: boolean;
  #partsByBuffer: Map<ArrayBufferLike, Map<string, number>> | undefined;

  constructor(inline: boolean) {
    this.#inline = inline;
  }

  encode(value: unknown, depth: number): unknown {
    if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
    if (typeof value === 'number') return isPlainNumber(value) ? value : { $: 'number', value: spellOut(value) };
    if (typeof value === 'bigint') return { $: 'bigint', value: String(value) };
    // A function or a symbol goes as undefined, and the other end reports the value as missing.
    if (typeof value !== 'object') return { $: 'undefined' };
    if (depth >= MAX_DEPTH) throw invalidArgument(`A value is nested over ${MAX_DEPTH} deep. Check it for a cycle.`);
    if (Array.isArray(value)) return this.#list(value, depth);
    if (value instanceof Handle) return { $: 'array', handle: value.number };
    if (storageOf(value)) return this.#typed(value as TypedArray);
    if (value instanceof PackedCollections) return this.#packed(value, depth);
    if (types.isMap(value)) return { $: 'map', entries: this.#list([...value], depth) };
    if (types.isSet(value)) return { $: 'set', values: this.#list([...value], depth) };
    if (value instanceof GpuActorsError) {
      const { code, message, reason, errorName, cause } = value;
      const known = cause instanceof GpuActorsError ? this.encode(cause, depth + 1) : undefined;
      return { $: 'error', code, message, reason, errorName, cause: known };
    }
    if (Object.hasOwn(value, '$')) return { $: 'object', entries: this.#list(Object.entries(value), depth) };
    const json: Fields = {};
    for (const name of Object.keys(value)) {
      const field = (value as Fields)[name];
      if (field !== undefined && name !== '__proto__') json[name] = this.encode(field, depth + 1);
    }
    return json;
  }

  #list(items: unknown[], depth: number): unknown {
    if (!this.#inline && items.length > MAX_INLINE_STRINGS && items.every((item) => typeof item === 'string'))
      return { $: 'strings', part: this.parts.push(Buffer.from(JSON.stringify(items))) - 1 };
    return Array.from(items, (item) => this.encode(item, depth + 1));
  }

  #packed({ shape, column, form }: PackedCollections, depth: number): unknown {
    const partOf = (array: TypedArray): number => this.parts.push(bytesOf(array)) - 1;
    const lengths = form === 'column' ? partOf(column.lengths) : undefined;
    return { $: 'packed', type: this.encode(shape, depth + 1), part: partOf(column.entries), lengths };
  }

  #typed(array: TypedArray): unknown {
    const $ = storageOf(array);
    if (!this.#inline) return { $, part: this.#partOf(array) };
    const inJson = (value: number | bigint) =>
      typeof value === 'number' && isPlainNumber(value) ? value : spellOut(value);
    return { $, values: Array.from(array as Iterable<number | bigint>, inJson) };
  }

  /** Gives an array's part number. An array that is passed twice is one part, and so one array at the other end too. */
  #partOf(array: TypedArray): number {
    const byBuffer = (this.#partsByBuffer ??= new Map<ArrayBufferLike, Map<string, number>>());
    if (!byBuffer.has(array.buffer)) byBuffer.set(array.buffer, new Map());
    const [ranges, range] = [byBuffer.get(array.buffer)!, `${array.byteOffset} ${array.byteLength}`];
    if (!ranges.has(range)) ranges.set(range, this.parts.push(bytesOf(array)) - 1);
    return ranges.get(range)!;
  }
}
