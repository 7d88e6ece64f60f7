import { DeadLetters } from '../actors/dead-letters.js';
import type { CoreSetting } from '../actors/direct/core.js';
import { openFolder } from '../actors/direct/start.js';
import { invalidArgument } from '../base/errors.js';
import { Lifecycle } from '../base/lifecycle.js';
import { checkShardOptions, shareOf } from '../cluster/options.js';
import type { Device } from '../device/device-types.js';
import { Grains } from '../grains/hosting.js';
import type { Behaviour } from '../schema/actor.js';
import { isPreferred, requireSuitable, suits } from '../schema/wanted-device.js';
import { ActorShard } from '../sharding/actors/actor-shard.js';
import { dryRunUpgrade } from '../sharding/actors/dry-run.js';
import { ShardedPort } from '../sharding/actors/port.js';
import { shardsOf } from '../sharding/links/network.js';
import { LocalNetwork } from '../sharding/local-network.js';
import { readValue, writeOf } from '../storage/cbor.js';
import { incompatible } from '../storage/errors.js';
import { prefixedStore } from '../storage/prefixed-store.js';
import { SHARD_COUNT_KEY, type Store } from '../storage/store.js';
import { NO_TELEMETRY } from '../telemetry/telemetry.js';
import { openDevices, pinned, poolBytesOf, traitsOf } from './devices.js';
import { checkSiloOptions } from './options.js';
import { ShardedSilo } from './sharded-silo.js';
import { startGrains } from './start-grains.js';
import type { SiloOptions } from './types.js';
import { viewOf, type SiloSummary } from './view.js';

/** A silo whose actors are split over its own devices. Its grains and streams are as a lone silo's. */
export async function startOnDevices(options: SiloOptions, setting: CoreSetting): Promise<ShardedSilo> {
  const { telemetry = NO_TELEMETRY } = setting;
  const program = pinned(checkSiloOptions(options));
  const names = checkShardOptions(options);
  const grains = new Grains(options.actors, options.grains, program.clock);
  const lifecycle = new Lifecycle();
  const deadLetters = lifecycle.use(new DeadLetters(telemetry));
  let silo: ShardedSilo | undefined;
  const { orders, devices } = await openDevices(names, () => silo?.drain() ?? lifecycle.close());
  try {
    const usable = usableDevices(program.behaviours, devices);
    const folder = options.storage ? lifecycle.use(await openFolder(options.storage)) : undefined;
    const count = folder ? await storedCount(folder, options.shards, usable.length) : (options.shards ?? usable.length);
    const network = new LocalNetwork(count, program.behaviours, setting, (block) => deadLetters.add(block));
    lifecycle.defer(() => network.closed.abort());
    lifecycle.defer(() => Promise.all(Array.from(network.shards.values(), (shard) => shard.stop())));
    const port = new ShardedPort(network, { deadLetters, isDurable: folder !== undefined, device: orders[0] });
    const onStopTimeout = (): void => network.shards.forEach((shard) => void shard.close());
    const { clock } = network;
    silo = new ShardedSilo(
      { port, grains, clock, telemetry, lifecycle, storage: folder, onStopTimeout },
      () => devices[0],
    );

    const share = shareOf(program, count);
    const { group: pool } = network;
    // Timers that send to other shards could otherwise keep those from ever being done with what a crash left.
    let isRecovering = true;
    const own = { ...setting, timers: { ...setting.timers, isBlocked: () => isRecovering } };
    const parts = shardsOf(pool).map((name, index) => {
      const { backend } = orders[usable[index % usable.length]];
      const store = folder && prefixedStore(folder, ['shard', index]);
      return { name, network, backend, program: share, store, setting: own, groupOf: () => pool };
    });
    for (const { store, ...rest } of parts) if (store) await dryRunUpgrade({ ...rest, store });
    for (const each of parts) network.add(each.name, await ActorShard.open(each));
    silo.view = () => {
      const [lone] = viewOf(silo!, options, telemetry).silos() as SiloSummary[];
      const types = program.behaviours.map(({ actor }) => actor.name);
      const shards = shardsOf(pool).map((name, index) => ({
        name,
        types,
        device: devices[usable[index % usable.length]].info.id,
      }));
      return { silos: () => [{ ...lone, shards, devices: devices.map(traitsOf) }], poolBytes: poolBytesOf(devices) };
    };
    // What a crash left between two shards has arrived before any new call.
    await Promise.all(Array.from(network.shards.values(), (shard) => (shard as ActorShard).delivered()));
    isRecovering = false;
    return await startGrains(silo, grains, { ...setting, store: folder });
  } catch (error) {
    await devices[0].close();
    throw error;
  }
}

/** The positions of the devices that suit every type, and of those, the ones that some type prefers. */
function usableDevices(behaviours: readonly Behaviour[], devices: readonly Device[]): number[] {
  let usable = [...devices.keys()];
  for (const { actor, device: wanted } of behaviours) {
    const suitable = usable.filter((position) => suits(devices[position].info, wanted));
    if (suitable.length === 0) requireSuitable(actor.name, wanted, devices[usable[0]].info);
    usable = suitable;
  }
  const preferred = usable.filter((position) =>
    behaviours.some(({ device }) => isPreferred(devices[position].info, device)),
  );
  return preferred.length > 0 ? preferred : usable;
}

async function storedCount(store: Store, asked: number | undefined, devices: number): Promise<number> {
  const stored = await readValue<number>(store, SHARD_COUNT_KEY);
  if (stored !== undefined && asked !== undefined && asked !== stored)
    throw invalidArgument(`The storage has ${stored} shards, and this silo asks for ${asked}. Leave \`shards\` out.`);
  if (stored !== undefined) return stored;
  if ((await store.range(['actors'], { limit: 1 })).length > 0)
    throw incompatible(
      "The storage is a lone silo's, and cannot be split into shards. Open it with `device`, or use another folder.",
    );
  await store.commit([writeOf(SHARD_COUNT_KEY, asked ?? devices)]);
  return asked ?? devices;
}
