import type { StageContext, StageMetrics } from './types.js';

export type Items = AsyncIterable<unknown>;

/** One run of a pipeline. */
export interface Run extends StageContext {
  /** The caller's signal. Only this is passed to kernels, since one that can be stopped is slower. */
  readonly callerSignal: AbortSignal | undefined;
  metricsOf(stage: Stage): StageMetrics;
  /** Gives a promise to await if timers and I/O are due a turn. Loops that make items call it. */
  pause(): Promise<void> | undefined;
}

export interface Stage extends Pick<StageMetrics, 'name' | 'kind'> {
  /** The stages within it. */
  readonly inner?: readonly Stage[];
  /** `next` is the stage that its results go to. */
  flow(items: Items, run: Run, next: Stage | undefined): Items;
}

export const flowThrough = (stages: readonly Stage[], items: Items, run: Run): Items =>
  stages.reduce((flowing, stage, i) => stage.flow(flowing, run, stages[i + 1]), items);

/** What `step` gives for an item that goes no further. */
export const DROPPED = Symbol('dropped');

/** A stage that works on one item at a time. */
export function stepStage(
  identity: Pick<Stage, 'name' | 'kind'>,
  step: (item: unknown, run: Run, next: Stage | undefined) => unknown,
): Stage {
  return {
    ...identity,
    async *flow(items, run, next) {
      const metrics = run.metricsOf(this);
      for await (const item of items) {
        const startMs = performance.now();
        let result: unknown;
        metrics.received++;
        try {
          result = step(item, run, next);
          if (isThenable(result)) result = await result;
        } catch (error) {
          if (!run.signal.aborted) metrics.failed++;
          throw error;
        } finally {
          metrics.busyMs += performance.now() - startMs;
        }
        if (result === DROPPED) continue;
        metrics.emitted++;
        yield result;
      }
    },
  };
}

const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as PromiseLike<unknown> | null)?.then === 'function';

/** `then`, without a tick for a value that is there already. */
export const andThen = (value: unknown, next: (value: unknown) => unknown): unknown =>
  isThenable(value) ? value.then(next) : next(value);
