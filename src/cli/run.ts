import { once } from 'node:events';
import { every, KEEP_ALIVE, systemClock } from '../base/clock.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { startSilo } from '../start-silo.js';
import { clusterOf, type ClusterFlags } from './cluster-flags.js';
import { log } from './log.js';
import { stopOnSignal } from './signals.js';
import { telemetryOptionsOf, type TelemetryFlags } from './telemetry-flags.js';
import { loadModule } from './user-module.js';

interface Flags extends ClusterFlags, TelemetryFlags {
  readonly device?: string[];
  readonly shards?: number;
  readonly storage?: string;
  readonly seed?: number;
}

/** The command `run`: it hosts a module's actors and grains until a signal comes. */
export async function run(path: string, flags: Flags): Promise<void> {
  const { device: devices = [], shards, storage, seed } = flags;
  const options = { shards, storage, seed, cluster: await clusterOf(flags), ...telemetryOptionsOf(flags) };
  const { actors, grains } = await loadModule(path);
  const names = [...actors.map(({ type }) => type.name), ...grains.map(({ id }) => id)];
  if (names.length === 0)
    throw invalidArgument(
      `${path} exports only kernels, which a silo does not host. Export an actor or a grain class.`,
    );

  const where = devices.length > 1 ? { devices } : { device: devices[0] };
  const silo = await startSilo({ actors: [...actors, ...grains], ...where, ...options });

  // An idle silo does not keep its process alive.
  every(systemClock, 2 ** 30, () => {}, KEEP_ALIVE);
  let isSignalled = false;
  const stopped = stopOnSignal((limit) => ((isSignalled = true), silo.stop(limit)));
  const ending = silo.lifetime.aborted || once(silo.lifetime, 'abort');

  const ids = devices.length > 1 ? devices : [silo.device.info.id];
  const { dashboardUrl, metricsUrl } = silo;
  log.info(
    { types: names, devices: ids, dashboardUrl, metricsUrl },
    `Ready: hosting ${names.join(', ')} on ${ids.join(', ')}.`,
  );
  await Promise.race([stopped, ending]);
  if (isSignalled) return stopped;
  await silo.stop();
  throw new GpuActorsError('STOPPED', 'The silo stopped with no signal. See the lines above, and start it again.');
}
