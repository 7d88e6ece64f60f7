// Turns whose stepBudget is above the default: they give the usual answers, and can be interrupted.
import { describe, expect, test, vi } from 'vitest';
import { actor, array, dense, u32 } from 'gpu-actors';
import { analysePlan } from '../../src/engine/analysis.js';
import { bulkSource } from '../../src/engine/code/row-source.js';
import { rowsRoutine } from '../../src/engine/cpu/rows-kernel.js';
import { outlinePlan } from '../../src/engine/plan.js';
import { behaviourOf } from '../../src/schema/actor.js';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { ENGINE_DEVICES } from '../support/devices.js';
import { ON_OPENCL_GPU } from '../support/opencl.js';
import { start, TINY } from '../support/silo.js';
import { hastenAbandonmentChecks } from './grace.js';

const Worker = actor('Worker', {
  key: dense(16),
  state: { turns: u32, log: array(u32, 2), notes: u32 },
  messages: {
    work: { args: { steps: u32 }, returns: u32 },
    delegate: { args: { steps: u32, copies: u32 } },
    note: {},
    read: { readonly: true, returns: array(u32, 3) },
  },
});

const ENDLESS = 2 ** 32 - 1;
/** More than a turn runs before it first polls the stop word. */
const LONG = 17_000;

const handlers = {
  work({ key, state, send }, { steps }) {
    state.turns++;
    state.log[1]++;
    send(Worker, key).note();
    let noise = 1;
    for (let i = 0; i < steps; i++) {
      noise = Math.imul(noise, 69069) | 1;
      // An endless turn has to take many minutes to use up its budget.
      if (steps === ENDLESS) for (let j = 0; j < 2; j++) noise = (1e9 * Math.sin(1e30 * Math.tan(1e30 * noise))) | 1;
    }
    return state.turns * (noise & 1);
  },
  delegate({ send }, { steps, copies }) {
    for (let key = 0; key < copies; key++) send(Worker, key).work({ steps });
  },
  note: ({ state }) => void state.notes++,
  read: ({ state }) => [state.turns, state.log[1], state.notes],
};
const workers = Worker.implement(handlers, { stepBudget: 2 ** 31 - 1 });

const stateOf = async (silo, key) => [...(await silo.get(Worker, key).read())];
const soon = { timeoutMs: 50 };
const repeated = (rows) => new Uint32Array(rows).fill(1);

describe.each(ENGINE_DEVICES)('on %s', (device) => {
  // An OpenCL GPU with memory of its own cannot see the stop word change.
  const interruptionTest = test.skipIf(device === 'opencl' && ON_OPENCL_GPU);
  const startWorkers = () => start({ actors: [workers], device }, TINY);

  test('a long turn runs once, and sends once, however it is called', async () => {
    const silo = await startWorkers();
    const steps = (rows) => repeated(rows).with(1, LONG);
    expect(await Promise.all([0, LONG, 0].map((steps) => silo.get(Worker, 1).work({ steps })))).toEqual([1, 2, 3]);
    expect([...(await silo.many(Worker, repeated(3)).work({ steps: steps(3) })).values]).toEqual([4, 5, 6]);
    expect([...(await silo.many(Worker, repeated(30)).work({ steps: steps(30) })).values]).toEqual(
      upTo(30, (i) => 7 + i),
    );
    await silo.get(Worker, 0).delegate({ steps: LONG, copies: 2 });
    expect(await stateOf(silo, 1)).toEqual([37, 37, 37]);
    // A round too large for one lane.
    await silo.get(Worker, 0).delegate({ steps: LONG, copies: 9 });
    expect(await stateOf(silo, 1)).toEqual([38, 38, 38]);
  });

  interruptionTest('an endless turn that no one waits for is rolled back, and the silo goes on', async () => {
    const silo = await startWorkers();
    hastenAbandonmentChecks();
    const calls = [
      (options, args) => silo.get(Worker, 1, options).work(args),
      (options, args) => Promise.all(upTo(5, (i) => silo.get(Worker, i % 2, options).work(args))),
      (options, args) => silo.many(Worker, repeated(3), options).work(args),
      (options, args) => silo.many(Worker, repeated(30), options).work(args),
    ];
    for (const call of calls) {
      await call({}, { steps: 0 });
      const before = await stateOf(silo, 1);
      await expectRejection(call(soon, { steps: ENDLESS }), 'OUTCOME_UNKNOWN');
      expect(await stateOf(silo, 1)).toEqual(before);
    }
  });

  interruptionTest('a sent message outlasts its caller, but an endless one becomes a dead letter', async () => {
    const silo = await startWorkers();
    hastenAbandonmentChecks(40);
    const controller = new AbortController();
    const given = silo.get(Worker, 0, controller).delegate({ steps: device === 'cuda' ? 40_000 : 5e7, copies: 1 });
    setImmediate(() => controller.abort());
    await expectRejection(given, 'OUTCOME_UNKNOWN');
    expect(await stateOf(silo, 0)).toEqual([1, 1, 1]);

    hastenAbandonmentChecks();
    const deadLetters = silo.deadLetters();
    await expectRejection(silo.get(Worker, 0, soon).delegate({ steps: ENDLESS, copies: 1 }), 'OUTCOME_UNKNOWN');
    expect((await deadLetters.next()).value).toMatchObject({ key: 0, message: 'work', error: { code: 'TIMEOUT' } });
    expect(await stateOf(silo, 0)).toEqual([1, 1, 1]);
  });
});

test('on the CPU, short turns of such a type still run on the calling thread', async () => {
  const silo = await start({ actors: [workers], device: 'cpu' });
  using runHere = vi.spyOn(silo.backend, 'runHere');
  using createQueue = vi.spyOn(silo.backend, 'createQueue');
  expect(await silo.get(Worker, 1).work({ steps: 1000 })).toBe(1);
  expect([runHere.mock.calls.length, createQueue.mock.calls.length]).toEqual([1, 0]);
});

test.each([
  [undefined, false],
  [10_000_001, true],
])('with a stepBudget of %s, whether a kernel reads the stop word is %s', (stepBudget, polls) => {
  const analysis = analysePlan(outlinePlan([behaviourOf(Worker.implement(handlers, { stepBudget }))]));
  expect(rowsRoutine(analysis, bulkSource(analysis, analysis.plan.methods[1])).uses('stopWord')).toBe(polls);
});
