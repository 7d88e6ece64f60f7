import type { SiloView } from '../silo/view.js';
import type { Counters } from '../telemetry/counters.js';
import { fallbacks } from '../telemetry/fallbacks.js';
import { SILO_METRICS } from '../telemetry/metrics.js';
import type { Reading } from '../telemetry/source.js';
import { cachedReading } from './cached-reading.js';

const TOTALS = ['expiredCalls', 'rounds', 'sends', 'deadLetters', 'parks', 'failedCommits', 'shardMoves'] as const;

/** A silo's metrics: its counters, and the values that have to be read from it. The dashboard shares those readings. */
export function siloMetrics(view: SiloView, counters: Counters, ending: AbortSignal) {
  const { callDuration, batchSize, commitDuration } = counters;
  const histograms = [...Object.values(callDuration), ...Object.values(batchSize), commitDuration];
  const poolBytes = cachedReading(() => view.poolBytes());
  // Counts have no deadline, or they would pile up behind a silo that is held up.
  const untilEnd = { timeoutMs: Infinity, signal: ending };
  const counts = view.types.map(({ name }) => cachedReading(() => view.count(name, untilEnd)));
  /** How many actors or active grains each of the view's types has. */
  const live = (): Promise<(number | undefined)[]> => Promise.all(counts.map((count) => count()));
  const timerCounts = view.types.map(({ name }) => cachedReading(() => view.pendingTimers(name, untilEnd)));
  /** How many timers each has pending. Only the dashboard reads it. */
  const timers = (): Promise<(number | undefined)[]> => Promise.all(timerCounts.map((count) => count()));

  async function read(): Promise<Reading[]> {
    const [liveCounts, pooled] = await Promise.all([live(), poolBytes()]);
    const readings = TOTALS.map((name): Reading => [SILO_METRICS[name], counters[name]]);
    for (const { calls, failed, ...labels } of counters.calls())
      readings.push([SILO_METRICS.calls, calls, labels], [SILO_METRICS.failedCalls, failed, labels]);
    for (const [position, count] of liveCounts.entries())
      if (count !== undefined) readings.push([SILO_METRICS.live, count, { type: view.types[position].name }]);
    for (const { type, deviceBytes, hostBytes } of counters.stateMemory()) {
      readings.push([SILO_METRICS.stateMemory, deviceBytes, { type, place: 'device' }]);
      readings.push([SILO_METRICS.stateMemory, hostBytes, { type, place: 'host' }]);
    }
    if (pooled !== undefined) readings.push([SILO_METRICS.poolMemory, pooled]);
    for (const [of, count] of Object.entries(fallbacks)) readings.push([SILO_METRICS.fallbacks, count, { of }]);
    return readings;
  }
  return { metrics: Object.values(SILO_METRICS), histograms, read, counters, live, timers, poolBytes };
}

export type SiloMetrics = ReturnType<typeof siloMetrics>;
