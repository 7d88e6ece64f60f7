// The stages that change how items are grouped, or how many are under way.

import { describe } from '../../base/describe.js';
import { GpuActorsError } from '../../index.js';
import { Intake } from './item-reader.js';
import { flowThrough, type Run, type Stage } from './stage.js';

/** Node's timers count no further. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const batchStage = (name: string, size: number, waitMs: number): Stage => ({
  name,
  kind: 'batch',
  async *flow(items, run) {
    const metrics = run.metricsOf(this);
    const intake = new Intake(items);
    let batch: unknown[] = [];
    let dueMs = Infinity;
    let timer: NodeJS.Timeout | undefined;
    const fire = (): void => {
      dueMs = 0;
      intake.wake();
    };
    try {
      for (;;) {
        const arrival = intake.poll();
        const isOver = arrival === 'ended' || (arrival !== undefined && 'error' in arrival);
        if (typeof arrival === 'object' && 'item' in arrival) {
          metrics.received++;
          if (batch.push(arrival.item) === 1 && waitMs <= MAX_TIMER_MS)
            [dueMs, timer] = [performance.now() + waitMs, setTimeout(fire, waitMs)];
        }
        // The clock is read as well, since a busy source gives timers no turn.
        const isDue = dueMs < Infinity && performance.now() >= dueMs;
        if (batch.length === size || (batch.length > 0 && (isOver || isDue))) {
          const full = batch;
          clearTimeout(timer);
          [batch, dueMs] = [[], Infinity];
          metrics.emitted++;
          yield full;
        } else if (arrival === undefined) await intake.changed();
        else if (arrival === 'ended') return;
        else if ('error' in arrival) throw arrival.error;
      }
    } finally {
      clearTimeout(timer);
      await intake.close();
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
        throw new GpuActorsError('INVALID_ARGUMENT', `The stage ${name} got ${describe(item)}. Give it arrays.`);
      }
      for (const element of item) {
        const resting = run.rest();
        if (resting) await resting;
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
    const intake = new Intake(items);
    const jobs: { outcome?: PromiseSettledResult<unknown[]> }[] = [];
    const start = async (item: unknown, job: (typeof jobs)[number]): Promise<void> => {
      const startMs = performance.now();
      [job.outcome] = await Promise.allSettled([resultsOf(inner, item, run)]);
      metrics.busyMs += performance.now() - startMs;
      intake.wake();
    };
    try {
      for (;;) {
        const arrival = jobs.length < concurrency ? intake.poll() : undefined;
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
        } else if (arrival === undefined || jobs.length > 0) await intake.changed();
        else if (arrival === 'ended') return;
        else throw arrival.error;
      }
    } finally {
      await intake.close();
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
