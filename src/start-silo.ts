// Puts the logger, the metrics and the dashboard around any kind of silo. Their code is loaded only if it is asked for.

import { invalidArgument } from './base/errors.js';
import type { Silo } from './grains/types.js';
import type { Refused } from './schema/value-types.js';
import { startAnySilo } from './silo/local-or-remote.js';
import type { SiloOptions } from './silo/types.js';
import { checkTelemetryOptions } from './telemetry/options.js';
import { NO_TELEMETRY, telemetryOf, type Telemetry } from './telemetry/telemetry.js';

/** A silo that is known to have the real clock. */
export interface RealTimeSilo extends Silo {
  advance(this: Refused<"advance() needs a silo that was started with clock: 'manual'">, toMs: number): Promise<void>;
}

/**
 * Compiles the actors' handlers for a device, and hosts them there. What the handlers capture is read now.
 *
 * @example
 * await using silo = await startSilo({ actors: [counters] });
 * const total = await silo.get(Counter, 7).add({ amount: 1 });
 */
export function startSilo(options: SiloOptions & { clock?: 'real' }): Promise<RealTimeSilo>;
export function startSilo(options: SiloOptions): Promise<Silo>;
export function startSilo(options: SiloOptions): Promise<Silo> {
  let onStart!: () => void;
  const started = new Promise<void>((resolve) => (onStart = resolve));
  const silo = startObserved(options, (telemetry) => startAnySilo(options, telemetry, started)).finally(onStart);
  for (const name of FIRST_CALLS) void Object.defineProperty(silo, name, { value: () => refuseUnawaited(name) });
  return silo;
}

/** The methods that a program may call first, and so would call on the promise if it left out `await`. */
const FIRST_CALLS = ['get', 'send', 'many', 'all', 'load', 'setTables', 'events', 'stream', 'advance', 'stop'];

function refuseUnawaited(method: string): never {
  throw invalidArgument(`${method}() was called on the promise of a silo. Write: const silo = await startSilo(…).`);
}

/** Makes the telemetry, has `start` make a silo with it, and starts the servers, which close when that silo stops. */
export async function startObserved(
  options: SiloOptions,
  start: (telemetry: Telemetry) => ReturnType<typeof startAnySilo>,
): Promise<Silo> {
  // If the options are not an object, `start` reports that.
  checkTelemetryOptions(options ?? {}, 'startSilo()');
  const telemetry = await telemetryOf(options ?? {});
  const silo = await start(telemetry);
  if (telemetry === NO_TELEMETRY) return silo;
  try {
    if (telemetry.counters) {
      const { publishSilo } = await import('./dashboard/publish-silo.js');
      Object.assign(silo, await publishSilo(silo, options, telemetry, silo.view?.()));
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
