import { Histogram } from '../../telemetry/histogram.js';
import { TENANT_METRICS, type MetricSource, type Reading } from '../../telemetry/metrics.js';
import type { Tracer } from '../../telemetry/tracer.js';
import type { Served } from '../tenant/request-log.js';
import type { Lodging } from './lodging.js';

/** Turns what tenants' processes report into metrics and spans. */
export class ServiceMetrics {
  readonly requestDuration = new Histogram(TENANT_METRICS.requestDuration);
  readonly #tracer: Tracer | undefined;

  constructor(tracer: Tracer | undefined) {
    this.#tracer = tracer;
  }

  add(tenant: string, { durationsMs, spans }: Served): void {
    for (const durationMs of durationsMs) this.requestDuration.record(durationMs / 1000);
    for (const span of spans) this.#tracer?.record(span, { tenant });
  }

  sourceOf(lodgings: () => Lodging[]): MetricSource {
    return {
      metrics: Object.values(TENANT_METRICS),
      histograms: [this.requestDuration],
      read: async () => lodgings().flatMap(readingsOf),
    };
  }
}

function readingsOf(lodging: Lodging): Reading[] {
  const usage = lodging.usage();
  const values: Record<Exclude<keyof typeof TENANT_METRICS, 'requestDuration'>, number> = {
    ...usage,
    failedRequests: lodging.failedRequests,
    busy: usage.busyMs / 1000,
    memory: usage.memoryBytes,
    memoryLimit: lodging.quota.memoryBytes,
  };
  return Object.entries(TENANT_METRICS)
    .filter(([, { kind }]) => kind !== 'histogram')
    .map(([name, metric]) => [metric, values[name as keyof typeof values], { tenant: lodging.tenant.name }]);
}
