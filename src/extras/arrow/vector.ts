import { types } from 'node:util';
import * as arrow from 'apache-arrow';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import {
  sizeOf,
  struct,
  toColumn,
  type OneOfType,
  type ArrayType,
  type Column,
  type SizedType,
  type StructType,
} from '../../index.js';
import type { OptionalType } from '../../schema/types.js';

type Fields = Record<string, SizedType>;

const NUMBER_TYPES: Record<string, new () => arrow.Int | arrow.Float> = {
  i8: arrow.Int8,
  u8: arrow.Uint8,
  i16: arrow.Int16,
  u16: arrow.Uint16,
  i32: arrow.Int32,
  u32: arrow.Uint32,
  i64: arrow.Int64,
  u64: arrow.Uint64,
  f32: arrow.Float32,
  f64: arrow.Float64,
};

const ZEROS: Record<string, unknown> = {
  bool: false,
  i64: 0n,
  u64: 0n,
  text: '',
  uuid: '00000000-0000-0000-0000-000000000000',
  optional: undefined,
};

const isCollection = (type: SizedType): boolean => ['list', 'map', 'set'].includes(type?.kind);

/** A column as an Arrow vector. Numbers are not copied. Arrays become fixed-size lists, and sets lists. */
export function toVector<T extends SizedType>(type: T, column: Column<T>): arrow.Vector {
  // It throws for what is not a type. A collection may have no size.
  if (!isCollection(type)) sizeOf(type);
  return new arrow.Vector([dataOf(type, column)]);
}

/** A column as Arrow data. `nullBitmap` has a clear bit for each row that is null. */
export function dataOf(type: SizedType, column: unknown, nullBitmap?: Uint8Array): arrow.Data {
  const data = validDataOf(type, column);
  if (!nullBitmap) return data;
  const valid = type.kind === 'optional' ? nullBitmap.map((bits, i) => bits & data.nullBitmap[i]) : nullBitmap;
  const buffers = { ...data.buffers, [arrow.BufferType.VALIDITY]: valid };
  return new arrow.Data(data.type, 0, data.length, -1, buffers, data.children);
}

function validDataOf(type: SizedType, column: unknown): arrow.Data {
  if (type.kind === 'struct') {
    const fields = Object.entries((type as StructType<Fields>).fields);
    const children = fields.map(([name, field]) => dataOf(field, (column as Record<string, unknown>)?.[name]));
    if (children.some(({ length }) => length !== children[0].length))
      throw invalidArgument("A column's fields differ in length. Give them all the same rows.");
    const record = new arrow.Struct(
      fields.map(([name], i) => new arrow.Field(name, children[i].type, fields[i][1].kind === 'optional')),
    );
    return arrow.makeData({ type: record, length: children[0]?.length ?? 0, children });
  }
  if (type.kind === 'array') {
    const { of, length: size = 1 } = type as ArrayType<SizedType>;
    const child = dataOf(of, column);
    if (child.length % size !== 0)
      throw invalidArgument(`${child.length} values are no column of arrays of ${size}. Pass whole rows.`);
    const list = new arrow.FixedSizeList(size, new arrow.Field('item', child.type, of.kind === 'optional'));
    return arrow.makeData({ type: list, length: child.length / size, child });
  }
  if (isCollection(type)) return collectionDataOf(type, column);
  if (type.kind === 'optional') return optionalDataOf((type as OptionalType<SizedType>).of, column);
  if (['text', 'oneOf', 'uuid'].includes(type.kind)) {
    if (!Array.isArray(column))
      throw invalidArgument(`${describe(column)} is no column of text. Pass an array of strings.`);
    return built(new arrow.Utf8(), column);
  }
  const { storage } = type as { storage?: string };
  const numbers = new (NUMBER_TYPES[storage!] ?? arrow.Uint8)() as arrow.Int;
  const data = column as Int8Array;
  // By name, since an array from another realm fails `instanceof`.
  if (data?.[Symbol.toStringTag] !== numbers.ArrayType.name)
    throw invalidArgument(`${describe(column)} is no column of ${storage}. Pass a ${numbers.ArrayType.name}.`);
  if (storage === 'bool') return built(new arrow.Bool(), Array.from(data, Boolean));
  return arrow.makeData({ type: numbers, length: data.length, data });
}

/** A list has no `key`, and a set no `of`. */
type Collection = SizedType & { readonly key?: SizedType; readonly of?: SizedType };

function collectionDataOf({ kind, key, of }: Collection, column: unknown): arrow.Data {
  if (!Array.isArray(column)) throw invalidArgument(`${describe(column)} is no column of ${kind}s. Pass an array.`);
  const [{ length }, items, valueOffsets] = [column, [] as never[], new Int32Array(column.length + 1)];
  for (const [row, own] of column.entries()) {
    if (!(key && of ? types.isMap(own) : key ? types.isSet(own) : Array.isArray(own) || types.isTypedArray(own)))
      throw invalidArgument(`Row ${row} is ${describe(own)}, which is no ${kind}. Pass one for each row.`);
    for (const item of own) items.push((key && of ? { key: item[0], value: item[1] } : item) as never);
    valueOffsets[row + 1] = items.length;
  }
  const item = key && of ? struct({ key, value: of }) : (key ?? of)!;
  const child = dataOf(item, toColumn(item, items)) as arrow.Data<never>;
  const field = new arrow.Field(kind === 'map' ? 'entries' : 'item', child.type, item.kind === 'optional');
  if (kind === 'map') return arrow.makeData({ type: new arrow.Map_(field), length, valueOffsets, child });
  return arrow.makeData({ type: new arrow.List(field), length, valueOffsets, child });
}

/** What Arrow data holds under a null. */
function zeroOf(type: SizedType): unknown {
  if (type.kind === 'struct')
    return Object.fromEntries(
      Object.entries((type as StructType<Fields>).fields).map(([name, field]) => [name, zeroOf(field)]),
    );
  if (type.kind === 'array') {
    const { of, length } = type as ArrayType<SizedType>;
    return Array<unknown>(length!).fill(zeroOf(of));
  }
  if (type.kind === 'oneOf') return (type as OneOfType<string>).names[0];
  const { storage = type.kind } = type as { storage?: string };
  return storage in ZEROS ? ZEROS[storage] : 0;
}

function optionalDataOf(of: SizedType, column: unknown): arrow.Data {
  if (!Array.isArray(column)) throw invalidArgument(`${describe(column)} is no column of optionals. Pass an array.`);
  const [zero, valid] = [zeroOf(of), new Uint8Array(Math.ceil(column.length / 8))];
  const rows = Array.from(column, (value: unknown, row) => {
    if (value !== undefined && value !== null) valid[row >> 3] |= 1 << (row & 7);
    return value ?? zero;
  });
  return dataOf(of, toColumn(of, rows), valid);
}

function built(type: arrow.DataType, values: readonly unknown[]): arrow.Data {
  const builder = arrow.makeBuilder({ type });
  for (const value of values) builder.append(value);
  return builder.finish().flush();
}
