// Lists, sets and maps in state, against Node's own.
import { actor, f64, list, map, set, startSilo, u32 } from 'gpu-actors';
import { millionsPerSecond, requireReplies } from '../measure.js';
import { plainCounts, plainOneMap, plainSets, plainWindows, WINDOW, type RunRows } from '../plain/collections.js';
import type { Baseline, Row, Setting, Trial } from '../row.js';
import { randomBelow, scramble } from '../workload.js';

const messages = { add: { args: { item: u32 }, returns: f64 } };

const windows = actor('Window', { key: u32, state: { sum: f64, items: list(u32) }, messages }).implement({
  add({ state }, { item }) {
    state.sum += item;
    if (state.items.push(item) > WINDOW) state.sum -= state.items.shift()!;
    return state.sum;
  },
});
const sets = actor('Seen', { key: u32, state: { seen: set(u32) }, messages }).implement({
  add: ({ state }, { item }) => state.seen.add(item).size,
});
const counts = actor('Counts', { key: u32, state: { counts: map(u32, u32) }, messages }).implement({
  add({ state }, { item }) {
    const times = (state.counts.get(item) ?? 0) + 1;
    state.counts.set(item, times);
    return times;
  },
});

interface Job {
  /** How many keys there are, and how many items each can get. */
  readonly actors: number;
  readonly items: number;
  /** The rounds that run before any is timed. */
  readonly filling: number;
}

/** Gives new random rows for each round. */
function roundsOf({ actors, items }: Job, rows: number): () => [keys: Uint32Array, items: Uint32Array] {
  let drawn = 0;
  const column = (count: number) => {
    const values = new Uint32Array(rows);
    for (let row = 0; row < rows; row++) values[row] = scramble(randomBelow(count, drawn++)) >>> 2;
    return values;
  };
  return () => [column(actors), column(items)];
}

async function onSilo(
  setting: Setting,
  implementation: unknown,
  plain: () => RunRows,
  job: Job,
): Promise<Required<Trial>> {
  const [rows, { type }] = [setting.sizes.bulkRows[setting.device], implementation as typeof sets];
  const silo = await startSilo({ actors: [implementation as typeof sets], device: setting.device });
  setting.defer(() => silo.stop());
  const [nextRound, runPlainly, expected] = [roundsOf(job, rows), plain(), new Float64Array(rows)];
  let [[keys, items], replies] = [nextRound(), new Float64Array()];
  const trial = {
    run: () =>
      millionsPerSecond(rows, async () => (replies = (await silo.many(type, keys).add({ item: items })).values)),
    check() {
      runPlainly(keys, items, expected);
      requireReplies('The silo', replies, expected);
      [keys, items] = nextRound();
    },
  };
  for (let round = 0; round < job.filling; round++) await trial.run().then(trial.check);
  return trial;
}

async function plainly({ sizes, device }: Setting, plain: () => RunRows, job: Job): Promise<Trial> {
  const rows = sizes.bulkRows[device];
  const [nextRound, runRows, replies] = [roundsOf(job, rows), plain(), new Float64Array(rows)];
  function run(): Promise<number> {
    const [keys, items] = nextRound();
    return millionsPerSecond(rows, () => runRows(keys, items, replies));
  }
  for (let round = 0; round < job.filling; round++) await run();
  return { run };
}

function against(
  implementation: unknown,
  plain: () => RunRows,
  jobOf: (setting: Setting) => Job,
  baseline: Omit<Baseline, 'start'>,
) {
  return {
    unit: 'M/s',
    subject: (setting: Setting) => onSilo(setting, implementation, plain, jobOf(setting)),
    baseline: { ...baseline, start: (setting: Setting) => plainly(setting, plain, jobOf(setting)) },
  };
}

/** With the warm-up, these rounds fill most windows, so that most timed rows shift too. */
const fullWindows = ({ sizes }: Setting): Job => ({ actors: sizes.actors, items: 2 ** 30, filling: 3 });
/** Each actor gets about 40 rows in a round, so its collection grows throughout. */
const someItems = ({ sizes }: Setting): Job => ({ actors: sizes.collections.actors, items: 200, filling: 0 });
/** With the warm-up, these rounds give the map over nine in ten of the items. */
const oneActor = ({ sizes, device }: Setting, items: number): Job => ({
  actors: 1,
  items,
  filling: Math.floor((2 * items) / sizes.bulkRows[device]),
});

/** The time for each row, in nanoseconds. */
async function inOneMap(setting: Setting, entries: number): Promise<Required<Trial>> {
  const { run, check } = await onSilo(setting, counts, plainOneMap, oneActor(setting, entries));
  return { run: async () => 1e3 / (await run()), check };
}

const rows: Omit<Row, 'device'>[] = [
  {
    measure: 'collections, a sliding window as a list',
    ...against(windows, plainWindows, fullWindows, {
      name: 'Map of arrays',
      description: 'A Map of objects, each with a sum and an array that it pushes on to and shifts.',
    }),
    goal: ['at least', 3],
  },
  {
    measure: 'collections, distinct items as a set',
    ...against(sets, plainSets, someItems, { name: 'Map of Sets', description: 'A Map with a Set for each key.' }),
    goal: ['at least', 3],
  },
  {
    measure: 'collections, counts as a map',
    ...against(counts, plainCounts, someItems, { name: 'Map of Maps', description: 'A Map with a Map for each key.' }),
    goal: ['at least', 3],
  },
  {
    measure: 'collections, one map of a million entries',
    ...against(counts, plainOneMap, (setting) => oneActor(setting, setting.sizes.collections.entries), {
      name: 'one Map',
      description: 'A loop that counts the items in a Map.',
    }),
    goal: ['at least', 1],
  },
  {
    measure: 'collections, a row in a map of ten times the entries',
    unit: 'ns',
    subject: (setting) => inOneMap(setting, 10 * setting.sizes.collections.entries),
    baseline: {
      name: 'a million entries',
      description: 'The same rows on a map of a million entries.',
      start: (setting) => inOneMap(setting, setting.sizes.collections.entries),
    },
    goal: ['at most', 3],
  },
];

export const COLLECTION_ROWS: Row[] = rows.map((row) => ({ ...row, device: 'cpu' }));
