import type { RunningService } from '../service/server/service.js';
import type { TenantSupervisor, TenantUsage } from '../service/server/supervisor.js';
import type { Histogram } from '../telemetry/histogram.js';
import { countFigure, faultFigure, formatBytes, formatCount, formatFigure, sumOf } from './format.js';
import type { DashboardContent, Table } from './model.js';

/** A GPU service's dashboard. It shows how much each tenant uses, and nothing that any has sent. */
export function serviceContent(service: RunningService, requestDuration: Histogram): DashboardContent {
  const { url, device } = service;
  const total = (name: Exclude<keyof TenantUsage, 'pid'>) => sumOf(service.supervisors, (each) => each.usage()[name]);
  const failed = (): number => sumOf(service.supervisors, (each) => each.failedRequests);
  return {
    title: 'GPU service',
    subtitle: `${url} · ${device.id} · ${device.name} · ${formatBytes(device.memoryBytes)}`,
    durations: { request: requestDuration },
    sample: async () => ({
      totals: {
        requests: total('requests'),
        compiled: total('compiledKernels'),
        refused: total('refusedRequests'),
        failed: failed(),
      },
      bytes: { 'all tenants': total('memoryBytes') },
    }),
    details: async () => ({
      problems: [],
      figures: [
        countFigure('Tenants', service.supervisors.length),
        countFigure('Open devices', total('openDevices')),
        countFigure('Requests', total('requests')),
        faultFigure('Refused', total('refusedRequests')),
        faultFigure('Failed', failed()),
        faultFigure('Restarts', total('restarts')),
      ],
      tables: [tenantsTable(service.supervisors)],
    }),
  };
}

function tenantsTable(supervisors: readonly TenantSupervisor[]): Table {
  const rows = supervisors.map((supervisor) => {
    const [usage, { tenant, quota, failedRequests }] = [supervisor.usage(), supervisor];
    const { openDevices, runningKernels, waitingKernels, requests, refusedRequests, restarts } = usage;
    const counts = [openDevices, runningKernels, waitingKernels, requests, refusedRequests, failedRequests, restarts];
    return [
      tenant.trusted ? `${tenant.name} (trusted)` : tenant.name,
      String(quota.priority),
      `${formatBytes(usage.memoryBytes)} / ${formatBytes(quota.memoryBytes)}`,
      formatFigure(usage.busyMs / 1000, 'seconds'),
      ...counts.map(formatCount),
    ];
  });
  const counted = ['Devices', 'Running', 'Waiting', 'Requests', 'Refused', 'Failed', 'Restarts'];
  const columns = ['Tenant', 'Priority', 'Memory', 'Busy', ...counted];
  const faults = ['Refused', 'Failed', 'Restarts'];
  return { title: 'Tenants', columns, firstFigure: 1, faults, rows, whenEmpty: 'This service has no tenants.' };
}
