// Wires a cluster's member together: a client, or a silo with its devices and shards.

import { PortClient, type ClientParts } from '../actors/client.js';
import { DeadLetters } from '../actors/dead-letters.js';
import type { CoreSetting } from '../actors/direct/core.js';
import { Lifecycle } from '../base/lifecycle.js';
import { ANY, OBJECT, requireOptions } from '../base/options.js';
import type { Environment } from '../cluster/environment.js';
import { joinAsClient, joinAsSilo } from '../cluster/members/join.js';
import { Member } from '../cluster/members/member.js';
import { ShardManager, type ShardManagerParts } from '../cluster/members/shard-manager.js';
import { describeGrain } from '../cluster/members/supported-types.js';
import { Nats } from '../cluster/nats/connection.js';
import { natsEnvironment } from '../cluster/nats/environment.js';
import { checkClusterOptions, checkShardOptions, shareOf } from '../cluster/options.js';
import { register } from '../cluster/registry.js';
import type { ClusterOptions, ConnectOptions } from '../cluster/types.js';
import { dryRunUpgrades } from '../cluster/upgrades.js';
import type { WorkOrder } from '../device/work-order.js';
import { reused } from '../engine/reuse.js';
import { grainTypesOf } from '../grains/grain-type.js';
import { settingsOf } from '../grains/settings.js';
import type { Client } from '../grains/types.js';
import { ActorShard } from '../sharding/actors/actor-shard.js';
import { dryRunUpgrade } from '../sharding/actors/dry-run.js';
import { ShardedPort } from '../sharding/actors/port.js';
import { describeActors } from '../sharding/actors/signatures.js';
import { GrainCaller } from '../sharding/grains/grain-caller.js';
import { GrainShard } from '../sharding/grains/grain-shard.js';
import { shardsOf, STREAMS } from '../sharding/links/network.js';
import { StreamShard } from '../sharding/streams/stream-shard.js';
import type { Store } from '../storage/store.js';
import type { Logger } from '../telemetry/logger.js';
import { checkTelemetryOptions } from '../telemetry/options.js';
import { loggerOf, NO_TELEMETRY, tracerOf } from '../telemetry/telemetry.js';
import { clusterView } from './cluster-view.js';
import { openDevices, pinned, poolBytesOf, traitsOf } from './devices.js';
import { checkSiloOptions } from './options.js';
import { ShardedSilo } from './sharded-silo.js';
import type { SiloOptions } from './types.js';
import { viewOf } from './view.js';

const IN_STREAMS = "A cluster's state is in NATS. Stop its silos, and back up all its streams.";

const openNats = async (cluster: ClusterOptions, logger: Logger): Promise<Environment> =>
  natsEnvironment(await Nats.open(cluster), logger, cluster.sync);

/** Makes a member, with the readers of the dead letters that shards announce. The lifecycle owns both. */
function newMember(lifecycle: Lifecycle, ...parts: ConstructorParameters<typeof Member>): [Member, DeadLetters] {
  const member = new Member(...parts);
  const deadLetters = lifecycle.use(new DeadLetters(member.telemetry));
  member.onDeadLetter = (letter) => deadLetters.addOne(letter);
  return [lifecycle.use(member), deadLetters];
}

function clientPartsOf(member: Member, grains: GrainCaller, deadLetters: DeadLetters, device?: WorkOrder): ClientParts {
  const { clock, telemetry } = member;
  return {
    port: new ShardedPort(member, { deadLetters, isDurable: true, device }),
    grains,
    clock,
    telemetry,
    storage: IN_STREAMS,
  };
}

export async function connectToCluster(options: ConnectOptions, openEnvironment = openNats): Promise<Client> {
  const cluster = checkClusterOptions(
    requireOptions<ConnectOptions>(options, 'connect()', { cluster: OBJECT, logger: ANY, openTelemetry: ANY }).cluster,
  );
  checkTelemetryOptions(options, 'connect()');
  const telemetry = { logger: loggerOf(options), tracer: await tracerOf(options) };
  const lifecycle = new Lifecycle();
  const environment = lifecycle.use(await openEnvironment(cluster, telemetry.logger));
  const [member, deadLetters] = newMember(lifecycle, environment, telemetry, cluster.leaseMs);
  await lifecycle.closeOnError(() => joinAsClient(member, cluster.name));
  const grains = new GrainCaller(member, () => client.eventSources);
  const client: PortClient = new PortClient({ ...clientPartsOf(member, grains, deadLetters), lifecycle });
  return client;
}

/** Silos that are given the same `program` share its compiled kernels. */
export async function startInCluster(
  options: SiloOptions,
  given: CoreSetting,
  { openEnvironment = openNats, program = pinned(checkSiloOptions(options)) } = {},
): Promise<ShardedSilo> {
  const { telemetry = NO_TELEMETRY } = given;
  const { logger } = telemetry;
  const names = checkShardOptions(options);
  const cluster = checkClusterOptions(options.cluster);
  const grainClasses = options.actors.filter((entry) => typeof entry === 'function');
  const grainTypes = [...grainTypesOf(grainClasses, settingsOf(options.grains).idleMs).values()];
  const listed = [...describeActors(program.behaviours), ...grainTypes.map(describeGrain)];
  const lifecycle = new Lifecycle();
  let silo: ShardedSilo | undefined;
  const { orders, devices } = await openDevices(names, () => silo?.drain() ?? lifecycle.close());
  try {
    const environment = lifecycle.use(await openEnvironment(cluster, logger));
    const asked = { shards: options.shards, seed: options.seed, replicas: cluster.replicas };
    const { types, shards, seed, versions, isFounder } = await register(environment, listed, asked);
    const common = {
      program: reused([program, shards, seed], () => shareOf({ ...program, seed }, shards)),
      setting: { ...given, clock: environment.clock, random: environment.random },
      groupOf: (name: string) => types.find((type) => type.kind === 'actor' && type.name === name)!.pool,
    };
    const partsOf = (name: string, i: number, store: Store) => ({ ...common, name, backend: orders[i].backend, store });
    const traits = devices.map(traitsOf);
    const dryRun = (...place: Parameters<typeof partsOf>) => dryRunUpgrade(partsOf(...place));
    await dryRunUpgrades({ logs: environment, logger, devices: traits, types, versions, dryRun });

    const [member, deadLetters] = newMember(lifecycle, environment, telemetry, cluster.leaseMs);
    const open: ShardManagerParts['open'] = (name, device, store, onFailure) => {
      const hosted = types.filter(({ pool }) => shardsOf(pool).includes(name));
      if (hosted[0].name === STREAMS) return StreamShard.open(store, member);
      if (hosted[0].kind === 'actor')
        return ActorShard.open({ ...partsOf(name, device, store), network: member, onFailure });
      const classes = grainTypes.filter(({ id }) => hosted.some((type) => type.name === id)).map((type) => type.class);
      const actors = options.actors.flatMap((entry) => (typeof entry === 'function' ? [] : [entry.type]));
      const siloWith = (grains: GrainCaller): ShardedSilo => {
        const own = new ShardedSilo(clientPartsOf(member, grains, deadLetters, orders[device]), () => devices[device]);
        return Object.assign(own, { stop: silo!.stop.bind(silo), lifetime: silo!.lifetime });
      };
      const grains = { classes, actors, options: options.grains, clockKind: options.clock };
      return GrainShard.open({ ...grains, name, member, store, siloWith });
    };
    const isManual = program.clock === 'manual';
    const manager = new ShardManager({ environment, member, devices: traits, types, isManual, cluster, open });
    lifecycle.defer(() => manager.stop());
    const grains = new GrainCaller(member, () => silo!.eventSources);
    const parts = { ...clientPartsOf(member, grains, deadLetters, orders[0]), lifecycle };
    silo = new ShardedSilo({ ...parts, onStopTimeout: () => manager.close() }, () => devices[0]);
    silo.view = () => ({
      ...clusterView(viewOf(silo!, options, telemetry), member),
      poolBytes: poolBytesOf(devices),
    });
    await joinAsSilo(member, manager, isFounder);
    return silo;
  } catch (error) {
    await devices[0].close();
    throw error;
  }
}
