import type { Labels, Metric } from './metrics.js';

/** 1, 2, 5, 10 and so on, from 10 to the power of `first`. */
const decades = (first: number, count: number): number[] =>
  Array.from({ length: 3 * count }, (_, i) => Number(`${[1, 2, 5][i % 3]}e${first + Math.floor(i / 3)}`));

const SECONDS = decades(-6, 8);
const SIZES = decades(0, 8);

/** Counts values in fixed buckets. */
export class Histogram {
  readonly metric: Metric;
  readonly labels: Labels;
  /** The greatest value of each bucket but the last, which has no limit. */
  readonly bounds: readonly number[];
  readonly counts: Float64Array;
  sum = 0;
  /** If it is set, it gets each value too, since OpenTelemetry has no histogram that is read on demand. */
  forward: ((value: number) => void) | undefined = undefined;

  constructor(metric: Metric, labels: Labels = {}) {
    this.metric = metric;
    this.labels = labels;
    this.bounds = metric.unit === 's' ? SECONDS : SIZES;
    this.counts = new Float64Array(this.bounds.length + 1);
  }

  record(value: number): void {
    let bucket = 0;
    while (bucket < this.bounds.length && value > this.bounds[bucket]) bucket++;
    this.counts[bucket]++;
    this.sum += value;
    this.forward?.(value);
  }
}

/** Estimates a quantile, taking each bucket's values to be spread evenly, as Prometheus does. */
export function quantileOf(bounds: readonly number[], counts: Float64Array, share: number): number | undefined {
  let rank = share * counts.reduce((sum, count) => sum + count, 0);
  if (rank === 0) return undefined;
  for (const [bucket, high] of bounds.entries()) {
    const low = bounds[bucket - 1] ?? 0;
    if (rank <= counts[bucket]) return low + ((high - low) * rank) / counts[bucket];
    rank -= counts[bucket];
  }
  return bounds.at(-1);
}
