import type { TenantSupervisor } from '../service/server/supervisor.js';
import type { RequestReport } from '../service/tenant/request-log.js';
import { Histogram } from '../telemetry/histogram.js';
import { TENANT_METRICS } from '../telemetry/metrics.js';
import type { MetricSource, Reading } from '../telemetry/source.js';
import type { Tracer } from '../telemetry/tracer.js';

type ReadName = Exclude<keyof typeof TENANT_METRICS, 'requestDuration'>;
const NAMES = Object.keys(TENANT_METRICS).filter((name) => name !== 'requestDuration') as ReadName[];

/** Turns what tenants' processes report into metrics and spans. */
export class ServiceMetrics implements MetricSource {
  readonly metrics = Object.values(TENANT_METRICS);
  readonly requestDuration = new Histogram(TENANT_METRICS.requestDuration);
  readonly histograms = [this.requestDuration];
  readonly #supervisors: () => TenantSupervisor[];
  readonly #tracer: Tracer | undefined;

  constructor(supervisors: () => TenantSupervisor[], tracer: Tracer | undefined) {
    this.#supervisors = supervisors;
    this.#tracer = tracer;
  }

  add(tenant: string, { durationsMs, spans }: RequestReport): void {
    for (const durationMs of durationsMs) this.requestDuration.record(durationMs / 1000);
    for (const span of spans) this.#tracer?.record(span, { tenant });
  }

  async read(): Promise<Reading[]> {
    return this.#supervisors().flatMap((supervisor) => {
      const [usage, { tenant, quota, failedRequests }] = [supervisor.usage(), supervisor];
      const memory = { memory: usage.memoryBytes, memoryLimit: quota.memoryBytes };
      const values = { ...usage, ...memory, failedRequests, busy: usage.busyMs / 1000 };
      return NAMES.map((name): Reading => [TENANT_METRICS[name], values[name], { tenant: tenant.name }]);
    });
  }
}
