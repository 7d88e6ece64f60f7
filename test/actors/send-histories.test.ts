// Random histories of calls that send and emit, none awaited before the next is made, against the reference engine.
import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { actor, array, bool, dense, f32, f64, i16, text, u16, u32, u64, u8 } from 'gpu-actors';
import { ReferenceSilo } from '../engine/reference/engine.js';
import { columnOf } from '../engine/reference/values.js';
import { affordable, ENGINE_DEVICES } from '../support/devices.js';
import { briefly, bulkOutcomeOf, drain, outcomeOf, start, TINY } from '../support/silo.js';
import { sized, thinned } from '../support/sizes.js';
import { expectLines } from './fixtures.js';

const KEYS = 700;
const contract = (key) => ({
  key,
  state: { digest: u32, mean: f32, recent: array(i16, 3) },
  tables: { weights: array(f64, 4) },
  messages: {
    spread: { args: { fanOut: u16, reach: u16, hops: u8, name: text(7) }, returns: u32 },
    blend: { args: { values: array(f32, 3) }, returns: u8 },
    greet: {},
    leave: {},
    report: { readonly: true, returns: u32 },
  },
  events: { seen: { digest: u32, name: text(7) }, blended: { values: array(f32, 3), odd: bool } },
});
const Dense = actor('Dense', contract(dense(KEYS)));
const Wide = actor('Wide', contract(u64));
const Named = actor('Named', contract(text(7)));
const NAMES = Array.from({ length: KEYS }, (_, i) => ['', 'é', 'key-'][i % 3] + (i || ''));
const KEY_OF = new Map([
  [Dense, (i) => i],
  [Wide, (i) => BigInt(i) << 40n],
  [Named, (i) => NAMES[i]],
]);

const mix = (digest, value) => (Math.imul(digest ^ (digest >>> 15), 0x2c1b3c6d) + value + 1) >>> 0;

function deliver(to, dice, hops, name, mean) {
  const choice = dice % 16;
  if (choice < 7) to.blend({ values: [mean, hops, choice] });
  else if (choice < 12 && hops > 0) to.spread({ fanOut: (dice >>> 4) % 4, reach: KEYS, hops: hops - 1, name });
  else if (choice === 12) to.leave();
  else if (choice === 13) to.report();
  else to.greet();
}

const handlers = {
  spread({ state, send, emit }, { fanOut, reach, hops, name }) {
    state.digest = mix(state.digest, fanOut);
    state.recent[hops % 3] = fanOut;
    emit.seen({ digest: state.digest, name });
    for (let i = 0; i < fanOut; i++) {
      const dice = mix(mix(state.digest, i), 0);
      const target = (dice >>> 12) % reach;
      if (i % 3 === 0) deliver(send(Dense, target), dice, hops, name, state.mean);
      else if (i % 3 === 1) deliver(send(Wide, BigInt(target) << 40n), dice, hops, name, state.mean);
      else deliver(send(Named, name), dice, hops, name, state.mean);
      if (i % 4 === 3) emit.blended({ values: [i, target, 0], odd: false });
    }
    if (state.digest % 11 === 0) throw new Error('unlucky');
    if (state.digest % 13 === 0) send(Dense, KEYS + hops).greet();
    return state.digest;
  },
  blend({ state, tables, emit, random }, { values }) {
    state.digest = mix(state.digest, Math.floor(1000 * random()));
    state.mean = state.mean / 2 + values[0] / 4 + values[2] * tables.weights[state.digest % 4];
    emit.blended({ values, odd: state.digest % 2 === 1 });
    state.recent[state.digest % 17 === 0 ? 3 : 0] = values[1];
    // Half of these do not fit, which matters only to a caller.
    return state.digest % 512;
  },
  greet({ state }) {
    state.digest = mix(state.digest, state.recent[0] + state.recent[1] + state.recent[2]);
  },
  leave({ state, remove, send }) {
    remove();
    send(Dense, 1).blend({ values: [state.mean, 1, 2] });
  },
  report({ state, emit }) {
    emit.blended({ values: [state.mean, state.recent[0], state.recent[1]], odd: state.recent[2] > 0 });
    return state.digest;
  },
};

function init({ state, send, emit, random }) {
  state.digest = Math.floor(2 ** 32 * random());
  if (state.digest % 4 !== 0) return;
  send(Dense, 0).greet();
  emit.seen({ digest: 0, name: 'new' });
}

const often = (usual, weight, rare) => fc.oneof({ arbitrary: usual, weight }, { arbitrary: rare, weight: 1 });
const upTo = (most) => fc.noBias(fc.nat(most));
const index = fc.oneof(fc.nat(2), upTo(KEYS - 1));
const spreadArgs = (fanOut) => ({
  fanOut,
  reach: fc.constantFrom(1, 3, KEYS),
  hops: fc.nat(3),
  name: index.map((i) => NAMES[i]),
});
const messageWith = (fanOut) =>
  fc.oneof(
    { arbitrary: fc.record({ message: fc.constant('spread'), args: fc.record(spreadArgs(fanOut)) }), weight: 4 },
    ...['greet', 'leave', 'report'].map((message) => fc.constant({ message, args: {} })),
    fc.tuple(upTo(9), upTo(9), upTo(9)).map((values) => ({ message: 'blend', args: { values } })),
  );
const type = fc.constantFrom(...KEY_OF.keys());
const merged = (...parts) => fc.tuple(...parts).map((objects) => Object.assign({}, ...objects));
const single = merged(fc.record({ type, index }), messageWith(often(upTo(6), 25, upTo(3000))));
const step = fc.oneof(
  { arbitrary: fc.record({ calls: fc.array(single, { minLength: 1, maxLength: 20 }) }), weight: 8 },
  {
    arbitrary: merged(
      fc.record({ type, indices: fc.array(index, { maxLength: 400, size: 'max' }) }),
      messageWith(often(upTo(3), 3, upTo(15))),
    ),
    weight: 4,
  },
  merged(fc.record({ type, all: fc.constant(true) }), messageWith(upTo(1))),
  fc.record({ type, weights: fc.tuple(upTo(9), upTo(9), upTo(9), upTo(9)) }),
);

/** Gives what the silo will make of a step, and what the reference engine does. */
function take(silo, reference, { calls, type, indices, all, weights, message, args }) {
  const patient = { timeoutMs: Infinity };
  if (calls) {
    const keyed = calls.map((call) => ({ ...call, key: KEY_OF.get(call.type)(call.index) }));
    const made = keyed.map(({ type, key, message, args }) => outcomeOf(silo.get(type, key, patient)[message](args)));
    return [Promise.all(made), reference.batch(keyed)];
  }
  if (weights) {
    return [
      silo.setTables(type, { weights: Float64Array.from(weights) }, patient),
      reference.setTables(type, { weights }),
    ];
  }
  if (all) return [bulkOutcomeOf(silo.all(type, patient)[message](args)), reference.all(type, message, args)];
  const keys = columnOf(type.contract.key, indices.map(KEY_OF.get(type)));
  return [bulkOutcomeOf(silo.many(type, keys, patient)[message](args)), reference.many(type, keys, message, args)];
}

const eventLines = ({ keys, values }) =>
  Array.from(keys, (key, i) =>
    values.name
      ? `${key} ${values.digest[i]} ${values.name[i]}`
      : `${key} ${values.values.subarray(3 * i, 3 * i + 3)} ${values.odd[i] === 1}`,
  );
const deadLetterLine = ({ actor, key, message, args, from, error }) =>
  `${actor} ${key} ${message} ${Object.entries(args)} ${from.actor} ${from.key} ${Object.values(briefly(error))}`;

afterEach(() => vi.unstubAllEnvs());

describe.each(ENGINE_DEVICES)('on %s', (device) => {
  test.each(
    affordable(
      device,
      0,
      thinned(
        device,
        [0],
        [
          ['tiny chunks and bursts', 2, TINY, {}],
          ['low limits', 3, TINY, { rounds: 4, sends: 300 }],
          ['the usual sizes', 1, {}, {}],
        ],
      ),
    ),
  )('replies, events, dead letters and state are the reference engine’s, with %s', async (_, seed, sizes, limits) => {
    vi.stubEnv('GPU_ACTORS_THREADS', '3');
    const types = [...KEY_OF.keys()];
    const actors = types.map((type) => type.implement(handlers, { init }));
    const silo = await start({ actors, device, seed, limits }, sizes);
    const reference = new ReferenceSilo({ seed, limits });
    for (const type of types) reference.add(type, handlers, { init });
    const feeds = types.flatMap((type) =>
      ['seen', 'blended'].map((name) => [type, name, drain(silo.events(type, name))]),
    );
    const deadLetters = drain(silo.deadLetters());

    const flood = { message: 'spread', args: { fanOut: 2500, reach: KEYS, hops: 1, name: 'flood' } };
    const steps = [
      // While the round buffers and the outbox buffers are as small as they start.
      { calls: [1, 2].map((index) => ({ type: Wide, index, ...flood })) },
      { type: Named, indices: [1, 1, 2, 1], ...flood, args: { ...flood.args, fanOut: 1200, hops: 0 } },
      ...fc.sample(step, { seed, numRuns: device === 'cpu' ? sized(40, 80) : sized(5, 10) }),
      { type: Named, all: true, message: 'blend', args: { values: [1, 2, 3] } },
      ...types.map((type) => ({ type, all: true, message: 'report', args: {} })),
    ];
    const pairs = [];
    for (const each of steps) {
      pairs.push(take(silo, reference, each));
      // Ends the batch.
      await undefined;
    }
    for (const [i, [actual, expected]] of pairs.entries()) expect(await actual, `step ${i}`).toEqual(expected);

    await silo.stop();
    for (const [type, name, batches] of feeds) {
      const expected = reference.events.filter((event) => event.type === type && event.name === name);
      const lines = expected.map(({ key, args }) => [key, ...Object.values(args)].join(' '));
      expectLines((await batches).flatMap(eventLines), lines, `${type.name}.${name}`);
    }
    expectLines((await deadLetters).map(deadLetterLine), reference.deadLetters.map(deadLetterLine), 'dead letter');
    const codes = ['HANDLER_THREW', 'INDEX_OUT_OF_RANGE', limits.sends ? 'LIMIT_EXCEEDED' : 'VALUE_OUT_OF_RANGE'];
    expect(reference.deadLetters.map(({ error }) => error.code)).toEqual(expect.arrayContaining(codes));
  });
});
