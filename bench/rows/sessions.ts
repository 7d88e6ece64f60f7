// Sessions that end by timer, from their first click to the last of their events.
import { actor, f64, startSilo, u32, type Silo } from 'gpu-actors';
import { millionsPerSecond, requireReplies } from '../measure.js';
import { endByTimeouts, HeapOfSessions, type Clicks, type OnEnd } from '../plain/sessions.js';
import type { Baseline, Row, Setting } from '../row.js';
import { scramble } from '../workload.js';

const CLICKS_PER_SESSION = 4;
/** Ten sessions start in each millisecond, and click within 20 s. They end 30 s after their last click. */
const [STARTS_PER_MS, ACTIVE_MS, IDLE_MS] = [10, 20_000, 30_000];
/** The clicks come in slices of event time, and the clock moves once for each. */
const SLICE_MS = 100;

const Session = actor('Session', {
  key: u32,
  state: { clicks: u32 },
  timers: ['idle'],
  messages: { click: { args: { atMs: f64 } }, visit: {} },
  events: { ended: { clicks: u32, atMs: f64 } },
});
const sessions = Session.implement({
  click({ state, timers }, { atMs }) {
    state.clicks++;
    timers.idle.set(atMs + IDLE_MS);
  },
  visit({ state, timers, now }) {
    state.clicks++;
    timers.idle.set(now + 1);
  },
  idle({ state, emit, remove }, { atMs }) {
    emit.ended({ clicks: state.clicks, atMs });
    remove();
  },
});

function clicksOf({ sizes: { actors } }: Setting): Clicks {
  const timeOf = (click: number): number =>
    Math.floor(click / CLICKS_PER_SESSION / STARTS_PER_MS) +
    (click % CLICKS_PER_SESSION === 0 ? 0 : scramble(click) % Math.min(ACTIVE_MS, actors));
  // A click's time and its number make one number to sort by.
  const count = CLICKS_PER_SESSION * actors;
  const sorted = new Float64Array(count).map((_, click) => timeOf(click) * count + click).sort();
  return {
    keys: Uint32Array.from(sorted, (each) => scramble(Math.floor((each % count) / CLICKS_PER_SESSION))),
    timesMs: sorted.map((each) => Math.floor(each / count)),
  };
}

/** The rows of each slice, and then as many empty ones as let every session end. */
function slicesOf({ timesMs }: Clicks): { first: number; end: number; endMs: number }[] {
  const slices = [];
  for (let endMs = SLICE_MS, end = 0; endMs <= timesMs.at(-1)! + IDLE_MS + SLICE_MS; endMs += SLICE_MS) {
    const first = end;
    while (timesMs[end] < endMs) end++;
    slices.push({ first, end, endMs });
  }
  return slices;
}

/** Sums up the sessions that have ended, in a way that does not depend on their order. */
class Digest {
  [Symbol.iterator] = () => [this.count, this.clicks, this.timeMs].values();
  count = 0;
  clicks = 0;
  timeMs = 0;

  readonly add: OnEnd = (key, clicks, atMs) => {
    this.count++;
    this.clicks += clicks * (key & 0xff);
    this.timeMs += atMs;
  };
}

function byHeap(clicks: Clicks, slices: ReturnType<typeof slicesOf>): Digest {
  const [heap, digest] = [new HeapOfSessions(), new Digest()];
  for (const { first, end, endMs } of slices) {
    for (let row = first; row < end; row++) heap.click(clicks.keys[row], clicks.timesMs[row] + IDLE_MS);
    heap.advance(endMs, digest.add);
  }
  return digest;
}

/** Reads events until this many sessions have ended. Their times count from `startMs`, or not at all. */
async function digestOf(silo: Silo, count: number, startMs?: number): Promise<Digest> {
  const digest = new Digest();
  for await (const { keys, values } of silo.events(Session, 'ended')) {
    const { clicks, atMs } = values;
    for (let row = 0; row < keys.length; row++) digest.add(keys[row], clicks[row], atMs[row] - (startMs ?? atMs[row]));
    if (digest.count >= count) break;
  }
  return digest;
}

const inEventTime: Row['subject'] = async (setting) => {
  const clicks = clicksOf(setting);
  const [slices, { actors }] = [slicesOf(clicks), setting.sizes];
  const silo = await startSilo({ actors: [sessions], device: setting.device, clock: 'manual' });
  setting.defer(() => silo.stop());
  let [startMs, digest] = [0, new Digest()];
  async function replay(timesMs: Float64Array): Promise<void> {
    const ended = digestOf(silo, actors, startMs);
    for (const { first, end, endMs } of slices) {
      await silo.many(Session, clicks.keys.subarray(first, end)).click({ atMs: timesMs.subarray(first, end) });
      await silo.advance(startMs + endMs);
    }
    digest = await ended;
    startMs += slices.at(-1)!.endMs;
  }
  const expected = [...byHeap(clicks, slices)];
  return {
    run() {
      const timesMs = clicks.timesMs.map((timeMs) => startMs + timeMs);
      return millionsPerSecond(actors, () => replay(timesMs));
    },
    check: () => requireReplies('The silo', [...digest], expected),
  };
};

const mapAndHeap: Baseline = {
  name: 'Map and binary heap',
  description:
    'A Map of objects, and a heap with one entry for each session, which is moved only if it comes up too early.',
  async start(setting) {
    const clicks = clicksOf(setting);
    const slices = slicesOf(clicks);
    return { run: () => millionsPerSecond(setting.sizes.actors, () => byHeap(clicks, slices)) };
  },
};

/** All the clicks come at once, and a session ends after a millisecond, so that no time is spent in waiting. */
const inRealTime: Row['subject'] = async (setting) => {
  const [{ keys }, { actors }] = [clicksOf(setting), setting.sizes];
  const silo = await startSilo({ actors: [sessions], device: setting.device });
  // The silo's timers do not keep the process alive.
  const alive = setInterval(() => {}, 1000);
  setting.defer(() => (clearInterval(alive), silo.stop()));
  let digest = new Digest();
  async function visitAll(): Promise<void> {
    [digest] = await Promise.all([digestOf(silo, actors), silo.many(Session, keys).visit()]);
  }
  const expected = [actors, keys.reduce((sum, key) => sum + (key & 0xff), 0)];
  return {
    run: () => millionsPerSecond(actors, visitAll),
    check: () => requireReplies('The silo', [digest.count, digest.clicks], expected),
  };
};

const timeouts: Baseline = {
  name: 'one setTimeout for each',
  description: "A Map of objects, each with a timeout that its session's later clicks refresh.",
  async start(setting) {
    const { keys } = clicksOf(setting);
    return { run: () => millionsPerSecond(setting.sizes.actors, () => endByTimeouts(keys, 1, new Digest().add)) };
  },
};

const rows: Omit<Row, 'device'>[] = [
  {
    measure: 'sessions that end by timer, event time',
    unit: 'M/s',
    subject: inEventTime,
    baseline: mapAndHeap,
    goal: ['at least', 3],
  },
  {
    measure: 'sessions that end by timer, real time',
    unit: 'M/s',
    subject: inRealTime,
    baseline: timeouts,
    goal: ['at least', 10],
  },
];

export const SESSION_ROWS: Row[] = rows.map((row) => ({ ...row, device: 'cpu' }));
