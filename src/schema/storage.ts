/** How a scalar is kept in memory. `min` and `max` bound the integers; `bool` is one byte, 0 or 1. */
export const STORAGE = {
  bool: { bytes: 1, kind: 'boolean', column: Uint8Array },
  i8: { bytes: 1, kind: 'number', column: Int8Array, min: -0x80, max: 0x7f },
  u8: { bytes: 1, kind: 'number', column: Uint8Array, min: 0, max: 0xff },
  i16: { bytes: 2, kind: 'number', column: Int16Array, min: -0x8000, max: 0x7fff },
  u16: { bytes: 2, kind: 'number', column: Uint16Array, min: 0, max: 0xffff },
  i32: { bytes: 4, kind: 'number', column: Int32Array, min: -0x8000_0000, max: 0x7fff_ffff },
  u32: { bytes: 4, kind: 'number', column: Uint32Array, min: 0, max: 0xffff_ffff },
  i64: { bytes: 8, kind: 'bigint', column: BigInt64Array, min: -(2n ** 63n), max: 2n ** 63n - 1n },
  u64: { bytes: 8, kind: 'bigint', column: BigUint64Array, min: 0n, max: 2n ** 64n - 1n },
  f32: { bytes: 4, kind: 'number', column: Float32Array },
  f64: { bytes: 8, kind: 'number', column: Float64Array },
} as const;

export type Storage = keyof typeof STORAGE;

export type TypedArray =
  | Int8Array
  | Uint8Array
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

interface TypedArrayClass {
  new (length: number): TypedArray;
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): TypedArray;
  readonly name: string;
}

export const columnClass = (storage: Storage): TypedArrayClass => STORAGE[storage].column as TypedArrayClass;

/** The least and greatest value of an integer storage; undefined for floats and `bool`. */
export function integerBounds(storage: Storage): { min: number | bigint; max: number | bigint } | undefined {
  const traits = STORAGE[storage];
  return 'min' in traits ? traits : undefined;
}

const BY_CLASS_NAME = new Map(
  (Object.keys(STORAGE) as Storage[]).map((storage) => [STORAGE[storage].column.name, storage]),
);

/** The storage of a typed array. It goes by the tag, since arrays from another realm fail `instanceof`. */
export function storageOf(value: unknown): Storage | undefined {
  return ArrayBuffer.isView(value) ? BY_CLASS_NAME.get((value as TypedArray)[Symbol.toStringTag]) : undefined;
}

export const bytesOf = (view: ArrayBufferView): Uint8Array =>
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

export const viewOf = (bytes: ArrayBufferView): DataView =>
  new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
