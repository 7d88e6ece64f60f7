import type { Silo } from '../grains/types.js';
import type { SiloOptions } from '../silo/types.js';
import { viewOf, type SiloView } from '../silo/view.js';
import type { TelemetryUrls } from '../telemetry/options.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { publish } from './publish.js';
import { siloContent } from './silo-content.js';
import { siloMetrics } from './silo-metrics.js';

/** Starts the dashboard and metrics of a silo with counters. `own` is where its view differs from a lone silo's. */
export function publishSilo(
  silo: Silo,
  options: SiloOptions,
  telemetry: Telemetry,
  own: Partial<SiloView> | undefined,
): Promise<TelemetryUrls> {
  const view = { ...viewOf(silo, options, telemetry), ...own };
  const metrics = siloMetrics(view, telemetry.counters!, silo.lifetime);
  const content = siloContent(view, metrics, silo.device.info);
  return publish({ metrics, content, logger: telemetry.logger, ending: silo.lifetime }, options);
}
