import type { CallOptions } from '../base/deadline.js';
import type { SiloView } from '../silo/view.js';
import type { Counters } from '../telemetry/counters.js';
import { fallbacks } from '../telemetry/fallbacks.js';
import { SILO_METRICS } from '../telemetry/metrics.js';
import type { Reading } from '../telemetry/source.js';
import { cachedReading } from './cached-reading.js';

const TOTALS = ['rounds', 'sends', 'parks', 'failedCommits', 'shardMoves'] as const;

/** A silo's metrics: its counters, and the values that have to be read from it. The dashboard shares those readings. */
export function siloMetrics(view: SiloView, counters: Counters, ending: AbortSignal) {
  const { callDuration, batchSize, commitDuration, health } = counters;
  const histograms = [...Object.values(callDuration), ...Object.values(batchSize), commitDuration];
  const pooled = cachedReading(() => view.poolBytes());
  const poolBytes = async (): Promise<number | undefined> => (await pooled())?.value;

  /** Gives the function that reads a count for each of the view's types. */
  function byType<T>(count: (type: string, options: CallOptions) => Promise<T>) {
    // Counts have no deadline, or they would pile up behind a silo that is held up.
    const untilEnd = { timeoutMs: Infinity, signal: ending };
    const noted = (error: unknown): Promise<never> => (health.noteError(error), Promise.reject(error));
    const counts = view.types.map(({ name }) => cachedReading(() => count(name, untilEnd).catch(noted)));
    return () => Promise.all(counts.map((each) => each()));
  }
  /** The actors or the active grains. */
  const live = byType(view.count);
  /** The pending timers, which only the dashboard reads. */
  const timers = byType(view.pendingTimers);

  async function read(): Promise<Reading[]> {
    const [liveCounts, pooledBytes] = await Promise.all([live(), poolBytes()]);
    const readings = TOTALS.map((name): Reading => [SILO_METRICS[name], counters[name]]);
    for (const [of, problem] of health.read()) readings.push([SILO_METRICS.healthy, problem ? 0 : 1, { of }]);
    for (const { calls, failed, expired, ...labels } of counters.calls()) {
      readings.push([SILO_METRICS.calls, calls, labels], [SILO_METRICS.failedCalls, failed, labels]);
      readings.push([SILO_METRICS.expiredCalls, expired, labels]);
    }
    for (const { count, ...labels } of counters.deadLetters()) readings.push([SILO_METRICS.deadLetters, count, labels]);
    for (const [position, count] of liveCounts.entries()) {
      const labels = { type: view.types[position].name };
      if (count)
        readings.push([SILO_METRICS.live, count.value, labels], [SILO_METRICS.liveAge, count.ageMs / 1000, labels]);
    }
    for (const { type, deviceBytes, hostBytes } of counters.stateMemory()) {
      readings.push([SILO_METRICS.stateMemory, deviceBytes, { type, place: 'device' }]);
      readings.push([SILO_METRICS.stateMemory, hostBytes, { type, place: 'host' }]);
    }
    if (pooledBytes !== undefined) readings.push([SILO_METRICS.poolMemory, pooledBytes]);
    for (const [of, count] of Object.entries(fallbacks)) readings.push([SILO_METRICS.fallbacks, count, { of }]);
    return readings;
  }
  return { metrics: Object.values(SILO_METRICS), histograms, read, counters, live, timers, poolBytes };
}

export type SiloMetrics = ReturnType<typeof siloMetrics>;
