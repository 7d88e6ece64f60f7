// Random histories of single and bulk calls, none of them awaited before the next is made, against the reference engine.
import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { actor, array, bool, dense, f32, f64, i16, i32, struct, u64, u8 } from 'gpu-actors';
import { ReferenceSilo } from '../../engine/reference/engine.js';
import { affordable, ALL_DEVICES } from '../../support/devices.js';
import { briefly, outcomeOf, start, TINY } from '../../support/silo.js';
import { IS_FULL, sized } from '../../support/sizes.js';

const contract = (key) => ({
  key,
  state: {
    balance: i16,
    mean: f32,
    digest: u64,
    flags: struct({ odd: bool, turns: u8 }),
    recent: array(i32, 5),
    levels: array(struct({ price: f32, size: u8 }), 3),
  },
  messages: {
    deposit: { args: { amount: i32 }, returns: i32 },
    shuffle: { args: { at: i32, weights: array(f32, 2) }, returns: array(i32, 5) },
    draw: { args: { times: u8 }, returns: f64 },
    tick: {},
    peek: {
      readonly: true,
      returns: struct({ digest: u64, odd: bool, level: struct({ price: f32, size: u8 }), luck: f64 }),
    },
  },
});

const handlers = {
  deposit({ state, key }, { amount }) {
    state.recent[state.flags.turns % 5] = amount;
    state.flags.turns = (state.flags.turns + 1) & 255;
    state.digest = BigInt.asUintN(64, state.digest * 1099511628211n + BigInt(amount) + BigInt(key));
    state.mean += 0.1 * (amount - state.mean);
    if (amount === 13) throw new Error('unlucky');
    state.balance += amount * 100;
    return state.balance;
  },
  shuffle({ state }, { at, weights }) {
    for (let i = 0; i < 4; i++) [state.recent[i], state.recent[i + 1]] = [state.recent[i + 1], state.recent[i]];
    state.levels[0] = { ...state.levels[1] };
    state.levels[1] = { price: weights[0] + weights[1], size: state.levels[0].size + 40 };
    state.recent[at] += 1;
    return state.recent;
  },
  draw({ random }, { times }) {
    let sum = 0;
    for (let i = 0; i < times; i++) sum += random();
    if (sum > 2) throw new Error('too lucky');
    return sum;
  },
  tick({ state }) {
    state.flags.odd = !state.flags.odd;
  },
  peek: ({ state, random }) => ({ digest: state.digest, odd: state.flags.odd, level: state.levels[1], luck: random() }),
};

function init({ state, random }) {
  state.balance = 7;
  state.levels[1].price = random();
}

// Few enough to collide, and enough to make the tables grow. Each list has 0 and the ends of its type.
const spread = (make) => Array.from({ length: 900 }, (_, i) => make(i));
const TYPES = [
  { type: actor('Dense', contract(dense(900))), Column: Uint32Array, keys: spread((i) => i) },
  {
    type: actor('Narrow', contract(i32)),
    Column: Int32Array,
    keys: [0, -1, -(2 ** 31), 2 ** 31 - 1, ...spread((i) => (i + 1) << 20)],
  },
  {
    type: actor('Wide', contract(u64)),
    Column: BigUint64Array,
    keys: [0n, 2n ** 64n - 1n, ...spread((i) => BigInt(i + 1) << 32n)],
  },
];

const float = fc.integer({ min: -50, max: 50 }).map((n) => n / 4);
const ARGS = {
  deposit: { amount: [Int32Array, fc.oneof(fc.integer({ min: -200, max: 200 }), fc.constant(13))] },
  shuffle: { at: [Int32Array, fc.integer({ min: -1, max: 5 })], weights: [Float32Array, fc.tuple(float, float)] },
  draw: { times: [Uint8Array, fc.nat(5)] },
  tick: {},
  peek: {},
};

const mapValues = (object, map) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, map(value)]));

const MESSAGES = Object.keys(ARGS);

/** A bulk call is several programs on a GPU, so with `isThrifty` each message goes in bulk to only one of the types. */
const stepOf = (isThrifty) =>
  fc.tuple(fc.constantFrom(...TYPES), fc.constantFrom(...MESSAGES)).chain(([{ type, Column, keys }, message]) => {
    const key = fc.oneof(fc.nat(5), fc.nat(5), fc.noBias(fc.nat(keys.length - 1))).map((i) => keys[i]);
    const common = { type: fc.constant(type), message: fc.constant(message), pause: fc.nat(9).map((n) => n === 0) };
    const single = fc.record({ ...common, key, args: fc.record(mapValues(ARGS[message], ([, value]) => value)) });
    const bulk = fc.oneof(fc.nat(6), fc.nat(700)).chain((rows) => {
      const listOf = (value) => fc.array(value, { minLength: rows, maxLength: rows });
      const argument = ([Values, value]) =>
        fc.oneof(
          value,
          listOf(value).map((list) => Values.from(list.flat())),
        );
      return fc.record({
        ...common,
        keys: listOf(key).map((list) => Column.from(list)),
        args: fc.record(mapValues(ARGS[message], argument)),
      });
    });
    if (isThrifty && type !== TYPES[MESSAGES.indexOf(message) % TYPES.length].type) return single;
    return fc.oneof({ arbitrary: single, weight: isThrifty ? 7 : 24 }, { arbitrary: bulk, weight: 1 });
  });

afterEach(() => vi.unstubAllEnvs());

describe.each(ALL_DEVICES)('on %s', (device) => {
  test.each(
    affordable(device, 0, [
      ['the usual sizes', 1, '2', {}],
      ['tiny chunks and bursts', 2, '3', TINY],
    ]),
  )('every reply is the reference engine’s, with %s', async (_, seed, threads, sizes) => {
    vi.stubEnv('GPU_ACTORS_THREADS', threads);
    const silo = await start(
      { actors: TYPES.map(({ type }) => type.implement(handlers, { init })), device, seed },
      sizes,
    );
    const reference = new ReferenceSilo({ seed });
    for (const { type } of TYPES) reference.add(type, handlers, { init });

    const patient = { timeoutMs: Infinity };
    const [actual, expected] = [[], []];
    const numRuns = device === 'cpu' ? sized(1200, 4000) : sized(500, 1000);
    const steps = fc.sample(stepOf(device !== 'cpu' && !IS_FULL), { seed, numRuns });
    expect(new Set(steps.filter(({ keys }) => keys?.length).map(({ message }) => message))).toEqual(new Set(MESSAGES));
    for (const { type, message, key, keys, args, pause } of steps) {
      if (keys) {
        expected.push(reference.many(type, keys, message, args));
        const call = silo.many(type, keys, patient)[message](args);
        actual.push(
          call.then(({ errors, ...rest }) => ({
            ...rest,
            errors: errors.map(({ index, error }) => ({ index, ...briefly(error) })),
          })),
        );
      } else {
        expected.push(reference.call(type, key, message, args));
        actual.push(outcomeOf(silo.get(type, key, patient)[message](args)));
      }
      if (pause) await actual.at(-1);
    }
    const outcomes = await Promise.all(actual);
    outcomes.forEach((outcome, i) => expect(outcome, `call ${i}`).toEqual(expected[i]));
    const codes = new Set(outcomes.map(({ error }) => error?.code));
    expect(codes).toEqual(new Set([undefined, 'HANDLER_THREW', 'INDEX_OUT_OF_RANGE', 'VALUE_OUT_OF_RANGE']));
  });
});
