// Calls to all actors, and queries.
import { actor, dense, startSilo, text, u32, type Contract } from 'gpu-actors';
import { millionsPerSecond, requireReplies } from '../measure.js';
import type { Baseline, Row, Setting, Trial } from '../row.js';
import { startSensors } from '../sensors.js';
import { observerOf, scramble, uniformWorkload } from '../workload.js';
import { inTurn } from './calls.js';

async function milliseconds(work: () => unknown): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

const numbered = (count: number): Uint32Array => new Uint32Array(count).map((_, i) => i);
const hex = (n: number): string => scramble(n).toString(16).padStart(8, '0');

/** How actors are named. Their keys have the order of their `rankOf`. */
interface Naming {
  type(actors: number): Contract['key'];
  keysOf(actors: Uint32Array): Uint32Array | string[];
  rankOf(actor: number): number;
}

const DENSE: Naming = { type: dense, keysOf: (actors) => actors, rankOf: (actor) => actor };
const HASHED: Naming = { type: () => u32, keysOf: (actors) => actors.map(scramble), rankOf: scramble };
const TEXT: Naming = {
  type: () => text(36),
  keysOf: (actors) => Array.from(actors, (n) => `${hex(n)}-${hex(n + 1)}-${hex(n + 2)}-${hex(n + 3)}0`),
  rankOf: scramble,
};

/** One message to every sensor. With `addsOne`, each round first creates a sensor, so the keys have to be listed again. */
async function toAll(setting: Setting, naming: Naming, addsOne = false): Promise<Required<Trial>> {
  const { actors, warmUpRounds, rounds } = setting.sizes;
  const most = actors + (addsOne ? warmUpRounds + rounds + 1 : 0);
  const { silo, Sensor } = await startSensors(naming.type(most), setting);
  const [observe, { values }] = [observerOf(most), uniformWorkload(most, most)];
  const ranks = numbered(most).map(naming.rankOf);
  const inOrder = numbered(most).sort((a, b) => ranks[a] - ranks[b]);
  let [created, replies] = [0, new Float32Array(0)];

  async function create(count: number): Promise<void> {
    const fresh = numbered(count).map((i) => created + i);
    await silo
      .many(Sensor, naming.keysOf(fresh) as never)
      .observe({ value: values.slice(created, (created += count)) });
    for (const sensor of fresh) observe(sensor, values[sensor]);
  }
  await create(actors);
  return {
    async run() {
      if (addsOne) await create(1);
      return milliseconds(async () => (replies = (await silo.all(Sensor).observe({ value: 0.5 })).values));
    },
    check() {
      const expected = Float32Array.from(
        inOrder.filter((sensor) => sensor < created),
        (sensor) => observe(sensor, 0.5),
      );
      requireReplies('The silo', replies, expected);
    },
  };
}

const onDenseKeys = (addsOne: boolean): Baseline => ({
  name: `all(), dense keys${addsOne ? ', one new' : ''}`,
  description: 'The same call to as many actors with dense keys.',
  start: (setting) => toAll(setting, DENSE, addsOne),
});

async function startCounters(key: Contract['key'], { device }: Setting) {
  const Counter = actor('Counter', {
    key,
    state: { total: u32 },
    messages: { add: { args: { amount: u32 }, returns: u32 } },
  });
  const counters = Counter.implement({ add: ({ state }, { amount }) => (state.total += amount) });
  return { Counter, silo: await startSilo({ actors: [counters], device }) };
}

/** The longest that the event loop goes without a turn during `work`. */
async function longestStallMs(work: () => Promise<void>): Promise<number> {
  let [lastMs, longestMs] = [performance.now(), 0];
  function tick(): void {
    longestMs = Math.max(longestMs, performance.now() - lastMs);
    lastMs = performance.now();
  }
  const timer = setInterval(tick, 1);
  await work().finally(() => clearInterval(timer));
  tick();
  return longestMs;
}

const STALL_CALLS = 10;

/** Each round fills a new silo, so that its table grows, and then calls and scans all its actors. */
async function stalls(setting: Setting): Promise<Required<Trial>> {
  const keys = numbered(setting.sizes.queries.most).map(scramble);
  const amounts = keys.map((key) => key >>> 8);
  const expected = keys.toSorted().map((key) => (key >>> 8) + 1);
  let replies: Uint32Array[];
  return {
    async run() {
      const { silo, Counter } = await startCounters(u32, setting);
      const rows = Math.ceil(keys.length / STALL_CALLS);
      return longestStallMs(async () => {
        for (let first = 0; first < keys.length; first += rows) {
          const [part, amount] = [keys, amounts].map((column) => column.subarray(first, first + rows));
          await silo.many(Counter, part as never).add({ amount });
        }
        replies = [(await silo.all(Counter).add({ amount: 1 })).values, (await silo.scan(Counter)).state.total];
      }).finally(() => silo.stop());
    },
    check: () => replies.forEach((each) => requireReplies('The silo', each, expected)),
  };
}

/** Counters whose totals are their numbers. */
async function countersOf(key: Contract['key'], keys: Uint32Array | string[], setting: Setting) {
  const { silo, Counter } = await startCounters(key, setting);
  setting.defer(() => silo.stop());
  await silo.many(Counter, keys as never).add({ amount: numbered(keys.length) });
  return { silo, Counter };
}

const longKeysOf = ({ sizes }: Setting): string[] =>
  Array.from({ length: sizes.queries.longKeyed }, (_, i) => `https://example.org/${'x'.repeat(180)}${i}`);

async function firstTen(setting: Setting): Promise<Required<Trial>> {
  const keys = longKeysOf(setting);
  const { silo, Counter } = await countersOf(text(256), keys, setting);
  const expected = Array.from(keys.keys(), String).sort().slice(0, 10).map(Number);
  let totals: Uint32Array;
  return {
    run: () => milliseconds(async () => (totals = (await silo.scan(Counter, undefined, { limit: 10 })).state.total)),
    check: () => requireReplies('The silo', totals, expected),
  };
}

const sumOfTotals: Baseline = {
  name: 'sum',
  description: 'A sum of one field over as many actors with the same keys.',
  async start(setting) {
    const keys = longKeysOf(setting);
    const { silo, Counter } = await countersOf(text(256), keys, setting);
    let sum: number;
    return {
      run: () => milliseconds(async () => (sum = await silo.sum(Counter, ({ state }) => state.total))),
      check: () => requireReplies('The silo', [sum], [(keys.length * (keys.length - 1)) / 2]),
    };
  },
};

/** Counts the actors above a threshold, which is either written in the function or captured and new at each call. */
async function smallQueries(setting: Setting, isCaptured: boolean): Promise<Required<Trial>> {
  const { few, calls } = setting.sizes.queries;
  const { silo, Counter } = await countersOf(dense(few), numbered(few), setting);
  const counts = new Float64Array(isCaptured ? calls / 10 : calls);
  const expected = counts.map((_, call) => few - 1 - (isCaptured ? call % few : 20));
  const countAbove = isCaptured
    ? (threshold: number) => silo.count(Counter, ({ state }) => state.total > threshold)
    : () => silo.count(Counter, ({ state }) => state.total > 20);
  async function askAll(): Promise<void> {
    for (let call = 0; call < counts.length; call++) counts[call] = await countAbove(call % few);
  }
  return {
    run: async () => 1 / (await millionsPerSecond(counts.length, askAll)),
    check: () => requireReplies('The silo', counts, expected),
  };
}

export const singleCall: Baseline = {
  name: 'one awaited call',
  description: "The silo's own single calls, one at a time.",
  async start(setting) {
    const trial = await inTurn(setting);
    return { ...trial, run: async () => 1 / (await trial.run()) };
  },
};

const rows: Omit<Row, 'device'>[] = [
  {
    measure: 'all(), random 32-bit keys',
    unit: 'ms',
    subject: (setting) => toAll(setting, HASHED),
    baseline: onDenseKeys(false),
    goal: ['at most', 2],
  },
  {
    measure: 'all(), 36-character text keys',
    unit: 'ms',
    subject: (setting) => toAll(setting, TEXT),
    baseline: onDenseKeys(false),
    goal: ['at most', 3],
  },
  {
    measure: 'all() after a new actor, random 32-bit keys',
    unit: 'ms',
    subject: (setting) => toAll(setting, HASHED, true),
    baseline: onDenseKeys(true),
    goal: ['at most', 2],
  },
  { measure: 'longest stall in growth, all() and scan', unit: 'ms', subject: stalls, goal: ['at most', 50] },
  {
    measure: 'scan of the first ten long text keys',
    unit: 'ms',
    subject: firstTen,
    baseline: sumOfTotals,
    goal: ['at most', 3],
  },
  {
    measure: 'a repeated query on 1,000 actors',
    unit: 'µs',
    subject: (setting) => smallQueries(setting, false),
    baseline: singleCall,
    goal: ['at most', 20],
  },
  {
    measure: 'a query on 1,000 actors whose captured number has changed',
    unit: 'µs',
    subject: (setting) => smallQueries(setting, true),
    baseline: singleCall,
    goal: ['at most', 20],
  },
];

export const QUERY_ROWS: Row[] = rows.map((row) => ({ ...row, device: 'cpu' }));
