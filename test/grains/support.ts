import { setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { onTestFinished } from 'vitest';
import { startWith } from '../../src/silo/start-direct.js';
import { writeOf } from '../../src/storage/actors/values.js';
import { systemClock } from '../../src/base/clock.js';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { FORMAT_VERSION } from '../../src/storage/store.js';

/** Lets everything that is not waiting for a clock happen. */
export async function settle() {
  for (let turn = 0; turn < 5; turn++) await new Promise(setImmediate);
}

/** A clock that moves only when it is told to. */
export class ManualClock {
  nowMs = 1_000_000;
  timers = new Set<{ atMs: number; action: () => void }>();

  /** How far the wall clock has been stepped. */
  stepMs = 0;

  now() {
    return this.nowMs + this.stepMs;
  }

  monotonicMs() {
    return this.nowMs - 999_000;
  }

  after(delayMs, action) {
    const timer = { atMs: this.nowMs + Math.max(0, delayMs), action };
    this.timers.add(timer);
    // It is due already, as a stop's with no time to wait is.
    if (delayMs <= 0) setImmediate(() => this.timers.delete(timer) && action());
    return () => void this.timers.delete(timer);
  }

  immediate = systemClock.immediate;

  async advance(ms) {
    const endMs = this.nowMs + ms;
    for (await settle(); ; await settle()) {
      const [timer] = [...this.timers].filter(({ atMs }) => atMs <= endMs).sort((a, b) => a.atMs - b.atMs);
      if (!timer) break;
      this.timers.delete(timer);
      this.nowMs = Math.max(this.nowMs, timer.atMs);
      timer.action();
    }
    this.nowMs = endMs;
  }
}

/** One process's view of a disk. `fault` may fail a commit `before` or `after` it applies, and after `crash` all fail. */
export class FaultyStore {
  commits = 0;
  crashed = false;
  fault: (writes, count) => unknown = () => undefined;
  disk: MemoryStore;

  constructor(disk = new MemoryStore()) {
    this.disk = disk;
  }

  async get(key) {
    if (this.crashed) throw new Error('crashed');
    return this.disk.get(key);
  }

  range(prefix, options) {
    return this.disk.range(prefix, options);
  }

  async commit(writes) {
    const fault = this.crashed ? 'before' : this.fault(writes, ++this.commits);
    if (fault === 'before') throw new Error('the disk failed');
    await this.disk.commit(writes);
    // As long as a sync, so that other things happen during a commit.
    await (fault instanceof Promise ? fault : new Promise(setImmediate));
    if (fault === 'after') throw new Error('the disk failed');
  }

  async close() {}
}

/** Starts a silo on a manual clock, which stops with the test. `errors` gathers those that have no caller. */
export async function host(actors, { store = undefined, clock = new ManualClock(), ...grains } = {}) {
  const errors = [];
  const onError = (error, source) => errors.push({ error, ...source });
  // A new store is marked with its format, which is not among the commits that tests count and fail.
  const disk = store?.disk ?? store;
  if (disk && !(await disk.get(['format']))) await disk.commit([writeOf(['format'], FORMAT_VERSION)]);
  const silo = await startWith({ actors, device: 'cpu', grains: { onError, ...grains } }, { store, clock });
  onTestFinished(() => silo.stop({ timeoutMs: 0 }));
  return { silo, clock, errors };
}

/** A silo on a disk that outlives it. `crash` ends it without letting it write anything more. */
export async function hostOn(disk, actors, options = {}) {
  const store = new FaultyStore(disk);
  const hosted = await host(actors, { ...options, store });
  const crash = () => ((store.crashed = true), hosted.silo.stop({ timeoutMs: 0 }));
  return { ...hosted, store, crash };
}

export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}

/** The code that a call fails with, or its value. */
export const codeOf = (call) => call.catch((error) => error.code ?? error.message);

export const keysIn = async (disk, ...prefix) =>
  (await disk.range(prefix)).map(({ key }) => key).filter(([first]) => first !== 'format');

export function seeded(seed) {
  return (below) => Math.floor(((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32) * below);
}

/** Collects garbage, and lets finalizers run. */
export async function collectGarbage() {
  setFlagsFromString('--expose-gc');
  await settle();
  runInNewContext('gc')();
  await setTimeout(1);
  await settle();
}
