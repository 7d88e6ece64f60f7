import fc from 'fast-check';
import { expect, test } from 'vitest';
import { array, bool, dense, f32, f64, i16, i32, i64, i8, struct, u16, u32, u64, u8 } from 'gpu-actors';
import { decoderOf, encode } from '../../src/schema/codec.js';
import { layoutOf } from '../../src/schema/layout.js';
import { storesOf } from '../../src/schema/scalar-source.js';

const edges = [7, 8, 15, 16, 31, 32, 63, 64].flatMap((bits) => [-1n, 0n].map((by) => 2n ** BigInt(bits) + by));
const VALUES = [...edges, ...edges.map((n) => -n), ...edges.map((n) => -n - 1n), 9n, 10n]
  .flatMap((n) => [n, Number(n)])
  .concat([0.5, -0, NaN, Infinity, true, false, '1', null, undefined, {}]);

const bytesOrRefusal = (write) => {
  try {
    return [...new Uint8Array(write().buffer)];
  } catch {
    return 'refused';
  }
};

test.each([bool, dense(10), f32, f64, i8, u8, i16, u16, i32, u32, i64, u64])(
  '%j is stored or refused as by its encoder',
  (type) => {
    const shape = struct({ first: u8, inner: struct({ value: type }) });
    const store = new Function('view', 'offset', 'x', `${storesOf(shape, 'x', 0, 'throw new Error();')} return view;`);
    const inners = [...VALUES.map((value) => ({ value })), ...fc.sample(fc.anything(), { seed: 1, numRuns: 20 })];
    for (const inner of inners) {
      const given = { first: 1, inner };
      const generated = () => store(new DataView(new ArrayBuffer(layoutOf(shape).bytes)), 0, given);
      expect(bytesOrRefusal(generated)).toEqual(bytesOrRefusal(() => encode(shape, given, 'x')));
    }
  },
);

test('a decoder gives the same once it has generated its code', () => {
  const fields = { bool, i8, u8, i16, u16, i32, u32, i64, u64, f32, f64 };
  const Pair = array(struct(fields), 2);
  const pair = [
    {
      bool: true,
      i8: -1,
      u8: 255,
      i16: -2,
      u16: 65_535,
      i32: -3,
      u32: 2 ** 32 - 1,
      i64: -4n,
      u64: 2n ** 63n,
      f32: 0.5,
      f64: 0.1,
    },
    { bool: false, i8: 1, u8: 2, i16: 3, u16: 4, i32: 5, u32: 6, i64: 7n, u64: 8n, f32: -0, f64: NaN },
  ];
  const [decode, record] = [decoderOf(Pair), encode(Pair, pair, 'pair')];
  for (let use = 0; use < 500; use++) decode(record, 0);
  expect(decode(record, 0)).toEqual(pair);
});
