// Converts between a plain array of values and the one typed array that holds them, for the types that are encoded.

import { decoderOf, encoderOf, mismatch } from './codec.js';
import { KEY_MARK } from './key-layout.js';
import { KeyPacker } from './key-packer.js';
import { layoutOf, unitCountOf } from './layout.js';
import { nameAt, positionsOf, type EncodedShape, type KeyShape } from './shape.js';
import { columnClass, viewOf, type TypedArray } from './storage.js';
import { packTexts, unpackTexts } from './text-column.js';
import { packUuids, unpackUuids, UUID_WORDS } from './uuid.js';

/** A user's plain array, not yet checked. `what` names it in errors. */
export interface EncodedColumn {
  readonly shape: EncodedShape;
  readonly values: readonly unknown[];
  readonly what: string;
}

/** Keys that are uuids are packed by way of this many rows, which stay in the fastest cache. */
const KEY_BLOCK_ROWS = 448;
const keyBlock = new Uint32Array(KEY_BLOCK_ROWS * UUID_WORDS);

/** Room for some values of an encoded type. */
export function newUnits(shape: EncodedShape, rows: number): TypedArray {
  const [{ scalar, count }] = layoutOf(shape).leaves;
  return new (columnClass(scalar.storage))(rows * count);
}

export function packColumn(column: EncodedColumn): TypedArray {
  const units = newUnits(column.shape, column.values.length);
  packEncodedRows(column, units, 0, column.values.length);
  return units;
}

/** Packs the values from `first` to before `end` into their rows of `units`, and throws at the first that is wrong. */
export function packEncodedRows(column: EncodedColumn, units: TypedArray, first: number, end: number): void {
  const { shape, values, what } = column;
  const wrong = firstWrongOf(column, units, first, end);
  if (wrong < 0) return;
  encoderOf(shape, `${what}[${wrong}]`)(viewOf(newUnits(shape, 1)), 0, values[wrong]);
  throw mismatch(shape, `${what}[${wrong}]`, values[wrong]);
}

function firstWrongOf({ shape, values, what }: EncodedColumn, units: TypedArray, first: number, end: number): number {
  const words = units as Uint32Array;
  if (shape.kind === 'text') return packTexts(values, shape.maxBytes, words, first, end);
  if (shape.kind === 'uuid') return packUuids(values, words.subarray(first * UUID_WORDS), first, end);
  if (shape.kind === 'key' && shape.of.kind === 'uuid') return packUuidKeys(values, words, first, end);
  let row = first;
  if (shape.kind === 'oneOf') {
    for (const positions = positionsOf(shape); row < end; row++) {
      const position = positions.get(values[row]);
      if (position === undefined) return row;
      units[row] = position;
    }
    return -1;
  }
  const [encode, view] = [encoderOf(shape, what), viewOf(units)];
  try {
    for (; row < end; row++) encode(view, 0, values[row], row);
    return -1;
  } catch {
    return row;
  }
}

/** Does what a `KeyPacker` would in one pass, since uuids are the most common packed key. */
function packUuidKeys(values: readonly unknown[], words: Uint32Array, first: number, end: number): number {
  for (let start = first; start < end; start += KEY_BLOCK_ROWS) {
    const rows = Math.min(KEY_BLOCK_ROWS, end - start);
    const wrong = packUuids(values, keyBlock, start, start + rows);
    if (wrong >= 0) return wrong;
    spreadUuids(keyBlock, rows, words, 5 * start);
  }
  return -1;
}

function spreadUuids(uuids: Uint32Array, rows: number, words: Uint32Array, to: number): void {
  const mark = KEY_MARK | 0;
  for (let from = 0; from < 4 * rows; from += 4, to += 5) {
    words[to] = mark | (uuids[from] >>> 1);
    words[to + 1] = mark | (uuids[from] << 30) | (uuids[from + 1] >>> 2);
    words[to + 2] = mark | (uuids[from + 1] << 29) | (uuids[from + 2] >>> 3);
    words[to + 3] = mark | (uuids[from + 2] << 28) | (uuids[from + 3] >>> 4);
    words[to + 4] = mark | (uuids[from + 3] << 27);
  }
}

/** Decodes a column into `values`, or else into a new array. */
export function unpackColumn(shape: EncodedShape, units: TypedArray, values?: unknown[]): unknown[] {
  const rows = units.length / unitCountOf(shape);
  values ??= new Array<unknown>(rows);
  if (shape.kind === 'text') unpackTexts(units as Uint32Array, unitCountOf(shape), values as string[]);
  else if (shape.kind === 'uuid') unpackUuids(units as Uint32Array, values);
  else if (shape.kind === 'oneOf')
    for (let row = 0; row < rows; row++) values[row] = nameAt(shape, units[row] as number);
  else if (shape.kind === 'key' && shape.of.kind !== 'struct')
    unpackColumn(shape.of, unpackKeys(shape, units)[0], values);
  else
    for (let row = 0, decode = decoderOf(shape), view = viewOf(units); row < rows; row++)
      values[row] = decode(view, 0, row);
  return values;
}

/** Packed keys as a typed array for each leaf of their declared type. */
export function unpackKeys(key: KeyShape, words: TypedArray): TypedArray[] {
  const rows = words.length / unitCountOf(key);
  const arrays = layoutOf(key.of).leaves.map(({ scalar, count }) => new (columnClass(scalar.storage))(rows * count));
  new KeyPacker(key, arrays).unpack(words as Uint32Array, 0, rows);
  return arrays;
}
