import { actor, array, dense, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { actorPrograms } from '../../src/cli/programs/programs.js';
import { MAX_PARAMETER_BYTES, parameterBytesOf } from '../../src/compiler/ir/parameters.js';
import { makePlan, MAX_MESSAGE_FIELDS, MAX_TABLE_FIELDS, MAX_TYPES, outlinePlan } from '../../src/engine/plan.js';
import { analysePlan } from '../../src/engine/analysis.js';
import { behaviourOf } from '../../src/schema/actor.js';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { DEVICES } from '../support/devices.js';
import { start, TINY } from '../support/silo.js';
import { sized } from '../support/sizes.js';

const LIMITS = { types: MAX_TYPES, tables: MAX_TABLE_FIELDS, fields: MAX_MESSAGE_FIELDS };
const SMALL = { types: 2, tables: 2, fields: 2 };

const padding = (count, type) => Object.fromEntries(Array.from({ length: count }, (_, i) => [`other${i}`, type]));
const see = ({ state }) => ++state.seen;

/** One message has all the fields and all the tables. It emits, and sends to every type. */
function actorsOf({ types, tables, fields }) {
  const counter = { key: dense(2), state: { seen: u32 }, messages: { see: { returns: u32 } } };
  const leaves = Array.from({ length: types - 1 }, (_, i) => actor(`Leaf${i}`, counter));
  const Hub = actor('Hub', {
    ...counter,
    tables: { ...padding(tables - 1, array(u32)), rates: array(u32) },
    messages: { ...counter.messages, spread: { args: { ...padding(fields - 1, u32), amount: u32 } } },
    events: { spread: { sum: u32 } },
  });
  const all = [...leaves, Hub];
  const hub = Hub.implement({
    see,
    spread({ send, emit, tables }, { amount }) {
      emit.spread({ sum: amount + tables.rates[0] + tables.rates.length });
      for (const type of all) send(type, 1).see();
    },
  });
  return { Hub, all, actors: [...leaves.map((Leaf) => Leaf.implement({ see })), hub] };
}

// A silo at the limits takes long to compile, so this measures what each further type, table and field adds.
test.each(['cpu', 'gpu'])('the kernels for a %s have room for the parameters of a silo at every limit', (kind) => {
  function bytesByKernel(sizes) {
    const behaviours = actorsOf(sizes).actors.map(behaviourOf);
    const histories = behaviours.map(() => ({ hasDrawn: true, isOutdated: false }));
    const plan = makePlan(behaviours, 0, outlinePlan([]).limits, () => true, histories);
    const programs = actorPrograms(analysePlan(plan), kind).filter(({ name }) => /^(silo|Hub\.spread)/.test(name));
    return programs.map(({ machine }) => parameterBytesOf(machine()));
  }
  const small = bytesByKernel(SMALL);
  const atLimits = [...small];
  for (const name in LIMITS) {
    const larger = bytesByKernel({ ...SMALL, [name]: SMALL[name] + 2 });
    small.forEach((bytes, i) => (atLimits[i] += ((larger[i] - bytes) / 2) * (LIMITS[name] - SMALL[name])));
  }
  expect(Math.max(...atLimits)).toBeLessThanOrEqual(MAX_PARAMETER_BYTES);
});

test.each(DEVICES)(
  'a durable silo with such types, tables and fields runs on %s',
  async (device) => {
    const sizes = sized(SMALL, LIMITS);
    const { Hub, all, actors } = actorsOf(sizes);
    const silo = await start({ actors, device }, { ...TINY, store: new MemoryStore() });
    await silo.setTables(Hub, { rates: Uint32Array.of(100, 0) });
    const events = silo.events(Hub, 'spread');
    // So many rows make a round that is too large for one lane.
    const keys = new Uint32Array(5);
    await silo.many(Hub, keys, { timeoutMs: Infinity }).spread({ ...padding(sizes.fields - 1, 0), amount: 7 });
    for await (const { values } of events) {
      expect([...values.sum]).toEqual([...keys].fill(109));
      break;
    }
    expect(await Promise.all(all.map((type) => silo.get(type, 1).see()))).toEqual(all.map(() => keys.length + 1));
  },
  600_000,
);
