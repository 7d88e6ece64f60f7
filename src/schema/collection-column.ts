// A column of a state's collections, as the engine takes and gives it. No row is padded to a `max`.

import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { checkedEntries, decoderOf, entryEncoderOf } from './codec.js';
import { collectionOf, maxOf, type Entry } from './collections.js';
import { entryOf, strideOf } from './layout.js';
import { typeName, type CollectionShape } from './shape.js';
import { bytesOf, columnClass, storageOf, viewOf, type Storage, type TypedArray } from './storage.js';

export interface CollectionColumn {
  /** How many entries each row has. */
  readonly lengths: Uint32Array;
  /** The packed entries of all the rows, in order and end to end. */
  readonly entries: Uint8Array;
}

/**
 * Tells a column from one collection for every row. A plain array is a column, except that one with no array in it is one
 * list. So a list of arrays cannot be given once for every row.
 */
export const isCollectionColumn = (shape: CollectionShape, given: unknown): boolean =>
  Array.isArray(given) && (shape.kind !== 'list' || given.some((row) => Array.isArray(row) || ArrayBuffer.isView(row)));

/** A longer list of numbers is copied as bytes. For a shorter one, making the views costs more than it saves. */
const SHORT_LIST = 16;

/** The storage of a list whose entries are just the bytes of a typed array, any values of which fit. */
function plainStorageOf(shape: CollectionShape): Storage | undefined {
  if (shape.kind !== 'list' || shape.of.kind !== 'scalar') return undefined;
  return shape.of.storage === 'bool' || shape.of.count !== undefined ? undefined : shape.of.storage;
}

/** Checks a user's array of collections, and packs it. `nameOf` names a row in errors. */
export function packCollections(
  shape: CollectionShape,
  values: unknown,
  what: string,
  nameOf = (row: number) => `${what}[${row}]`,
): CollectionColumn {
  if (!Array.isArray(values))
    throw invalidArgument(
      `${what} is ${describe(values)}, but a column of ${typeName(shape)} is an array with one for each row. Pass one.`,
    );
  const [stride, encode, lengths] = [strideOf(shape), entryEncoderOf(shape, what), new Uint32Array(values.length)];
  let [entries, end] = [new Uint8Array(0), 0];
  let view = viewOf(entries);
  const plain = plainStorageOf(shape);
  for (let row = 0; row < lengths.length; row++) {
    const given = values[row];
    const isPlain =
      plain !== undefined && storageOf(given) === plain && given.length > SHORT_LIST && given.length <= maxOf(shape);
    const own = isPlain ? (given as TypedArray) : checkedEntries(shape, given, () => nameOf(row));
    lengths[row] = own.length;
    if (end + own.length * stride > entries.length) {
      const larger = new Uint8Array(Math.max(end + own.length * stride, Math.ceil(1.5 * entries.length)));
      larger.set(entries);
      view = viewOf((entries = larger));
    }
    if (ArrayBuffer.isView(own)) {
      entries.set(bytesOf(own), end);
      end += own.byteLength;
      continue;
    }
    for (let i = 0; i < own.length; i++) {
      try {
        encode(view, end, own.keys[i], own.values[i]);
      } catch (error) {
        // This throws the same error, with the row in it.
        entryEncoderOf(shape, nameOf(row))(view, end, own.keys[i], own.values[i]);
        throw error;
      }
      end += stride;
    }
  }
  return { lengths, entries: entries.subarray(0, end) };
}

/** A column that has another's only row some number of times. */
export function repeatRow({ lengths, entries }: CollectionColumn, rows: number): CollectionColumn {
  const repeated = new Uint8Array(rows * entries.length);
  for (let at = 0; at < repeated.length; at += entries.length) repeated.set(entries, at);
  return { lengths: new Uint32Array(rows).fill(lengths[0]), entries: repeated };
}

/** The arrays that some columns consist of. */
export const arraysIn = (columns: Readonly<Record<string, CollectionColumn>> = {}): TypedArray[] =>
  Object.values(columns).flatMap(({ lengths, entries }) => [lengths, entries]);

/** Gives a function that decodes the next row each time that it is called. */
export function collectionReader(shape: CollectionShape, { lengths, entries }: CollectionColumn): () => object {
  const [stride, decode, view] = [strideOf(shape), decoderOf(entryOf(shape)), viewOf(entries)];
  let [row, next] = [0, 0];
  const plain = plainStorageOf(shape);
  return () => {
    const length = lengths[row++];
    if (!plain || length <= SHORT_LIST)
      return collectionOf(shape, length, () => decode(view, stride * next++) as Entry);
    const list = new (columnClass(plain))(length);
    bytesOf(list).set(entries.subarray(stride * next, stride * (next += length)));
    return list;
  };
}

export const unpackCollections = (shape: CollectionShape, column: CollectionColumn): object[] =>
  Array.from(column.lengths, collectionReader(shape, column));
