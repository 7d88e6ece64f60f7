// What timers cost: to set, to keep, to look for and to fire on time.
import { actor, f32, f64, startSilo, u32, type Silo } from 'gpu-actors';
import { median, millionsPerSecond, quantile, requireReplies } from '../measure.js';
import type { Row, Setting, Trial } from '../row.js';
import { scramble, uniformWorkload } from '../workload.js';
import { startShowingBackend } from './memory.js';
import { singleCall } from './queries.js';

const IDLE_MS = 30_000;

const METER = { key: u32, state: { total: f64 }, messages: { add: { args: { value: f32 }, returns: f64 } } };
const Plain = actor('Meter', METER);
const Timed = actor('Meter', { ...METER, timers: ['idle'] });
const plain = Plain.implement({ add: ({ state }, { value }) => (state.total += value) });
const timed = Timed.implement({
  add({ state, timers, now }, { value }) {
    timers.idle.set(now + IDLE_MS);
    return (state.total += value);
  },
  idle: ({ remove }) => remove(),
});

/** A bulk call to actors with random keys. Time moves on between calls, so that each puts every timer off. */
async function bulk(setting: Setting, implementation: typeof plain | typeof timed): Promise<Required<Trial>> {
  const {
    keys: numbers,
    values,
    actors,
  } = uniformWorkload(setting.sizes.actors, setting.sizes.bulkRows[setting.device]);
  const [keys, totals] = [numbers.map(scramble), new Float64Array(actors)];
  const silo = await startSilo({ actors: [implementation], device: setting.device, clock: 'manual' });
  setting.defer(() => silo.stop());
  let [nowMs, replies] = [0, new Float64Array()];
  async function addAll(): Promise<void> {
    await silo.advance((nowMs += 100));
    replies = (await silo.many(implementation.type as typeof Plain, keys).add({ value: values })).values;
  }
  return {
    run: () => millionsPerSecond(keys.length, addAll),
    check: () =>
      requireReplies(
        'The silo',
        replies,
        Float64Array.from(numbers, (number, row) => (totals[number] += values[row])),
      ),
  };
}

/** The device memory that the timer adds for each actor, at its worst as the key table grows. */
const bytesPerTimer: Row['subject'] = async (setting) => {
  const { actors, fillRows } = setting.sizes;
  const keys = new Uint32Array(actors).map((_, number) => scramble(number));
  const replies = new Float64Array(actors);
  async function worstBytesOf(implementation: typeof plain | typeof timed): Promise<number> {
    const { silo, backend } = await startShowingBackend({
      actors: [implementation],
      device: setting.device,
      clock: 'manual',
    });
    await using _ = silo;
    let worst = 0;
    for (let first = 0; first < actors; first += fillRows) {
      const meters = silo.many(implementation.type as typeof Plain, keys.subarray(first, first + fillRows));
      replies.set((await meters.add({ value: 1 })).values, first);
      if (first >= actors / 4) worst = Math.max(worst, backend.allocatedBytes / Math.min(actors, first + fillRows));
    }
    return worst;
  }
  return {
    run: async () => -(await worstBytesOf(plain)) + (await worstBytesOf(timed)),
    check: () => requireReplies('The silo', replies, new Float64Array(actors).fill(1)),
  };
};

const Alarm = actor('Alarm', {
  key: u32,
  state: {},
  timers: ['ring'],
  messages: { setAt: { args: { atMs: f64 } }, setIn: { args: { afterMs: f64 } } },
  events: { rang: { atMs: f64 } },
});
const alarms = Alarm.implement({
  setAt: ({ timers }, { atMs }) => timers.ring.set(atMs),
  setIn: ({ timers, now }, { afterMs }) => timers.ring.set(now + afterMs),
  ring: ({ emit }, { atMs }) => emit.rang({ atMs }),
});

/** Later than any round gets. */
const FAR_MS = 1e12;

async function pendingAlarms(setting: Setting, count: number, clock: 'manual' | 'real'): Promise<Silo> {
  const silo = await startSilo({ actors: [alarms], device: setting.device, clock });
  setting.defer(() => silo.stop());
  await silo
    .many(
      Alarm,
      new Uint32Array(count).map((_, number) => scramble(number)),
    )
    .setIn({ afterMs: FAR_MS });
  return silo;
}

const advanceIdly: Row['subject'] = async (setting) => {
  const [{ most }, { calls }] = [setting.sizes.timers, setting.sizes.queries];
  const silo = await pendingAlarms(setting, most, 'manual');
  let nowMs = 0;
  async function advanceAll(): Promise<void> {
    for (let call = 0; call < calls; call++) await silo.advance(++nowMs);
  }
  return {
    run: async () => 1 / (await millionsPerSecond(calls, advanceAll)),
    check: async () =>
      requireReplies('The silo', [await silo.count(Alarm, ({ timers }) => timers.ring.atMs === FAR_MS)], [most]),
  };
};

/** The median time of an `advance` in which some random alarms ring, each in a millisecond of its own. */
async function ringSome(setting: Setting, pending: number): Promise<Required<Trial>> {
  const { due, steps } = setting.sizes.timers;
  const silo = await pendingAlarms(setting, pending, 'manual');
  const rang = silo.events(Alarm, 'rang')[Symbol.asyncIterator]();
  const [given, expected]: number[][] = [[], []];
  let nowMs = 0;
  async function step(): Promise<number> {
    const keys = new Uint32Array(due).map((_, i) => scramble((nowMs + i) % pending));
    await silo.many(Alarm, keys).setAt({ atMs: new Float64Array(due).map((_, i) => nowMs + 1 + i) });
    // A pass over all actors, so that these are not found in the cache just for having been set.
    await silo.count(Alarm);
    const microseconds = 1 / (await millionsPerSecond(1, () => silo.advance((nowMs += due))));
    given.push(...(await rang.next()).value.keys);
    expected.push(...keys);
    await silo.many(Alarm, keys).setAt({ atMs: FAR_MS });
    return microseconds;
  }
  return {
    async run() {
      const times = [];
      while (times.length < steps) times.push(await step());
      return median(times);
    },
    check: () => requireReplies('The silo', given.splice(0), expected.splice(0)),
  };
}

/** Ten of the pending alarms ring in each millisecond. The figure is how long after its time an event is read. */
const lateness: Row['subject'] = async (setting) => {
  const { actors, watchMs } = setting.sizes;
  const silo = await pendingAlarms(setting, actors, 'real');
  const keys = new Uint32Array(Math.min(actors, 10 * watchMs)).map((_, i) => scramble(i));
  const afterMs = Float64Array.from(keys, (_, i) => 50 + Math.floor(i / 10));
  let rung: number[] = [];
  async function watch(): Promise<number> {
    const lateMs: number[] = [];
    const events = silo.events(Alarm, 'rang');
    rung = [];
    await silo.many(Alarm, keys).setIn({ afterMs });
    for await (const step of events) {
      // The clock's whole milliseconds are counted to their ends, so that the figure is never too good.
      const readMs = Date.now() + 1;
      for (const atMs of step.values.atMs) lateMs.push(readMs - atMs);
      if (rung.push(...step.keys) >= keys.length) break;
    }
    return quantile(lateMs, 0.99);
  }
  // The silo's timers do not keep the process alive.
  const alive = setInterval(() => {}, 1000);
  setting.defer(() => clearInterval(alive));
  return { run: watch, check: () => requireReplies('The silo', Uint32Array.from(rung).sort(), keys.toSorted()) };
};

const rows: Omit<Row, 'device'>[] = [
  {
    measure: 'bulk that resets a timer',
    unit: 'M/s',
    subject: (setting) => bulk(setting, timed),
    baseline: {
      name: 'without the timer',
      description: 'The same type and message, with no timer.',
      start: (setting) => bulk(setting, plain),
    },
    goal: ['at least', 0.7],
  },
  {
    measure: 'memory per timer, 32-bit keys, worst',
    unit: 'bytes',
    subject: bytesPerTimer,
    goal: ['at most', 16],
    exact: true,
  },
  {
    measure: 'advance with nothing due, 10 million pending',
    unit: 'µs',
    subject: advanceIdly,
    baseline: singleCall,
    goal: ['at most', 20],
  },
  {
    measure: '1,000 timers due among 10 million',
    unit: 'µs',
    subject: (setting) => ringSome(setting, setting.sizes.timers.most),
    baseline: {
      name: 'among 100,000',
      description: 'The same, with a hundredth of the timers pending.',
      start: (setting) => ringSome(setting, setting.sizes.timers.fewest),
    },
    goal: ['at most', 3],
  },
  { measure: 'lateness of timers, a million pending, p99', unit: 'ms', subject: lateness, goal: ['at most', 5] },
];

export const TIMER_ROWS: Row[] = [
  ...rows.map((row) => ({ ...row, device: 'cpu' as const })),
  { ...rows[0], device: 'cuda' },
];
