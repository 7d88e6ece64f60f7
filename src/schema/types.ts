// The data types that users declare state, messages and parameters with.

import { shareFunctions } from '../base/copies.js';
import { describe } from '../base/describe.js';
import { MAX_COLLECTION_BYTES, MAX_ELEMENTS } from './collections.js';
import { layoutOf, strideOf } from './layout.js';
import {
  defineShape,
  hasPart,
  invalidSchema,
  isCollection,
  isString,
  limitExceeded,
  requireSized,
  shapeOf,
  structShape,
  typeName,
  type CollectionShape,
  type OneOfShape,
  type SetShape,
  type Shape,
} from './shape.js';
import { integerBounds, type Storage } from './storage.js';
import { MAX_TEXT_BYTES, utf8Length } from './text.js';
import type { Output, View } from './value-types.js';

/** A data type: `V` is one value of it and `C` a column of them. `value` and `column` exist only as types. */
export interface Type<V = unknown, C = unknown> {
  readonly kind: string;
  readonly value?: V;
  readonly column?: C;
}
export interface ScalarType<V, C, S extends Storage> extends Type<V, C> {
  readonly kind: 'scalar';
  readonly storage: S;
}
export interface TextType extends Type<string, readonly string[]> {
  readonly kind: 'text';
  readonly maxBytes: number;
}
export interface OneOfType<Name extends string> extends Type<Name, readonly Name[]> {
  readonly kind: 'oneOf';
  readonly names: readonly Name[];
}
export interface UuidType extends Type<string, readonly string[]> {
  readonly kind: 'uuid';
}
export interface OptionalType<T> extends Type<
  Value<T> | undefined,
  readonly (Output<Value<T>, Column<T>> | undefined)[]
> {
  readonly kind: 'optional';
  readonly of: T;
}
export interface ListType<T> extends Type<Value<T>[], readonly Output<View<Value<T>>, Column<T>>[]> {
  readonly kind: 'list';
  readonly of: T;
}
export interface MapType<K, T> extends Type<
  Map<Value<K>, Value<T>>,
  readonly Map<Value<K>, Output<Value<T>, Column<T>>>[]
> {
  readonly kind: 'map';
  readonly key: K;
  readonly of: T;
}
export interface SetType<K> extends Type<Set<Value<K>>, readonly Set<Value<K>>[]> {
  readonly kind: 'set';
  readonly key: K;
}
export interface StructType<F> extends Type<Values<F>, Columns<F>> {
  readonly kind: 'struct';
  readonly fields: F;
}
export interface ArrayType<T> extends Type<View<Value<T>>, Column<T>> {
  readonly kind: 'array';
  readonly of: T;
  readonly length: number | undefined;
}
export interface UnsizedArrayType<T> extends ArrayType<T> {
  /** Exists only as a type, to explain a refusal. */
  readonly problem?: 'needs a length here, as in array(f32, 16)';
}

// These two say what a type must not be, so that they accept a `T extends Type` in generic code.
export interface SizedType extends Type {
  readonly problem?: never;
}
export interface KeyType extends Type {
  readonly storage?: Exclude<Storage, 'f32' | 'f64' | 'bool'>;
  readonly fields?: Record<string, KeyType>;
  readonly of?: never;
}

export type Fields = Record<string, Type>;
export type SizedFields = Record<string, SizedType>;
// Inference from the optional field `value` drops `undefined`, so an optional's is put back.
export type Value<T> =
  T extends Type<infer V> ? V | (T extends { readonly kind: 'optional' } ? undefined : never) : void;
export type Column<T> = T extends Type<unknown, infer C> ? C : undefined;
export type Values<F> = { -readonly [K in keyof F]: Value<F[K]> };
export type Columns<F> = { [K in keyof F]: Column<F[K]> };

const scalar = <V, C, S extends Storage>(storage: S): ScalarType<V, C, S> => defineShape({ kind: 'scalar', storage });

export const bool = scalar<boolean, Uint8Array, 'bool'>('bool');
export const i8 = scalar<number, Int8Array, 'i8'>('i8');
export const u8 = scalar<number, Uint8Array, 'u8'>('u8');
export const i16 = scalar<number, Int16Array, 'i16'>('i16');
export const u16 = scalar<number, Uint16Array, 'u16'>('u16');
export const i32 = scalar<number, Int32Array, 'i32'>('i32');
export const u32 = scalar<number, Uint32Array, 'u32'>('u32');
export const i64 = scalar<bigint, BigInt64Array, 'i64'>('i64');
export const u64 = scalar<bigint, BigUint64Array, 'u64'>('u64');
export const f32 = scalar<number, Float32Array, 'f32'>('f32');
export const f64 = scalar<number, Float64Array, 'f64'>('f64');

const MAX_COUNT = 2 ** 31 - 1;

function requireCount(count: unknown, what: string, example: string, max = MAX_COUNT): number {
  if (typeof count === 'number' && Number.isInteger(count) && count >= 1 && count <= max) return count;
  throw invalidSchema(
    `${what} must be a whole number from 1 to ${max}, but is ${describe(count)}. Write it as in ${example}.`,
  );
}

/** A key type: whole numbers below `count`, which index state directly and need no key table. */
export function dense(count: number): ScalarType<number, Uint32Array, 'u32'> {
  return defineShape({
    kind: 'scalar',
    storage: 'u32',
    count: requireCount(count, 'The count of dense()', 'dense(1000)'),
  });
}

/** A string of at most `maxBytes` of UTF-8, stored in place. Device code can copy it, compare it and send to it. */
export function text(maxBytes: number): TextType {
  return defineShape({
    kind: 'text',
    maxBytes: requireCount(maxBytes, 'The size of text()', 'text(32)', MAX_TEXT_BYTES),
  });
}

const MAX_NAMES = 256;

/** One of some names, stored in one byte. It starts as the first. */
export function oneOf<const Name extends string>(...names: readonly Name[]): OneOfType<NoInfer<Name>> {
  return oneOfShape(names) as OneOfType<Name>;
}

export function oneOfShape(names: readonly unknown[]): OneOfShape {
  if (names.length === 0) throw invalidSchema("oneOf() has no names. List them, as in oneOf('buy', 'sell').");
  if (names.length > MAX_NAMES) throw limitExceeded(`oneOf() has over ${MAX_NAMES} names. Use text() for so many.`);
  const checked = Array.from(names, (name, position) => {
    if (typeof name !== 'string' || name === '' || utf8Length(name) > MAX_TEXT_BYTES)
      throw invalidSchema(
        `oneOf() has ${describe(name)}. Give each name as an argument, a string of 1 to ${MAX_TEXT_BYTES} bytes.`,
      );
    if (names.indexOf(name) < position)
      throw invalidSchema(`oneOf() has ${describe(name)} twice. List each name once.`);
    return name;
  });
  return defineShape({ kind: 'oneOf', names: Object.freeze(checked) });
}

/** A UUID, stored in 16 bytes. It is a string in lower case, and the host may pass it in any. It starts as all zeros. */
export const uuid: UuidType = defineShape({ kind: 'uuid' });

/** The shape of what an optional, an array or a collection holds. */
function partShapeOf(type: unknown, what: string): Shape {
  const shape = shapeOf(type, what);
  if (!hasPart(shape, isCollection)) return requireSized(shape, what);
  throw invalidSchema(
    `${what} cannot be or hold a list, a map or a set. Make each inner one the state of an actor of its own, with a struct key.`,
  );
}

/** A value or `undefined`, as which it starts. It is read and written whole. */
export function optional<T extends SizedType>(of: T): OptionalType<T> {
  const value = partShapeOf(of, 'The value of optional()');
  if (value.kind === 'optional') throw invalidSchema('The value of optional() is already optional. Use it as it is.');
  if (layoutOf(value).bytes > MAX_TEXT_BYTES)
    throw limitExceeded(`The value of optional() may take ${MAX_TEXT_BYTES} bytes. Keep a larger one beside a bool.`);
  return defineShape({ kind: 'optional', of: value }) as unknown as OptionalType<T>;
}

/** Named fields. A column of structs is an object with one column per field. */
export function struct<F extends SizedFields>(fields: F): StructType<F> {
  return requireSized(structShape(fields, 'struct'), 'struct') as unknown as StructType<F>;
}

/** With a length: part of a state or a message. Without: a table or a kernel parameter. Columns of arrays are flat. */
export function array<T extends SizedType>(of: T): UnsizedArrayType<T>;
export function array<T extends SizedType>(of: T, length?: number): ArrayType<T>;
export function array<T extends SizedType>(of: T, length?: number): ArrayType<T> {
  if (typeof of === 'number')
    throw invalidSchema(`array() takes the type of its elements first, as in array(u32, ${of}).`);
  const element = partShapeOf(of, 'The element of array()');
  if (element.kind === 'optional' && element.of.kind === 'array')
    throw invalidSchema(
      'A column of arrays of optional arrays could be read in two ways. Put the inner array in a struct.',
    );
  if (length !== undefined) requireCount(length, 'The length of array()', 'array(u32, 16)');
  return defineShape({ kind: 'array', of: element, length }) as unknown as ArrayType<T>;
}

// Device code may call these.
shareFunctions({ array, struct, text });

function collectionKeyOf(type: unknown, what: string): SetShape['key'] {
  const key = shapeOf(type, what);
  if (isString(key) || (key.kind === 'scalar' && integerBounds(key.storage))) return key;
  throw invalidSchema(`${what} cannot be ${typeName(key)}. Use an integer type, text, uuid or oneOf.`);
}

function collection<T>(parts: CollectionShape, max: number | undefined): T {
  const { kind } = parts;
  const given =
    max === undefined
      ? {}
      : { max: requireCount(max, `The max of ${kind}()`, typeName({ ...parts, max: 16 }), MAX_ELEMENTS) };
  const shape = defineShape({ ...parts, ...given });
  if (strideOf(shape) === 0) throw invalidSchema(`The element of ${kind}() has no fields. Keep a count instead.`);
  if ((max ?? 1) * strideOf(shape) > MAX_COLLECTION_BYTES)
    throw limitExceeded(`${typeName(shape)} could take over ${MAX_COLLECTION_BYTES} bytes. Lower its max.`);
  return shape as T;
}

/** An array that grows, up to `max` elements. Only a field of the state may leave that out. */
export const list = <T extends SizedType>(of: T, max?: number): ListType<T> =>
  collection({ kind: 'list', of: partShapeOf(of, 'The element of list()') }, max);

/** A `Map` of up to `max` entries. Only a field of the state may leave that out. */
export const map = <K extends KeyType & { fields?: never }, T extends SizedType>(
  key: K,
  of: T,
  max?: number,
): MapType<K, T> =>
  collection(
    { kind: 'map', key: collectionKeyOf(key, 'The key of map()'), of: partShapeOf(of, 'The value of map()') },
    max,
  );

/** A `Set` of up to `max` keys. Only a field of the state may leave that out. */
export const set = <K extends KeyType & { fields?: never }>(key: K, max?: number): SetType<K> =>
  collection({ kind: 'set', key: collectionKeyOf(key, 'The key of set()') }, max);
