import { array, bool, f32, f64, i32, i64, kernel, struct, u8, u32 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { ALL_DEVICES } from '../support/devices.js';
import { usualCases } from '../support/sizes.js';
import { deviceFor, expectAgreement } from './language/harness.js';
import { mix } from './language/helpers.js';
import * as lookups from './language/lookups.js';
import * as groups from './language/programs.js';
import * as temporaries from './language/temporaries.js';

describe.each(ALL_DEVICES)('on %s', (name) => {
  const device = deviceFor(name);
  const run = async (params, body, count, args) => {
    await (await device()).run(kernel(params, body), count, args);
    return args;
  };

  // The compiler turns these three into what the other groups have, and OpenCL takes seconds to build each group.
  const isUsual = (group) => name !== 'opencl' || !['functions', 'objects', 'patterns'].includes(group);

  test.each(usualCases(Object.keys(groups), isUsual))('%s agree with Node', async (group) =>
    expectAgreement(await device(), groups[group]),
  );

  test('look-ups and temporary arrays agree with Node', async () =>
    expectAgreement(await device(), { ...lookups, ...temporaries }));

  // Node 20 has this syntax, and compilers for older targets replace it with `for…in`.
  test('the rest of an object agrees with Node', async () => {
    const rest = (x) => {
      const { a, ...others } = { a: x, b: 2, c: x + 1 };
      others.b++;
      return mix(a, others.a ?? -1, others.b, others.c);
    };
    await expectAgreement(await device(), { rest });
  });

  test('unchecked code may use a value that starts as null or undefined', async () => {
    const { bestSoFar, previousIteration, linkedList } = groups.objects;
    const { assignedOnEveryPath } = groups.control;
    const programs = { bestSoFar, previousIteration, linkedList, assignedOnEveryPath };
    await expectAgreement(await device(), programs, { unchecked: true });
  });

  test('captured values are read at the first run, and never again', async () => {
    let gain = 1;
    const table = [1, 2];
    const scale = kernel({ xs: array(f64) }, (i, { xs }) => (xs[i] = gain * table[i]));
    const xs = new Float64Array(2);
    gain = 10;
    await (await device()).run(scale, 2, { xs });
    gain = table[0] = 100;
    await (await device()).run(scale, 2, { xs });
    expect([...xs]).toEqual([10, 20]);
  });

  describe('places', () => {
    const Point = struct({ x: f32, y: i32 });
    const points = (x, y) => ({ x: Float32Array.from(x), y: Int32Array.from(y) });

    test('are references', async () => {
      const body = (_, { ps }) => {
        const first = ps[0];
        const move = (p) => p.y++;
        let best = null;
        for (const p of ps) if (!best || p.x > best.x) best = p;
        move(best);
        move(ps.find((p) => p.x === 2) ?? first);
        ps[0].x = 7;
        first.y = first.x;
      };
      const { ps } = await run({ ps: array(Point) }, body, 1, { ps: points([1, 9, 2], [0, 0, 0]) });
      expect(ps).toEqual(points([7, 9, 2], [7, 1, 1]));
    });

    test('can be assigned, and a reference keeps the old value', async () => {
      const table = Array.from({ length: 40 }, (_, i) => ({ x: i / 2, y: i }));
      const body = (i, { ps }) => {
        const [reference, before] = [ps[0], { ...ps[0] }];
        [ps[0], ps[1]] = [{ ...ps[1] }, { ...ps[0] }];
        ps[2] = { x: reference.x, y: before.y };
        ps[3] = table[i + 39];
      };
      const { ps } = await run({ ps: array(Point) }, body, 1, { ps: points([1, 2, 0, 0], [10, 20, 0, 0]) });
      expect(ps).toEqual(points([2, 1, 1, 19.5], [20, 10, 10, 39]));
    });

    test('nest', async () => {
      const Row = struct({ id: i64, on: bool, cells: array(array(u8, 2), 2), ends: array(Point, 2) });
      const body = (i, { rows }) => {
        const { cells, ends } = rows[i];
        rows[i].id = BigInt(cells[1][0]) * -1n;
        rows[i].on = !rows[i].on;
        cells[0] = [...cells[1]];
        cells[1].set([i, 9]);
        ends[1 - i] = { x: 0.5, y: ends.length + i };
      };
      const { rows } = await run({ rows: array(Row) }, body, 2, {
        rows: {
          id: new BigInt64Array(2),
          on: Uint8Array.of(0, 2),
          cells: Uint8Array.of(1, 2, 3, 4, 5, 6, 7, 8),
          ends: points([0, 0, 0, 0], [0, 0, 0, 0]),
        },
      });
      expect(rows).toEqual({
        id: BigInt64Array.of(-3n, -7n),
        on: Uint8Array.of(1, 0),
        cells: Uint8Array.of(3, 4, 0, 9, 7, 8, 1, 9),
        ends: points([0, 0.5, 0.5, 0], [0, 2, 3, 0]),
      });
    });

    test('can be chosen and swapped at run time, each with its own length', async () => {
      const body = (_, { a, b }) => {
        let [from, to] = [a, b];
        for (let step = 0; step < 3; step++) {
          to[to.length - 1] += from.reduce((sum, x) => sum + x, 0);
          [from, to] = [to, from];
        }
      };
      const args = () => ({ a: Uint32Array.of(1, 2), b: Uint32Array.of(3, 4, 5) });
      const expected = args();
      body(0, expected);
      expect(await run({ a: array(u32), b: array(u32) }, body, 1, args())).toEqual(expected);
    });
  });

  test('a struct parameter takes plain values, arrays among them', async () => {
    const Model = struct({ bias: f32, weights: array(f64, 2), anchors: array(struct({ at: u8, on: bool }), 2) });
    const body = (i, { model, out }) => {
      const { at, on } = model.anchors[i];
      out[i] = model.bias + model.weights[i] * (on ? at : -at);
    };
    const anchors = [
      { at: 3, on: true },
      { at: 4, on: false },
    ];
    const args = { model: { bias: 0.1, weights: [10, 100], anchors }, out: new Float64Array(2) };
    const { out } = await run({ model: Model, out: array(f64) }, body, 2, args);
    expect([...out]).toEqual([Math.fround(0.1) + 30, Math.fround(0.1) - 400]);
  });
});
