// Each path of the GPU engine, against the reference engine, on an OpenCL driver that this project did not write.
// The tests share a silo, and run in order.
// On Oclgrind, whatever it reports during a test fails that test too: see test/support/setup.ts.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { actor, array, dense, f32, f64, text, u16, u32, u64 } from 'gpu-actors';
import { startWith } from '../../../../src/silo/start-direct.js';
import { ReferenceSilo } from '../../../engine/reference/engine.js';
import { columnOf } from '../../../engine/reference/values.js';
import { allOf, bags, batchesOf, Model, perform } from '../../../actors/collection-history.js';
import { RESTLESS, TestStore } from '../../../actors/durable/fixtures.js';
import { upTo } from '../../../actors/fixtures.js';
import { expectedOf, expectHistory, historyOf } from '../../../actors/time-history.js';
import { randomProgram } from '../../../actors/time-programs.js';
import { EXECUTOR } from '../../../support/opencl.js';
import { briefly, bulkOutcomeOf, drain, outcomeOf, start, TINY } from '../../../support/silo.js';
import { usualCases } from '../../../support/sizes.js';

const KEYS = 400;
const UNLUCKY = 13;
/** Slots and messages are this wide so that a few hundred outgrow the first key tables and outboxes. */
const [HISTORY, PADDING] = [60, 30];

const contract = (key) => ({
  key,
  state: { digest: u32, mean: f32, history: array(u32, HISTORY) },
  messages: {
    add: { args: { amount: u32 }, returns: f64 },
    spread: { args: { fanOut: u16, reach: u16 }, returns: u32 },
    note: { args: { values: array(u32, PADDING) } },
  },
  events: { noted: { values: array(u32, PADDING) } },
});
const Dense = actor('Dense', contract(dense(KEYS)));
const Wide = actor('Wide', contract(u64));
const Named = actor('Named', contract(text(12)));
const WIDE_TYPES = [Dense, Wide, Named];

/** With no array, its long runs are replayed for their replies. */
const Plain = actor('Plain', { key: u32, state: { digest: u32 }, messages: { add: contract(u32).messages.add } });

const KEY_OF = new Map([
  [Dense, (i) => i],
  [Wide, (i) => BigInt(i) << 40n],
  [Named, (i) => (i === 0 ? '' : `sensor-${i}`)],
  [Plain, (i) => i],
]);
const TYPES = [...KEY_OF.keys()];

/** A digest depends on the order of all that went into it. */
const mix = (digest, value) => (Math.imul(digest ^ (digest >>> 15), 0x2c1b3c6d) + value + 1) >>> 0;

const handlers = {
  add({ state }, { amount }) {
    const before = state.history[amount % HISTORY];
    state.history[amount % HISTORY] = state.digest = mix(state.digest, amount + before);
    state.mean += (amount - state.mean) / 8;
    if (amount === UNLUCKY) throw new Error('unlucky');
    return state.digest + state.mean;
  },
  spread({ state, send }, { fanOut, reach }) {
    state.history[0] = state.digest = mix(state.digest, fanOut);
    const values = new Uint32Array(PADDING);
    values[0] = state.digest;
    for (let i = 0; i < fanOut; i++) {
      const target = mix(state.digest, i) % reach;
      values[1] = i;
      if (i % 2 === 0) send(Dense, target).note({ values });
      else send(Wide, BigInt(target + KEYS) << 40n).note({ values });
    }
    if (fanOut === UNLUCKY) throw new Error('unlucky');
    return state.digest;
  },
  note({ state, emit }, { values }) {
    state.digest = mix(state.digest, values[0] ^ values[1]);
    emit.noted({ values });
    if (values[1] === UNLUCKY + 1) throw new Error('unlucky');
  },
};

const plainHandlers = {
  add({ state }, { amount }) {
    state.digest = mix(state.digest, amount);
    if (amount === UNLUCKY) throw new Error('unlucky');
    return Math.sqrt(state.digest);
  },
};
const handlersOf = (type) => (type === Plain ? plainHandlers : handlers);

/** A call of this many rows is one launch of several groups. Undo logs limit the wide types' to about 90 rows. */
const SMALL_ROWS = 280;

const SIZES = [
  // With TINY's own room for undo logs, slots this wide would leave only a few lanes to race with each other.
  ['tiny chunks and bursts', { gpu: { ...TINY.gpu, smallJobRows: SMALL_ROWS, undoBytes: 12 * TINY.gpu.undoBytes } }],
  ['the usual sizes', {}],
];

describe.each(usualCases(SIZES, (_, position) => EXECUTOR !== 'oclgrind' || position === 0))(
  `on ${EXECUTOR}, with %s`,
  (_, sizes) => {
    const reference = new ReferenceSilo();
    for (const type of TYPES) reference.add(type, handlersOf(type));
    const patient = { timeoutMs: Infinity };
    let silo, feeds, deadLetters;

    beforeAll(async () => {
      silo = await startWith(
        { actors: TYPES.map((type) => type.implement(handlersOf(type))), device: 'opencl' },
        sizes,
      );
    });
    afterAll(() => silo?.stop());

    /** One batch of single calls, each given as its type, the number of its key, its message and its arguments. */
    async function expectCalls(list) {
      const calls = list.map(([type, i, message, args]) => ({ type, key: KEY_OF.get(type)(i), message, args }));
      const made = calls.map(({ type, key, message, args }) => outcomeOf(silo.get(type, key, patient)[message](args)));
      expect(await Promise.all(made)).toEqual(reference.batch(calls));
    }

    async function expectBulk(type, numbers, message, args) {
      const keys = columnOf(type.contract.key, numbers.map(KEY_OF.get(type)));
      const outcome = await bulkOutcomeOf(silo.many(type, keys, patient)[message](args));
      expect(outcome).toEqual(reference.many(type, keys, message, args));
      return outcome;
    }

    const amounts = (rows) => ({ amount: Uint32Array.from(upTo(rows, (i) => (i * 7) % 50)) });

    test('single calls, alone and in bursts, some of which fail', async () => {
      await expectCalls([[Dense, 0, 'add', { amount: 1 }]]);
      await expectCalls(upTo(40, (i) => [TYPES[i % TYPES.length], i % 7, 'add', { amount: i % 20 }]));
    });

    describe.each(TYPES)('bulk calls to $name', (type) => {
      test('of a few rows', () => expectBulk(type, [3, 0, 3, 9, 1], 'add', amounts(5)));

      test('of many new keys, with failing turns', async () => {
        const numbers = upTo(KEYS + 20, (i) => (i * 37) % KEYS);
        expect((await expectBulk(type, numbers, 'add', amounts(numbers.length))).errors).not.toEqual([]);
      });

      test('with long runs of one key', () => {
        const numbers = upTo(300, (i) => (i % 10 === 0 ? i : i % 2));
        return expectBulk(type, numbers, 'add', amounts(numbers.length));
      });
    });

    test('a small bulk call with more rows for one actor than a group has lanes', () => {
      const numbers = upTo(SMALL_ROWS, (i) => (i % 20 === 0 ? KEYS + i : 1));
      return expectBulk(Plain, numbers, 'add', amounts(SMALL_ROWS));
    });

    test.each([40, 100])('events that no one listens to, from %i rows', async (rows) => {
      const values = Uint32Array.from(upTo(rows * PADDING));
      await expectBulk(Dense, upTo(rows), 'note', { values });
      reference.events.length = 0;
    });

    test('sends from single calls, in a small round and in one that outgrows the outbox', async () => {
      feeds = WIDE_TYPES.map((type) => drain(silo.events(type, 'noted')));
      deadLetters = drain(silo.deadLetters());
      await expectCalls([1, 2].map((i) => [Dense, i, 'spread', { fanOut: 2, reach: 3 }]));
      await expectCalls([UNLUCKY, 300].map((fanOut) => [Named, 1, 'spread', { fanOut, reach: KEYS }]));
    });

    test('sends from bulk calls, in a small round and in one that outgrows the outboxes', async () => {
      await expectBulk(Dense, [4, 5], 'spread', { fanOut: 1, reach: 3 });
      await expectBulk(Dense, [4, 5, 4, 6], 'spread', { fanOut: 10, reach: 8 });
      const numbers = upTo(100, (i) => (i < 70 ? 1 : i));
      const fanOut = Uint16Array.from(numbers, (_, i) => i % 16);
      expect((await expectBulk(Dense, numbers, 'spread', { fanOut, reach: 5 })).failedSends).toBeGreaterThan(0);
    });

    test.each(WIDE_TYPES)('all($name)', async (type) => {
      const outcome = await bulkOutcomeOf(silo.all(type, patient).add({ amount: 2 }));
      expect(outcome).toEqual(reference.all(type, 'add', { amount: 2 }));
    });

    test('queries', async () => {
      // The reference engine shows only replies, and those of `add` tell what it left in the state.
      const expected = reference.all(Wide, 'add', { amount: 2 });
      await silo.all(Wide, patient).add({ amount: 2 });
      const { keys, state } = await silo.scan(Wide, undefined, { fields: ['digest', 'mean'], ...patient });
      expect(keys).toEqual(expected.keys);
      expect(Float64Array.from(state.digest, (digest, i) => digest + state.mean[i])).toEqual(expected.values);

      const digests = [...state.digest];
      const digestOf = ({ state }) => state.digest;
      expect(await silo.count(Wide, ({ state }) => state.digest % 3 === 0, patient)).toBe(
        digests.filter((digest) => digest % 3 === 0).length,
      );
      expect(await silo.sum(Wide, digestOf, patient)).toBe(digests.reduce((sum, digest) => sum + digest));
      expect(await silo.max(Wide, digestOf, patient)).toBe(Math.max(...digests));
      const top = await silo.top(Wide, 5, digestOf, { fields: ['digest', 'mean'], ...patient });
      expect([...top.values]).toEqual(digests.toSorted((a, b) => b - a).slice(0, 5));
    });

    test('the events and dead letters of all the above', async () => {
      await silo.stop();
      for (const [i, type] of WIDE_TYPES.entries()) {
        const lines = (await feeds[i]).flatMap(({ keys, values: { values } }) =>
          Array.from(keys, (key, row) => `${key} ${values.subarray(PADDING * row, PADDING * (row + 1))}`),
        );
        const expected = reference.events.filter((event) => event.type === type);
        expect(lines).toEqual(expected.map(({ key, args }) => `${key} ${args.values}`));
      }
      const brief = ({ actor, key, message, error }) => ({ actor, key, message, error: briefly(error) });
      expect((await deadLetters).map(brief)).toEqual(reference.deadLetters.map(brief));
      expect(reference.events.length).toBeGreaterThan(900);
    });
  },
);

// Its keys nearly fill the first key table, so that some groups' searches run on into the slots of other groups.
test(`on ${EXECUTOR}, a small bulk call undoes writes beside keys that other groups are reading`, async () => {
  const Packed = actor('Packed', {
    key: u32,
    state: { history: array(u32, 30) },
    messages: { add: contract(u32).messages.add },
  });
  function add({ state: { history } }, { amount }) {
    history[0] = history[1] = mix(history[0], history[1] + amount);
    if (amount % 3 === 0) throw new Error('unlucky');
    return history[0];
  }
  const reference = new ReferenceSilo();
  reference.add(Packed, { add });
  const silo = await start({ actors: [Packed.implement({ add })], device: 'opencl' });
  const amount = Uint32Array.from(upTo(3 * KEYS));
  const keys = amount.map((i) => i % KEYS);
  const outcome = await bulkOutcomeOf(silo.many(Packed, keys, { timeoutMs: Infinity }).add({ amount }));
  expect(outcome).toEqual(reference.many(Packed, keys, 'add', { amount }));
});

test.each(usualCases(['timers and answers'], () => false))(`on ${EXECUTOR}, a random program with %s`, () => {
  const [program, limits] = [randomProgram(0, 2), { rounds: 4, sends: 15 }];
  const history = historyOf(program, { seed: 0, rows: 96, count: 3 });
  const options = { device: 'opencl', limits, sizes: { gpu: { ...TINY.gpu, chunkRows: 50 } } };
  return expectHistory(program, history, expectedOf(program, history, { limits }), options);
});

test.each(usualCases(['collections'], () => false))(
  `on ${EXECUTOR}, random changes to stored %s`,
  async () => {
    const [model, store] = [new Model(), new TestStore()];
    // The limit makes the first heap small.
    const options = { actors: [bags], device: 'opencl', limits: { deviceBytes: 160_000 } };
    const silo = await start(options, { ...TINY, store, durability: RESTLESS });
    for (const batch of batchesOf(1, { batches: 10, rows: 45, keys: 12, longSteps: 150 }))
      expect(await perform(silo, batch, { timeoutMs: Infinity })).toEqual(model.run(batch.calls));
    await silo.stop();
    expect(await allOf(await start(options, { ...TINY, store }))).toEqual(model.all);
  },
  600_000,
);
