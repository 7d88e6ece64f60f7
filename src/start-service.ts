// Puts the metrics and the dashboard around a GPU service.

import { publish } from './dashboard/publish.js';
import { serviceContent } from './dashboard/service-content.js';
import { serviceMetrics } from './dashboard/service-metrics.js';
import { checkServiceOptions, type Service, type ServiceOptions } from './service/server/options.js';
import { RunningService, type ServiceEnvironment } from './service/server/service.js';
import { loggerOf, tracerOf, wantsMetrics } from './telemetry/telemetry.js';

/**
 * Serves a local device to remote clients. Each tenant gets a process of its own.
 *
 * @example
 * await using service = await startService({ tenants: [{ name: 'research', tokenHash: hashToken(token) }] });
 * await using device = await openDevice(service.url, { token });
 */
export const startService = (options: ServiceOptions): Promise<Service> => startServiceWith(options, {});

export async function startServiceWith(options: ServiceOptions, environment: ServiceEnvironment): Promise<Service> {
  checkServiceOptions(options);
  const logger = loggerOf(options);
  if (!wantsMetrics(options)) return RunningService.start(options, { ...environment, logger });
  const metrics = serviceMetrics(() => service.supervisors, await tracerOf(options));
  const service: RunningService = await RunningService.start(options, { ...environment, logger, metrics });
  const closed = new AbortController();
  service.lifecycle.defer(() => closed.abort());
  const sources = { metrics, content: serviceContent(service, metrics.requestDuration), logger, ending: closed.signal };
  return Object.assign(service, await service.lifecycle.closeOnError(() => publish(sources, options)));
}
