import type { Board, Table } from '../../dashboard/board.js';
import { countFigure, faultFigure, formatBytes, formatCount, formatFigure, sumOf } from '../../dashboard/format.js';
import type { DeviceDescription } from '../../device/backend.js';
import type { Histogram } from '../../telemetry/histogram.js';
import type { Lodging, TenantUsage } from './lodging.js';

/** It shows how much each tenant uses, and nothing that any has sent. */
export function serviceBoard(
  url: string,
  device: DeviceDescription,
  lodgings: () => Lodging[],
  request: Histogram,
): Board {
  const total = (name: Exclude<keyof TenantUsage, 'pid'>): number => sumOf(lodgings(), (each) => each.usage()[name]);
  const failed = (): number => sumOf(lodgings(), (each) => each.failedRequests);
  return {
    title: 'GPU service',
    subtitle: `${url} · ${device.id} · ${device.name} · ${formatBytes(device.memoryBytes)}`,
    durations: { request },
    sample: async () => ({
      totals: {
        requests: total('requests'),
        compiled: total('compiledKernels'),
        refused: total('refusedRequests'),
        failed: failed(),
      },
      bytes: { 'all tenants': total('memoryBytes') },
    }),
    contents: async () => ({
      figures: [
        countFigure('Tenants', lodgings().length),
        countFigure('Open devices', total('openDevices')),
        countFigure('Requests', total('requests')),
        faultFigure('Refused', total('refusedRequests')),
        faultFigure('Failed', failed()),
        faultFigure('Restarts', total('restarts')),
      ],
      tables: [tenantsTable(lodgings())],
    }),
  };
}

function tenantsTable(lodgings: readonly Lodging[]): Table {
  const rows = lodgings.map((lodging) => {
    const [usage, { tenant, quota, failedRequests }] = [lodging.usage(), lodging];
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
  return { title: 'Tenants', columns, firstFigure: 1, rows, whenEmpty: 'This service has no tenants.' };
}
