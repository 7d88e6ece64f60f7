import type { TenantSupervisor } from '../service/server/supervisor.js';
import type { RequestReport } from '../service/tenant/request-log.js';
import { Histogram } from '../telemetry/histogram.js';
import { TENANT_METRICS } from '../telemetry/metrics.js';
import type { Reading } from '../telemetry/source.js';
import type { Tracer } from '../telemetry/tracer.js';

type ReadName = Exclude<keyof typeof TENANT_METRICS, 'requestDuration'>;
const NAMES = Object.keys(TENANT_METRICS).filter((name) => name !== 'requestDuration') as ReadName[];

/** Turns what tenants' processes report into metrics and spans. */
export function serviceMetrics(supervisors: () => TenantSupervisor[], tracer: Tracer | undefined) {
  const requestDuration = new Histogram(TENANT_METRICS.requestDuration);

  function add(tenant: string, { durationsMs, spans }: RequestReport): void {
    for (const durationMs of durationsMs) requestDuration.record(durationMs / 1000);
    for (const span of spans) tracer?.record(span, { tenant });
  }
  const read = async (): Promise<Reading[]> => supervisors().flatMap(readingsOf);
  return { metrics: Object.values(TENANT_METRICS), histograms: [requestDuration], read, requestDuration, add };
}

function readingsOf(supervisor: TenantSupervisor): Reading[] {
  const [usage, { tenant, quota, failedRequests }] = [supervisor.usage(), supervisor];
  const memory = { memory: usage.memoryBytes, memoryLimit: quota.memoryBytes };
  const values = { ...usage, ...memory, failedRequests, busy: usage.busyMs / 1000 };
  return NAMES.map((name) => [TENANT_METRICS[name], values[name], { tenant: tenant.name }]);
}
