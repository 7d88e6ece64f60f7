// What collections cost in memory and in storage.
import { actor, bool, dense, f64, list, map, u32, u64, type Silo, type SiloOptions } from 'gpu-actors';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import type { Heap } from '../../src/engine/heap/heap.js';
import { startWith } from '../../src/silo/start-direct.js';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { median, requireReplies } from '../measure.js';
import type { Row, Setting } from '../row.js';
import { randomBelow } from '../workload.js';

/** Starts a silo of one type, and gives that type's memory. */
async function startShowingMemory(
  { device, defer }: Setting,
  implementation: SiloOptions['actors'],
  store?: MemoryStore,
) {
  let memory!: { heap?: Heap; slots: { byteLength: number } };
  const silo: Silo = await startWith(
    { actors: implementation, device },
    {
      store,
      async startEngine(backend, plan, setting) {
        const engine = await ActorEngine.start(backend, plan, setting);
        memory = engine.population(plan.types[0]) as never;
        return engine;
      },
    },
  );
  defer(() => silo.stop());
  return { silo, memory };
}

/** The bytes that an empty list adds to each actor, with the heap as it is after they have all had a turn. */
const bytesOfEmpty: Row['subject'] = async (setting) => {
  const keys = new Uint32Array(setting.sizes.actors).map((_, key) => key);
  let replies = new Float64Array();
  async function bytesWith(lists: object): Promise<number> {
    const Type = actor('Idle', {
      key: dense(keys.length),
      state: { turns: f64, ...lists },
      messages: { poke: { returns: f64 } },
    });
    const { silo, memory } = await startShowingMemory(setting, [
      Type.implement({ poke: ({ state }) => ++state.turns }),
    ]);
    replies = (await silo.many(Type, keys).poke()).values;
    return memory.slots.byteLength + (memory.heap?.byteLength ?? 0);
  }
  return {
    run: async () =>
      ((await bytesWith({ a: list(f64), b: list(f64) })) - (await bytesWith({ a: list(f64) }))) / keys.length,
    check: () => requireReplies('The silo', replies, new Float64Array(keys.length).fill(1)),
  };
};

const change = { args: { adds: bool, item: u64 }, returns: f64 };
const lists = (count: number) =>
  actor('Queue', { key: dense(count), state: { items: list(u64) }, messages: { change } }).implement({
    change({ state: { items } }, { adds, item }) {
      if (adds) items.push(item);
      else items.shift();
      return items.length;
    },
  });
const maps = (count: number) =>
  actor('Table', { key: dense(count), state: { items: map(u64, f64) }, messages: { change } }).implement({
    change({ state: { items } }, { adds, item }) {
      if (adds) items.set(item, 1);
      else items.delete(items.keys().next().value!);
      return items.size;
    },
  });

/** Each collection's length wanders around this, within about a quarter. */
const USUAL_LENGTH = 64;
const SAMPLES = 100;

/** The share of the heap in use that is elements, at each of many moments in a long run of random changes. */
async function sharesOf(setting: Setting, make: typeof lists | typeof maps, entryBytes: number) {
  const { actors, changes } = setting.sizes.collections;
  const [implementation, rows] = [make(actors) as ReturnType<typeof lists>, changes / SAMPLES];
  const { silo, memory } = await startShowingMemory(setting, [implementation]);
  const [lengths, shares] = [new Float64Array(actors), [] as number[]];
  const [keys, adds, item, expected] = [
    new Uint32Array(rows),
    new Uint8Array(rows),
    new BigUint64Array(rows),
    new Float64Array(rows),
  ];
  const itemWords = new Uint32Array(item.buffer);
  let [drawn, elements, replies] = [0, 0, new Float64Array()];
  while (shares.length < SAMPLES) {
    for (let row = 0; row < rows; row++) {
      const key = (keys[row] = randomBelow(actors, drawn++));
      adds[row] = Number(randomBelow(2 * USUAL_LENGTH, drawn++) >= lengths[key]);
      itemWords[2 * row] = drawn;
      expected[row] = lengths[key] += 2 * adds[row] - 1;
      elements += 2 * adds[row] - 1;
    }
    replies = (await silo.many(implementation.type, keys).change({ adds, item })).values;
    shares.push((elements * entryBytes) / (await memory.heap!.usedBytes()));
  }
  return { shares, check: () => requireReplies('The silo', replies, expected) };
}

const liveShare =
  (make: typeof lists | typeof maps, entryBytes: number): Row['subject'] =>
  async (setting) => {
    let last: Awaited<ReturnType<typeof sharesOf>>;
    // The first half of the run brings the collections to their usual lengths.
    const run = async () => Math.min(...(last = await sharesOf(setting, make, entryBytes)).shares.slice(SAMPLES / 2));
    return { run, check: () => last.check() };
  };

const Log = actor('Log', {
  key: u32,
  state: { items: list(f64) },
  messages: { add: { args: { count: u32 }, returns: f64 } },
});
const logs = Log.implement({
  add({ state: { items } }, { count }) {
    for (let i = 0; i < count; i++) items.push(items.length);
    return items.length;
  },
});
const PUSHES = 1000;

/** The median over many pushes, each committed by itself, of the keys' and the values' bytes. */
const bytesForPush: Row['subject'] = async (setting) => {
  const [store, { entries }] = [new MemoryStore(), setting.sizes.collections];
  const log = (await startShowingMemory(setting, [logs], store)).silo.get(Log, 1);
  const commit = store.commit.bind(store);
  let [bytes, length] = [0, 0];
  store.commit = (writes) => {
    for (const { key, value } of writes) bytes += JSON.stringify(key).length + (value?.length ?? 0);
    return commit(writes);
  };
  return {
    async run() {
      await log.add({ count: entries });
      const sizes = [];
      while (sizes.length < PUSHES) {
        bytes = 0;
        length = await log.add({ count: 1 });
        sizes.push(bytes);
      }
      return median(sizes);
    },
    check: () => requireReplies('The silo', [length], [entries + PUSHES]),
  };
};

const rows: Omit<Row, 'device'>[] = [
  { measure: 'collections, memory for an empty one', unit: 'bytes', subject: bytesOfEmpty, goal: ['at most', 16] },
  {
    measure: 'collections, live share of a heap of lists',
    unit: 'share',
    subject: liveShare(lists, 8),
    goal: ['at least', 0.5],
  },
  {
    measure: 'collections, live share of a heap of maps',
    unit: 'share',
    subject: liveShare(maps, 16),
    goal: ['at least', 0.5],
  },
  {
    measure: 'collections, stored for one push on to a million',
    unit: 'bytes',
    subject: bytesForPush,
    goal: ['under', 8192],
  },
];

export const COLLECTION_MEMORY_ROWS: Row[] = rows.map((row) => ({ ...row, device: 'cpu', exact: true }));
