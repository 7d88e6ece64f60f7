import { array, f64, groupKernel, kernel } from 'gpu-actors';
import { runInNewContext, runInThisContext } from 'node:vm';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toPortable } from '../../src/compiler/source/portable/export.js';
import { fromPortable } from '../../src/compiler/source/portable/import.js';
import { definitionOf } from '../../src/device/kernel.js';
import { deviceFor, expectAgreement, rejection } from './language/harness.js';

// The programs are text, so that they are in sloppy mode unless they say otherwise, and no transform rewrites them.

const device = deviceFor('cpu');
const program = (source) => runInThisContext(`(() => { ${source} })()`);
const kernelOf = (f) => kernel({ xs: array(f64) }, (i, { xs }) => void (xs[i] = Number(f(xs[i]))));

/** From another process, since an error in this one's code turns the debugger on to find its line, which is slow. */
const withoutOrigin = (source) =>
  fromPortable({
    functions: [{ node: 0 }],
    nodes: [
      { kind: 'function', source, scope: ['Object', 'Array', 'Error'].map((name, k) => [name, { node: k + 1 }]) },
      {
        kind: 'object',
        fields: [
          ['assign', { node: 4 }],
          ['freeze', { node: 5 }],
        ],
      },
      { kind: 'builtin', name: 'Array', fields: [['from', { node: 6 }]] },
      ...['Error', 'Object.assign', 'Object.freeze', 'Array.from'].map((name) => ({ kind: 'builtin', name })),
    ],
  })[0];

function expectRefusal(f, pattern) {
  expect(definitionOf(kernelOf(f)).routine).toThrow(
    expect.objectContaining({ code: 'COMPILE_ERROR', message: expect.stringMatching(pattern) }),
  );
}

const OWN_ITERATOR = '{ *[Symbol.iterator]() { yield 9; } }';
const iterating = (use) => `const xs = Object.assign([1, 2], ${OWN_ITERATOR}); return (x) => { ${use} };`;

describe('a captured value that only resembles a built-in is refused', () => {
  test.each([
    [/\.indexOf is not the built-in/, `const b = Buffer.from('ae'); return () => b.indexOf('e');`],
    [/\.at is not/, `const r = new (class extends Float32Array { at() { return 7; } })(3); return (x) => r.at(x);`],
    [/\.includes is not/, `const xs = Object.assign([1], { includes: () => true }); return (x) => xs.includes(x);`],
    [/\.at is not/, `const xs = Object.assign([1], { at: [].indexOf }); return (x) => xs.at(x);`],
    [/\.map is not/, `const xs = class extends Array {}.of(1); return () => xs.map((y) => y)[0];`],
    [/\.fill is not/, `const rows = Array.from({ length: 40 }, () => Buffer.alloc(2)); return (x) => rows[x].fill;`],
    [
      /redefines its length/,
      `const r = new (class extends Int8Array { get length() { return 1; } })(3); return (x) => r[x];`,
    ],
    [/is a proxy/, `const xs = new Proxy([1], {}); return (x) => xs[x];`],
    [/iterator of its own/, iterating('for (const y of xs) return y;')],
    [/iterator of its own/, iterating('return Math.max(...xs);')],
    [/iterator of its own/, iterating('const [y] = xs; return y;')],
    [/iterator of its own/, iterating('return Array.from(xs)[0];')],
    [/iterator of its own/, iterating('return new Int8Array(xs)[0];')],
    [/iterator of a string/, `return () => Array.from('a\u{1F600}').length;`],
    [
      /iterator of an object/,
      `const o = Object.assign({ length: 2 }, ${OWN_ITERATOR}); return () => Array.from(o).length;`,
    ],
    [
      /\.next gives another value each time/,
      'const ids = { n: 0, get next() { return this.n++; } }; return () => ids.next;',
    ],
    ...['{ id: n++ }', '[n++]', 'Int8Array.of(n++)', 'new Date(n++)', 'n++ ? { late: 1 } : {}'].map((value) => [
      /\.next gives another value each time/,
      `let n = 0; const ids = { get next() { return ${value}; } }; return () => !ids.next;`,
    ]),
    [/an array's \.fill on an array/, 'const bytes = Uint8Array.of(1); return (x) => bytes.fill.call([1], x)[0];'],
    [/classes/, `class List extends Array {} return (x) => List.of(x)[0];`],
    [/\.filter is not/, `const xs = new (class extends Int8Array {})(1); return () => xs.filter(() => true).length;`],
    [
      /Spread it first/,
      `const rows = Array.from({ length: 40 }, () => Int8Array.of(1)); return (x) => rows[x].slice();`,
    ],
    [/of a subclass/, `const m = new (class extends Map {})(); return (x) => m.has(x);`],
    [/properties of its own/, `const m = Object.assign(new Set(), ${OWN_ITERATOR}); return (x) => m.has(x);`],
    [
      /loops over an object/,
      `const m = Object.assign(new Set(), ${OWN_ITERATOR}); return () => { for (const y of m); };`,
    ],
    [/Map's \.get on an object/, `const m = new Map(), s = new Set(); return (x) => m.get.call(s, x);`],
    [/uses an object as a key/, `const m = new Map(); return () => m.has({});`],
    [/only a captured plain object/, `const o = Object.create({ 1: 1 }); return (x) => o[x];`],
    [/no `in` for an object/, `const o = new Proxy({}, { has: () => true }); return (x) => x in o;`],
    [/captured from the host/, `const o = { 1: 1 }; return (x) => (o[x] = 2);`],
    [/extend another/, `class A {} class B extends A {} return () => new B();`],
    [/extend another/, `class A {} Object.setPrototypeOf(A.prototype, { y: 1 }); return () => new A().y ?? 2;`],
    [/compute the name/, `const k = 'y'; class A { [k] = 1; } return () => new A().y;`],
    [/makes read-only/, `class A { get y() { return 1; } } return (x) => (new A().y = x);`],
    [/no such field/, `class A { constructor(x) { if (x) return; this.y = 1; } } return (x) => new A(x).y ?? 2;`],
    [/run the iterator/, `class A { length = 1; *[Symbol.iterator]() {} } return () => Array.from(new A()).length;`],
    [/cannot read \.description/, `const s = Symbol('a'); return () => s.description === 'a';`],
  ])('%s: %s', (pattern, source) => expectRefusal(program(source), pattern));

  test('so is a global whose getter counts', () => {
    const f = runInNewContext(`let n = 0; Object.defineProperty(globalThis, 'tick', { get: () => n++ }); () => tick`);
    expectRefusal(f, /tick gives another value each time/);
  });

  test('so is a method that the program has replaced for all arrays', () => {
    const { findIndex } = Array.prototype;
    onTestFinished(() => void (Array.prototype.findIndex = findIndex));
    Array.prototype.findIndex = function (...args) {
      return findIndex.apply(this, args);
    };
    expectRefusal(withoutOrigin('(x) => [x].findIndex(() => true)'), /\.findIndex is not the built-in/);
  });
});

describe('what Node would throw at, or do otherwise, is refused', () => {
  test.each([
    [/destructures null/, 'const {} = null;'],
    [/destructures undefined/, 'const { ...rest } = void 0;'],
    [/destructures a number as an array/, 'const [] = x;'],
    [/destructures an object as an array/, 'const [,] = {};'],
    [/may spread a number/, 'return [...(x ? [] : x)].length;'],
    [/v is used before its declaration/, 'const v = [x]; for (const v of v) return v;'],
    [/without running the declaration of y/, 'switch (x) { case 0: let y = 1; case 1: return y ?? 2; }'],
    [/y is used before its declaration/, 'switch (x) { case 0: let y = y; }'],
    [/declares a function g/, 'const g = () => 1; return (() => { { function g() { return 2; } } return g(); })();'],
    [/declares a function g/, 'var g = () => 1; { function g() { return 2; } } return g();'],
    [/uses `this`/, 'return (function () { return this === void 0; })();'],
    [/uses `this`/, 'return [1].some(function () { return this === 5; }, 5);'],
    [/\.toString, which objects inherit/, 'return {}.toString === void 0;'],
    [/An error has no \.stack/, 'return !new Error().stack;'],
    [/An error has no \.cause/, "return new Error('a', { cause: 1 }).cause ?? 2;"],
    [/prototypes/, 'const o = {}; o.__proto__ = { y: 1 }; return o.y ?? 2;'],
    [/an array's \.at on undefined/, 'const { at } = [x]; return at(0);'],
    [/no `arguments`/, "return typeof arguments === 'object';"],
    [/assigns \.message/, "const e = Error(); e.message = 'm'; return { ...e }.message === 'm';"],
    [/This calls undefined/, 'const { call } = () => x; return call();'],
    [/no identity/, 'return [].at === [].at;'],
    [/needs a function/, '[].forEach(x);'],
    [/needs a function/, '[x].reduce(x);'],
    [/needs a function/, 'Array.from([], null);'],
    [/needs an object to change/, 'return Object.assign(x) === x;'],
    [/can be frozen/, 'Object.freeze(Array(2).fill(0))[0] = 1;'],
    [/is frozen/, 'const o = { n: 0 }; while (x--) { o.n++; Object.freeze(o); }'],
    [/would put 10 before 9/, 'return [x, 10].sort()[0];'],
    [/gives a boolean/, 'return [x, 1].sort((a, b) => a > b)[0];'],
    [/needs a function/, '[x].toSorted(null);'],
    [/cannot change anything/, 'let calls = 0; [x, 1].sort((a, b) => (calls++, a - b)); return calls;'],
    [/cannot change anything/, 'const seen = Array(1).fill(0); [x, 1].sort((a, b) => (seen[0] = a) - b);'],
    [/cannot read the array/, 'const a = [x, 1]; return a.sort((p, q) => a.indexOf(q) - a.indexOf(p))[0];'],
    [/is frozen/, 'Object.freeze([x]).push(1);'],
    [/shared by copying/, 'const a = []; while (x--) a.push({ n: 0 }); a[0].n++;'],
    [/made inside a loop/, 'let a = []; while (x--) a = a.filter((y) => y).slice(x); return a.length;'],
    [/only once/, 'const keys = [x].keys(); for (const k of keys) break; return [...keys].length;'],
    [/only once/, 'const keys = [x].keys(); while (x--) for (const k of keys) x -= k;'],
    [/iterator has no \.return/, 'return [x].keys().return === void 0;'],
    [/only once/, 'const keys = [x, 1].keys(); keys.next(); return keys.next().value;'],
    [/only once/, 'const keys = [x, 1].keys(), [a] = keys, [b] = keys; return a + b;'],
    [/holes/, 'const a = Array(2), b = a.fill(0); a.fill(1); return b[0];'],
    [/holes/, 'const a = Array(2); a.fill(1); return Array.from(a)[0] ?? 2;'],
  ])('%s: %s', (pattern, body) => expectRefusal(withoutOrigin(`(x) => { ${body} }`), pattern));

  test.each([
    ['UNDEFINED_VALUE', 'const {} = x ? null : {}; return x;'],
    ['UNDEFINED_VALUE', 'return [...(x ? null : [])].length;'],
    ['UNDEFINED_VALUE', 'let f; skip: { f = () => y; if (x) break skip; const y = 1; } return f();'],
    [
      'UNDEFINED_VALUE',
      'function make() { function get() { return y; } if (x) return get; let y = 1; y++; return get; } return make()();',
    ],
    ['INDEX_OUT_OF_RANGE', 'new Int8Array(2).set([], 3 * x); return x;'],
    ['INDEX_OUT_OF_RANGE', 'new Int8Array(2).set([], -x); return x;'],
  ])('or fails with %s: %s', async (code, body) => {
    const f = new Function('x', body);
    expect(() => f(1)).toThrow();
    await (await device()).run(kernelOf(f), 1, { xs: Float64Array.of(0) });
    expect(await rejection((await device()).run(kernelOf(f), 1, { xs: Float64Array.of(1) }))).toMatchObject({ code });
  });
});

describe('these agree with Node, here and in another process', () => {
  const foreign = runInNewContext(`({
    list: [4, 5, 6],
    typed: Float32Array.of(1, 2, 3),
    rows: Array.from({ length: 40 }, (_, i) => ({ pair: [i, -i] })),
  })`);
  const DEPTH = 'function depth(n) { return n <= 0 ? 1 : depth(n - 1) + 1; }';
  const programs = {
    otherRealm: (x) =>
      foreign.list.map((y) => y * x).at(-1) + Math.max(...foreign.typed) + foreign.rows[x].pair.indexOf(-3),
    buffer: program(`const b = Buffer.from('ae'); return (x) => b[x % 2] + b.at(-1) + b.reduce((p, q) => p + q);`),
    rowsOfBuffers: program(
      `const rows = Array.from({ length: 40 }, (_, i) => Buffer.of(i)); return (x) => rows[x][0];`,
    ),
    rowsThatInherit: program(`const base = Object.assign(Object.create(null), { y: 3 });
      const rows = Array.from({ length: 40 }, (_, i) => Object.assign(Object.create(base), { i }));
      return (x) => rows[x].i + (rows[x].y ?? 0);`),
    getterOfNewObjects: program(`const model = { get parts() { return { weights: [1, 2], scale: (y) => 3 * y }; } };
      return (x) => model.parts.scale(model.parts.weights[x & 1]);`),
    closureAfterEarlyReturn: (x) => {
      const make = (y) => {
        if (y < 2) return () => -1;
        const twice = 2 * y;
        return () => twice;
      };
      let sum = 0;
      for (let i = 0; i < 3; i++) sum += make(x - i)();
      return sum;
    },
    errorWithNoMessage: (x) => x + Number(new Error().message === ''),
    rebound: program(`${DEPTH} const plain = depth; depth = (n) => plain(n) * 2; return (x) => depth(3) + x;`),
    wrappedExpression: program(`const plain = ${DEPTH}, depth = (n) => plain(n) * 2; return (x) => depth(3) + x;`),
  };

  test('as written', async () => expectAgreement(await device(), programs));

  test.each(Object.keys(programs))('%s', (name) => {
    const here = definitionOf(kernelOf(programs[name]));
    const { code, captures } = here.origin;
    const sent = structuredClone(toPortable([code.fn], captures));
    const there = definitionOf(kernel({ xs: array(f64) }, fromPortable(sent)[0]));
    expect(there.routine().machine === here.routine().machine).toBe(true);
  });
});

test('a captured function that is passed to group.each is checked like any other', async () => {
  const checkLane = (lane) => void new Int8Array(2)[lane];
  const run = async (groupSize) =>
    (await device()).run(
      groupKernel({}, (group) => group.each(checkLane), { groupSize }),
      1,
      {},
    );
  await run(2);
  expect(await rejection(run(3))).toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
});

test('bytes that arrive as a Buffer have the methods of the Uint8Array that was sent', () => {
  const [f] = fromPortable({
    functions: [{ node: 0 }],
    nodes: [
      { kind: 'function', source: '(x) => bytes.indexOf(x)', scope: [['bytes', { node: 1 }]] },
      { kind: 'typed', data: Buffer.of(1, 2) },
    ],
  });
  expect(definitionOf(kernelOf(f)).routine).not.toThrow();
});
