import type { SiloOptions } from '../actors/client-types.js';
import type { CoreSetting } from '../actors/core.js';
import { checkSiloOptions } from '../actors/options.js';
import { invalidArgument } from '../base/errors.js';
import { checkShardOptions, shareOf } from '../cluster/options.js';
import type { Device } from '../device/device-types.js';
import { Grains } from '../grains/hosting.js';
import type { Behaviour } from '../schema/actor.js';
import { isPreferred, requireSuitable, suits } from '../schema/wanted-device.js';
import { ActorCaller } from '../sharding/actors/actor-caller.js';
import { ActorShard } from '../sharding/actors/actor-shard.js';
import { rehearseUpgrade } from '../sharding/actors/rehearsal.js';
import { shardsOf } from '../sharding/links/network.js';
import { LocalNetwork } from '../sharding/local-network.js';
import { readValue, writeOf } from '../storage/actors/values.js';
import { incompatible } from '../storage/errors.js';
import { prefixedStore } from '../storage/prefixed-store.js';
import { SHARD_COUNT_KEY, type Store } from '../storage/store.js';
import { NO_TELEMETRY } from '../telemetry/telemetry.js';
import { openEquipment, pinned, poolBytesOf, traitsOf } from './equipment.js';
import { deadLetterReaders, ShardedSilo } from './sharded-client.js';
import { viewOf, type SiloSummary } from './view.js';

/** A silo whose actors are split over its own devices. Its grains and streams are as a lone silo's. */
export async function startOnDevices(options: SiloOptions, setting: CoreSetting): Promise<ShardedSilo> {
  const { telemetry = NO_TELEMETRY } = setting;
  const program = pinned(checkSiloOptions(options));
  const names = checkShardOptions(options);
  const grains = new Grains(options.actors, options.grains);
  const deadLetters = deadLetterReaders(telemetry);
  let [silo, folder]: [ShardedSilo?, Store?] = [];
  const { orders, devices } = await openEquipment(names, async () => (silo ? silo.drain() : folder?.close()));
  try {
    const seats = seatsFor(program.behaviours, devices);
    if (options.storage) folder = await (await import('../storage/lmdb/lmdb-store.js')).openLmdbStore(options.storage);
    const count = folder ? await storedCount(folder, options.shards, seats.length) : (options.shards ?? seats.length);
    const network = new LocalNetwork(count, program.behaviours, telemetry, (letter) => deadLetters.deadLetter(letter));
    const actors = new ActorCaller(network, folder !== undefined, orders[0]);
    const release = async (): Promise<void> => {
      await Promise.all(Array.from(network.shards.values(), (shard) => shard.close()));
      network.closed.abort();
      await folder?.close();
    };
    const cutOff = (): void => network.shards.forEach((shard) => void shard.abandon());
    silo = new ShardedSilo({ actors, grains, deadLetters, release, cutOff }, devices[0]);

    const share = shareOf(program, count);
    const { pool } = network;
    const parts = shardsOf(pool).map((name, index) => {
      const { backend } = orders[seats[index % seats.length]];
      const store = folder && prefixedStore(folder, ['shard', index]);
      return { name, network, backend, program: share, store, setting, poolOf: () => pool };
    });
    for (const { store, ...rest } of parts) if (store) await rehearseUpgrade({ ...rest, store });
    for (const each of parts) network.add(each.name, await ActorShard.open(each));
    silo.view = () => {
      const [lone] = viewOf(silo!, options.actors, telemetry).silos() as SiloSummary[];
      const types = program.behaviours.map(({ actor }) => actor.name);
      const shards = shardsOf(pool).map((name, index) => ({
        name,
        types,
        device: devices[seats[index % seats.length]].info.id,
      }));
      return { silos: () => [{ ...lone, shards, devices: devices.map(traitsOf) }], poolBytes: poolBytesOf(devices) };
    };
    // What a crash left between two shards has arrived before any new call.
    await Promise.all(Array.from(network.shards.values(), (shard) => (shard as ActorShard).delivered()));
    await grains.start({ silo, events: actors, store: folder, clock: setting.clock, telemetry });
    return silo;
  } catch (error) {
    await devices[0].close();
    throw error;
  }
}

/** The positions of the devices that suit every type, and of those, the ones that some type prefers. */
function seatsFor(behaviours: readonly Behaviour[], devices: readonly Device[]): number[] {
  let seats = [...devices.keys()];
  for (const { actor, device: wanted } of behaviours) {
    const suitable = seats.filter((seat) => suits(devices[seat].info, wanted));
    if (suitable.length === 0) requireSuitable(actor.name, wanted, devices[seats[0]].info);
    seats = suitable;
  }
  const preferred = seats.filter((seat) => behaviours.some(({ device }) => isPreferred(devices[seat].info, device)));
  return preferred.length > 0 ? preferred : seats;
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
