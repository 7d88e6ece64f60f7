/* eslint-disable no-sparse-arrays, prefer-rest-params, eqeqeq */
import { array, bool, f32, f64, i32, i64, kernel, struct, u8 } from 'gpu-actors';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { definitionOf } from '../../src/device/kernel.js';

const FILE = fileURLToPath(import.meta.url);
const LINES = readFileSync(FILE, 'utf8').split('\n');

const Point = struct({ x: f64, y: f64 });
const PARAMS = {
  n: i32,
  p: Point,
  xs: array(f64),
  big: array(i64),
  bytes: array(u8),
  flags: array(bool),
  ps: array(Point),
  rows: array(array(f32, 2)),
};

function refusal(body, options = {}) {
  try {
    definitionOf(kernel(PARAMS, body, options)).routine();
  } catch (error) {
    return error;
  }
  expect.unreachable('It compiled.');
}

/** The source from each place that the message names to the end of that line. */
function placesIn({ message }) {
  return [...message.matchAll(/^ {2}(?:in|called from) .* \((.*):(\d+):(\d+)\)$/gm)].map(([, file, line, column]) => {
    expect(file).toBe(FILE);
    return LINES[line - 1].slice(column - 1);
  });
}

/** `at` is how the code that it points to starts. */
function refuses(at, pattern, body, options = {}) {
  test(`${at}: ${pattern.source}`, () => {
    const error = refusal(body, options);
    expect(error).toMatchObject({ name: 'GpuActorsError', code: 'COMPILE_ERROR' });
    expect(error.message).toMatch(new RegExp(pattern, 's'));
    expect(placesIn(error)[0].slice(0, at.length)).toBe(at);
    // The problem, the place, the line with its caret, and then the remedy.
    expect(error.message).toMatch(/^.+\.\n {2}in .+\n\n +\d+ \| .+\n +\| +\^\n\n.+\./);
  });
}

let counter = 0;
let unassigned;
const TABLE = [1, 2, 3];
const SETTINGS = { gain: 2 };
const LOOKUP = new Map();
const SPARSE = [1, , 3];
const bound = Math.abs.bind(null);
const later = async () => 1;
function* numbers() {}
class Secret {
  #value = 1;
  reveal() {
    return this.#value;
  }
}
const secret = new Secret();
counter++;

describe('syntax outside the language', () => {
  refuses('try', /cannot use `try`/, (i) => {
    try {
      return i;
    } catch {
      return 0;
    }
  });
  refuses('for (const key', /`for…in`.*ES2018/, (_, { p }) => {
    for (const key in p) return key;
  });
  refuses('class', /cannot use classes/, () => new (class {})());
  refuses('#value', /private fields/, () => secret.reveal());
  refuses('#value = 1', /private fields/, () => new Secret());
  refuses('get x', /getters or setters/, () => ({
    get x() {
      return 1;
    },
  }));
  refuses('__proto__', /prototypes/, () => ({ __proto__: SETTINGS }));
  refuses('delete', /`delete`/, (_, { p }) => delete p.x);
  refuses('/a/', /regular expressions/, () => /a/.test('a'));
  refuses('String.raw', /tagged templates/, () => String.raw`a`);
  refuses('async', /async functions or generators/, () => later());
  refuses('function*', /async functions or generators/, () => numbers());
  refuses('new.target', /`new.target`/, function () {
    return new.target;
  });
  refuses('arguments', /no `arguments`.*rest parameter/, function () {
    return arguments[0];
  });
  refuses("'x' in", /no `in`/, (_, { p }) => 'x' in p);
  refuses('p instanceof', /no `instanceof`/, (_, { p }) => p instanceof Secret);
  refuses('new Set', /`new` only for typed arrays/, () => new Set());
});

describe('names', () => {
  refuses('nowhere', /nowhere is not defined/, () => nowhere);
  refuses('counter++', /counter is captured from the host/, () => counter++);
  refuses('fixed = ', /fixed is a constant/, (i) => {
    const fixed = i;
    fixed = 2;
    return fixed;
  });
  refuses('early +', /early is used before its declaration/, (i) => {
    const sum = early + i;
    const early = 1;
    return sum;
  });
  refuses('i * unassigned', /unassigned had no value when this was compiled/, (i) => i * unassigned);
  refuses('i * SETTINGS', /\.gian had no value/, (i) => i * SETTINGS.gian);
  refuses('p.z + 1', /there is no field \.z/, (_, { p }) => p.z + 1);
  new (class {
    gain = 2;
    declare() {
      refuses('this.gain', /cannot take `this` from the host/, () => this.gain);
    }
  })().declare();

  test('a constant whose declaration has not run is named, and compiles once it has', () => {
    const { routine } = definitionOf(kernel({}, (i) => i * (LATE ?? 1)));
    expect(routine).toThrow(/LATE is used here, but its declaration had not run/);
    const LATE = 2;
    expect(routine).not.toThrow();
  });
});

describe('calls', () => {
  refuses('Date.now', /^Date\.now exists only on the host/, () => Date.now());
  refuses('LOOKUP.set', /captured from the host/, (i) => LOOKUP.set(i, 1));
  refuses('performance.now', /^performance\.now exists only on the host/, () => performance.now());
  refuses('setTimeout', /^setTimeout exists only on the host/, () => void setTimeout(() => {}));
  refuses('fetch', /^fetch exists only on the host/, () => void fetch(''));
  refuses('Math.random', /different answers.*random\(\)/, () => Math.random());
  refuses('bound(i)', /bound function has no source/, (i) => bound(i));
  refuses('Math.sine', /This calls undefined \(\.sine/, (i) => Math.sine(i));
  refuses('Object.defineProperty', /cannot define properties/, () => Object.defineProperty({}, 'x', {}));
  const factorial = (k) => (k < 2 ? 1 : k * factorial(k - 1));
  refuses('factorial(k - 1)', /Calls nest over 48 deep.*Write a loop/, (i) => factorial(i));

  test('an error in a helper lists the calls that led to it, once each', () => {
    const inner = (x) => x.toPrecision();
    const outer = (values) => values.some(inner);
    const places = placesIn(refusal((_, { xs }) => outer(xs)));
    expect(places.map((place) => place.slice(0, 8))).toEqual(['x.toPrec', 'values.s', 'outer(xs']);
  });

  test('a body with no source is refused by name', () => {
    expect(refusal(bound, { name: 'Scale' })).toMatchObject({
      code: 'COMPILE_ERROR',
      message: expect.stringMatching(/^Scale is a bound function.*Pass a plain function\.$/),
    });
  });
});

describe('values', () => {
  refuses('p * 2', /needs a number, but gets an object/, (_, { p }) => p * 2);
  refuses('Math.abs', /needs a number, but gets a bigint.*Number\(\)/, (i, { big }) => Math.abs(big[i]));
  refuses('big[i] + 1', /cannot mix a bigint with a number/, (i, { big }) => big[i] + 1);
  refuses('big[i] >>>', /Bigints have no `>>>`/, (i, { big }) => big[i] >>> 1n);
  refuses('BigInt.asIntN', /asIntN needs a bigint, but gets a number/, (i) => BigInt.asIntN(8, i));
  refuses('BigInt.asIntN', /at most 64 bits/, (i, { big }) => BigInt.asIntN(128, big[i]));
  refuses('BigInt.asIntN', /The width must be a whole number/, (i, { big }) => BigInt.asIntN(i, big[i]));
  refuses('xs[i] = ', /f64 holds a number, but this is a boolean.*Number\(\)/, (i, { xs }) => (xs[i] = i > 0));
  refuses('flags[i] = ', /bool holds a boolean, but this is a number/, (i, { flags }) => (flags[i] = 1));
  refuses('i == ', /`==` would have to convert/, (i) => i == '1');
  refuses('text + text', /builds text of over/, () => {
    const doubled = (text, times) => (times === 0 ? text : doubled(text + text, times - 1));
    return doubled('ab', 40);
  });
  refuses('`row', /cannot build text at run time/, (i) => `row ${i}`.length);
  refuses('throw i', /throws something with no message/, (i) => {
    throw i;
  });
  refuses(
    'throw new',
    /Unchecked code cannot throw/,
    () => {
      throw new Error('no');
    },
    { unchecked: true },
  );
  refuses('TABLE[3]', /Here the index is past the array's end/, () => TABLE[3], { unchecked: true });
  refuses('Atomics.add', /Atomics cannot work on array\(u8\)/, (i, { bytes }) => Atomics.add(bytes, i, 1));
  refuses('Atomics.add', /i64 holds a bigint, but this is a number/, (i, { big }) => Atomics.add(big, i, 1));
});

describe('objects', () => {
  refuses('SETTINGS.gain', /captured from the host/, () => SETTINGS.gain++);
  refuses('p.x = ', /All lanes share a kernel's parameters/, (_, { p }) => (p.x = 1));
  refuses('args.n++', /All lanes share a kernel's parameters/, (_, args) => args.n++);
  refuses('o.x++', /This object is frozen/, () => {
    const o = Object.freeze({ x: 1 });
    o.x++;
  });
  refuses('ps[i].z', /assigns \.z of struct.*no such field/, (i, { ps }) => (ps[i].z = 1));
  refuses('o.z = 1', /assigns \.z of an object/, (i) => {
    const o = {};
    if (i) o.z = 1;
  });
  refuses('o.z = 2', /assigns \.z of an object/, (i) => {
    const o = {};
    if (i) return o;
    o.z = 2;
    return o;
  });
  refuses('i.x', /cannot read \.x of a number/, (i) => i.x);
  refuses('p[i]', /Only an array can be indexed/, (i, { p }) => p[i]);
  refuses('xs[p]', /uses an object as a key/, (_, { xs, p }) => xs[p]);
  refuses('...xs', /fields of array\(f64\) cannot be listed/, (_, { xs }) => ({ ...xs }));
  refuses('ps[0] = ps[1]', /copies it on the device.*Spell out the copy/, (_, { ps }) => (ps[0] = ps[1]));
  refuses('ps[0] = {', /needs struct\(.*\), but gets an object/, (_, { ps }) => (ps[0] = { x: 1 }));
  refuses('ps[i] === ', /no identity to compare/, (i, { ps }) => ps[i] === ps[0]);
  refuses('o.y++', /shared by copying.*Build a new object/, (_, { ps }) => {
    const o = { x: 1, y: 2 };
    ps[0] = o;
    o.y++;
  });
  refuses('ps[j] = o', /shared by copying/, (i, { ps }) => {
    const o = { x: 1, y: 2 };
    for (let j = 0; j < i; j++) {
      o.x++;
      ps[j] = o;
    }
  });
  refuses('last.j++', /shared by copying/, (i) => {
    let last = null;
    for (let j = 0; j < i; j++) {
      if (last) last.j++;
      last = { j };
    }
  });
  refuses('list = {', /too many different forms/, (i) => {
    let list = null;
    while (i--) list = { next: list };
  });
  refuses('f = () => j', /made inside a loop/, (i) => {
    let f;
    for (let j = 0; j < i; j++) f = () => j;
    return f;
  });
});

describe('arrays', () => {
  refuses('TABLE[i] = ', /captured from the host/, (i) => (TABLE[i] = 0));
  refuses('xs.push', /has a fixed length.*temporary copy/, (_, { xs }) => xs.push(1));
  refuses('xs.join', /no \.join.*use one of: at, copyWithin/, (_, { xs }) => xs.join());
  refuses('xs.fill', /needs a number, but gets a bigint/, (_, { xs }) => xs.fill(0, 1n));
  refuses('TABLE.sort', /captured from the host.*toSorted/, () => TABLE.sort());
  refuses('xs[i > 0]', /A boolean is not an index/, (i, { xs }) => xs[i > 0]);
  refuses('Math.hypot', /needs an array of fixed length/, (_, { xs }) => Math.hypot(...xs));
  refuses('for (const x', /loops over a number/, (i) => {
    for (const x of i) return x;
  });
  refuses('[x] = p', /destructures an object as an array/, (_, { p }) => {
    const [x] = p;
    return x;
  });
  refuses('rows[i] = ', /length differs from that of array\(f32, 2\)/, (i, { rows }) => (rows[i] = [1, 2, 3]));
  refuses('new Float32Array', /length of a local array must be a whole number/, () => new Float32Array(0.5));
  refuses(
    'new Float64Array',
    /local arrays here need 40000 bytes, and the limit is 32768/,
    () => new Float64Array(5000),
  );
  refuses('Array.from', /2000 elements, and only 1024/, () => Array.from({ length: 2000 }));
  refuses('kept = new', /made inside a loop.*Make it once before/, (i) => {
    let kept;
    while (i--) kept = new Int32Array(2);
    return kept;
  });
  refuses('[1, , 3]', /arrays with holes/, () => [1, , 3]);
  refuses('SPARSE.forEach', /arrays with holes/, () => SPARSE.forEach(() => {}));
  refuses('Array(3).map', /arrays with holes.*fill\(0\)/, () => Array(3).map(() => 0));
  refuses('list[0]', /arrays with holes/, () => {
    const list = new Array(3);
    list.fill(1);
    return list[0] ?? 2;
  });
});
