// Random programs with timers and answers, against the reference engine.
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { actor, u8 } from 'gpu-actors';
import { ColdTimers } from '../../src/engine/store/cold-timers.js';
import { SlotTable } from '../../src/engine/store/slot-table.js';
import { DueTimers } from '../../src/engine/timers/due-timers.js';
import { ReferenceSilo } from '../engine/reference/engine.js';
import { ENGINE_DEVICES } from '../support/devices.js';
import { drain, start, TINY } from '../support/silo.js';
import { sized, thinned, usualCases } from '../support/sizes.js';
import { expectLines, upTo } from './fixtures.js';
import { expectedOf, expectHistory, historyOf, STEPPINGS } from './time-history.js';
import { KEY_KINDS, KEYS, randomProgram } from './time-programs.js';

const LOW = { rounds: 4, sends: 60 };
/** A hundred timers in a millisecond are several pieces on a GPU. */
const SIZES = { ...TINY, gpu: { ...TINY.gpu, chunkRows: 50 } };
/** In a full run, OpenCL takes a minute to build one of these programs. */
const PATIENT = { timeout: 600_000 };
const FOR_MANY = ['many in a millisecond', 'pieces', 'stretch', 'stale bounds'];

/** Gives the names of the engine's paths that are taken from now on. */
function watchPaths() {
  const paths = new Set();
  const { gather, updateIndices } = DueTimers.prototype;
  let hasGathered = false;
  vi.spyOn(DueTimers.prototype, 'gather').mockImplementation(async function (stretch) {
    const { toMs, pieces } = await gather.call(this, stretch);
    async function* counted(count = 0) {
      for await (const piece of pieces) {
        paths.add(toMs > stretch.fromMs ? 'stretch' : count++ > 0 ? 'pieces' : 'many in a millisecond');
        yield piece;
      }
    }
    hasGathered = true;
    return { toMs, pieces: counted() };
  });
  vi.spyOn(DueTimers.prototype, 'updateIndices').mockImplementation(function (toMs) {
    if (!hasGathered) paths.add('stale bounds');
    hasGathered = false;
    return updateIndices.call(this, toMs);
  });
  const spies = { growth: vi.spyOn(SlotTable.prototype, 'rebuild'), cold: vi.spyOn(ColdTimers.prototype, 'duePages') };
  return () => [...paths, ...Object.keys(spies).filter((name) => spies[name].mock.calls.length > 0)];
}

/** Draws a program and a history. Compiling is most of the cost, so the programs of an ordinary run have only two types. */
function prepare(device, seed, limits) {
  const program = randomProgram(seed, seed < 2 ? 2 : 3);
  const size =
    device === 'cuda' ? { rows: sized(48, 128), count: sized(3, 15) } : { rows: KEYS, count: sized(40, 150) };
  const history = historyOf(program, { seed, ...size });
  const expected = expectedOf(program, history, { seed, limits });
  const check = (options) => expectHistory(program, history, expected, { device, seed, limits, ...options });
  return { expected, check };
}

beforeEach(() => void vi.stubEnv('GPU_ACTORS_THREADS', '3'));
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

describe.each(ENGINE_DEVICES)(
  'on %s, replies, events, dead letters and state are the reference engine’s',
  PATIENT,
  (device) => {
    // The simulated GPU's history is short, so it needs lower limits to pass them.
    const low = device === 'cuda' ? { ...LOW, sends: 15, deviceBytes: 72_000 } : LOW;
    let first;
    const prepareFirst = () => (first ??= prepare(device, device === 'cpu' ? 1 : 0, low));

    test('on every path, and past the limits', async () => {
      const [{ expected, check }, pathsTaken] = [prepareFirst(), watchPaths()];
      await check({ sizes: SIZES });
      expect(pathsTaken()).toEqual(expect.arrayContaining([...FOR_MANY, 'growth']));
      const [events, deadLetters] = [expected.events.flat().join('\n'), expected.deadLetters.join('\n')];
      for (const code of ['VALUE_OUT_OF_RANGE', 'LIMIT_EXCEEDED']) expect(events).toContain(code);
      expect(deadLetters).toMatch(/ring atMs.*(HANDLER_THREW|INDEX_OUT_OF_RANGE)/);
      for (const message of ['ring', 'poke']) expect(deadLetters).toMatch(new RegExp(`${message} .*LIMIT`));
    });

    test.each(thinned(device, [], ['a millisecond at a time']))('if time goes %s', (stepping) =>
      prepareFirst().check({ sizes: SIZES, stepping }),
    );

    test.each(thinned(device, [], ['to and fro']))('with actors in host memory, if time goes %s', async (stepping) => {
      const pathsTaken = watchPaths();
      await prepareFirst().check({ sizes: SIZES, stepping, limits: { ...low, deviceBytes: 30_000 } });
      expect(pathsTaken()).toEqual(expect.arrayContaining(['cold', 'pieces', 'stretch']));
    });

    const programs = upTo(device === 'cpu' ? 6 : 1, (i) => i + 2);
    test.each(usualCases(programs, () => false))('for program %i', (seed) => {
      const limits = { ...(seed % 2 === 1 && LOW), ...(seed % 5 === 0 && { deviceBytes: 30_000 }) };
      const stepping = Object.keys(STEPPINGS)[Math.floor(seed / 2) % 3];
      return prepare(device, seed, limits).check({ sizes: seed % 4 === 2 ? {} : SIZES, stepping });
    });
  },
);

// The programs of an ordinary run have the first four kinds of key.
describe.each(usualCases(ENGINE_DEVICES, (device) => device === 'cpu'))('on %s', PATIENT, (device) => {
  test('timers fire in the order of every other kind of key, on one lane and on many', async () => {
    const contract = { state: {}, timers: ['fail'], messages: { set: { args: { atMs: u8 } } } };
    const types = KEY_KINDS.slice(4).map(({ key, keyOf }, i) => ({
      type: actor(`Type${i}`, { key, ...contract }),
      keyOf,
    }));
    const handlers = {
      set: ({ timers }, { atMs }) => timers.fail.set(atMs),
      fail() {
        throw new Error('fired');
      },
    };
    const actors = types.map(({ type }) => type.implement(handlers));
    const silo = await start({ actors, device, clock: 'manual' }, { ...SIZES, cpu: { ...TINY.cpu, chunkBytes: 300 } });
    const reference = new ReferenceSilo();
    const deadLetters = drain(silo.deadLetters());
    // Each type has four milliseconds with five of its timers, and shares a last one with the other types.
    for (const [position, { type, keyOf }] of types.entries()) {
      const calls = upTo(60, (i) => ({
        type,
        key: keyOf((i * 29) % KEYS),
        message: 'set',
        args: { atMs: i < 20 ? 1 + 4 * position + (i % 4) : 50 },
      }));
      reference.add(type, handlers).batch(calls);
      await Promise.all(calls.map(({ key, args }) => silo.get(type, key, { timeoutMs: Infinity }).set(args)));
    }
    for (const atMs of upTo(51)) await silo.advance(atMs, { timeoutMs: Infinity });
    reference.advance(50);
    await silo.stop();
    const lineOf = ({ actor, key, args }) => `${actor} ${key} ${args.atMs}`;
    expectLines((await deadLetters).map(lineOf), reference.deadLetters.map(lineOf), 'timer');
    expect(reference.deadLetters.length).toBe(60 * types.length);
  });
});
