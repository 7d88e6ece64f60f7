import { STORAGE, type Storage } from '../../../src/schema/storage.js';

export type Primitive = number | bigint | boolean;

export const TYPES = Object.keys(STORAGE) as Storage[];
export const BIGINT_TYPES = TYPES.filter((type) => STORAGE[type].kind === 'bigint');
/** A boolean counts as a number in arithmetic. */
export const NUMBER_TYPES = TYPES.filter((type) => STORAGE[type].kind !== 'bigint');

const bothSigns = (values: number[]) => values.flatMap((x) => [x, -x]);
const FLOATS = [NaN, 3, 255, 256, -129, ...bothSigns([0, 0.5, 1, 2.5, 2 ** 31, 2 ** 32, 2 ** 63, Infinity]), 2 ** 64];

/** The values of each type at which something changes: a sign, a width, a rounding or a shift count. */
export const EDGES: Record<Storage, Primitive[]> = {
  bool: [false, true],
  i8: [-128, -1, 0, 1, 33, 127],
  u8: [0, 1, 31, 32, 128, 255],
  i16: [-32768, -3, 0, 2, 32767],
  u16: [0, 7, 32768, 65535],
  i32: [-(2 ** 31), 1 - 2 ** 31, -7, -1, 0, 1, 6, 2 ** 24 + 1, 2 ** 31 - 2, 2 ** 31 - 1],
  u32: [0, 1, 5, 2 ** 24 + 1, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 2, 2 ** 32 - 1],
  i64: [-(2n ** 63n), 1n - 2n ** 63n, -(2n ** 32n), -64n, -2n, -1n, 0n, 1n, 3n, 63n, 2n ** 53n + 1n, 2n ** 63n - 1n],
  u64: [0n, 1n, 2n, 63n, 64n, 2n ** 32n, 2n ** 53n + 1n, 2n ** 63n - 1n, 2n ** 63n, 2n ** 63n + 1025n, 2n ** 64n - 1n],
  f32: [...FLOATS, 0.1, 2 ** -149, 2 ** 23 + 1, 2 ** 24, 3.4e38].map(Math.fround),
  f64: [
    ...FLOATS,
    ...[0.1, 0.5 - 2 ** -54, 1 + 2 ** -24, 2 ** 31 - 0.5, 2 ** 32 - 1, 2 ** 52 + 1, 2 ** 84 + 2 ** 32, 1e39],
    ...bothSigns([Number.MIN_VALUE, 2 ** 53 - 1, 2 ** 53, Number.MAX_VALUE]),
  ],
};

/** Every way to pick one edge value for each type. */
export const edgeRows = (types: Storage[]): Primitive[][] =>
  types.reduce<Primitive[][]>((rows, type) => rows.flatMap((row) => EDGES[type].map((x) => [...row, x])), [[]]);

export function literal(value: Primitive): string {
  const text = Object.is(value, -0) ? '-0' : typeof value === 'bigint' ? `${value}n` : String(value);
  return text.startsWith('-') ? `(${text})` : text;
}
