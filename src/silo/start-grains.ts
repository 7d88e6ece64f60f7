import { PortSilo } from '../actors/client.js';
import type { CoreSetting } from '../actors/direct/core.js';
import type { Grains } from '../grains/hosting.js';

/** Starts the grains of a silo whose actors already answer. If that fails, it stops the silo. */
export async function startGrains<S extends PortSilo>(
  silo: S,
  grains: Grains,
  { store, clock, random, telemetry }: CoreSetting,
): Promise<S> {
  try {
    await grains.start({ silo, store, clock, random, telemetry });
    return silo;
  } catch (error) {
    await silo.stop();
    throw error;
  }
}
