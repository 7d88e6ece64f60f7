import { array, f32, f64, FloatAtomics, groupKernel, i32, kernel, openDevice, struct, u32, u64 } from 'gpu-actors';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { walkInstructions } from '../../src/compiler/ir/machine.js';
import { definitionOf } from '../../src/device/kernel.js';
import { ALL_DEVICES } from '../support/devices.js';

const error = (code, pattern) => expect.objectContaining({ code, message: expect.stringMatching(pattern) });
const fails = (promise, code, pattern) => expect(promise).rejects.toEqual(error(code, pattern));

const positionOf = (i, [w, h = 1]) => ({ x: i % w, y: Math.floor(i / w) % h, z: Math.floor(i / w / h) });
const volume = (size) => size.reduce((a, b) => a * b);

function zeros(type, length) {
  const classes = { f32: Float32Array, f64: Float64Array, i32: Int32Array, u32: Uint32Array, u64: BigUint64Array };
  if (type.kind === 'scalar') return new classes[type.storage](length);
  const fields = () => Object.entries(type.fields).map(([name, field]) => [name, zeros(field, 1)[0]]);
  return Array.from({ length }, () => (type.of ? zeros(type.of, type.length) : Object.fromEntries(fields())));
}

/** The oracle: in Node a phase is a loop. */
function runInNode({ body, groupSize, groups }, args) {
  const [size, count] = [volume(groupSize), volume(groups)];
  const each = (phase) => {
    for (let lane = 0; lane < size; lane++) phase(lane, positionOf(lane, groupSize));
  };
  for (let index = 0; index < count; index++) {
    const perLane = (type) => zeros(type, size);
    body({ index, ...positionOf(index, groups), count, size, each, shared: zeros, perLane }, args);
  }
}

const matrixMultiply =
  (side, tile, depth) =>
  (group, { a, b, out, n }) => {
    const block = side * tile;
    const [left, right] = [group.shared(f32, depth * block), group.shared(f32, depth * block)];
    const sums = group.perLane(array(array(f32, tile), tile));
    for (let start = 0; start < n; start += depth) {
      group.each((lane) => {
        for (let i = lane; i < depth * block; i += group.size) {
          const [k, j] = [Math.floor(i / block), i % block];
          left[i] = a[(group.y * block + j) * n + start + k];
          right[i] = b[(start + k) * n + group.x * block + j];
        }
      });
      group.each((lane, { x, y }) => {
        for (let k = 0; k < depth; k++) {
          const row = new Float32Array(tile);
          for (let j = 0; j < tile; j++) row[j] = right[k * block + x * tile + j];
          for (let i = 0; i < tile; i++) {
            const factor = left[k * block + y * tile + i];
            for (let j = 0; j < tile; j++) sums[lane][i][j] += factor * row[j];
          }
        }
      });
    }
    group.each((lane, { x, y }) => {
      for (let i = 0; i < tile; i++) {
        for (let j = 0; j < tile; j++)
          out[(group.y * block + y * tile + i) * n + group.x * block + x * tile + j] = sums[lane][i][j];
      }
    });
  };

const PARAMS = { a: array(f32), b: array(f32), out: array(f32), n: u32 };
const inputs = () => ({
  a: Float32Array.from({ length: 64 }, (_, i) => ((i * 37) % 64) / 7),
  b: Float32Array.from({ length: 64 }, (_, i) => (i * 11) % 8),
  out: new Float32Array(64),
  n: 8,
});

const PROGRAMS = {
  'a tiled matrix multiply': { groupSize: [2, 2], groups: [2, 2], body: matrixMultiply(2, 2, 4) },
  'a tree reduction': {
    body(group, { a, out }) {
      const sums = group.shared(f64, group.size);
      group.each((lane) => (sums[lane] += a[group.index * group.size + lane]));
      for (let half = group.size >> 1; half > 0; half >>= 1) {
        group.each((lane) => lane < half && (sums[lane] += sums[lane + half]));
      }
      const total = sums[0];
      group.each((lane) => (out[group.index * group.size + lane] = total / group.count + lane));
    },
  },
  'positions in three dimensions': {
    groupSize: [2, 1, 2],
    groups: [2, 3, 2],
    body: (g, { out }) =>
      g.each((lane, { x, y, z }) => (out[g.index * 4 + lane] = x + 2 * y + 4 * z + 10 * g.x + 100 * g.y + 1000 * g.z)),
  },
  'lane values of every kind, with indices from run time': {
    body(group, { b, out }) {
      const [counts, best, big] = [
        group.perLane(array(u32, 8)),
        group.perLane(struct({ at: i32, value: f64 })),
        group.perLane(u64),
      ];
      for (let round = 0; round < 5; round++) {
        const fresh = group.perLane(f32);
        group.each((lane) => {
          const value = b[(lane * 5 + round * 3 + group.index) % 64];
          counts[lane][value]++;
          if (value > best[lane].value) best[lane] = { at: round, value };
          if (lane % 2) return;
          fresh[lane] += 0.1;
        });
        group.each((lane) => (big[lane] += BigInt(Math.round(fresh[lane] * 1e9))));
      }
      group.each((lane) => {
        const weighted = counts[lane].reduce((sum, count, i) => sum + count * i, 0);
        out[group.index * 16 + lane] = weighted + 100 * best[lane].at + Number(big[lane] % 7n) / 8;
      });
    },
  },
  'unrolled loops that break, continue, return and change their bounds': {
    body(group, { b, out }) {
      const firstAbove = (xs, limit) => {
        for (let i = xs.length - 1; i >= 0; i -= 1) if (xs[i] > limit) return i;
        return -1;
      };
      group.each((lane) => {
        let [xs, ys] = [new Float32Array(20), new Float32Array(20)];
        const zs = new Int32Array(6);
        let [sum, end] = [0, 6];
        outer: for (let i = 0; i < 6; i++) {
          if (i === b[lane]) continue;
          for (let k = 0; k < lane; k++) if ((zs[i] += k + i) > 70) break outer;
        }
        for (let i = 0; i < end; i++) if (zs[i] > 9) end--;
        for (let i = 0; i < 6; i++) sum += zs[i++];
        for (let i = 1; i < 20; i *= 2) xs[i] = i + lane;
        for (let i = 0; i < lane; i++) [xs, ys] = [ys, xs];
        for (const x of xs) sum += x;
        out[group.index * 16 + lane] = sum + end / 8 + 1000 * firstAbove(zs, 5);
      });
    },
  },
  'uniform control flow that reads memory and returns early': {
    body(group, { b, out }) {
      const rounds = b[group.index];
      if (rounds === 0) return;
      for (let round = 0; round < rounds; round++) {
        const fresh = group.shared(u32, 3);
        group.each((lane) => Atomics.add(fresh, lane % 3, round));
        if (fresh[0] > 20) break;
        group.each((lane) => (out[group.index * 16 + lane] += fresh[lane % 3]));
      }
    },
  },
  'float atomics': {
    body(group, { a, b, out }) {
      const [narrow, wide] = [group.shared(f32, 2), group.shared(f64, 2)];
      group.each((lane) => {
        const i = group.index * 16 + lane;
        FloatAtomics.add(narrow, 0, b[i]);
        FloatAtomics.max(narrow, 1, a[i] / 3);
        FloatAtomics.add(wide, 0, b[i] / 4);
        FloatAtomics.min(wide, 1, lane === 3 && group.index === 1 ? NaN : -a[i]);
        FloatAtomics.add(out, 60, b[i]);
        FloatAtomics.min(out, 61, -0 * b[i]);
        if (i === 5) out[62] = FloatAtomics.add(out, 63, 1e-40) + 1;
      });
      group.each((lane) => lane < 4 && (out[group.index * 4 + lane] = lane < 2 ? narrow[lane] : wide[lane - 2]));
    },
  },
};

describe.each(ALL_DEVICES)('group kernels on %s', (name) => {
  let device;
  beforeAll(async () => (device = await openDevice(name)));
  afterAll(() => device.close());

  test.each(Object.entries(PROGRAMS))('agree with Node on %s', async (_, program) => {
    const { body, groupSize = [16], groups = [4] } = program;
    const [expected, args] = [inputs(), inputs()];
    runInNode({ body, groupSize, groups }, expected);
    await device.run(groupKernel(PARAMS, body, { groupSize }), groups, args);
    expect(args.out).toEqual(expected.out);
    expect(args.out.some((x) => x !== 0)).toBe(true);
  });

  test('take fastMath and unchecked, and a variant that can be stopped', async () => {
    const program = PROGRAMS['a tiled matrix multiply'];
    const [expected, args] = [inputs(), inputs()];
    for (const { a, b } of [expected, args]) a.set(b);
    runInNode(program, expected);
    const fast = groupKernel(PARAMS, program.body, { groupSize: [2, 2], fastMath: true, unchecked: true });
    await device.run(fast, [2, 2], args, { timeoutMs: 60_000 });
    expect(args.out).toEqual(expected.out);
  });

  test('ignore an unchecked index that only unrolling puts out of range', async () => {
    const body = (group, { out, n }) => {
      const [low, high] = [group.perLane(array(f32, 2)), group.perLane(array(f32, 2))];
      group.each((lane) => {
        high[lane][0] = 5;
        for (let i = 0; i < 3; i++) if (i + 6 < n) low[lane][i] = 1;
        for (let i = 0; i < 2; i++) if (i + 8 > n) low[lane][i - 1] += out[i - 1] + 1;
      });
      group.each((lane) => (out[lane] = low[lane][0] + 10 * high[lane][0]));
    };
    const args = inputs();
    await device.run(groupKernel(PARAMS, body, { groupSize: 1, unchecked: true }), 1, args);
    expect(args.out[0]).toBe(52);
  });

  test('reach every barrier after a failed check, and report the first', async () => {
    const risky = groupKernel(
      PARAMS,
      (group, { a, out, n }) => {
        const first = a[n];
        group.each((lane) => (out[group.index * 4 + lane] = a[group.index * lane * 32] + first + 1));
        group.each((lane) => {
          out[group.index * 4 + lane] += 100;
          if (group.index > 0) throw new Error('A consequence');
        });
      },
      { groupSize: 4 },
    );
    using out = await device.allocate(f32, 12);
    const args = { ...inputs(), a: new Float32Array(64), out };
    await fails(device.run(risky, 3, args), 'INDEX_OUT_OF_RANGE', /\(group 1, lane 2, /);
    expect([...(await out.read())]).toEqual([101, 101, 101, 101, 101, 101, 100, 100, 101, 100, 100, 100]);
    await fails(
      device.run(risky, [1, 2], { ...args, n: 64 }),
      'INDEX_OUT_OF_RANGE',
      /a\[64\].*\(group 0 at \[0, 0\], \//,
    );
    await device.run(risky, 1, args);
  });

  test('and plain kernels run in three dimensions', async () => {
    const place = kernel({ out: array(u32) }, (i, { out }, { x, y, z }) => (out[i] = x + 100 * y + 10_000 * z));
    const out = new Uint32Array(7 * 5 * 9);
    await device.run(place, [7, 5, 9], { out });
    expect(out).toEqual(out.map((_, i) => (i % 7) + 100 * (Math.floor(i / 7) % 5) + 10_000 * Math.floor(i / 35)));
    await device.run(place, [7, 0], { out: new Uint32Array(0) });
    await fails(device.run(place, [7, 46], { out }), 'INDEX_OUT_OF_RANGE', /index 315 at \[0, 45\]/);
    await fails(device.run(place, [2 ** 16, 2 ** 16], { out }), 'LIMIT_EXCEEDED', /65536 × 65536/);
    for (const size of [[], [1, 1, 1, 1], [1, -1]])
      await fails(device.run(place, size, { out }), 'INVALID_ARGUMENT', /lanes/);
  });
});

test('an 8 × 8 tile stays in registers on a GPU, and its loop has no checks', () => {
  const multiply = groupKernel(PARAMS, matrixMultiply(16, 8, 8), { groupSize: [16, 16], fastMath: true });
  const machine = definitionOf(multiply).routine().machineFor('gpu');
  expect([machine.localBytes, machine.sharedBytes]).toEqual([0, 8192]);
  const phases = [];
  walkInstructions(machine.body, ({ kind, body }) => {
    if (kind === 'phase') walkInstructions(body, ((all) => (phases.push(all), (each) => all.push(each)))([]));
  });
  const products = (phase) => phase.filter(({ op, out, fast }) => op === 'mul' && out.type === 'f32' && fast).length;
  const inner = phases.find(products);
  expect(products(inner)).toBe(64);
  expect(inner.filter(({ address }) => address).map(({ kind }) => kind)).toEqual(Array(16).fill('load'));
  expect(inner.some(({ out }) => out?.type === 'f64')).toBe(false);
});

describe('groupKernel() refuses', () => {
  test.each([
    [
      /same path between phases/,
      (g) => {
        let n = 0;
        g.each((lane) => (n = lane));
        return n;
      },
    ],
    [
      /same path between phases/,
      (g) => {
        const o = { n: 0 };
        g.each((lane) => (o.n = lane));
      },
    ],
    [/group\.each is used inside a phase/, (g) => g.each((lane) => lane > 1 && g.each(() => {}))],
    [/group\.shared is used inside a phase/, (g) => g.each(() => g.shared(f32, 4))],
    [/Only a phase can write/, (g, { out }) => (out[0] = 1)],
    [/Only a phase can write/, (g) => Atomics.add(g.shared(u32, 1), 0, 1)],
    [/only its own element/, (g) => g.perLane(f32)[0]],
    [/only its own element/, (g) => ((v) => g.each((lane) => v[lane ^ 1]))(g.perLane(f32))],
    [/shared arrays here need 49156 bytes, and the limit is 49152/, (g) => g.shared(f32, 12_289)],
    [/each lane need 4100 bytes, and the limit is 4096/, (g) => g.perLane(array(f32, 1025))],
    [/known when compiling/, (g, { n }) => g.shared(f32, n)],
    [/type of fixed size/, (g) => g.perLane(array(f32))],
    [
      /FloatAtomics cannot work on array\(u32, 1\)/,
      (g) => ((s) => g.each(() => FloatAtomics.add(s, 0, 1)))(g.shared(u32, 1)),
    ],
  ])('%s, at the line of the mistake', (pattern, body) => {
    const { routine } = definitionOf(groupKernel(PARAMS, body, { groupSize: 4, unchecked: true }));
    const message = new RegExp(`(?=.*${pattern.source})(?=.*group-kernels\\.test\\.ts:\\d+)`, 's');
    expect(routine).toThrow(error('COMPILE_ERROR', message));
  });

  test('a bad group size', () => {
    const make = (groupSize) => () => groupKernel({}, () => {}, { groupSize });
    expect(make([32, 33])).toThrow(error('LIMIT_EXCEEDED', /groupSize is 1056, and the limit is 1024/));
    for (const size of [0, undefined, 1.5]) expect(make(size)).toThrow(error('INVALID_ARGUMENT', /groupSize/));
  });
});
