import { setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { startSilo } from 'gpu-actors';
import { onTestFinished, test } from 'vitest';
import { startWith } from '../../src/silo/start-direct.js';
import { writeOf } from '../../src/storage/cbor.js';
import { systemClock } from '../../src/base/clock.js';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { FORMAT_VERSION } from '../../src/storage/store.js';
import { CLUSTER } from '../support/devices.js';
import { leaveOut } from '../support/left-out.js';

const simulated = CLUSTER ? await import('./simulated-host.js') : undefined;

/** How long a cycle of calls may take to be broken. A cluster has to see it twice. */
export const CYCLE_MS = CLUSTER ? 1000 : 300;

const leftOutBecause = (reason) => {
  const report = (name) => leaveOut(name, reason);
  return Object.assign(report, { each: () => report });
};

/** For a test that does not apply to a cluster, where it is reported with the reason. */
export const loneTest = (reason) => (CLUSTER ? leftOutBecause(reason) : test);
export const faultTest = loneTest("It fails a lone silo's commits. The cluster's simulation fails those of shards.");

/** A cluster's caller cannot tell whether a call that it gives up has started, so it gets a vaguer code. */
export const ifWaiting = (code) => (CLUSTER ? 'OUTCOME_UNKNOWN' : code);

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

/** Starts a lone silo on a manual clock, which stops with the test. */
export async function loneHost(actors, { store = undefined, clock = new ManualClock(), ...grains } = {}) {
  // A new store is marked with its format, which is not among the commits that tests count and fail.
  const disk = store?.disk ?? store;
  if (disk && !(await disk.get(['format']))) await disk.commit([writeOf(['format'], FORMAT_VERSION)]);
  const silo = await startWith({ actors, device: 'cpu', grains }, { store, clock });
  onTestFinished(() => silo.stop({ timeoutMs: 0 }));
  return { silo, clock, store };
}

/** The same, or a simulated cluster in the `cluster` project. `errors` gathers those that have no caller. */
export async function host(actors, { store = undefined, clock = undefined, size = undefined, ...options } = {}) {
  const errors = [];
  const grains = { onError: (error, source) => errors.push({ error, ...source }), ...options };
  const starting = simulated?.simulatedHost(actors, grains, store?.disk, size);
  return { ...(await (starting ?? loneHost(actors, { store, clock, ...grains }))), errors };
}

/** A silo on a disk that outlives it. `crash` ends it without letting it write anything more. */
export async function hostOn(disk, actors, options = {}) {
  const store = new FaultyStore(disk);
  const hosted = await host(actors, { ...options, store });
  return { ...hosted, crash: () => ((store.crashed = true), hosted.silo.stop({ timeoutMs: 0 })) };
}

/** For tests that leave time alone: a lone silo on the real clock, or three silos on NATS in the `cluster` project. */
export const startRealSilo = (actors, grains = undefined) => startSilo({ actors, grains, device: CLUSTER ?? 'cpu' });

export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}

/** The code that a call fails with, or its value. */
export const codeOf = (call) => call.catch((error) => error.code ?? error.message);

/** What grains, reminders and streams have stored. */
export async function entriesIn(disk, ...prefix) {
  const entries = await (simulated?.entriesIn(disk, prefix) ?? disk.range(prefix));
  return entries.filter(({ key: [first] }) => first !== 'format' && first !== 'link');
}

export const keysIn = async (disk, ...prefix) => (await entriesIn(disk, ...prefix)).map(({ key }) => key);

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
