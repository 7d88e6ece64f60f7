import { expect, test } from 'vitest';
import { STORAGE } from '../../../../src/schema/storage.js';
import { at, f64, i32, kernel, load, op, phase, register, repeat, store, when } from './build.js';
import { run } from './run.js';

const FLOAT_EDGES = [
  0,
  -0,
  1,
  -1,
  0.5,
  -2.5,
  1 / 3,
  2 ** 31 - 128,
  2 ** 32 - 256,
  -(2 ** 31),
  2 ** 63 + 2 ** 40,
  1e-45,
];
const EDGES = {
  bool: [false, true],
  i32: [0, 1, -1, 7, -7, 63, 64, -64, -65, 0x1234_5678, 2 ** 24 + 1, 2 ** 31 - 1, -(2 ** 31)],
  i64: [0n, 1n, -1n, 7n, -7n, 2n ** 32n - 1n, 2n ** 32n, 0x1234_5678_9abc_def1n, 2n ** 63n - 1n, -(2n ** 63n)],
  f32: [...FLOAT_EDGES, 3e38, Infinity, -Infinity, NaN].map(Math.fround),
  f64: [...FLOAT_EDGES, 5e-324, 1e308, Infinity, -Infinity, NaN],
};
const WIDTH = { i32: 32, i64: 64 };
const [INTEGERS, FLOATS] = [Object.keys(WIDTH), ['f32', 'f64']];

const fit = (type, value) => {
  if (type === 'i64') return BigInt.asIntN(64, BigInt(value));
  if (type === 'i32') return Number(BigInt.asIntN(32, BigInt(value)));
  return { bool: Boolean, f32: Math.fround, f64: Number }[type](value);
};
const bitcast = (from, to, value) => new STORAGE[to].column(STORAGE[from].column.of(value).buffer)[0];

/** Each is the op, the types of its result and operands, and its meaning, which is `undefined` where it has none. */
const CASES = [];
const define = (types, meanings) => {
  for (const [name, meaning] of Object.entries(meanings)) CASES.push([name, types[0], types.slice(1), meaning]);
};

for (const type of Object.keys(EDGES)) {
  define([type, type], { move: (a) => a });
  define([type, 'bool', type, type], { select: (c, a, b) => (c ? a : b) });
}
define(['bool', 'bool', 'bool'], { and: (a, b) => a && b, or: (a, b) => a || b, xor: (a, b) => a !== b });
define(['bool', 'bool'], { not: (a) => !a });

for (const type of INTEGERS) {
  const s = BigInt;
  const u = (a) => BigInt.asUintN(WIDTH[type], s(a));
  const divisible = (a, b) => s(b) !== 0n && !(s(b) === -1n && u(a) === 1n << s(WIDTH[type] - 1));
  const shift = (meaning) => (a, count) => (count >= 0 && count < WIDTH[type] ? meaning(a, s(count)) : undefined);
  define([type, type, type], {
    add: (a, b) => s(a) + s(b),
    sub: (a, b) => s(a) - s(b),
    mul: (a, b) => s(a) * s(b),
    divS: (a, b) => (divisible(a, b) ? s(a) / s(b) : undefined),
    remS: (a, b) => (divisible(a, b) ? s(a) % s(b) : undefined),
    divU: (a, b) => (b ? u(a) / u(b) : undefined),
    remU: (a, b) => (b ? u(a) % u(b) : undefined),
    and: (a, b) => a & b,
    or: (a, b) => a | b,
    xor: (a, b) => a ^ b,
    ...(type === 'i64' && { mulHighU: (a, b) => (u(a) * u(b)) >> 64n }),
  });
  define([type, type], { not: (a) => ~a });
  define([type, type, 'i32'], {
    shl: shift((a, n) => s(a) << n),
    shrS: shift((a, n) => s(a) >> n),
    shrU: shift((a, n) => u(a) >> n),
  });
  define(['bool', type, type], {
    eq: (a, b) => a === b,
    ne: (a, b) => a !== b,
    ltS: (a, b) => a < b,
    leS: (a, b) => a <= b,
    ltU: (a, b) => u(a) < u(b),
    leU: (a, b) => u(a) <= u(b),
  });
  for (const float of FLOATS) {
    const truncate = (read) => (a) => {
      const whole = Number.isFinite(a) ? s(Math.trunc(a)) : undefined;
      return whole !== undefined && read(fit(type, whole)) === whole ? whole : undefined;
    };
    define([float, type], { convertS: Number, convertU: (a) => Number(u(a)) });
    define([type, float], { convertS: truncate(s), convertU: truncate(u) });
  }
}
define(['i32', 'i32'], { clz: Math.clz32, popcount: (a) => (a >>> 0).toString(2).replaceAll('0', '').length });
define(['i64', 'i32'], { convertS: (a) => a, convertU: (a) => a >>> 0 });
define(['i32', 'i64'], { resize: (a) => a });
define(['f32', 'f64'], { resize: (a) => a });
define(['f64', 'f32'], { resize: (a) => a });

for (const [index, type] of FLOATS.entries()) {
  const { min, max, abs, sqrt, floor, ceil, trunc } = Math;
  const bits = INTEGERS[index];
  define([type, type, type], {
    add: (a, b) => a + b,
    sub: (a, b) => a - b,
    mul: (a, b) => a * b,
    div: (a, b) => a / b,
  });
  define([type, type, type], { min, max });
  define([type, type], { neg: (a) => -a, abs, sqrt, floor, ceil, trunc });
  define(['bool', type, type], {
    eq: (a, b) => a === b,
    ne: (a, b) => a !== b,
    lt: (a, b) => a < b,
    le: (a, b) => a <= b,
  });
  define([bits, type], { bitcast: (a) => (Number.isNaN(a) ? undefined : bitcast(type, bits, a)) });
  define([type, bits], { bitcast: (a) => bitcast(bits, type, a) });
}

const product = ([first, ...rest]) => (first ? first.flatMap((a) => product(rest).map((row) => [a, ...row])) : [[]]);

/** The ways in which operands reach an op. Each gives the instructions that compute `out`. */
const FORMS = {
  immediates: (out, name, values) => [op(out, name, ...values)],
  registers(out, name, values) {
    const args = values.map(({ type }) => register(type));
    return [...args.map((arg, index) => op(arg, 'move', values[index])), op(out, name, ...args)];
  },
  accumulators(out, name, values) {
    const args = values.map(({ type }) => register(type));
    const assign = args.map((arg, index) => op(arg, 'move', values[index]));
    return [...assign, ...repeat(i32(1), () => [op(out, name, ...args), ...assign])];
  },
};

test.each(CASES)('%s gives %s from %j', (name, type, operandTypes, meaning) => {
  const rows = product(operandTypes.map((operand) => EDGES[operand])).filter((row) => meaning(...row) !== undefined);
  const { bytes, column } = STORAGE[type];
  const expected = rows.map((row) => fit(type, meaning(...row)));
  expect(rows.length).toBeGreaterThan(1);
  for (const form of Object.values(FORMS)) {
    const body = rows.flatMap((row, index) => {
      const out = register(type);
      const values = row.map((value, position) => ({ type: operandTypes[position], value }));
      const address = at(0, type, i32(index * bytes));
      return [...form(out, name, values), type === 'bool' ? when(out, [store(address, i32(1))]) : store(address, out)];
    });
    const results = run(kernel(['pointer'], [phase(body)]), [new column(rows.length)]);
    expect(Array.from(results, (result) => fit(type, result))).toEqual(expected);
  }
});

test('a float that does not fit an integer converts without a trap', () => {
  const value = register('f64');
  const conversions = INTEGERS.flatMap((type) =>
    ['convertS', 'convertU'].map((name) => op(register(type), name, value)),
  );
  const convert = kernel(['pointer'], [phase(load(value, at(0, 'f64')), conversions, store(at(0, 'f64'), f64(1)))]);
  for (const edge of [NaN, Infinity, -1e300]) expect(run(convert, [Float64Array.of(edge)])[0]).toBe(1);
});

test('a NaN immediate has the bits of the quiet NaN', () => {
  const odd = new Float64Array(BigInt64Array.of(-1n).buffer)[0];
  const body = FLOATS.map((type, index) => store(at(0, type, i32(index * 8)), { type, value: odd }));
  expect([...run(kernel(['pointer'], [phase(body)]), [new Uint32Array(4)])]).toEqual([0x7fc0_0000, 0, 0, 0x7ff8_0000]);
});

test('the clock is refused', () => {
  expect(() => run(kernel([], [op(register('i64'), 'clock')]), [])).toThrow(
    expect.objectContaining({ code: 'COMPILE_ERROR', message: expect.stringContaining('clock') }),
  );
});
