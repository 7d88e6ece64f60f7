import type { SiloView } from '../silo/view.js';
import type { Counters } from '../telemetry/counters.js';
import { fallbacks } from '../telemetry/fallbacks.js';
import { SILO_METRICS, type MetricSource, type Reading } from '../telemetry/metrics.js';
import { Gauge } from './gauge.js';

const TOTALS = ['expiredCalls', 'rounds', 'sends', 'deadLetters', 'parks', 'failedCommits', 'shardMoves'] as const;

/** A silo's counters, and the figures that it has to be asked for. */
export class SiloMetrics implements MetricSource {
  readonly metrics = Object.values(SILO_METRICS);
  readonly histograms: MetricSource['histograms'];
  readonly counters: Counters;
  readonly poolBytes: Gauge<number>;
  readonly #live: ReadonlyMap<string, Gauge<number>>;

  constructor(view: SiloView, counters: Counters, ending: AbortSignal) {
    const { callDuration, batchSize, commitDuration } = (this.counters = counters);
    this.histograms = [...Object.values(callDuration), ...Object.values(batchSize), commitDuration];
    this.poolBytes = new Gauge(() => view.poolBytes());
    // With a deadline, a count that waits behind a held silo would be followed by another, and another.
    const untilEnd = { timeoutMs: Infinity, signal: ending };
    this.#live = new Map(view.types.map(({ name }) => [name, new Gauge(() => view.count(name, untilEnd))]));
  }

  /** By type. */
  async live(): Promise<Map<string, number | undefined>> {
    return new Map(
      await Promise.all([...this.#live].map(async ([type, gauge]) => [type, await gauge.value()] as const)),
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
