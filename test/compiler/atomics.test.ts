import { array, i32, i64, kernel, struct, u32, u64 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { ALL_DEVICES } from '../support/devices.js';
import { deviceFor, rejection } from './language/harness.js';

const TYPES = [
  ['i32', i32, Int32Array, [0, 1, -1, 0x5a5a, 2 ** 31 - 1, -(2 ** 31)]],
  ['u32', u32, Uint32Array, [0, 1, 0x5a5a, 2 ** 31, 2 ** 32 - 1]],
  ['i64', i64, BigInt64Array, [0n, 1n, -1n, 2n ** 32n, 2n ** 63n - 1n, -(2n ** 63n)]],
  ['u64', u64, BigUint64Array, [0n, 1n, 2n ** 32n, 2n ** 63n, 2n ** 64n - 1n]],
];

const OPERATIONS = [
  Atomics.load,
  Atomics.store,
  Atomics.add,
  Atomics.sub,
  Atomics.and,
  Atomics.or,
  Atomics.xor,
  Atomics.exchange,
  (cells, i, value) => Atomics.compareExchange(cells, i, value, value ^ value),
  (cells, i, value) => Atomics.compareExchange(cells, i, cells[i], value),
  // The operand need not fit the type, since it wraps.
  (cells, i, value) => Atomics.add(cells, i, ~value),
];

describe.each(ALL_DEVICES)('on %s', (name) => {
  const device = deviceFor(name);

  test.each(TYPES)(
    'every operation on %s agrees with Node, in shared and in local arrays',
    async (_, type, Column, edges) => {
      const pairs = OPERATIONS.flatMap(() => edges.flatMap((a) => edges.map((b) => [a, b])));
      const perOperation = edges.length ** 2;
      const body = (i, { cells, operands, results }) => {
        const operation = OPERATIONS[Math.floor(i / perOperation)];
        const local = new Column([cells[i]]);
        results[3 * i] = operation(cells, i, operands[i]);
        results[3 * i + 1] = operation(local, 0, operands[i]);
        results[3 * i + 2] = local[0];
      };
      const [actual, expected] = [0, 1].map(() => ({
        cells: Column.from(pairs, ([a]) => a),
        operands: Column.from(pairs, ([, b]) => b),
        results: new Column(3 * pairs.length),
      }));
      pairs.forEach((_, i) => body(i, expected));
      const params = { cells: array(type), operands: array(type), results: array(type) };
      await (await device()).run(kernel(params, body), pairs.length, actual);
      expect(actual).toEqual(expected);
    },
  );

  test('lanes that contend lose nothing', async () => {
    const lanes = 3000;
    const Totals = struct({ bins: array(u32, 4), sum: array(u64, 1), greatest: array(i32, 1) });
    const contend = kernel({ totals: array(Totals), tickets: array(u32) }, (i, { totals, tickets }) => {
      const { bins, sum, greatest } = totals[1];
      tickets[i] = Atomics.add(bins, i % 4, 1) * 4 + (i % 4);
      Atomics.add(sum, 0, BigInt(i) << 32n);
      for (let seen = Atomics.load(greatest, 0); seen < i;) seen = Atomics.compareExchange(greatest, 0, seen, i);
    });
    const totals = { bins: new Uint32Array(8), sum: new BigUint64Array(2), greatest: new Int32Array(2) };
    const tickets = new Uint32Array(lanes);
    await (await device()).run(contend, lanes, { totals, tickets });
    expect(totals).toEqual({
      bins: new Uint32Array(8).fill(lanes / 4, 4),
      sum: BigUint64Array.of(0n, BigInt((lanes * (lanes - 1)) / 2) << 32n),
      greatest: Int32Array.of(0, lanes - 1),
    });
    expect(tickets.sort()).toEqual(tickets.map((_, i) => i));
  });

  test('a value that is stored whole has to fit', async () => {
    const store = kernel({ cells: array(u32) }, (i, { cells }) => Atomics.store(cells, i, i - 1));
    const error = await rejection((await device()).run(store, 2, { cells: new Uint32Array(2) }));
    expect(error).toMatchObject({ code: 'VALUE_OUT_OF_RANGE', message: expect.stringContaining('(index 0, ') });
  });
});
