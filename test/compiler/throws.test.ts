// What a throw gives its caller, beside what the same function throws in Node.
import { array, bool, f32, f64, i64, kernel, oneOf, openDevice, optional, text, u32, uuid } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { definitionOf } from '../../src/device/kernel.js';
import { ALL_DEVICES, SERVICE } from '../support/devices.js';
import { deviceFor, rejection } from './language/harness.js';

class AppError extends Error {
  status = 500;
  constructor(message, details) {
    super(message);
    Object.setPrototypeOf(this, new.target.prototype);
    Error.captureStackTrace?.(this, AppError);
    this.name = this.constructor.name;
    this.details = details;
  }
}
class OutOfStock extends AppError {
  status = 409;
  constructor(left, item) {
    super(`only ${left} of ${item} left`, { item, wanted: [left + 1, -0 * left] });
    this.left = left;
  }
}
class Bare extends RangeError {}
class Named extends Error {
  name = 'Renamed';
}
class Wrapping extends Error {
  constructor(message, held) {
    super(message);
    this.held = held;
  }
}
const MADE = new Bare('made on the host');

const money = (amount) => `$${amount.toFixed(2)}`;
const fail = (error) => {
  throw error;
};

/** Each has the `errorName` that it gives. */
const THROWS = {
  numbers: [
    undefined,
    ({ x, n, single }) => fail(new Error(`${x} ${-x} ${x / 0} ${x - x} ${-0 * x} ${n - 9} ${single}`)),
  ],
  'integers past 2⁵³': [undefined, ({ n }) => fail(new Error(`${(n + 4e9) * (n + 4e9 + 1) + n * 301}`))],
  'bigints and booleans': [undefined, ({ big, yes }) => fail(new Error(`${big} ${-big * 2n} ${yes} ${!yes}`))],
  strings: [undefined, ({ name, side, id }) => fail(new Error(name + ' to ' + side + ' as ' + id))],
  'a text itself': [undefined, ({ name }) => fail(new Error(name))],
  'a number itself': [undefined, ({ x }) => fail(new Error(x))],
  'a string that is thrown': [undefined, ({ n }) => fail(String(n) + n.toString())],
  'values that may be missing': [
    undefined,
    ({ some, none, n }) => fail(new Error(`${some[0]} ${none[0]} ${n > 1 ? 'a' : n}`)),
  ],
  'a helper': [undefined, ({ x }) => fail(new Error(`short by ${money(x)}`))],
  'a variable': [
    undefined,
    ({ n }) => {
      let message = 'none';
      if (n > 1) message = `${n} items`;
      if (n > 2) message += `, ${n - 2} too many`;
      fail(new Error(message));
    },
  ],
  'a value from a loop': [undefined, ({ xs }) => xs.forEach((x, i) => x < 0 && fail(new Error(`xs[${i}] is ${x}`)))],
  'a built-in class': ['TypeError', ({ n }) => fail(new TypeError(`not ${n}`))],
  'a subclass of a subclass': ['OutOfStock', ({ n, name }) => fail(new OutOfStock(n, name))],
  'a class with no constructor or name': ['Bare', ({ n }) => fail(new Bare(`bare ${n}`))],
  'a class that sets its name': ['Renamed', () => fail(new Named())],
  'one of two classes': ['Bare', ({ n }) => fail(n > 9 ? new Named('many') : new Bare('few'))],
  'a captured error': ['Bare', () => fail(MADE)],
};
/** These have a field that cannot leave the device, so there is no instance. */
const WITHOUT_CAUSE = {
  'an array in a field': ['Wrapping', ({ xs }) => fail(new Wrapping('array', xs))],
  'a cause': ['Bare', ({ n }) => fail(new Bare('caused', { cause: n }))],
};
const CASES = Object.entries({ ...THROWS, ...WITHOUT_CAUSE });
const FUNCTIONS = CASES.map(([, [, fn]]) => fn);

const probe = kernel(
  {
    ...{ which: u32, x: f64, n: u32, single: f32, big: i64, yes: bool, xs: array(f64) },
    ...{ name: text(64), side: oneOf('buy', 'sell'), id: uuid, some: array(optional(u32)), none: array(optional(u32)) },
  },
  (_, args) => void FUNCTIONS[args.which](args),
);
const ARGS = {
  ...{ x: 1.005, n: 3, single: Math.fround(0.1), big: -(2n ** 62n) - 1n, yes: true, xs: Float64Array.of(1, -2.5, -3) },
  ...{ name: 'Zoë 🙂', side: 'sell', id: '123e4567-e89b-12d3-a456-426614174000', some: [7], none: [undefined] },
};

function thrownInNode(fn) {
  try {
    fn(ARGS);
  } catch (error) {
    return error;
  }
}

describe.each(ALL_DEVICES)('on %s', (name) => {
  const device = deviceFor(name);

  test.each(CASES.map(([what, [errorName, fn]], which) => [what, errorName, fn, which]))(
    '%s',
    async (what, errorName, fn, which) => {
      const thrown = thrownInNode(fn);
      const error = await rejection((await device()).run(probe, 3, { ...ARGS, which }));
      expect([error.code, error.reason, error.errorName]).toEqual([
        'HANDLER_THREW',
        thrown.message ?? thrown,
        errorName,
      ]);
      expect(error.message).toContain(
        `The kernel threw${errorName ? ` ${errorName}` : ''}: ${error.reason} (index 0, `,
      );
      expect(error.message).toContain('throws.test.ts:');
      if (SERVICE || !errorName || errorName === 'TypeError' || what in WITHOUT_CAUSE)
        return expect(error.cause).toBeUndefined();
      expect(error.cause).toBeInstanceOf(thrown.constructor);
      expect({ ...error.cause, message: error.cause.message }).toEqual({ ...thrown, message: thrown.message });
    },
  );
});

test("an error has what it inherits, and a field can be defined again as older targets' classes do", async () => {
  const define = (object, key, value) =>
    key in object
      ? Object.defineProperty(object, key, { enumerable: true, configurable: true, writable: true, value })
      : (object[key] = value);
  class Lowered extends Error {
    constructor() {
      super('lowered');
      define(this, 'name', `has stack: ${'stack' in this}`);
    }
  }
  await using device = await openDevice(ALL_DEVICES[0]);
  const error = await rejection(
    device.run(
      kernel({}, () => fail(new Lowered())),
      1,
      {},
    ),
  );
  expect(error.errorName).toBe(new Lowered().name);
});

class Twice extends Error {
  constructor(n) {
    if (n > 1) super('many');
    else super('one');
  }
}
class Early extends Error {
  constructor() {
    // @ts-expect-error JavaScript throws here
    super(this.text);
  }
}
class Derived extends class {} {}
const NAMES = new Set(['3']);
const BUILT = 'cannot build text at run time, other than to throw it or to log it';

test.each([
  [BUILT, ({ n, names }) => (names[0] = `${n}`)],
  [BUILT, ({ n }) => `${n}` === '3'],
  [BUILT, ({ n }) => `${n}` < '3'],
  [BUILT, ({ n }) => `${n}`.length],
  [BUILT, ({ n }) => `${n}` * 2],
  [BUILT, ({ n }) => NAMES.has(`${n}`)],
  [BUILT, ({ n }) => ({ [`${n}`]: 1 })],
  [BUILT, ({ names }) => !`${names[0]}`],
  ['cannot build text from array', ({ names }) => fail(new Error(`${names}`))],
  ['has no toString(16)', ({ n }) => fail(n.toString(16))],
  ['take over 2048 bytes', ({ names }) => fail(`${names[0]}${names[1]}${names[2]}`)],
  ['has to call super() once', ({ n }) => fail(new Twice(n))],
  ['has to call super() once', () => fail(new Early())],
  ['classes that extend another, other than errors', () => new Derived()],
  ["cannot change an object's prototype", () => Object.setPrototypeOf(new Bare(), Named.prototype)],
])('a compile error says "%s" for %s', (message, body) => {
  const refused = kernel({ n: u32, names: array(text(1024)) }, (_, args) => void body(args));
  expect(() => definitionOf(refused).routine()).toThrow(message);
});
