import type { Silo } from '../grains/types.js';
import type { SiloOptions } from '../silo/types.js';
import { viewOf, type SiloView } from '../silo/view.js';
import type { TelemetryUrls } from '../telemetry/options.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { publish } from './publish.js';
import { siloBoard } from './silo-board.js';
import { SiloMetrics } from './silo-metrics.js';

/** `own` replaces parts of a lone silo's view. The telemetry has counters. */
export function publishSilo(
  silo: Silo,
  options: SiloOptions,
  telemetry: Telemetry,
  own: Partial<SiloView> | undefined,
): Promise<TelemetryUrls> {
  const view = { ...viewOf(silo, options.actors, telemetry), ...own };
  const source = new SiloMetrics(view, telemetry.counters!, silo.lifetime);
  const board = siloBoard(view, source, silo.device.info);
  return publish({ source, board, logger: telemetry.logger, ending: silo.lifetime }, options);
}
