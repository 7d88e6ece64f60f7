import * as api from 'gpu-actors';
import { afterAll, describe, expect, it } from 'vitest';
import { VECTOR_CONVERSIONS, VECTOR_OPS } from '../../../../src/compiler/emit/wasm/vector/opcodes.js';
import { plansOf } from '../../../../src/compiler/emit/wasm/vector/plan.js';
import { walkInstructions } from '../../../../src/compiler/ir/machine.js';
import { definitionOf } from '../../../../src/device/kernel.js';
import { matrixOf, plainProduct } from '../../../kernels/plain.js';
import { at, atomic, i32 as int, kernel as machineKernel, load, op, phase, register, store, when } from './build.js';
import { disassemble, run } from './run.js';

const { array, kernel, f32, f64, i32, u32, u8, i64 } = api;

const device = await api.openDevice('cpu');
afterAll(() => device.close());

const machineOf = (made) => definitionOf(made).routine().machine;

function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const below = (count) => Math.floor(((state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32) * count);
  return { below, pick: (items) => items[below(items.length)] };
}

const copyOf = (args) =>
  Object.fromEntries(Object.entries(args).map(([name, value]) => [name, value.slice?.() ?? value]));

/** Runs a kernel on the CPU and as a loop in Node, and expects the same values. */
async function expectAsInNode(params, body, count, args) {
  const made = kernel(params, body);
  const expected = copyOf(args);
  for (let i = 0; i < count; i++) body(i, expected);
  await device.run(made, count, args);
  for (const name in args) {
    const first = args[name].findIndex?.((value, i) => !Object.is(value, expected[name][i])) ?? -1;
    expect(args[name][first], `${name}[${first}] of ${body}`).toBe(expected[name][first]);
  }
  return made;
}

function expectNoScatteredAccess(machine) {
  for (const plan of plansOf(machine).values()) {
    walkInstructions(plan.body, (each) => {
      if ('address' in each) expect(plan.strideOf(each.address.offset) === 0 || plan.isContiguous(each)).toBe(true);
    });
  }
}

const ramp = (Type, length) => Type.from({ length }, (_, i) => Math.sin(i * i) * 100);

describe('ordinary checked kernels run in vectors', () => {
  const SHAPES = {
    add: (i, { xs, ys, out }) => void (out[i] = xs[i] + ys[i]),
    saxpy: (i, { xs, ys, out }) => void (out[i] += ys[0] * xs[i]),
    stencil: (i, { xs, out }) => void (i > 0 && i + 1 < out.length && (out[i] = xs[i - 1] + xs[i + 1])),
    'clamped stencil': (i, { xs, out }) => void (out[i] = xs[Math.max(i - 1, 0)] + xs[Math.min(i + 1, xs.length - 1)]),
    'n-body with a branch': (i, { xs, out }) => {
      let sum = 0;
      for (let j = 0; j < 20; j++) if (j !== i) sum += 1 / Math.sqrt((xs[j] - xs[i]) * (xs[j] - xs[i]) + 1);
      out[i] = sum;
    },
    'n-body with continue': (i, { xs, out }) => {
      let sum = 0;
      for (let j = 0; j < 20; j++) {
        if (j === i || xs[j] < xs[i]) continue;
        sum += xs[j] - xs[i];
      }
      out[i] = sum;
    },
    'matrix multiply': (i, { n, xs, ys, out }) => {
      const [row, column] = [Math.floor(i / n), i % n];
      let sum = 0;
      for (let k = 0; k < n; k++) sum += xs[row * n + k] * ys[k * n + column];
      out[i] = sum;
    },
  };
  const cases = Object.keys(SHAPES).flatMap((name) => [
    [name, 'f32', Float32Array],
    [name, 'f64', Float64Array],
  ]);
  it.each(cases)('%s in %s', async (name, type, Type) => {
    const params = { n: u32, xs: array(api[type]), ys: array(api[type]), out: array(api[type]) };
    for (const n of [5, 19, 32]) {
      const args = { n, xs: ramp(Type, n * n), ys: ramp(Type, n * n).reverse(), out: ramp(Type, n * n) };
      await expectAsInNode(params, SHAPES[name], n * n, args);
    }
    const machine = machineOf(kernel(params, SHAPES[name], { fastMath: true }));
    expect(disassemble(machine)).toContain(`${type === 'f32' ? 'f32x4' : 'f64x2'}.add`);
    expectNoScatteredAccess(machine);
  });
});

describe('operations that take several vector instructions', () => {
  const params = { xs: array(u32), ys: array(u32), wide: array(i64), out: array(f64) };
  const words = [0, 1, 6, 7, 640, 2 ** 16, 2 ** 31 - 1, 2 ** 31, 2 ** 31 + 1, 2 ** 32 - 2, 2 ** 32 - 1];
  const [xs, ys] = [0, 1].map((side) => Uint32Array.from(words.flatMap((a) => words.map((b) => (side ? a : b)))));
  const wide = BigInt64Array.from(xs, (x, i) => (BigInt(x) << 32n) | BigInt(ys[i]));
  const dividing =
    (by) =>
    (i, { xs, out }) =>
      void (out[i] = Math.floor(xs[i] / by) + Math.ceil((xs[i] | 0) / by));

  it.each([
    ...[3, 7, 641, 2 ** 31 - 1].map((by) => ['i64x2.extmul_low_i32x4_u', dividing(by)]),
    ['i64x2.lt_s', (i, { xs, ys, out }) => void (out[i] = xs[i] * ys[i] < xs[i] ? 1 : 2)],
    ['i64x2.le_s', (i, { xs, ys, out }) => void (out[i] = xs[i] * ys[i] <= 4294967295 ? 1 : 2)],
    ['f64x2.sub', (i, { wide, out }) => void (out[i] = Number(wide[i]))],
  ])('%s in %s', async (opcode, body) => {
    const made = await expectAsInNode(params, body, xs.length, { xs, ys, wide, out: new Float64Array(xs.length) });
    expect(disassemble(machineOf(made))).toContain(opcode);
  });
});

describe('a tiled matrix multiply in two dimensions', () => {
  const TILE = 16;
  function body(group, { n, a, b, out }) {
    const [tileOfA, tileOfB] = [group.shared(f32, TILE * TILE), group.shared(f32, TILE * TILE)];
    const sums = group.perLane(f32);
    const [top, left] = [group.y * TILE, group.x * TILE];
    for (let start = 0; start < n; start += TILE) {
      group.each((lane, { x, y }) => {
        tileOfA[lane] = top + y < n && start + x < n ? a[(top + y) * n + start + x] : 0;
        tileOfB[lane] = start + y < n && left + x < n ? b[(start + y) * n + left + x] : 0;
      });
      group.each((lane, { x, y }) => {
        for (let k = 0; k < TILE; k++) sums[lane] += tileOfA[y * TILE + k] * tileOfB[k * TILE + x];
      });
    }
    group.each((lane, { x, y }) => {
      if (top + y < n && left + x < n) out[(top + y) * n + left + x] = sums[lane];
    });
  }
  const params = { n: u32, a: array(f32), b: array(f32), out: array(f32) };
  const tiled = api.groupKernel(params, body, { groupSize: [TILE, TILE], fastMath: true });

  it.each([{}, { timeoutMs: 60_000 }])('runs in vectors, with the options %j', async (options) => {
    const a = matrixOf(Float32Array, 37, 37, 1);
    const out = new Float32Array(37 * 37);
    await device.run(tiled, [3, 3], { n: 37, a: a.data, b: a.data, out }, options);
    expect(out).toEqual(plainProduct(a, a).data);
    const { machine } = definitionOf(tiled).routine('timeoutMs' in options);
    expect(disassemble(machine)).toContain('f32x4.mul');
    // Three phases of its own, and three that clear its arrays.
    expect(plansOf(machine).size).toBeGreaterThanOrEqual(6);
    expectNoScatteredAccess(machine);
  });
});

describe('a batch', () => {
  /** Each lane adds one to its word and writes that to the next, which a lane in the same batch does not see. */
  function runChain(groupSize, loneLane = -1) {
    const [lane, offset, word, alone] = ['i32', 'i32', 'i32', 'bool'].map(register);
    const body = phase(
      [op(lane, 'lane'), op(offset, 'mul', lane, int(4)), load(word, at(0, 'i32', offset))],
      [op(word, 'add', word, int(1)), store(at(0, 'i32', offset, 4), word)],
      [op(alone, 'eq', lane, int(loneLane)), when(alone, [store(at(0, 'i32', offset, 4), word)])],
    );
    return run(machineKernel(['pointer'], [body], { groupSize }), [new Int32Array(groupSize + 1)])
      .slice(1)
      .join('');
  }

  it('takes eight lanes, and leaves the rest to the scalar loop', () => {
    expect([7, 8, 20].map((groupSize) => runChain(groupSize))).toEqual(['1234567', '11111111', '11111111211111112345']);
  });

  it('runs again after lanes that disagree', () => {
    expect(runChain(16, 3)).toBe('1234567891111111');
  });

  it('undoes its stores when lanes part, and when its log is full', async () => {
    const body = (i, { steps, xs, bytes }) => {
      bytes[i] = (bytes[i] + 1) & 255;
      for (let step = 0; step < steps[i]; step++) xs[i] = xs[i] * 0.5 + step;
    };
    const steps = Uint32Array.from({ length: 100 }, (_, i) => (i < 16 ? 300 : i < 40 ? 3 : 2 + (i % 3)));
    const args = { steps, xs: ramp(Float64Array, 100), bytes: ramp(Uint8Array, 100) };
    const made = await expectAsInNode({ steps: array(u32), xs: array(f64), bytes: array(u8) }, body, 100, args);
    expect(plansOf(machineOf(made)).size).toBe(1);
  });

  it.each([0, 5, 16, 99])('reports the lowest failing index, %i, and keeps what each lane wrote', async (length) => {
    const copy = kernel({ xs: array(f32), ys: array(f32) }, (i, { xs, ys }) => void (ys[i] = ++xs[i]));
    using xs = await device.allocate(f32, 100);
    await expect(device.run(copy, 100, { xs, ys: new Float32Array(length) })).rejects.toThrow(`(index ${length}, `);
    expect(await xs.read()).toEqual(new Float32Array(100).fill(1));
  });
});

const EDGES = [
  0,
  -0,
  1,
  -1,
  0.5,
  -2.5,
  7,
  255,
  2 ** 31,
  -(2 ** 31),
  2 ** 32 - 3,
  2 ** 53,
  1e-310,
  1e300,
  Infinity,
  NaN,
];
const OFFSETS = [0, 3, -20, 2 ** 31 - 20, -(2 ** 31) - 20, 2 ** 32 - 20, 2 ** 52 - 20, 2 ** 53 - 20, 0.25, -0, NaN];

/** A kernel that mixes uniform, linear and varying values, in branches and loops. */
function randomBody({ below, pick }) {
  const leaf = () =>
    pick([
      'i',
      'i',
      'u',
      'n',
      's',
      'a',
      'b',
      'ds[i]',
      'fs[i]',
      'is[i]',
      'us[i]',
      'ds[3]',
      `${pick([0, 1, 2, 8, 16, 0.5])}`,
    ]);
  const condition = (depth) => `${value(depth)} ${pick(['<', '<=', '===', '!==', '>'])} ${value(depth)}`;
  const FORMS = [
    (x, y) => `(${x()} ${pick(['+', '+', '-', '*', '/', '&', '|', '^', '<<', '>>', '>>>'])} ${y()})`,
    (x) => `(${x()} ${pick(['+ u', '+ n', '- s', '* 4', '| 0', '>>> 0', '& 15', '& ~15', '>> 4', '>>> 3', '<< 2'])})`,
    (x) => `((${x()} ${pick(['>>> 0', '| 0'])}) % ${pick(['n', '16', '3'])})`,
    (x) => `Math.${pick(['floor', 'trunc'])}(${x()} / ${pick(['n', 'u', 's', '16'])})`,
    (x) => `Math.${pick(['abs', 'sqrt', 'floor', 'ceil', 'trunc', 'fround', 'clz32'])}(${x()})`,
    (x, y) => `Math.${pick(['min', 'max', 'imul'])}(${x()}, ${y()})`,
    (x, y) => `(${condition(0)} ? ${x()} : ${y()})`,
    (x) => `fs[${x()} & 31]`,
    (x) => `-(${x()})`,
  ];
  const value = (depth) =>
    depth === 0
      ? leaf()
      : pick(FORMS)(
          () => value(depth - 1),
          () => value(below(depth)),
        );
  let outputs = 0;
  const statement = (depth) =>
    pick([
      () => `${pick(['a', 'b'])} = ${value(2)};`,
      () => `${pick(['a', 'b'])} = ${value(1)};`,
      () => `out[i + ${COUNT * (outputs++ % 4)}] = ${value(3)};`,
      () => `fs2[i] += ${value(1)};`,
      ...(depth === 0
        ? []
        : [
            () => `if (${condition(1)}) { ${statement(depth - 1)} } else { ${statement(depth - 1)} }`,
            () =>
              `for (let j = 0; j < 3; j++) { if (${condition(1)}) ${pick(['continue', 'continue', 'break'])}; a += j; ${statement(depth - 1)} }`,
          ]),
    ])();
  return new Function(`return (i, { u, n, s, ds, fs, is, us, out, fs2 }) => {
    let a = i + u, b = 0;
    b = ${value(2)};
    ${statement(2)} ${statement(2)} ${statement(1)}
    out[i + ${4 * COUNT}] = a;
    out[i + ${5 * COUNT}] = b;
  }`)();
}
const COUNT = 43;

it('random programs give the bits that Node gives', async () => {
  const [ds, fs] = [array(f64), array(f32)];
  const params = { u: f64, n: u32, s: i32, ds, fs, is: array(i32), us: array(u32), out: ds, fs2: fs };
  const programs = Number(process.env.GPU_ACTORS_TEST_PROGRAMS ?? 120);
  let vectorised = 0;
  for (let seed = 0; seed < programs; seed++) {
    const random = seeded(seed);
    const body = randomBody(random);
    const made = kernel(params, body);
    vectorised += plansOf(machineOf(made)).size;
    for (const u of OFFSETS) {
      // With few distinct values, lanes often agree.
      const pool = Array.from({ length: random.pick([1, 2, 12]) }, () => random.pick(EDGES));
      const column = (Type, length = COUNT) => Type.from({ length }, () => random.pick(pool));
      const args = {
        ...{ u, n: random.pick([0, 3, 16, 20, 2 ** 32 - 9]), s: random.pick([-1, 20, -24, 2 ** 31 - 9, 9 - 2 ** 31]) },
        ...{ ds: column(Float64Array), fs: column(Float32Array), is: column(Int32Array), us: column(Uint32Array) },
        ...{ out: new Float64Array(6 * COUNT), fs2: new Float32Array(COUNT) },
      };
      const expected = copyOf(args);
      for (let i = 0; i < COUNT; i++) body(i, expected);
      await device.run(made, COUNT, args);
      for (const name of ['out', 'fs2']) {
        const first = args[name].findIndex((value, i) => !Object.is(value, expected[name][i]));
        expect(args[name][first], `seed ${seed}, u ${u}, ${name}[${first}]: ${body}`).toBe(expected[name][first]);
      }
    }
  }
  expect(vectorised).toBeGreaterThan(0.7 * programs);
});

it('64-bit integers give the bits that Node gives', async () => {
  const body = (i, { xs, out }) => {
    const x = xs[i];
    out[i] = BigInt.asIntN(64, x < BigInt(i) ? (x * 3n) ^ (x >> 7n) : (x << 9n) - BigInt(i) + ~x);
  };
  const xs = BigInt64Array.from({ length: 50 }, (_, i) => BigInt(i) ** 19n);
  const made = await expectAsInNode({ xs: array(i64), out: array(i64) }, body, 50, { xs, out: xs.slice() });
  expect(disassemble(machineOf(made))).toContain('i64x2.mul');
});

describe('each operation gives, in a batch, the bits that it gives a lane at a time', () => {
  const SPECIAL = [...EDGES, -Infinity, 2 ** 63, -(2 ** 63), 31, 1 + 2 ** -24, 2 ** 24 + 1, -7, 2 ** -140];
  const whole = (value) => (Number.isFinite(value) ? BigInt(Math.trunc(value)) : -2n);
  const COLUMNS = { i32: Int32Array, i64: BigInt64Array, f32: Float32Array, f64: Float64Array };
  const columnOf = (type, values) => COLUMNS[type].from(type === 'i64' ? values.map(whole) : values);
  const pairs = SPECIAL.flatMap((a) => SPECIAL.map((b) => [a, b]));

  const operations = Object.entries(VECTOR_OPS).flatMap(([name, types]) =>
    Object.keys(types)
      .filter((type) => type !== 'bool')
      .map((type) => [name, type, /^(eq|ne|l[te][SU]?)$/.test(name) ? 'bool' : type]),
  );
  const conversions = Object.entries(VECTOR_CONVERSIONS).flatMap(([name, froms]) =>
    Object.entries(froms).flatMap(([from, tos]) => Object.keys(tos).map((to) => [name, from, to])),
  );

  it.each([...operations, ...conversions])('%s of %s gives %s', (name, type, resultType) => {
    const stored = resultType === 'bool' ? type : resultType;
    const [lane, from, to, a, b, result, picked] = ['i32', 'i32', 'i32', type, type, resultType, stored].map(register);
    const isUnary = /^(not|neg|abs|sqrt|floor|ceil|trunc|convert.|resize|bitcast)$/.test(name);
    const body = phase(
      [op(lane, 'lane'), op(from, 'mul', lane, int(COLUMNS[type].BYTES_PER_ELEMENT))],
      [
        op(to, 'mul', lane, int(COLUMNS[stored].BYTES_PER_ELEMENT)),
        load(a, at(1, type, from)),
        load(b, at(2, type, from)),
      ],
      op(result, name, a, ...(isUnary ? [] : [name.startsWith('sh') ? int(5) : b])),
      resultType === 'bool' ? op(picked, 'select', result, a, b) : op(picked, 'move', result),
      store(at(0, stored, to), picked),
    );
    const inputs = [0, 1].map((side) =>
      columnOf(
        type,
        pairs.map((pair) => pair[side]),
      ),
    );
    const made = machineKernel(['pointer', 'pointer', 'pointer'], [body], { groupSize: pairs.length });
    expect(plansOf(made).size).toBe(1);
    // An atomic update, of a word that is then overwritten, keeps a phase out of batches.
    const update = atomic(register('i32'), 'add', at(0, 'i32', to), int(0));
    const scalar = { ...made, body: [phase(body.body.toSpliced(-1, 0, update))] };
    expect(plansOf(scalar).size).toBe(0);
    const [batched, singly] = [made, scalar].map((each) => run(each, [new COLUMNS[stored](pairs.length), ...inputs]));
    expect([...batched]).toEqual([...singly]);
  });
});
