import { metrics, type BatchObservableCallback, type Observable } from '@opentelemetry/api';
import type { Metric } from './metrics.js';
import type { MetricSource } from './source.js';
import { SCOPE } from './tracer.js';

let lastInstance = 0;

/**
 * Has the registered SDK collect a source's metrics. Once `ending` fires it collects them one more time, so that a
 * process that stops its silo and then its SDK loses nothing.
 */
export function reportMetrics(source: MetricSource, ending: AbortSignal): void {
  const meter = metrics.getMeter(SCOPE);
  // Each source gets a number, or two in one process would write over each other's totals.
  const own = { 'gpu_actors.instance': ++lastInstance };

  for (const histogram of source.histograms) {
    const { name, unit, description } = histogram.metric;
    const advice = { explicitBucketBoundaries: [...histogram.bounds] };
    const instrument = meter.createHistogram(name, { unit, description, advice });
    const attributes = { ...histogram.labels, ...own };
    histogram.forward = (value) => instrument.record(value, attributes);
  }

  const observables = new Map<Metric, Observable>();
  for (const metric of source.metrics) {
    const { name, kind, unit, description } = metric;
    if (kind === 'counter') observables.set(metric, meter.createObservableCounter(name, { unit, description }));
    if (kind === 'gauge') observables.set(metric, meter.createObservableGauge(name, { unit, description }));
  }
  const observe: BatchObservableCallback = async (result) => {
    const isLast = ending.aborted;
    for (const [metric, value, labels] of await source.read())
      result.observe(observables.get(metric)!, value, { ...labels, ...own });
    if (isLast) meter.removeBatchObservableCallback(observe, [...observables.values()]);
  };
  meter.addBatchObservableCallback(observe, [...observables.values()]);
}
