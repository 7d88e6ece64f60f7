// Converts one host value to and from a packed record.

import { describe } from '../base/describe.js';
import { invalidArgument, type GpuActorsError } from '../base/errors.js';
import { evaluated } from '../base/hot-path.js';
import { collectionOf, entriesOf, maxOf, type Entries, type Entry } from './collections.js';
import { KeyPacker } from './key-packer.js';
import { entriesOffsetOf, entryOf, layoutOf, recordOf, strideOf, unitCountOf, type Leaf } from './layout.js';
import { loadOf } from './scalar-source.js';
import { boundsOf, isCollection, isEncoded, nameAt, positionsOf, typeName } from './shape.js';
import type {
  ArrayShape,
  CollectionShape,
  EncodedShape,
  KeyShape,
  OptionalShape,
  ScalarShape,
  Shape,
} from './shape.js';
import { columnClass, STORAGE, type Storage, type TypedArray } from './storage.js';
import { packText, unpackText } from './text.js';
import { packUuid, unpackUuids } from './uuid.js';

/** Writes a host value as the packed record that starts at `base`. It throws if the value is not of the type. */
export type Encoder = (view: DataView, base: number, value: unknown, index?: number) => void;
export type Decoder = (view: DataView, base: number, index?: number) => unknown;

export function mismatch(shape: Shape, what: string, value: unknown): GpuActorsError {
  if (value === undefined) return invalidArgument(`${what} is missing. Pass ${expectation(shape)}.`);
  return invalidArgument(`${what} is ${describe(value)}, which is not ${typeName(shape)}. Pass ${expectation(shape)}.`);
}

function expectation(shape: Shape): string {
  if (shape.kind === 'struct') return `an object with the fields ${Object.keys(shape.fields).join(', ')}`;
  if (shape.kind === 'array') return `an array of ${shape.length} elements`;
  if (shape.kind === 'text') return `a string of at most ${shape.maxBytes} bytes of UTF-8, with no lone surrogate`;
  if (shape.kind === 'oneOf') return `one of ${shape.names.map((name) => JSON.stringify(name)).join(', ')}`;
  if (shape.kind === 'uuid')
    return 'a string of 32 hexadecimal digits, with dashes between groups of 8, 4, 4, 4 and 12';
  if (shape.kind === 'optional') return `undefined, or ${expectation(shape.of)}`;
  if (shape.kind === 'key') return expectation(shape.of);
  if (isCollection(shape))
    return `${{ list: 'an array', map: 'a Map', set: 'a Set' }[shape.kind]} of at most ${maxOf(shape)} elements`;
  const { kind } = STORAGE[shape.storage];
  const bounds = boundsOf(shape);
  return bounds ? `a ${kind === 'number' ? 'whole number' : kind} from ${bounds.min} to ${bounds.max}` : `a ${kind}`;
}

/** `what` names the value in errors, as in "Sensor.observe: args". */
export function encoderOf(shape: Shape, what: string): Encoder {
  return encoder(shape, what, layoutOf(shape).leaves.values());
}

/** An encoder for one element of a packed array, whose position is the encoder's `index`. */
export const elementEncoderOf = (list: ArrayShape, what: string): Encoder =>
  encoder(list.of, what, layoutOf(list).leaves.values());

export const elementDecoderOf = (list: ArrayShape): Decoder => decoder(list.of, layoutOf(list).leaves.values());

/** The same for an array whose leaves are apart, each at its own offset. */
export const columnDecoderOf = (list: ArrayShape, offsets: readonly number[]): Decoder =>
  decoder(
    list.of,
    layoutOf(list)
      .leaves.map((leaf, i) => ({ ...leaf, offset: offsets[i] }))
      .values(),
  );

function encoder(shape: Shape, what: string, leaves: Iterator<Leaf>): Encoder {
  if (shape.kind === 'scalar') return scalarEncoder(shape, what, (leaves.next().value as Leaf).offset);
  if (isEncoded(shape)) return unitsEncoder(shape, what, (leaves.next().value as Leaf).offset);
  if (shape.kind === 'array') {
    const length = shape.length!;
    const element = encoder(shape.of, `${what}[…]`, leaves);
    return (view, base, value, index = 0) => {
      const array = value as ArrayLike<unknown> | undefined;
      if (typeof array !== 'object' || array?.length !== length) throw mismatch(shape, what, value);
      for (let i = 0; i < length; i++) element(view, base, array[i], index * length + i);
    };
  }
  const names = Object.keys(shape.fields);
  const fields = names.map((name) => encoder(shape.fields[name], `${what}.${name}`, leaves));
  return (view, base, value, index) => {
    if (names.length > 0 && (typeof value !== 'object' || value === null)) throw mismatch(shape, what, value);
    for (let i = 0; i < names.length; i++) fields[i](view, base, (value as Record<string, unknown>)[names[i]], index);
  };
}

// Floats and 32-bit integers each get a closure of their own, in which V8 can inline the store.
function scalarEncoder(shape: ScalarShape, what: string, offset: number): Encoder {
  const { storage } = shape;
  const { kind, bytes } = STORAGE[storage];
  const { min, max } = boundsOf(shape) ?? { min: 0, max: 1 };
  const refuse = (value: unknown): never => {
    throw mismatch(shape, what, value);
  };
  const isWhole = (value: unknown): value is number =>
    Number.isInteger(value) && (value as number) >= min && (value as number) <= max;
  if (storage === 'f64') {
    return (view, base, value, i = 0) =>
      view.setFloat64(base + offset + 8 * i, typeof value === 'number' ? value : refuse(value), true);
  }
  if (storage === 'f32') {
    return (view, base, value, i = 0) =>
      view.setFloat32(base + offset + 4 * i, typeof value === 'number' ? value : refuse(value), true);
  }
  if (kind === 'bigint') {
    return (view, base, value, i = 0) =>
      view.setBigInt64(
        base + offset + 8 * i,
        typeof value === 'bigint' && value >= min && value <= max ? value : refuse(value),
        true,
      );
  }
  if (kind === 'boolean') {
    return (view, base, value, i = 0) =>
      view.setUint8(base + offset + i, typeof value === 'boolean' ? Number(value) : refuse(value));
  }
  if (bytes === 4)
    return (view, base, value, i = 0) =>
      view.setInt32(base + offset + 4 * i, isWhole(value) ? value : refuse(value), true);
  if (bytes === 2)
    return (view, base, value, i = 0) =>
      view.setInt16(base + offset + 2 * i, isWhole(value) ? value : refuse(value), true);
  return (view, base, value, i = 0) => view.setInt8(base + offset + i, isWhole(value) ? value : refuse(value));
}

function unitsEncoder(shape: EncodedShape, what: string, offset: number): Encoder {
  if (shape.kind === 'optional') return optionalEncoder(shape, what, offset);
  if (isCollection(shape)) return flatEncoder(shape, what, offset);
  if (shape.kind === 'oneOf') {
    const positions = positionsOf(shape);
    return (view, base, value, index = 0) => {
      const position = positions.get(value);
      if (position === undefined) throw mismatch(shape, what, value);
      view.setUint8(base + offset + index, position);
    };
  }
  const words = new Uint32Array(unitCountOf(shape));
  if (shape.kind !== 'text') {
    const pack = shape.kind === 'uuid' ? packUuid : keyWriter(shape, what);
    return (view, base, value, index = 0) => {
      if (!pack(value, words)) throw mismatch(shape, what, value);
      writeWords(words, view, base + offset + words.byteLength * index);
    };
  }
  return (view, base, value, index = 0) => {
    for (let i = 0; i < words.length; i++) words[i] = 0;
    if (!packText(value, shape.maxBytes, words, 0)) throw mismatch(shape, what, value);
    writeWords(words, view, base + offset + words.byteLength * index);
  };
}

function writeWords(words: Uint32Array, view: DataView, start: number): void {
  for (let i = 0; i < words.length; i++) view.setUint32(start + 4 * i, words[i], true);
}

function optionalEncoder(shape: OptionalShape, what: string, offset: number): Encoder {
  const { leaves, bytes } = layoutOf(recordOf(shape));
  const [encodeValue, flag] = [encoder(shape.of, what, leaves.values()), leaves.at(-1)!.offset];
  return (view, base, value, index = 0) => {
    const start = base + offset + bytes * index;
    for (let i = 0; i < bytes; i++) view.setUint8(start + i, 0);
    if (value === undefined || value === null) return;
    encodeValue(view, start, value);
    view.setUint8(start + flag, 1);
  };
}

/** The entries of a user's collection, which are not yet checked themselves. */
export function checkedEntries(shape: CollectionShape, value: unknown, what: () => string): Entries {
  const isTooLong = shape.kind === 'list' && ((value as ArrayLike<unknown> | undefined)?.length ?? 0) > maxOf(shape);
  const entries = isTooLong ? undefined : entriesOf(shape, value);
  if (!entries || entries.length > maxOf(shape)) throw mismatch(shape, what(), value);
  return entries;
}

export function entryEncoderOf(
  shape: CollectionShape,
  what: string,
): (view: DataView, base: number, key: unknown, value: unknown) => void {
  const leaves = layoutOf(entryOf(shape)).leaves.values();
  const encodeKey = 'key' in shape ? encoder(shape.key, `${what}: a key`, leaves) : undefined;
  const encodeValue = 'of' in shape ? encoder(shape.of, `${what}[…]`, leaves) : undefined;
  return (view, base, key, value) => {
    encodeKey?.(view, base, key);
    encodeValue?.(view, base, value);
  };
}

function flatEncoder(shape: CollectionShape, what: string, offset: number): Encoder {
  const [{ bytes }, first, stride] = [layoutOf(shape), entriesOffsetOf(shape), strideOf(shape)];
  const encodeEntry = entryEncoderOf(shape, what);
  return (view, base, value, index = 0) => {
    const [start, { length, keys, values }] = [base + offset + bytes * index, checkedEntries(shape, value, () => what)];
    for (let i = 0; i < bytes; i += 4) view.setUint32(start + i, 0);
    view.setUint32(start, length, true);
    for (let i = 0; i < length; i++) encodeEntry(view, start + first + i * stride, keys[i], values[i]);
  };
}

function flatDecoder(shape: CollectionShape, offset: number): Decoder {
  const [{ bytes }, first, stride] = [layoutOf(shape), entriesOffsetOf(shape), strideOf(shape)];
  const decodeEntry = decoderOf(entryOf(shape));
  return (view, base, index = 0) => {
    const start = base + offset + bytes * index;
    const length = Math.min(view.getUint32(start, true), shape.max!);
    return collectionOf(shape, length, (i) => decodeEntry(view, start + first + i * stride) as Entry);
  };
}

/** The typed arrays that a packed record consists of. */
export const leavesIn = (shape: Shape, record: ArrayBufferLike): TypedArray[] =>
  layoutOf(shape).leaves.map(({ scalar, offset, count }) => new (columnClass(scalar.storage))(record, offset, count));

/** A record of a key's declared type, with what converts it to and from the key's words. */
export function keyRecordOf(key: KeyShape) {
  const record = new DataView(new ArrayBuffer(layoutOf(key.of).bytes));
  return { record, packer: new KeyPacker(key, leavesIn(key.of, record.buffer)) };
}

function keyWriter(key: KeyShape, what: string): typeof packUuid {
  const [{ record, packer }, encodeValue] = [keyRecordOf(key), encoderOf(key.of, what)];
  return (value, words) => (encodeValue(record, 0, value), packer.pack(words, 0, 1), true);
}

function keyReader(key: KeyShape): (words: Uint32Array) => unknown {
  const [{ record, packer }, decodeValue] = [keyRecordOf(key), decoderOf(key.of)];
  return (words) => (packer.unpack(words, 0, 1), decodeValue(record, 0));
}

function readUuid(words: Uint32Array): unknown {
  const strings: string[] = [];
  unpackUuids(words, strings);
  return strings[0];
}

function unitsDecoder(shape: EncodedShape, offset: number): Decoder {
  if (isCollection(shape)) return flatDecoder(shape, offset);
  if (shape.kind === 'oneOf') return (view, base, index = 0) => nameAt(shape, view.getUint8(base + offset + index));
  if (shape.kind === 'optional') {
    const { leaves, bytes } = layoutOf(recordOf(shape));
    const [decodeValue, flag] = [decoder(shape.of, leaves.values()), leaves.at(-1)!.offset];
    return (view, base, index = 0) => {
      const start = base + offset + bytes * index;
      return view.getUint8(start + flag) === 0 ? undefined : decodeValue(view, start);
    };
  }
  const words = new Uint32Array(unitCountOf(shape));
  const read = shape.kind === 'text' ? undefined : shape.kind === 'uuid' ? readUuid : keyReader(shape);
  return (view, base, index = 0) => {
    const start = base + offset + words.byteLength * index;
    for (let i = 0; i < words.length; i++) words[i] = view.getUint32(start + 4 * i, true);
    return read ? read(words) : unpackText(words, 0, words.length);
  };
}

function scalarDecoder(storage: Storage, offset: number): Decoder {
  const decoders: Record<Storage, Decoder> = {
    bool: (view, base, i = 0) => view.getUint8(base + offset + i) !== 0,
    i8: (view, base, i = 0) => view.getInt8(base + offset + i),
    u8: (view, base, i = 0) => view.getUint8(base + offset + i),
    i16: (view, base, i = 0) => view.getInt16(base + offset + 2 * i, true),
    u16: (view, base, i = 0) => view.getUint16(base + offset + 2 * i, true),
    i32: (view, base, i = 0) => view.getInt32(base + offset + 4 * i, true),
    u32: (view, base, i = 0) => view.getUint32(base + offset + 4 * i, true),
    i64: (view, base, i = 0) => view.getBigInt64(base + offset + 8 * i, true),
    u64: (view, base, i = 0) => view.getBigUint64(base + offset + 8 * i, true),
    f32: (view, base, i = 0) => view.getFloat32(base + offset + 4 * i, true),
    f64: (view, base, i = 0) => view.getFloat64(base + offset + 8 * i, true),
  };
  return decoders[storage];
}

/** Decodes a packed record. Arrays of numbers and bigints come out as typed arrays, and others as plain ones. */
export function decoderOf(shape: Shape): Decoder {
  return decoder(shape, layoutOf(shape).leaves.values());
}

function decoder(shape: Shape, leaves: Iterator<Leaf>): Decoder {
  if (shape.kind === 'scalar') return scalarDecoder(shape.storage, (leaves.next().value as Leaf).offset);
  if (isEncoded(shape)) return unitsDecoder(shape, (leaves.next().value as Leaf).offset);
  if (shape.kind === 'array') {
    const { of } = shape;
    const length = shape.length!;
    const element = decoder(of, leaves);
    const Elements = of.kind === 'scalar' && of.storage !== 'bool' ? columnClass(of.storage) : Array;
    return (view, base, index = 0) => {
      const array = new Elements(length) as unknown[];
      for (let i = 0; i < length; i++) array[i] = element(view, base, index * length + i);
      return array;
    };
  }
  const names = Object.keys(shape.fields);
  /** The source of an expression for each field that is a scalar. */
  const loads: string[] = [];
  const fields = Object.values(shape.fields).map((field, i) => {
    if (field.kind !== 'scalar') return decoder(field, leaves);
    const { offset } = leaves.next().value as Leaf;
    loads[i] = loadOf(field.storage, offset);
    return scalarDecoder(field.storage, offset);
  });
  let [uses, literal]: [number, Decoder | undefined] = [0, undefined];
  return (view, base, index) => {
    if (literal) return literal(view, base, index);
    if (++uses === USES_BEFORE_LITERAL) literal = literalDecoder(names, fields, loads);
    const object: Record<string, unknown> = {};
    for (let i = 0; i < names.length; i++) object[names[i]] = fields[i](view, base, index);
    return object;
  };
}

/** Generating code costs about as much as decoding this many structs. */
const USES_BEFORE_LITERAL = 500;

/** V8 makes objects fastest from a literal that names their fields. A schema refuses the one special name, `__proto__`. */
function literalDecoder(
  names: readonly string[],
  fields: readonly Decoder[],
  loads: readonly string[],
): Decoder | undefined {
  const literal = names.map((name, i) => `${JSON.stringify(name)}: ${loads[i] ?? `f${i}(view, base, index)`}`).join();
  const scope = Object.fromEntries(fields.map((field, i) => [`f${i}`, field]));
  return evaluated<Decoder>(`(view, base, index = 0) => ({ ${literal} })`, scope);
}

/** Checks a value, and gives a copy of it in the form that decoding does. */
export const checkedCopy = (shape: Shape, value: unknown, what: string): unknown =>
  decoderOf(shape)(encode(shape, value, what), 0);

/** Encodes a value into a new record. */
export function encode(shape: Shape, value: unknown, what: string): DataView {
  const view = new DataView(new ArrayBuffer(layoutOf(shape).bytes));
  encoderOf(shape, what)(view, 0, value);
  return view;
}
