// The stages that change how items are grouped, or how many are under way.

import { KEEP_ALIVE, systemClock } from '../../base/clock.js';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { ItemReader } from './item-reader.js';
import { flowThrough, type Run, type Stage } from './stage.js';

export const batchStage = (name: string, size: number, waitMs: number): Stage => ({
  name,
  kind: 'batch',
  async *flow(items, run) {
    const metrics = run.metricsOf(this);
    const reader = new ItemReader(items);
    let batch: unknown[] = [];
    let dueMs = Infinity;
    let cancelTimer: (() => void) | undefined;
    const fire = (): void => {
      dueMs = 0;
      reader.wake();
    };
    try {
      for (;;) {
        const arrival = reader.poll();
        const isOver = arrival === 'ended' || (arrival !== undefined && 'error' in arrival);
        if (typeof arrival === 'object' && 'item' in arrival) {
          metrics.received++;
          if (batch.push(arrival.item) === 1 && waitMs < Infinity)
            [dueMs, cancelTimer] = [systemClock.monotonicMs() + waitMs, systemClock.after(waitMs, fire, KEEP_ALIVE)];
        }
        // The clock is read as well, since a busy source gives timers no turn.
        const isDue = dueMs < Infinity && systemClock.monotonicMs() >= dueMs;
        if (batch.length === size || (batch.length > 0 && (isOver || isDue))) {
          const full = batch;
          cancelTimer?.();
          [batch, dueMs] = [[], Infinity];
          metrics.emitted++;
          yield full;
        } else if (arrival === undefined) await reader.changed();
        else if (arrival === 'ended') return;
        else if ('error' in arrival) throw arrival.error;
      }
    } finally {
      cancelTimer?.();
      await reader.close();
    }
  },
});

export const flatStage = (name: string): Stage => ({
  name,
  kind: 'flat',
  async *flow(items, run) {
    const metrics = run.metricsOf(this);
    for await (const item of items as AsyncIterable<Iterable<unknown>>) {
      metrics.received++;
      if (typeof item?.[Symbol.iterator] !== 'function') {
        metrics.failed++;
        throw invalidArgument(`The stage ${name} got ${describe(item)}. Give it arrays.`);
      }
      for (const element of item) {
        const pausing = run.pause();
        if (pausing) await pausing;
        run.signal.throwIfAborted();
        metrics.emitted++;
        yield element;
      }
    }
  },
});

export const parallelStage = (name: string, concurrency: number, inner: readonly Stage[]): Stage => ({
  name,
  kind: 'parallel',
  inner,
  async *flow(items, run) {
    const metrics = run.metricsOf(this);
    const reader = new ItemReader(items);
    const jobs: { outcome?: PromiseSettledResult<unknown[]> }[] = [];
    const start = async (item: unknown, job: (typeof jobs)[number]): Promise<void> => {
      const startMs = performance.now();
      [job.outcome] = await Promise.allSettled([resultsOf(inner, item, run)]);
      metrics.busyMs += performance.now() - startMs;
      reader.wake();
    };
    try {
      for (;;) {
        const arrival = jobs.length < concurrency ? reader.poll() : undefined;
        const outcome = jobs[0]?.outcome;
        if (typeof arrival === 'object' && 'item' in arrival) {
          metrics.received++;
          void start(arrival.item, jobs[jobs.push({}) - 1]);
        } else if (outcome?.status === 'fulfilled') {
          jobs.shift();
          metrics.emitted += outcome.value.length;
          yield* outcome.value;
        } else if (outcome) {
          if (!run.signal.aborted) metrics.failed++;
          throw outcome.reason;
        } else if (arrival === undefined || jobs.length > 0) await reader.changed();
        else if (arrival === 'ended') return;
        else throw arrival.error;
      }
    } finally {
      await reader.close();
    }
  },
});

async function resultsOf(stages: readonly Stage[], item: unknown, run: Run): Promise<unknown[]> {
  const one = (async function* () {
    yield item;
  })();
  const results: unknown[] = [];
  for await (const result of flowThrough(stages, one, run)) results.push(result);
  return results;
}
