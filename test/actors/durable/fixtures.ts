import { setImmediate } from 'node:timers/promises';
import { GpuActorsError } from 'gpu-actors';
import { systemClock } from '../../../src/base/clock.js';
import { MemoryStore } from '../../../src/storage/memory-store.js';

/** A store whose commits a test can see, stall and fail. */
export class TestStore extends MemoryStore {
  commits = [];
  /** Runs around each commit, which it applies by calling its argument. */
  around = (apply) => apply();

  async commit(writes) {
    await this.around(() => super.commit(writes));
    this.commits.push(writes.reduce((sum, { value }) => sum + (value?.length ?? 0), 0));
  }

  /** Commits wait until the function that it gives is called. */
  stall() {
    let resume;
    const stalled = new Promise((resolve) => (resume = resolve));
    this.around = (apply) => stalled.then(apply);
    return resume;
  }

  fillDisk() {
    this.around = () => Promise.reject(new GpuActorsError('STORAGE_ERROR', 'The disk is full.'));
  }

  mend() {
    this.around = (apply) => apply();
  }

  /** What a crash now would leave. */
  async copy() {
    const copy = new TestStore();
    await copy.commit(await this.range([]));
    return copy;
  }

  async bytes(...prefix) {
    return (await this.range(prefix)).reduce((sum, { value }) => sum + value.length, 0);
  }
}

export const testClock = () => ({
  time: 1_700_000_000_000,
  /** How far the wall clock has been stepped. */
  stepMs: 0,
  now() {
    return this.time + this.stepMs;
  },
  monotonicMs() {
    return this.time - 1_700_000_000_000;
  },
  after: systemClock.after,
  immediate: systemClock.immediate,
});

export async function until(condition) {
  while (!condition()) await setImmediate();
}

/** Snapshots that begin at once and take many commits. */
export const RESTLESS = { minLogBytes: 0, minSweepBytes: 1 };
