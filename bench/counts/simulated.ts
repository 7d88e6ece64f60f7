// What the engine asks of the CUDA driver, counted on the simulated one, which has to be in the real one's place.
import { setImmediate } from 'node:timers/promises';
import { actor, dense, startSilo, u32, type Contract } from 'gpu-actors';
import { EventFeed } from '../../src/actors/event-feed.js';
import type { Counts } from '../../test/support/cuda/counts.js';
import { simulator } from '../../test/support/cuda/index.js';

async function startCounters<Key extends Contract['key']>(key: Key) {
  const Counter = actor('Counter', {
    key,
    state: { count: u32 },
    messages: { add: { args: { amount: u32 }, returns: u32 }, tick: {}, report: {} },
    events: { counted: { count: u32 } },
  });
  const counters = Counter.implement({
    add: ({ state }, { amount }) => (state.count += amount),
    tick: ({ state }) => void state.count++,
    report: ({ state, emit }) => emit.counted({ count: state.count }),
  });
  return { Counter, silo: await startSilo({ actors: [counters], device: 'cuda' }) };
}

const upTo = (count: number): Uint32Array => new Uint32Array(count).map((_, i) => i);

/** The second of two bulk calls, since the first also loads the kernel and allocates its memory. */
export async function bulkCall(rows: number): Promise<Counts> {
  const { silo, Counter } = await startCounters(dense(rows));
  await using _ = silo;
  const keys = upTo(rows).map((row) => (row * 7919) % rows);
  const call = () => silo.many(Counter, keys).add({ amount: keys });
  await call();
  return await simulator.countsDuring(call);
}

/** How many more bytes a repeated `all()` moves across the bus for each further actor. */
export async function repeatedAllBytesPerActor(): Promise<number> {
  const [few, many] = [4100, 4600];
  // A type with every key in use is not even counted.
  const { silo, Counter } = await startCounters(dense(many + 1));
  await using _ = silo;
  async function bytesAt(actors: number): Promise<number> {
    await silo.many(Counter, upTo(actors)).tick();
    await silo.all(Counter).tick();
    const { bytesToDevice, bytesToHost } = await simulator.countsDuring(() => silo.all(Counter).tick());
    return bytesToDevice + bytesToHost;
  }
  const base = await bytesAt(few);
  return ((await bytesAt(many)) - base) / (many - few);
}

/** How many of a bulk call's events the host has to unpack one by one. */
export async function eventsUnpacked(rows: number): Promise<number> {
  const { silo, Counter } = await startCounters(dense(rows));
  await using _ = silo;
  const { offer } = EventFeed.prototype;
  let unpacked = 0;
  EventFeed.prototype.offer = function (format, records) {
    unpacked += records.length / format.stride;
    offer.call(this, format, records);
  };
  try {
    const events = silo.events(Counter, 'counted')[Symbol.asyncIterator]();
    await silo.many(Counter, upTo(rows)).report();
    const { length } = (await events.next()).value.keys;
    if (length !== rows) throw new Error(`${rows} events were emitted, and ${length} came.`);
    return unpacked;
  } finally {
    EventFeed.prototype.offer = offer;
  }
}

/** The instructions that all lanes run for a burst of 256 single calls, over those for 128. */
export async function burstGrowth(): Promise<number> {
  const STEP = 2000;
  const { silo, Counter } = await startCounters(u32);
  await using _ = silo;
  // With its clock stopped, the kernel never parks.
  const { nanosecondsPerInstruction } = simulator.settings;
  simulator.settings.nanosecondsPerInstruction = 0;
  async function instructionsFor(calls: number): Promise<number> {
    const burst = () => Promise.all(Array.from(upTo(calls), (key) => silo.get(Counter, key).add({ amount: 1 })));
    await burst();
    simulator.pause();
    let [instructions, isOver] = [0, false];
    void burst().finally(() => (isOver = true));
    for (; !isOver; instructions += STEP) {
      await setImmediate();
      simulator.step(STEP);
    }
    simulator.resume();
    return instructions;
  }
  const ratio = (await instructionsFor(256)) / (await instructionsFor(128));
  Object.assign(simulator.settings, { nanosecondsPerInstruction });
  return ratio;
}
