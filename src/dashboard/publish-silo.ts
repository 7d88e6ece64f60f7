import type { Silo } from '../grains/types.js';
import { actorShapeOf } from '../schema/actor.js';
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
  const counters = telemetry.counters!;
  const view = { ...viewOf(silo, options, telemetry), ...own };
  // A counter that first appears at 1,500 shows no increase in Prometheus, so each starts at 0.
  for (const entry of options.actors) {
    if (typeof entry === 'function') continue;
    const { name: type, messages, timers = [] } = actorShapeOf(entry.type);
    for (const { name } of messages) counters.callsTo(type, name);
    for (const method of [...messages.map(({ name }) => name), ...timers])
      counters.addDeadLetters({ type, method, count: 0 }, true);
  }
  const metrics = siloMetrics(view, counters, silo.lifetime);
  const content = siloContent(view, metrics, silo.device.info);
  return publish({ metrics, content, logger: telemetry.logger, ending: silo.lifetime }, options);
}
