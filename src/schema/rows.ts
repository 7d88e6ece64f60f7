// Converts lists of values to columns and back. Numbers go a field at a time, which is quicker than by rows.

import { evaluated } from '../base/hot-path.js';
import { elementDecoderOf, elementEncoderOf, encode, leavesIn } from './codec.js';
import { layoutOf } from './layout.js';
import { boundsOf, defineShape, type ArrayShape, type ScalarShape, type Shape } from './shape.js';
import { bytesOf, STORAGE, type TypedArray } from './storage.js';

type Row = Record<string, unknown>;

/** The type of `length` rows. A packed array has each leaf's values side by side, just as a column does. */
const listOf = (of: Shape, length: number): ArrayShape => defineShape({ kind: 'array', of, length });

const isNumber = (shape: Shape): shape is ScalarShape =>
  shape.kind === 'scalar' && STORAGE[shape.storage].kind === 'number';

function numberFieldsOf(shape: Shape): [string, ScalarShape][] | undefined {
  const fields = shape.kind === 'struct' ? Object.entries(shape.fields) : [];
  return fields.length > 0 && fields.every(([, field]) => isNumber(field)) ? (fields as never) : undefined;
}

/**
 * Packs rows into a typed array for each leaf. A wrong row throws, and is named as an element of `what`. With `onWrong` it
 * is left out instead, and is named `what`.
 */
export function packRows(
  shape: Shape,
  rows: readonly unknown[],
  what: string,
  onWrong?: (position: number, error: unknown) => void,
): TypedArray[] {
  const list = listOf(shape, rows.length);
  const view = new DataView(new ArrayBuffer(layoutOf(list).bytes));
  const arrays = leavesIn(list, view.buffer);
  if (numberFieldsOf(shape)?.every(([name, field], leaf) => packField(rows as Row[], name, field, arrays[leaf])))
    return arrays;

  const encodeRow = elementEncoderOf(list, what);
  let packed = 0;
  for (let position = 0; position < rows.length; position++) {
    try {
      encodeRow(view, 0, rows[position], packed);
      packed++;
    } catch (error) {
      // An encoder's names are fixed when it is made, so the row is given one of its own, which throws.
      if (!onWrong) encode(shape, rows[position], `${what}[${position}]`);
      if (!onWrong) throw error;
      onWrong(position, error);
    }
  }
  return layoutOf(shape).leaves.map(({ count }, leaf) => arrays[leaf].subarray(0, packed * count));
}

/** Copies one numeric field of every row, and returns false at the first value that is wrong. */
function packField(rows: readonly Row[], name: string, field: ScalarShape, array: TypedArray): boolean {
  const bounds = boundsOf(field);
  for (let i = 0; i < rows.length; i++) {
    const row = rows[i];
    const value = typeof row === 'object' && row !== null ? row[name] : undefined;
    if (typeof value !== 'number') return false;
    if (bounds && !(Number.isInteger(value) && value >= bounds.min && value <= bounds.max)) return false;
    array[i] = value;
  }
  return true;
}

export function unpackRows(shape: Shape, arrays: readonly TypedArray[], count: number): unknown[] {
  const rows = new Array<unknown>(count);
  if (!unpackers.has(shape)) unpackers.set(shape, unpackerOf(shape));
  const unpack = unpackers.get(shape);
  if (unpack) return unpack(rows, ...arrays);
  const list = listOf(shape, count);
  const packed = new Uint8Array(layoutOf(list).bytes);
  layoutOf(list).leaves.forEach(({ offset }, leaf) => packed.set(bytesOf(arrays[leaf]), offset));
  const [decode, view] = [elementDecoderOf(list), new DataView(packed.buffer)];
  for (let i = 0; i < count; i++) rows[i] = decode(view, 0, i);
  return rows;
}

type Unpacker = (rows: unknown[], ...arrays: TypedArray[]) => unknown[];

const unpackers = new WeakMap<Shape, Unpacker | undefined>();

/** Generates the loop for a struct of numbers: V8 makes objects fastest from a literal that names its fields. */
function unpackerOf(shape: Shape): Unpacker | undefined {
  const names = numberFieldsOf(shape)?.map(([name]) => name);
  if (!names) return undefined;
  // A schema refuses the one name that a literal treats specially, `__proto__`.
  const literal = names.map((name, leaf) => `${JSON.stringify(name)}: a${leaf}[i]`).join();
  const body = `for (let i = 0; i < rows.length; i++) rows[i] = { ${literal} }; return rows;`;
  return evaluated<Unpacker>(`(rows, ${names.map((_, leaf) => `a${leaf}`).join()}) => { ${body} }`, {});
}
