// Merges and sorts the rows that a query has picked, once they are on the host.

import { GpuActorsError } from '../../base/errors.js';
import { newArrays } from '../../schema/columns.js';
import type { Shape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import { valueDigit, type Digit } from './rank.js';

/** Columns with `count` rows each. One that the query does not need is empty. */
export interface PickedRows {
  readonly count: number;
  readonly keys: TypedArray;
  /** Each slot's index, counted through all segments. */
  readonly positions: Float64Array;
  readonly marks: Uint8Array;
  readonly values: Uint32Array;
}

const COLUMNS = ['keys', 'positions', 'marks', 'values'] as const;

export function newResult(shape: Shape, rows: number): TypedArray[] {
  try {
    return newArrays(shape, rows);
  } catch (cause) {
    const message = `The host has no room for a result of ${rows} actors. Ask for fewer actors or fewer fields.`;
    throw new GpuActorsError('OUT_OF_MEMORY', message, { cause });
  }
}

/** Makes rows with the same columns as `like`. `fill` gets each blank column, and its number of elements in a row. */
function rebuild(
  like: PickedRows,
  count: number,
  fill: (column: TypedArray, name: (typeof COLUMNS)[number], width: number) => void,
): PickedRows {
  const columns = COLUMNS.map((name) => {
    const width = like[name].length / like.count;
    const column = new (like[name].constructor as Uint8ArrayConstructor)(count * width);
    if (width > 0) fill(column, name, width);
    return [name, column];
  });
  return { ...Object.fromEntries(columns), count };
}

/** Joins parts end to end. There has to be at least one, and none may be empty. */
export function concatenate(parts: readonly PickedRows[]): PickedRows {
  if (parts.length === 1) return parts[0];
  const count = parts.reduce((total, part) => total + part.count, 0);
  return rebuild(parts[0], count, (column, name, width) => {
    let row = 0;
    for (const part of parts) {
      column.set(part[name] as never, row * width);
      row += part.count;
    }
  });
}

/** The first `limit` rows, in order of rank. */
export function firstInOrder(
  rows: PickedRows,
  digits: readonly Digit[],
  holdsBigints: boolean,
  limit: number,
): PickedRows {
  const order = orderOf(rows, digits, holdsBigints).subarray(0, Math.min(limit, rows.count));
  return rebuild(rows, order.length, (column, name, width) => {
    const rowBytes = width * column.BYTES_PER_ELEMENT;
    // Copying words keeps any bits unchanged, and allocates no bigints.
    const Units = rowBytes % 4 === 0 ? Uint32Array : Uint8Array;
    const [source, target] = [rows[name], column].map(({ buffer }) => new Units(buffer as ArrayBuffer));
    const units = rowBytes / Units.BYTES_PER_ELEMENT;
    for (let row = 0; row < order.length; row++) {
      for (let unit = 0; unit < units; unit++) target[row * units + unit] = source[order[row] * units + unit];
    }
  });
}

/** The rows' order of rank, by a radix sort on the same digits that the device selects by. */
function orderOf(
  { count, keys, marks, values }: PickedRows,
  digits: readonly Digit[],
  holdsBigints: boolean,
): Uint32Array {
  const ranked = { marks, values, holdsBigints };
  const keyBytes = bytesOf(keys);
  const stride = keyBytes.length / count;
  const column = new Uint8Array(count);
  let [order, next] = [new Uint32Array(count), new Uint32Array(count)];
  for (let row = 0; row < count; row++) order[row] = row;

  for (const { ofValue, byte, flip } of digits.toReversed()) {
    const places = new Uint32Array(257);
    for (let row = 0; row < count; row++) {
      column[row] = ofValue ? valueDigit(ranked, row, byte) : keyBytes[row * stride + byte] ^ flip;
      places[column[row] + 1]++;
    }
    if (places.includes(count)) continue;
    for (let digit = 1; digit < 256; digit++) places[digit] += places[digit - 1];
    for (let i = 0; i < count; i++) next[places[column[order[i]]]++] = order[i];
    [order, next] = [next, order];
  }
  return order;
}
