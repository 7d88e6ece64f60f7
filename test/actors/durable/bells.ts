// The actors of the tests of timers and dead letters in time and in storage.

import { actor, f64, u32 } from 'gpu-actors';
import { setImmediate } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { SimulatedCluster } from '../../cluster/simulation/cluster.js';
import { DEVICE } from '../../cluster/simulation/device.js';

export const Bell = actor('Bell', {
  key: u32,
  state: { rings: u32, rungMs: f64, periodMs: f64, heard: u32 },
  timers: ['ring'],
  messages: {
    /** A negative period is none. */
    set: { args: { afterMs: f64, periodMs: f64 }, returns: f64 },
    rings: { readonly: true, returns: u32 },
    hear: {},
    /** Keeps the count of rings that it sees. */
    look: {},
    fail: { args: { id: u32 } },
    tell: { args: { to: u32 } },
  },
  events: { rang: { atMs: f64 }, echoed: {} },
});

export const bellHandlers = {
  set({ state, timers, now }, { afterMs, periodMs }) {
    state.periodMs = periodMs;
    timers.ring.set(now + afterMs);
    return now;
  },
  ring({ state, key, timers, now, emit, send }, { atMs }) {
    state.rings++;
    state.rungMs = now;
    if (state.periodMs >= 0) timers.ring.set(now + state.periodMs);
    emit.rang({ atMs });
    emit.echoed();
    send(Bell, key + 1_000_000).hear();
  },
  rings: ({ state }) => state.rings,
  hear: ({ state }) => void state.heard++,
  look: ({ state }) => void (state.heard = state.rings),
  fail() {
    throw new Error('cracked');
  },
  tell: ({ key, send }, { to }) => send(Bell, to).fail({ id: key }),
};
export const bells = Bell.implement(bellHandlers);

export const once = (afterMs) => ({ afterMs, periodMs: -1 });

/** Simulated time, with the device that does all its work within it, and one machine's clock. */
export function simulatedTime() {
  const world = new SimulatedCluster();
  onTestFinished(() => world[Symbol.dispose]());
  return { world, clock: world.newMachine('silo'), device: DEVICE };
}

/** The keys of a feed of events, as they come. */
export function keysOf(feed) {
  const keys = [];
  void (async () => {
    for await (const step of feed) for (const key of step.keys) keys.push(key);
  })();
  return keys;
}

/** Acknowledges `count` dead letters and leaves. The last that it gives is the next, which is not acknowledged. */
export async function readPast(feed, count) {
  const letters = [];
  for await (const letter of feed) if (letters.push(letter) > count) break;
  return letters;
}

export async function eventually(check) {
  while (!(await check())) await setImmediate();
}
