import { getEventListeners } from 'node:events';
import timers from 'node:timers';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { actor, dense, u32 } from 'gpu-actors';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import { startWith } from '../../src/silo/start-direct.js';
import { spyOnBuiltin } from '../support/builtins.js';
import { ALL_DEVICES } from '../support/devices.js';
import { ON_OPENCL_GPU } from '../support/opencl.js';
import { start } from '../support/silo.js';
import { IS_INTERPRETED } from '../support/sizes.js';
import { Counter, counters, expectRejection, upTo } from './fixtures.js';

const setTimeout = spyOnBuiltin(timers, 'setTimeout');

const KEYS = Uint32Array.of(1, 1);
const ONE = { amount: 1 };

/** A silo whose engine takes up no batch between `hold` and `release`, so that a test decides what is running. */
async function startHeld(device, limits = {}) {
  let [gate, release] = [];
  const hold = () => void (gate = new Promise((resolve) => (release = () => resolve((gate = undefined)))));
  const startEngine = async (...args) => {
    const engine = await ActorEngine.start(...args);
    const gated = (run) => (work) => (gate ? gate.then(() => run(work)) : run(work));
    return {
      runCalls: gated((batch) => engine.runCalls(batch)),
      runBulk: gated((call) => engine.runBulk(call)),
      callError: (...args) => engine.callError(...args),
      close: () => engine.close(),
    };
  };
  const silo = await startWith({ actors: [counters], device }, { startEngine, queue: limits });
  hold();
  return Object.assign(silo, { release: () => release() });
}

/** Lets the scheduler begin the first batch, even if it first gives the event loop a turn. */
const begin = () => setImmediate().then(() => setImmediate());

const LANES = {
  single: (silo, options) => silo.get(Counter, 1, options).add({ amount: 2 }),
  bulk: (silo, options) => silo.many(Counter, KEYS, options).add(ONE),
};

describe.each(ALL_DEVICES)('on %s', (device) => {
  describe.each(Object.entries(LANES))('a %s call', (_, addTwo) => {
    test('that is given up while it waits never runs, and those around it do', async () => {
      await using silo = await startHeld(device);
      const counter = silo.get(Counter, 1);
      const running = counter.add(ONE);
      await begin();
      const controller = new AbortController();
      const before = counter.add(ONE);
      const [late, unwanted] = [addTwo(silo, { timeoutMs: 1 }), addTwo(silo, { signal: controller.signal })];
      const after = counter.add(ONE);
      controller.abort('enough');
      expect((await expectRejection(unwanted, 'ABORTED', /was aborted, and changed nothing/)).cause).toBe('enough');
      await expectRejection(late, 'TIMEOUT', /Counter\.add passed its deadline of 1 ms, and changed nothing/);
      await expectRejection(addTwo(silo, { signal: controller.signal }), 'ABORTED');
      silo.release();
      expect(await Promise.all([running, before, after])).toEqual([1, 2, 3]);
    });

    test('that is given up while it runs has an unknown outcome', async () => {
      await using silo = await startHeld(device);
      const controller = new AbortController();
      const call = addTwo(silo, { signal: controller.signal });
      await begin();
      controller.abort();
      await expectRejection(call, 'OUTCOME_UNKNOWN', /was aborted while it was running/);
      silo.release();
      expect([0, 1, 2]).toContain(await silo.get(Counter, 1).read());
    });

    test('has 30 seconds unless it is given longer', async () => {
      await using silo = await startHeld(device);
      const running = addTwo(silo, { timeoutMs: Infinity });
      await begin();
      setTimeout.mockClear();
      const [usual, patient] = [addTwo(silo), addTwo(silo, { timeoutMs: Infinity })];
      for (const [expire, delayMs, why] of setTimeout.mock.calls) if (delayMs === 30_000) expire(why);
      await expectRejection(usual, 'TIMEOUT', /deadline of 30000 ms/);
      silo.release();
      await Promise.all([running, patient]);
      expect(await silo.get(Counter, 1).read()).toBe(4);
    });

    test('is cut off by a stop whose time is up', async () => {
      await using silo = await startHeld(device);
      const running = addTwo(silo);
      await begin();
      const waiting = expectRejection(addTwo(silo), 'STOPPED', /when its silo stopped, and changed nothing/);
      const stopping = silo.stop({ timeoutMs: 1 });
      await Promise.all([expectRejection(running, 'OUTCOME_UNKNOWN', /its silo stopped/), waiting]);
      silo.release();
      await stopping;
    });

    test('in a loop lets timers run', async () => {
      const silo = await start({ actors: [counters], device });
      let [ticks, calls] = [0, 0];
      const timer = setInterval(() => ticks++, 1);
      for (; ticks < 5 && calls < 1e6; calls++) await addTwo(silo);
      clearInterval(timer);
      expect(ticks).toBeGreaterThanOrEqual(5);
      expect(await silo.get(Counter, 1).read()).toBe(2 * calls);
    });
  });

  test('stop finishes the calls already made, and may be repeated', async () => {
    const silo = await start({ actors: [counters], device });
    const settled = [];
    for (const lane of ['single', 'bulk', 'single'])
      void LANES[lane](silo).then((reply) => settled.push(reply.values?.[1] ?? reply));
    await Promise.all([silo.stop(), silo.stop({ timeoutMs: 1e6 })]);
    expect(settled).toEqual([2, 4, 6]);
    expect(silo.backend.allocatedBytes).toBe(0);
  });

  test.each([
    ['calls', { calls: 3 }, 'single', /3 calls waiting/],
    ['bytes', { bytes: 3 * 32 }, 'single', /96 bytes of calls waiting/],
    ['batches', { batches: 3 }, 'bulk', /3 batches waiting/],
  ])('too many %s are refused until some are over', async (_, limits, lane, message) => {
    await using silo = await startHeld(device, limits);
    const admitted = upTo(3, () => LANES[lane](silo));
    await expectRejection(LANES[lane](silo), 'OVERLOADED', message);
    silo.release();
    await Promise.all(admitted);
    await Promise.all(upTo(3, () => LANES[lane](silo)));
    expect(await silo.get(Counter, 1).read()).toBe(12);
  });

  describe('with a handler that never ends', () => {
    // The interpreter would take minutes to sort a million rows, or to use up the usual budget once.
    const isSimulated = device === 'cuda' && IS_INTERPRETED;
    // An OpenCL GPU runs what is queued to its end. 10⁸ steps in a row outlast the deadlines, but not the test.
    const cannotStop = device === 'opencl' && ON_OPENCL_GPU;
    const [rows, actors, stepBudget] = isSimulated
      ? [2000, 2, 20_000]
      : cannotStop
        ? [2000, 2, 100_000]
        : [1e6, 1000, undefined];
    const Spinner = actor('Spinner', {
      key: dense(actors),
      state: { turns: u32 },
      messages: { spin: {}, count: { returns: u32 } },
    });
    const handlers = {
      spin({ state }) {
        // It never comes to zero, which no optimiser can tell.
        for (let bits = ~state.turns; bits !== 0;) bits ^= bits >>> 3;
      },
      count: ({ state }) => ++state.turns,
    };
    const options = { actors: [Spinner.implement(handlers, { stepBudget })], device };
    const keys = Uint32Array.from({ length: rows }, (_, row) => row % actors);
    const GIVEN_UP = expect.stringMatching(/^(OUTCOME_UNKNOWN|TIMEOUT)$/);
    const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;

    test('a bulk call ends by its deadline and leaks nothing, and the silo goes on serving', async () => {
      const silo = await start(options);
      const { signal } = new AbortController();
      const held = [];
      for (let round = 1; round <= 2; round++) {
        const onDevice = await silo.device.upload(keys);
        const call = silo.many(Spinner, onDevice, { timeoutMs: 100, signal }).spin();
        onDevice[Symbol.dispose]();
        await expectRejection(call, GIVEN_UP, /deadline of 100 ms/);
        expect(await silo.get(Spinner, 0, { signal, timeoutMs: Infinity }).count()).toBe(round);
        held.push({ bytes: silo.backend.allocatedBytes, listeners: getEventListeners(signal, 'abort').length });
      }
      expect(held[1]).toEqual(held[0]);
    });

    test('single calls end by their deadline and leave no timers, and the silo goes on serving', async () => {
      const silo = await start(options);
      const before = timers();
      const calls = upTo(2000, () => silo.get(Spinner, 0, { timeoutMs: 50 }).spin());
      await Promise.all(calls.map((call) => expectRejection(call, GIVEN_UP)));
      expect(await silo.get(Spinner, 0).count()).toBe(1);
      expect(timers()).toBeLessThanOrEqual(before);
    });

    test('stop with a timeout ends it', async () => {
      const silo = await start(options);
      const call = expectRejection(
        silo.many(Spinner, keys).spin(),
        expect.stringMatching(/^(OUTCOME_UNKNOWN|STOPPED)$/),
      );
      await Promise.all([silo.stop({ timeoutMs: 50 }), call]);
      expect(silo.backend.allocatedBytes).toBe(0);
    });
  });
});
