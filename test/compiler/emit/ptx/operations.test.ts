import { describe, expect, test } from 'vitest';
import { OPERATIONS } from '../../../../src/compiler/emit/ptx/operations.js';
import { pointerTo, Routine } from '../../../../src/device/routine.js';
import { f32 } from '../../../../src/schema/types.js';
import { at, compile, immediate, int, kernel, load, op, phase, register, run, store } from './kernels.js';

const FLOATS = [
  0,
  -0,
  1,
  -1,
  0.1,
  -2.5,
  3.5,
  1e-45,
  5e-324,
  2 ** 24 + 1,
  2 ** 31,
  -(2 ** 31),
  2 ** 32 - 1,
  2 ** 63,
  -(2 ** 63),
  1e19,
  -1e15 - 0.5,
  3e38,
  1e308,
  Infinity,
  -Infinity,
  NaN,
];
const EDGES = {
  bool: [false, true],
  i32: [0, 1, -1, 7, -7, 0xffff, 2 ** 24 + 1, 0x12345678, 2 ** 31 - 1, -(2 ** 31)],
  // Those near 2⁶⁰ lie just beside a tie between two f32, which rounding to f64 first would make an exact tie.
  i64: [
    0n,
    1n,
    -1n,
    -7n,
    2n ** 31n,
    2n ** 32n - 1n,
    2n ** 32n,
    2n ** 53n + 1n,
    0x123456789abcdef1n,
    2n ** 60n + 2n ** 36n + 1n,
    -(2n ** 60n + 2n ** 36n + 1n),
    2n ** 60n + 3n * 2n ** 36n - 1n,
    2n ** 39n + 1n - 2n ** 63n,
    2n ** 63n - 1n,
    -(2n ** 63n),
  ],
  f32: FLOATS.map(Math.fround),
  f64: FLOATS,
};
const COUNTS = [0, 1, 13, 31, 32, 33, 63];
const ARRAYS = { bool: Int32Array, i32: Int32Array, i64: BigInt64Array, f32: Float32Array, f64: Float64Array };

const bitsOf = (type) => Number(type.slice(1));
const unsigned = (type, value) => BigInt.asUintN(bitsOf(type), BigInt(value));
const wrap = (type, value) => (type === 'i32' ? Number(BigInt.asIntN(32, value)) : BigInt.asIntN(64, value));
const round = (type, value) => (type === 'f32' ? Math.fround(value) : value);
const reinterpret = (from, to, value) => new ARRAYS[to](ARRAYS[from].of(value).buffer)[0];

function nearestF32(integer) {
  if (integer < 0n) return -nearestF32(-integer);
  const unit = 1n << BigInt(Math.max(integer.toString(2).length - 24, 0));
  const [below, twiceRest] = [integer / unit, 2n * (integer % unit)];
  return Number((below + (twiceRest > unit || (twiceRest === unit && below % 2n) ? 1n : 0n)) * unit);
}

/** `expected` gives nothing for operands on which the machine form does not define the operation. */
const CASES = [];
const define = (name, from, to, expected) => CASES.push({ name, from, to, expected });

for (const type of Object.keys(EDGES)) {
  define('move', [type], type, (a) => a);
  define('select', ['bool', type, type], type, (condition, a, b) => (condition ? a : b));
}
define('and', ['bool', 'bool'], 'bool', (a, b) => a && b);
define('or', ['bool', 'bool'], 'bool', (a, b) => a || b);
define('xor', ['bool', 'bool'], 'bool', (a, b) => a !== b);
define('not', ['bool'], 'bool', (a) => !a);

for (const type of ['i32', 'i64']) {
  const onIntegers = (read, rules, second = type) => {
    for (const [name, rule] of Object.entries(rules)) {
      define(name, [type, second], /^(eq|ne|l[te])/.test(name) ? 'bool' : type, (a, b) => {
        if (second === 'count' && b >= bitsOf(type)) return undefined;
        const value = rule(read(a), read(b));
        return typeof value === 'bigint' ? wrap(type, value) : value;
      });
    }
  };
  const divides = (a, b) => b !== 0n && a / b !== 2n ** BigInt(bitsOf(type) - 1);
  const asUnsigned = (value) => unsigned(type, value);
  onIntegers(BigInt, {
    add: (a, b) => a + b,
    sub: (a, b) => a - b,
    mul: (a, b) => a * b,
    divS: (a, b) => (divides(a, b) ? a / b : undefined),
    remS: (a, b) => (divides(a, b) ? a % b : undefined),
    and: (a, b) => a & b,
    or: (a, b) => a | b,
    xor: (a, b) => a ^ b,
    eq: (a, b) => a === b,
    ne: (a, b) => a !== b,
    ltS: (a, b) => a < b,
    leS: (a, b) => a <= b,
  });
  onIntegers(asUnsigned, {
    divU: (a, b) => (b ? a / b : undefined),
    remU: (a, b) => (b ? a % b : undefined),
    ltU: (a, b) => a < b,
    leU: (a, b) => a <= b,
    ...(type === 'i64' && { mulHighU: (a, b) => (a * b) >> 64n }),
  });
  onIntegers(BigInt, { shl: (a, b) => a << b, shrS: (a, b) => a >> b }, 'count');
  onIntegers(asUnsigned, { shrU: (a, b) => a >> b }, 'count');
  define('not', [type], type, (a) => ~a);

  for (const [name, read] of Object.entries({ convertS: BigInt, convertU: asUnsigned })) {
    if (type === 'i32') define(name, [type], 'i64', read);
    define(name, [type], 'f32', (a) => nearestF32(read(a)));
    define(name, [type], 'f64', (a) => Number(read(a)));
    for (const float of ['f32', 'f64']) {
      define(name, [float], type, (a) => {
        const whole = Number.isFinite(a) ? BigInt(Math.trunc(a)) : undefined;
        return whole !== undefined && read(wrap(type, whole)) === whole ? wrap(type, whole) : undefined;
      });
    }
  }
}
define('clz', ['i32'], 'i32', Math.clz32);
define('popcount', ['i32'], 'i32', (a) => (a >>> 0).toString(2).replaceAll('0', '').length);

for (const type of ['f32', 'f64']) {
  const { abs, sqrt, floor, ceil, trunc, min, max } = Math;
  const binary = { add: (a, b) => a + b, sub: (a, b) => a - b, mul: (a, b) => a * b, div: (a, b) => a / b, min, max };
  for (const [name, rule] of Object.entries({ ...binary, neg: (a) => -a, abs, sqrt, floor, ceil, trunc })) {
    define(name, Array(rule.length).fill(type), type, (...args) => round(type, rule(...args)));
  }
  const tests = { eq: (a, b) => a === b, ne: (a, b) => a !== b, lt: (a, b) => a < b, le: (a, b) => a <= b };
  for (const [name, rule] of Object.entries(tests)) define(name, [type, type], 'bool', rule);
  const integer = type.replace('f', 'i');
  define('bitcast', [type], integer, (a) => (Number.isNaN(a) ? undefined : reinterpret(type, integer, a)));
  define('bitcast', [integer], type, (a) => reinterpret(integer, type, a));
}
define('resize', ['i64'], 'i32', (a) => wrap('i32', a));
define('resize', ['f32'], 'f64', (a) => a);
define('resize', ['f64'], 'f32', Math.fround);

const typeOf = (from) => (from === 'count' ? 'i32' : from);
const storageOf = (type) => (type === 'bool' ? 'i32' : type);

function rowsOf({ from, expected }) {
  const combine = (rows, type) => rows.flatMap((row) => (EDGES[type] ?? COUNTS).map((value) => [...row, value]));
  return from.reduce(combine, [[]]).filter((row) => expected(...row) !== undefined);
}

function storeResult(value, offset) {
  const word = register('i32');
  if (value.type !== 'bool') return [store(at(0, value.type, offset), value)];
  return [op('select', word, value, int(1), int(0)), store(at(0, 'i32', offset), word)];
}

function expectResults({ to, expected }, rows, results) {
  const actual = rows.map((row, index) => [...row, to === 'bool' ? results[index] === 1 : results[index]]);
  expect(actual).toEqual(rows.map((row) => [...row, expected(...row)]));
}

test('the cases cover every operation that has operands', () => {
  const covered = new Set([...CASES.map(({ name }) => name), 'lane', 'group', 'groups', 'clock']);
  expect(covered).toEqual(new Set(Object.keys(OPERATIONS)));
});

describe.each(CASES)('$name from $from to $to', (operation) => {
  const { name, from, to } = operation;
  const rows = rowsOf(operation);

  test('on registers and on immediates', () => {
    const body = [];
    const offsetIn = (type, index) => {
      const offset = register('i32');
      body.push(op('mul', offset, index, int(ARRAYS[type].BYTES_PER_ELEMENT)));
      return offset;
    };
    const row = register('i32');
    body.push(op('group', row));
    const args = from.map(typeOf).map((type, index) => {
      const [value, word] = [register(type), register('i32')];
      const address = at(index + 1, storageOf(type), offsetIn(type, row));
      body.push(...(type === 'bool' ? [load(word, address), op('ne', value, word, int(0))] : [load(value, address)]));
      return value;
    });
    // The result overwrites an operand where it can, which shows a sequence that reads one too late.
    const out = args.find(({ type }) => type === to) ?? register(to);
    const target = offsetIn(to, row);
    body.push(op(name, out, ...args), ...storeResult(out, target));

    const sample = rows.filter((_, index) => index % Math.ceil(rows.length / 23) === 0);
    for (const [index, values] of sample.entries()) {
      const operands = values.map((value, position) => immediate(typeOf(from[position]), value));
      const offset = int((rows.length + index) * ARRAYS[to].BYTES_PER_ELEMENT);
      body.push(op(name, out, ...operands), ...storeResult(out, offset));
    }

    const inputs = from.map((type, index) => ARRAYS[typeOf(type)].from(rows, (values) => values[index]));
    const buffers = [new ARRAYS[to](rows.length + sample.length), ...inputs];
    const machine = kernel([phase(...body)], { parameters: buffers.map(() => 'pointer') });
    expectResults(operation, [...rows, ...sample], run(machine, buffers, { groups: rows.length }));
  });
});

test.each(['f32', 'f64'].flatMap((type) => ['min', 'max'].map((name) => [name, type])))(
  '%s of an %s register and a constant',
  (name, type) => {
    const values = [0, -0, 1, -1, Infinity, NaN];
    const rows = values.flatMap((a) => values.map((b) => [a, b]));
    const [x, out] = [register(type), register(type)];
    const place = (space, index) => at(space, type, int(index * ARRAYS[type].BYTES_PER_ELEMENT));
    const body = rows.flatMap(([a, b], i) => [
      load(
        x,
        place(
          1,
          values.findIndex((value) => Object.is(value, a)),
        ),
      ),
      ...[op(name, out, x, immediate(type, b)), store(place(0, 2 * i), out)],
      ...[op(name, x, immediate(type, b), x), store(place(0, 2 * i + 1), x)],
    ]);
    const machine = kernel([phase(...body)], { parameters: ['pointer', 'pointer'] });
    const results = run(machine, [new ARRAYS[type](2 * rows.length), ARRAYS[type].from(values)]);
    expect([...results]).toEqual(rows.flatMap(([a, b]) => [Math[name](a, b), Math[name](b, a)]));
  },
);

test.each([
  ['f32', ['add.f32', 'sub.f32', 'mul.f32', 'div.approx.ftz.f32', 'sqrt.approx.f32']],
  ['f64', ['add.f64', 'sub.f64', 'mul.f64', 'div.rn.f64', 'sqrt.rn.f64']],
])('only fast %s operations may be fused or approximated', (type, fastOpcodes) => {
  const x = register(type);
  const names = ['add', 'sub', 'mul', 'div', 'sqrt'];
  const build = (fast) => {
    const steps = [5, 3, 6, 2].map((value, index) => op(names[index], x, x, immediate(type, value)));
    const body = [...steps, op('sqrt', x, x)].map((step) => ({ ...step, fast }));
    return kernel([phase(load(x, at(0, type)), ...body, store(at(0, type), x))]);
  };
  const opcodes = (fast) => compile(build(fast)).match(/\b(add|sub|mul|div|sqrt)\S*f\d\d/g);
  expect(opcodes(false)).toEqual(names.map((name) => `${name}.rn.${type}`));
  expect(opcodes(true)).toEqual(fastOpcodes);
  expect(run(build(true), [ARRAYS[type].of(10)])[0]).toBe(6);
});

test.each([
  [12n, true],
  [2n ** 31n - 1n, true],
  [2n ** 32n, false],
  [-4n, false],
])('an index that is widened and scaled by %s is one wide multiplication: %s', (size, isWide) => {
  const [index, product] = [register('i32'), register('i64')];
  const steps = [op('convertU', product, index), op('mul', product, product, immediate('i64', size))];
  const built = kernel([phase(load(index, at(0, 'i32')), ...steps, store(at(0, 'i64'), product))]);
  expect(compile(built).includes('mul.wide.u32')).toBe(isWide);
  expect(run(built, [BigInt64Array.of(0xffff_fffen)])[0]).toBe(BigInt.asIntN(64, 0xffff_fffen * size));
});

test('the NaN of a maximum is made canonical only once on its way to memory', () => {
  const { machine } = new Routine({
    parameters: { xs: pointerTo(f32) },
    groupSize: 1,
    body: (group, { xs }) => group.each(() => (xs[0] = Math.max(xs[0], xs[1]))),
  });
  expect(compile(machine).match(/selp/g)).toHaveLength(1);
  const xs = run(machine, [Uint32Array.of(0xffc01234, 0)]);
  expect(xs[0]).toBe(0x7fc00000);
});
