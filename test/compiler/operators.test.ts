import { openDevice } from 'gpu-actors';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { STORAGE } from '../../src/schema/storage.js';
import { ALL_DEVICES } from '../support/devices.js';
import { usualCases } from '../support/sizes.js';
import { BIGINT_TYPES, edgeRows, EDGES, literal, NUMBER_TYPES, TYPES } from './differential/edges.js';
import { differences } from './differential/on-device.js';
import { testEach } from './slow-cases.js';

const words = (text) => text.split(' ');
const pairs = (left, right = left) => left.flatMap((a) => right.map((b) => [a, b]));
const infix = (operators) => words(operators).map((operator) => `a ${operator} b`);

const COMPARISONS = infix('< <= > >= == != === !==');
const ARITHMETIC = infix('+ - * /');
const ON_NUMBERS = [
  ...ARITHMETIC,
  ...infix('% & | ^ << >> >>> && ||'),
  ...words('min max imul').map((name) => `Math.${name}(a, b)`),
];
/** Uses for which the compiler picks other instructions than it does for the bare result. */
const NARROWED = [
  ...ARITHMETIC.map((each) => `Math.fround(${each})`),
  ...['Math.fround(Math.max(a * b, 0.1))', 'Math.fround(Math.min(-Math.abs(a - b), -1e-60))'],
  ...['a * b <= 4294967295', 'a * b * a + b > 255', 'a * a * (b * b) < b'],
  ...['(a * b) | 0', '(a - b) >>> 0', '(a / b) | 0', '(a / b) >>> 0', '(a % b) | 0', 'Math.floor(a / b)'],
];
const ON_BIGINTS = infix('+ - * / % & | ^ << >> **');

const ON_ANY = ['!a', 'Boolean(a)', 'Number(a)', 'a ? 1 : 2', 'a ?? 1', 'a === a', 'a < a', 'a <= a'];
const PREDICATES = words('isNaN isFinite isInteger isSafeInteger').map((name) => `Number.${name}(a)`);
const ON_A_NUMBER = [
  ...['-a', '+a', '~a', '-a | 0', 'a * a', 'a ** 2', 'isNaN(a)', 'isFinite(a)', 'Math.fround(Math.sqrt(a))'],
  ...words('abs sqrt floor ceil trunc round sign fround clz32').flatMap((name) => [
    `Math.${name}(a)`,
    `Math.${name}(a / 4)`,
    `Math.${name}(a) | 0`,
  ]),
];
const WRAPS = pairs(['asIntN', 'asUintN'], [0, 1, 8, 32, 33, 63, 64]).map(([fn, bits]) => `BigInt.${fn}(${bits}, a)`);

const NUMBER_CONSTANTS = [0, -0, -1, 3, 32, 0.1, 2 ** 31, 2 ** 53, -Infinity, NaN];
const BIGINT_CONSTANTS = [0n, -1n, 3n, 64n, -(2n ** 63n), 2n ** 64n - 1n];

const shows = (expressions) => expressions.map((each) => `show(${each}, '${each}');`).join('\n');

/** A case that shows each expression, for all edge values of its operands' types. */
const showing = (types, expressions, before = '') => ({
  types,
  rows: edgeRows(types),
  source: `(${['a', 'b'].slice(0, types.length)}) => { ${before}\n${shows(expressions)} }`,
});

/** A failure ends its lane, so an expression that can fail is a case of its own. */
const showingEach = (types, expressions, before = '') => expressions.map((each) => showing(types, [each], before));

/** Two cases, with the constant as `b` and as `a`. */
const withConstant = (type, value, expressions) =>
  ['a', 'b'].map((name) => ({
    types: [type],
    rows: edgeRows([type]),
    source: `(${name}) => { const ${name === 'a' ? 'b' : 'a'} = ${literal(value)};\n${shows(expressions)} }`,
  }));

/** A GPU's registers hold these like the other integers, so only loads and stores tell them apart. */
const NARROW = ['bool', 'i8', 'u8', 'i16', 'u16'];

describe.each(ALL_DEVICES)('on %s', (name) => {
  // Every type is still met in unary operators, in comparisons with a bigint, and in stores.
  const isThinned = (type) => NARROW.includes(type) || (name === 'opencl' && ['i32', 'f64', 'u64'].includes(type));
  const eachLeft = (types) => testEach(types, (type) => name !== 'cpu' && isThinned(type));
  const rights = usualCases(NUMBER_TYPES, (type) => name === 'cpu' || !NARROW.includes(type));
  /** For forms that the compiler turns into the operators above before any back end sees them. */
  const eachForm = (types) =>
    testEach(types, (type) => (name === 'opencl' ? type !== 'u32' : name !== 'cpu' && isThinned(type)));
  let device;
  beforeAll(async () => void (device = await openDevice(name)));
  afterAll(() => device.close());
  const expectAsInNode = async (cases) => expect(await differences(device, cases)).toEqual([]);

  eachLeft(NUMBER_TYPES)('operators on %s and each other type of number', (left) =>
    expectAsInNode(rights.map((right) => showing([left, right], [...ON_NUMBERS, ...COMPARISONS, ...NARROWED]))),
  );

  eachLeft(['i8', 'i32', 'u32', 'f32', 'f64'])('operators on %s and a constant', (type) =>
    expectAsInNode(
      NUMBER_CONSTANTS.flatMap((value) => withConstant(type, value, [...ON_NUMBERS, ...infix('< >= ===')])),
    ),
  );

  it('division of integers by a constant', () =>
    expectAsInNode(
      pairs(['u8', 'i32', 'u32'], [1, -1, 7, -7, 8, 2 ** 31, 2 ** 32 - 1]).map(([type, divisor]) =>
        showing([type], [...NARROWED.slice(-4), 'Math.trunc(a / b)', 'a % b'], `const b = ${divisor};`),
      ),
    ));

  it('rounded quotients of sums and of differences', () => {
    const quotients = pairs(
      ['a', '(a + b)', '(a - b)', '(a - 2 ** 40)', '(a * 2 ** 21 + 2 ** 21 - 1)'],
      [1, 2, 7, 2 ** 33],
    );
    // `Math.abs` hides a -0, which only a float could hold.
    const uses = ['Math.floor($)', 'Math.abs(Math.floor($))', 'Math.abs(Math.ceil($))', 'Math.trunc($) | 0', '$ | 0'];
    const expressions = pairs(uses, quotients).map(([use, [a, b]]) => use.replace('$', `(${a} / ${b})`));
    return expectAsInNode(['i32', 'u32'].map((type) => showing([type, 'u8'], expressions)));
  });

  it('comparisons of an f32, or of an integer and an offset, with a constant', () => {
    const near = [0.1, Math.fround(0.1), 1 + 2 ** -30, 1 - 2 ** -30, 1e-60, 1e39].flatMap((x) => [x, -x]);
    const sums = pairs(['a + 1', 'a - 1', 'a + 2 ** 53'], [0, -1, 2 ** 31 - 1, -(2 ** 31), 2 ** 32 - 1, 2 ** 53 - 1]);
    const compared = (list) =>
      pairs(list, words('< <= > >= ===')).map(([[a, b], test]) => `${a} ${test} ${literal(b)}`);
    return expectAsInNode([
      showing(['f32'], compared(pairs(['a'], near))),
      ...['i32', 'u32'].map((type) => showing([type], compared(sums))),
    ]);
  });

  it('stores of products, which fit or fail', () =>
    expectAsInNode(
      pairs(['u8', 'i32', 'u32'], ['a * b', 'a * b + a', 'a * b * b', 'a * a * (b * b)']).map(([type, value]) =>
        showing(['u32', 'u32'], [`slot.${type}`], `slot.${type} = ${value};`),
      ),
    ));

  it('unary operators, conversions and exact Math functions', () =>
    expectAsInNode([
      ...TYPES.map((type) => showing([type], [...ON_ANY, ...PREDICATES])),
      ...TYPES.flatMap((type) => showingEach([type], ['BigInt(a)', 'Number(fit(BigInt(a)))'])),
      ...NUMBER_TYPES.map((type) => showing([type], ON_A_NUMBER)),
      ...BIGINT_TYPES.flatMap((type) => [showing([type], WRAPS), ...showingEach([type], ['-a', '~a'])]),
    ]));

  it('operators on bigints, which fail past 64 bits', () =>
    expectAsInNode(pairs(BIGINT_TYPES).flatMap((types) => showingEach(types, ON_BIGINTS))));

  it('operators on bigints that may be either an i64 or a u64', () => {
    const rows = pairs([...EDGES.i64, ...EDGES.u64]).map((row) => row.flatMap((x) => [x < 0n, BigInt.asUintN(64, x)]));
    const operands = 'const a = s ? BigInt.asIntN(64, x) : x, b = t ? BigInt.asIntN(64, y) : y;';
    return expectAsInNode(
      [...ON_BIGINTS, ...COMPARISONS, 'Number(a)'].map((each) => ({
        types: ['bool', 'u64', 'bool', 'u64'],
        rows,
        source: `(s, x, t, y) => { ${operands} ${shows([each])} }`,
      })),
    );
  });

  eachLeft(BIGINT_TYPES)('operators on %s and a constant', (type) =>
    expectAsInNode(
      BIGINT_CONSTANTS.flatMap((value) => [
        ...ON_BIGINTS.flatMap((each) => withConstant(type, value, [each])),
        ...withConstant(type, value, COMPARISONS),
      ]),
    ),
  );

  it('bigints past 64 bits, of which only the low bits are used', () => {
    const results = [...infix('+ - * & | ^'), 'a << (b & 127n)', 'a ** (b & 7n)', '-a', '~a', 'a * b + 2n ** 70n'];
    const uses = (each) => [
      `BigInt.asIntN(64, ${each})`,
      `BigInt.asUintN(33, ${each})`,
      `(${each}) & ${2n ** 64n - 1n}n`,
    ];
    return expectAsInNode(pairs(BIGINT_TYPES).map((types) => showing(types, results.flatMap(uses))));
  });

  eachLeft(BIGINT_TYPES)('comparisons of %s with each type', (type) =>
    expectAsInNode(
      TYPES.flatMap((other) => [showing([type, other], COMPARISONS), showing([other, type], infix('< >= =='))]),
    ),
  );

  it('stores, which fit, round or fail', () => {
    const convert = { number: 'Number', bigint: 'BigInt', boolean: 'Boolean' };
    return expectAsInNode(
      pairs(TYPES).map(([from, to]) =>
        showing([from], [`slot.${to}`], `slot.${to} = ${convert[STORAGE[to].kind]}(a);`),
      ),
    );
  });

  it('stores of constants', () =>
    expectAsInNode(
      [
        ...pairs(['u8', 'i32', 'u32', 'f32', 'f64'], NUMBER_CONSTANTS),
        ...pairs(BIGINT_TYPES, [...BIGINT_CONSTANTS, 2n ** 64n]),
      ].map(([type, value]) => showing([], [`slot.${type}`], `slot.${type} = ${literal(value)};`)),
    ));

  eachForm(TYPES.filter((type) => type !== 'bool'))('compound assignments to %s', (type) => {
    const isBigint = BIGINT_TYPES.includes(type);
    const operators = words(`+ - * / % & | ^ << >> && || ?? ${isBigint ? '**' : '>>>'}`);
    const forms = [...operators.map((operator) => `x ${operator}= b`), 'x++', 'x--', '++x', '--x'];
    const inMemory = (form) => [form.replace('x', `slot.${type}`), `slot.${type}`];
    return expectAsInNode(
      forms.flatMap((form) => [
        showing([type, type], inMemory(form), `slot.${type} = a;`),
        showing([type, type], [`(${form}, x)`], 'let x = a;'),
      ]),
    );
  });
});
