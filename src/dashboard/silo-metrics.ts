import type { SiloView } from '../silo/view.js';
import type { Counters } from '../telemetry/counters.js';
import { fallbacks } from '../telemetry/fallbacks.js';
import { SILO_METRICS } from '../telemetry/metrics.js';
import type { MetricSource, Reading } from '../telemetry/source.js';
import { CachedReading } from './cached-reading.js';

const TOTALS = ['expiredCalls', 'rounds', 'sends', 'deadLetters', 'parks', 'failedCommits', 'shardMoves'] as const;

/** A silo's metrics: its counters, and the values that have to be read from it. */
export class SiloMetrics implements MetricSource {
  readonly metrics = Object.values(SILO_METRICS);
  readonly histograms: MetricSource['histograms'];
  readonly counters: Counters;
  readonly poolBytes: CachedReading<number>;
  readonly #live: ReadonlyMap<string, CachedReading<number>>;

  constructor(view: SiloView, counters: Counters, ending: AbortSignal) {
    const { callDuration, batchSize, commitDuration } = (this.counters = counters);
    this.histograms = [...Object.values(callDuration), ...Object.values(batchSize), commitDuration];
    this.poolBytes = new CachedReading(() => view.poolBytes());
    // Counts have no deadline, or they would pile up behind a silo that is held up.
    const untilEnd = { timeoutMs: Infinity, signal: ending };
    this.#live = new Map(view.types.map(({ name }) => [name, new CachedReading(() => view.count(name, untilEnd))]));
  }

  /** How many actors or active grains each type has. */
  async live(): Promise<Map<string, number | undefined>> {
    return new Map(
      await Promise.all([...this.#live].map(async ([type, reading]) => [type, await reading.value()] as const)),
    );
  }

  async read(): Promise<Reading[]> {
    const [live, poolBytes] = await Promise.all([this.live(), this.poolBytes.value()]);
    const { counters } = this;
    const readings = TOTALS.map((name): Reading => [SILO_METRICS[name], counters[name]]);
    for (const { calls, failed, ...labels } of counters.calls())
      readings.push([SILO_METRICS.calls, calls, labels], [SILO_METRICS.failedCalls, failed, labels]);
    for (const [type, count] of live) if (count !== undefined) readings.push([SILO_METRICS.live, count, { type }]);
    for (const { type, deviceBytes, hostBytes } of counters.stateMemory()) {
      readings.push([SILO_METRICS.stateMemory, deviceBytes, { type, place: 'device' }]);
      readings.push([SILO_METRICS.stateMemory, hostBytes, { type, place: 'host' }]);
    }
    if (poolBytes !== undefined) readings.push([SILO_METRICS.poolMemory, poolBytes]);
    for (const [of, count] of Object.entries(fallbacks)) readings.push([SILO_METRICS.fallbacks, count, { of }]);
    return readings;
  }
}
