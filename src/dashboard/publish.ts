import type { Logger } from '../telemetry/logger.js';
import type { TelemetryOptions, TelemetryUrls } from '../telemetry/options.js';
import { PROMETHEUS_TYPE, prometheusText } from '../telemetry/prometheus.js';
import type { MetricSource } from '../telemetry/source.js';
import { serve, type Site } from './endpoint.js';
import type { DashboardContent } from './model.js';
import { dashboardSite } from './site.js';

/** What a silo or a service gives to be published. */
export interface Sources {
  readonly metrics: MetricSource;
  readonly content: DashboardContent;
  readonly logger: Logger;
  /** Closes the servers. The caller fires it when it stops, and also if `publish` rejects. */
  readonly ending: AbortSignal;
}

const metricsSite = (source: MetricSource): Site => ({
  name: 'metrics',
  defaultPort: 9464,
  routes: new Map([['/metrics', { get: async () => ({ type: PROMETHEUS_TYPE, body: await prometheusText(source) }) }]]),
});

/** Starts whichever of the dashboard, the Prometheus endpoint and OpenTelemetry's metrics the options ask for. */
export async function publish(sources: Sources, options: TelemetryOptions): Promise<TelemetryUrls> {
  const { metrics: source, content, logger, ending } = sources;
  const { dashboard, metrics, openTelemetry } = options;
  const dashboardUrl = dashboard && `${await serve(await dashboardSite(content, ending), dashboard, ending, logger)}/`;
  const metricsUrl = metrics && `${await serve(metricsSite(source), metrics, ending, logger)}/metrics`;
  if (openTelemetry) (await import('../telemetry/open-telemetry.js')).reportMetrics(source, ending);
  if (dashboardUrl) logger.info({ url: dashboardUrl }, `The dashboard is at ${dashboardUrl}`);
  if (metricsUrl) logger.info({ url: metricsUrl }, `Metrics are at ${metricsUrl}`);
  return { dashboardUrl, metricsUrl };
}
