import { describe } from '../../base/describe.js';
import { GpuActorsError } from '../../base/errors.js';
import { withOwnPlace } from '../../compiler/source/places.js';
import { columnClass, integerBounds, STORAGE, type Storage, type TypedArray } from '../../schema/storage.js';
import { unpacked } from './collections.js';
import type { Frame } from './frames.js';
import { isFields, MAX_DEPTH, protocolError, type Fields } from './definitions.js';

const NUMBER = /^(NaN|-?Infinity|-0)$/;
const BIGINT = /^-?\d{1,1000}$/;

const isText = (value: unknown): value is string => typeof value === 'string';
const isTextIfAny = (value: unknown): value is string | undefined => value === undefined || isText(value);
const malformed = (value: unknown): GpuActorsError => protocolError(`${describe(value)} is not a value`);

/** Decodes what `encodeFrame` made, and trusts none of it. `arrayOf` gives the device array for a handle. */
export function decodeHead({ head, parts }: Omit<Frame, 'byteLength'>, arrayOf?: (handle: unknown) => object): Fields {
  return new Decoder(parts, arrayOf).fields(head, 0);
}

class Decoder {
  readonly #parts: readonly Uint8Array[];
  readonly #arrayOf: ((handle: unknown) => object) | undefined;
  #parsedParts: Set<Uint8Array> | undefined;

  constructor(parts: readonly Uint8Array[], arrayOf?: (handle: unknown) => object) {
    this.#parts = parts;
    this.#arrayOf = arrayOf;
  }

  fields(json: Fields, depth: number): Fields {
    const fields: Fields = {};
    for (const name in json) {
      if (name === '__proto__') throw protocolError('A field is named __proto__');
      fields[name] = this.#decode(json[name], depth + 1);
    }
    return fields;
  }

  #decode(json: unknown, depth: number): unknown {
    if (typeof json !== 'object' || json === null) return json;
    if (depth > MAX_DEPTH) throw protocolError(`A value is nested over ${MAX_DEPTH} deep`);
    if (Array.isArray(json)) return json.map((item) => this.#decode(item, depth + 1));
    return '$' in json ? this.#tagged(json, depth) : this.fields(json as Fields, depth);
  }

  #tagged(json: Fields, depth: number): unknown {
    const { $, value, entries, code, message, reason, errorName } = json;
    if ($ === 'array' && this.#arrayOf) return this.#arrayOf(json.handle);
    if (isText($) && Object.hasOwn(STORAGE, $)) return this.#typed($ as Storage, json);
    if ($ === 'number' && isText(value) && NUMBER.test(value)) return Number(value);
    if ($ === 'bigint' && isText(value) && BIGINT.test(value)) return BigInt(value);
    if ($ === 'undefined') return undefined;
    if ($ === 'strings') return this.#strings(this.#part(json));
    if ($ === 'packed') return this.#packed(json, depth);
    if ($ === 'map' || $ === 'set') {
      const items = this.#decode($ === 'map' ? entries : json.values, depth + 1);
      if (Array.isArray(items) && $ === 'set') return new Set(items);
      if (Array.isArray(items) && items.every((pair) => Array.isArray(pair) && pair.length === 2))
        return new Map(items);
    }
    if ($ === 'object' && Array.isArray(entries) && entries.every((entry) => Array.isArray(entry) && isText(entry[0])))
      return this.fields(Object.fromEntries(entries), depth);
    if ($ === 'error' && isText(code) && isText(message) && isTextIfAny(reason) && isTextIfAny(errorName)) {
      const cause = isFields(json.cause) && { cause: this.#decode(json.cause, depth + 1) };
      return new GpuActorsError(code, withOwnPlace(message), { reason, errorName, ...cause });
    }
    throw malformed(json);
  }

  #part(json: Fields): Uint8Array {
    const part = Number.isInteger(json.part) && this.#parts[json.part as number];
    if (!part) throw malformed(json);
    return part;
  }

  #typed(storage: Storage, json: Fields): TypedArray {
    const [Column, { bytes }] = [columnClass(storage), STORAGE[storage]];
    if (Array.isArray(json.values)) {
      const array = new Column(json.values.length);
      json.values.forEach((value, i) => (array[i] = elementOf(storage, value)));
      return array;
    }
    const part = this.#part(json);
    if (part.length % bytes !== 0) throw protocolError(`${part.length} bytes are no whole number of ${storage}`);
    return new Column(part.buffer, 0, part.length / bytes);
  }

  /** A part may be parsed only once, or a small frame could cause much parsing. */
  #isFirstUse(part: Uint8Array): boolean {
    return !this.#parsedParts?.has(part) && Boolean((this.#parsedParts ??= new Set()).add(part));
  }

  #packed(json: Fields, depth: number): object {
    const numbers = json.lengths === undefined ? [json.part] : [json.part, json.lengths];
    if (!numbers.every((part) => this.#isFirstUse(this.#part({ part }))))
      throw protocolError('A part of packed collections is used twice');
    const lengths = json.lengths === undefined ? undefined : this.#typed('u32', { part: json.lengths });
    return unpacked(this.#decode(json.type, depth + 1), this.#part(json), lengths as Uint32Array | undefined);
  }

  #strings(part: Uint8Array): string[] {
    try {
      const strings: unknown = this.#isFirstUse(part) && JSON.parse(Buffer.from(part.buffer).toString());
      if (Array.isArray(strings) && strings.every(isText)) return strings;
    } catch {
      // It is refused below.
    }
    throw protocolError('A part is not a list of strings, or is used twice');
  }
}

/** Checks one element of an inline array, since a typed array would silently wrap an integer that does not fit. */
function elementOf(storage: Storage, json: unknown): number | bigint {
  const bounds = storage === 'bool' ? { min: 0, max: 1 } : integerBounds(storage);
  if (!bounds && (typeof json === 'number' || (isText(json) && NUMBER.test(json)))) return Number(json);
  if (bounds && (Number.isSafeInteger(json) || (isText(json) && BIGINT.test(json)))) {
    const value = BigInt(json as number | string);
    if (value >= bounds.min && value <= bounds.max) return STORAGE[storage].kind === 'bigint' ? value : Number(value);
  }
  throw protocolError(`${describe(json)} is not a value of ${storage}`);
}
