import { once } from 'node:events';
import { Command } from 'commander';
import { every, KEEP_ALIVE, systemClock } from '../base/clock.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { addClusterFlags, clusterOf, type ClusterFlags } from './cluster-flags.js';
import { MODULE_ARGUMENT, repeated, wholeNumber } from './flags.js';
import { log } from './log.js';
import { stopOnSignal } from './signals.js';
import { addTelemetryFlags, telemetryOptionsOf, type TelemetryFlags } from './telemetry-flags.js';
import { loadModule } from './user-module.js';

interface Flags extends ClusterFlags, TelemetryFlags {
  readonly device?: string[];
  readonly shards?: number;
  readonly storage?: string;
  readonly seed?: number;
}

export const runCommand = new Command('run')
  .description("host a module's actors and grains as a silo, until a signal stops it")
  .argument(...MODULE_ARGUMENT)
  .option(
    '--device <name>',
    'auto, cpu, cuda:1 and so on; may be repeated (default: GPU_ACTORS_DEVICE, or auto)',
    repeated,
  )
  .option('--shards <number>', 'how many slices the keys are cut into, over several devices or a cluster', wholeNumber)
  .option('--storage <folder>', 'where state survives a crash (default: memory, or the cluster)')
  .option('--seed <number>', 'where random() starts from (default: 0)', wholeNumber)
  .action(run);
addClusterFlags(runCommand);
addTelemetryFlags(runCommand);

async function run(path: string, flags: Flags): Promise<void> {
  const { device: devices = [], shards, storage, seed } = flags;
  const options = { shards, storage, seed, cluster: await clusterOf(flags), ...telemetryOptionsOf(flags) };
  const { actors, grains } = await loadModule(path);
  const names = [...actors.map(({ type }) => type.name), ...grains.map(({ id }) => id)];
  if (names.length === 0)
    throw invalidArgument(
      `${path} exports only kernels, which a silo does not host. Export an actor or a grain class.`,
    );

  const { startSilo } = await import('../start-silo.js');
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
