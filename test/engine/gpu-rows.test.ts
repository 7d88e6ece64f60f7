import { actor, dense, f64, u32 } from 'gpu-actors';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { analysisOf } from '../../bench/counts/engine-kernels.js';
import { bulkSource } from '../../src/engine/code/row-source.js';
import { canReplay } from '../../src/engine/gpu/long-runs.js';
import { ActorStore } from '../../src/engine/store/actor-store.js';
import { Counter, counters, upTo } from '../actors/fixtures.js';
import { turns, withCode } from '../support/cuda/fixtures.js';
import { resetSimulator, simulator } from '../support/cuda/index.js';
import { ON_REAL_GPU } from '../support/devices.js';
import { bulkOutcomeOf, start } from '../support/silo.js';

test('a row that finds no slot in the last pass over the keys still runs', async () => {
  const silo = await start({ actors: [counters], device: 'cuda' }, { gpu: { smallJobRows: 0 } });
  const { argument, makeRoom } = ActorStore.prototype;
  onTestFinished(() => vi.restoreAllMocks());
  let passesSinceGrowth = -Infinity;
  vi.spyOn(ActorStore.prototype, 'makeRoom').mockImplementationOnce(async function (...args) {
    await makeRoom.apply(this, args);
    passesSinceGrowth = 0;
  });
  // The pass after the one that found every slot sees a table that lacks the keys and is full.
  vi.spyOn(ActorStore.prototype, 'argument').mockImplementation(function () {
    const table = argument.call(this);
    return ++passesSinceGrowth === 2 ? { ...table, limit: 0, salt: ~table.salt >>> 0 } : table;
  });
  const keys = Uint32Array.from(upTo(3400));
  const { values, errors } = await silo.many(Counter, keys).add({ amount: keys });
  expect(passesSinceGrowth).toBeGreaterThan(2);
  expect([errors, values]).toEqual([[], Float64Array.from(keys)]);
});

const Meter = actor('Meter', {
  key: dense(4),
  state: { total: f64, turns: u32 },
  messages: { add: { args: { amount: u32 }, returns: f64 }, peek: { readonly: true, returns: f64 } },
});
const meters = Meter.implement({
  add({ state, remove }, { amount }) {
    state.total = 0.9 * state.total + amount;
    state.turns++;
    if (amount % 7 === 0) throw new Error('Unlucky.');
    if (amount % 101 === 0) remove();
    return Math.sqrt(state.total) / state.turns;
  },
  peek: ({ state }) => state.total,
});

test.each([
  ['in one launch', {}],
  ['as long runs, whose replies come from running them again', { smallJobRows: 0 }],
])("busy actors' rows fail, remove and reply as on the CPU, %s", async (_, gpu) => {
  const keys = Uint32Array.from(upTo(900, (row) => (row % 5 === 0 ? 1 : row % 97 === 0 ? 3 : 2)));
  const amount = keys.map((_, row) => (row * 37) % 1000);
  async function outcomesOn(device) {
    const silo = await start({ actors: [meters], device }, { gpu });
    const calls = [silo.many(Meter, keys).add({ amount }), silo.many(Meter, keys).peek()];
    return Promise.all(calls.map(bulkOutcomeOf));
  }
  const expected = await outcomesOn('cpu');
  expect(expected[0].errors).toHaveLength(amount.filter((each) => each % 7 === 0).length);
  expect(await outcomesOn('cuda')).toEqual(expected);
});

describe.skipIf(ON_REAL_GPU)('a request to stop', () => {
  const keys = new Uint32Array(600).fill(1);

  /** Queues a call on a paused device, aborts it after `beforeAbort`, and gives how many of its rows ran. */
  async function rowsRunDespiteAbort({ beforeAbort = () => {}, afterAbort = () => {} }) {
    const silo = await start({ actors: [counters], device: 'cuda' });
    await silo.many(Counter, keys).add({ amount: 0 });
    const [{ launches }, controller] = [simulator, new AbortController()];
    simulator.pause();
    const call = silo.many(Counter, keys, controller).add({ amount: 1 });
    while (simulator.launches === launches) await turns(1);
    beforeAbort(silo.backend);
    controller.abort();
    await expect(call).rejects.toThrow(withCode('OUTCOME_UNKNOWN'));
    afterAbort();
    simulator.resume();
    return silo.get(Counter, 1).read();
  }

  test('is not erased by the copy that clears the report, if its own queue runs first', async () => {
    resetSimulator();
    function afterAbort() {
      for (const stream of simulator.devices[0].streams) {
        if (stream.some((work) => work.isKernel)) continue;
        while (stream.length > 0 && !stream[0].isBlocked?.()) if (stream[0].step(1000)) stream.shift();
      }
    }
    expect(await rowsRunDespiteAbort({ afterAbort })).toBeLessThan(keys.length);
  });

  test('does not wait for new memory to be zeroed, which waits for the kernel', async () => {
    resetSimulator({ fillsWaitForKernels: true });
    function beforeAbort(backend) {
      while (![...simulator.devices[0].streams].some(([first]) => first?.isKernel)) simulator.step(1);
      backend.allocate(4);
    }
    expect(await rowsRunDespiteAbort({ beforeAbort })).toBeLessThan(keys.length);
  });
});

test.each([false, true])('a turn is run twice only if both times must agree, with fastMath %s', (fastMath) => {
  const analysis = analysisOf(Meter.implement(meters.handlers, { fastMath }));
  expect(canReplay(analysis, bulkSource(analysis, analysis.plan.methods[1]))).toBe(!fastMath);
});
