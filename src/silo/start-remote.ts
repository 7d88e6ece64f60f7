import { GpuActorsError } from '../base/errors.js';
import { Grains } from '../grains/hosting.js';
import type { Silo } from '../grains/types.js';
import { addressOf } from '../service/client/dial.js';
import { startRemoteSilo } from '../service/client/remote-port.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { checkSiloOptions } from './options.js';
import { startGrains } from './start-grains.js';
import type { SiloOptions } from './types.js';

/** Starts a silo whose actors are on a GPU service. Its grains, streams and transactions run in this process. */
export async function startRemote(url: string, options: SiloOptions, telemetry: Telemetry): Promise<Silo> {
  const program = checkSiloOptions(options);
  if (options.storage !== undefined) {
    const message = 'A silo on a remote device cannot be durable. Leave `storage` out, or run the silo beside the GPU.';
    throw new GpuActorsError('UNSUPPORTED', message);
  }
  const grains = new Grains(options.actors, options.grains, program.clock);
  const silo = await startRemoteSilo(addressOf(url, options.token), program, {
    grains,
    limits: options.limits,
    telemetry,
  });
  return startGrains(silo, grains, { telemetry });
}
