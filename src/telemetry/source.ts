import type { Histogram } from './histogram.js';
import type { Labels, Metric } from './metrics.js';

export type Reading = readonly [metric: Metric, value: number, labels?: Labels];

/** A silo or a service, as the exporters of metrics see it. */
export interface MetricSource {
  readonly metrics: readonly Metric[];
  readonly histograms: readonly Histogram[];
  /** Reads the counters and gauges. It never rejects: what cannot be read now is left out. */
  read(): Promise<Reading[]>;
}
