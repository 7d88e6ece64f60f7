// Puts the logger, the metrics and the dashboard around any kind of silo. Their code is loaded only if it is asked for.

import type { Silo, SiloOptions } from '../actors/client-types.js';
import { checkTelemetryOptions } from '../telemetry/options.js';
import { NO_TELEMETRY, telemetryOf, type Telemetry } from '../telemetry/telemetry.js';
import type { SiloView } from './view.js';

/**
 * `start` hands the telemetry to each of its silo's cores and grain hosts. `ownView` gives the parts of the view that
 * differ from a lone silo's. All that this starts ends with the silo's `lifetime`.
 */
export async function startObserved<S extends Silo>(
  options: SiloOptions,
  start: (telemetry: Telemetry) => Promise<S>,
  ownView?: (silo: S) => Partial<SiloView>,
): Promise<S> {
  // What is wrong with options that are not an object is for `start` to say.
  checkTelemetryOptions(options ?? {}, 'startSilo()');
  const telemetry = await telemetryOf(options ?? {});
  const silo = await start(telemetry);
  if (telemetry === NO_TELEMETRY) return silo;
  try {
    if (telemetry.counters) {
      const { publishSilo } = await import('../dashboard/publish-silo.js');
      Object.assign(silo, await publishSilo(silo, options, telemetry, ownView?.(silo)));
    }
  } catch (error) {
    await silo.stop();
    throw error;
  }
  const { logger } = telemetry;
  const { id, name, reason } = silo.device.info;
  logger.info({ device: id, reason }, `The silo has started on ${id} (${name}).`);
  silo.lifetime.addEventListener('abort', () => logger.info({ device: id }, 'The silo is stopping.'));
  return silo;
}
