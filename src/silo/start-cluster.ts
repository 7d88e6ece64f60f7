import { setTimeout } from 'node:timers/promises';
import { PortClient, type ClientParts } from '../actors/client.js';
import { DeadLetters } from '../actors/dead-letters.js';
import type { CoreSetting } from '../actors/direct/core.js';
import { DEFAULT_TIMEOUT_MS } from '../base/deadline.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { Lifecycle } from '../base/lifecycle.js';
import { ANY, OBJECT, requireOptions } from '../base/options.js';
import { revivedError } from '../base/plain-error.js';
import { isLasting, Landlord, type LandlordParts } from '../cluster/members/landlord.js';
import { Member } from '../cluster/members/member.js';
import { streamOffer, type Offer } from '../cluster/members/offers.js';
import { evenPlacement } from '../cluster/members/placement.js';
import { Nats } from '../cluster/nats/connection.js';
import { confirmedServers, register } from '../cluster/nats/registry.js';
import { requireSafeServers, watchServers } from '../cluster/nats/servers.js';
import { checkClusterOptions, checkShardOptions, DEFAULT_LEASE_MS, shareOf } from '../cluster/options.js';
import { rehearsePools } from '../cluster/rehearse-pools.js';
import type { ConnectOptions } from '../cluster/types.js';
import type { WorkOrder } from '../device/work-order.js';
import { GrainType } from '../grains/grain-type.js';
import { settingsOf } from '../grains/settings.js';
import type { Client } from '../grains/types.js';
import { ActorShard } from '../sharding/actors/actor-shard.js';
import { dryRunUpgrade } from '../sharding/actors/dry-run.js';
import { ShardedPort } from '../sharding/actors/port.js';
import { describeActors } from '../sharding/actors/signatures.js';
import { GrainCaller } from '../sharding/grains/grain-caller.js';
import { GRAIN_LIMITS, GrainShard } from '../sharding/grains/grain-shard.js';
import { isShardOf, shardsOf, STREAMS } from '../sharding/links/network.js';
import { StreamShard } from '../sharding/streams/stream-shard.js';
import type { Store } from '../storage/store.js';
import { checkTelemetryOptions } from '../telemetry/options.js';
import { loggerOf, NO_TELEMETRY, tracerOf } from '../telemetry/telemetry.js';
import { clusterView } from './cluster-view.js';
import { openDevices, pinned, poolBytesOf, traitsOf } from './devices.js';
import { checkSiloOptions } from './options.js';
import { ShardedSilo } from './sharded-silo.js';
import type { SiloOptions } from './types.js';
import { viewOf } from './view.js';

/** How long a newcomer listens for others once it has heard one, and how long if it has heard none. */
const LISTEN_MS = { some: 100, none: 1000 };
const LOOK_MS = 10;

async function until(isSo: () => boolean, limitMs: number): Promise<boolean> {
  for (const endMs = performance.now() + limitMs; !isSo(); await setTimeout(LOOK_MS))
    if (performance.now() > endMs) return false;
  return true;
}

/** The readers of the dead letters that the cluster's shards announce. */
function deadLettersOf(member: Member, lifecycle: Lifecycle): DeadLetters {
  const deadLetters = lifecycle.use(new DeadLetters(member.telemetry));
  member.onDeadLetter = (letter) => deadLetters.add(letter);
  return deadLetters;
}

function clientPartsOf(member: Member, grains: GrainCaller, deadLetters: DeadLetters, device?: WorkOrder): ClientParts {
  const { clock, telemetry } = member;
  return { port: new ShardedPort(member, { deadLetters, isDurable: true, device }), grains, clock, telemetry };
}

export async function connectToCluster(options: ConnectOptions): Promise<Client> {
  const cluster = checkClusterOptions(
    requireOptions<ConnectOptions>(options, 'connect()', { cluster: OBJECT, logger: ANY, openTelemetry: ANY }).cluster,
  );
  checkTelemetryOptions(options, 'connect()');
  const telemetry = { logger: loggerOf(options), tracer: await tracerOf(options) };
  const member = new Member(await Nats.open(cluster), cluster.leaseMs ?? DEFAULT_LEASE_MS, telemetry);
  if (!(await until(() => member.directory.silos.length > 0, DEFAULT_TIMEOUT_MS))) {
    await member.close();
    const name = JSON.stringify(cluster.name ?? 'default');
    throw new GpuActorsError(
      'TIMEOUT',
      `No silo of the cluster ${name} answered within ${DEFAULT_TIMEOUT_MS} ms. Start one, or check cluster.name.`,
    );
  }
  const { directory } = member;
  await until(() => directory.planner?.layout?.silos.length === directory.silos.length, LISTEN_MS.none);
  const lifecycle = new Lifecycle();
  const grains = new GrainCaller(member, () => client.eventSources);
  const client: PortClient = new PortClient({
    ...clientPartsOf(member, grains, deadLettersOf(member, lifecycle)),
    lifecycle,
  });
  lifecycle.use(member);
  return client;
}

export async function startInCluster(options: SiloOptions, setting: CoreSetting): Promise<ShardedSilo> {
  const { telemetry = NO_TELEMETRY } = setting;
  const program = pinned(checkSiloOptions(options));
  const names = checkShardOptions(options);
  const cluster = checkClusterOptions(options.cluster);
  const grainTypes = grainTypesOf(options);
  const listed = [...describeActors(program.behaviours), ...grainTypes.map(grainOffer)];
  let [silo, nats]: [ShardedSilo?, Nats?] = [];
  const { orders, devices } = await openDevices(names, async () => (silo ? silo.drain() : nats?.close()));
  try {
    nats = await Nats.open(cluster);
    const servers = await requireSafeServers(nats, cluster.sync, () => confirmedServers(nats!));
    // Where the query is denied, NATS would log each try as a violation.
    if ((cluster.sync ?? 'confirmed') === 'confirmed') watchServers(nats, telemetry.logger);
    const asked = { shards: options.shards, seed: options.seed, replicas: cluster.replicas };
    const { pools, shards, seed, versions, isFounder } = await register(nats, listed, asked, servers);
    const offers = [...listed.map((offer, i) => ({ ...offer, pool: pools[i] })), streamOffer(shards)];
    const share = shareOf({ ...program, seed }, shards);
    const groupOf = (type: string) => offers.find((offer) => offer.kind === 'actor' && offer.name === type)!.pool;
    const partsOf = (name: string, device: number, store: Store) => ({
      name,
      backend: orders[device].backend,
      program: share,
      store,
      setting,
      groupOf,
    });
    const traits = devices.map(traitsOf);
    await rehearsePools({
      nats,
      logger: telemetry.logger,
      devices: traits,
      offers,
      versions,
      rehearse: (...place) => dryRunUpgrade(partsOf(...place)),
    });
    const member = new Member(nats, cluster.leaseMs ?? DEFAULT_LEASE_MS, telemetry);
    const lifecycle = new Lifecycle();
    const deadLetters = deadLettersOf(member, lifecycle);
    lifecycle.use(member);
    const actorTypes = options.actors.flatMap((entry) => (typeof entry === 'function' ? [] : [entry.type]));

    const open: LandlordParts['open'] = (name, device, store, onFailure) => {
      const hosted = offers.filter(({ pool }) => shardsOf(pool).includes(name));
      if (hosted[0].name === STREAMS) return StreamShard.open(store, member);
      if (hosted[0].kind === 'actor')
        return ActorShard.open({ ...partsOf(name, device, store), network: member, onFailure });
      const classes = grainTypes
        .filter(({ id }) => hosted.some((offer) => offer.name === id))
        .map((type) => type.class);
      const siloWith = (grains: GrainCaller): ShardedSilo =>
        Object.assign(
          new ShardedSilo(clientPartsOf(member, grains, deadLetters, orders[device]), () => devices[device]),
          {
            stop: silo!.stop.bind(silo),
            lifetime: silo!.lifetime,
          },
        );
      return GrainShard.open({
        name,
        member,
        store,
        classes,
        actors: actorTypes,
        options: options.grains,
        siloWith,
      });
    };
    const { capacity = 1, placement = evenPlacement } = cluster;
    const landlord = new Landlord({ nats, member, devices: traits, offers, capacity, placement, open });
    lifecycle.defer(() => landlord.leave());
    const grains = new GrainCaller(member, () => silo!.eventSources);
    const parts = { ...clientPartsOf(member, grains, deadLetters, orders[0]), lifecycle };
    silo = new ShardedSilo({ ...parts, onStopTimeout: () => landlord.cutOff() }, () => devices[0]);
    silo.view = () => ({
      ...clusterView(viewOf(silo!, options.actors, telemetry), member),
      poolBytes: poolBytesOf(devices),
    });
    await join(member, landlord, isFounder);
    return silo;
  } catch (error) {
    await devices[0].close();
    throw error;
  }
}

/** Settles once the shards are where the layout has them, or after a while. It rejects if this code cannot read them. */
async function join(member: Member, landlord: Landlord, isFounder: boolean): Promise<void> {
  const { directory } = member;
  member.host(landlord);
  // One that took itself for the only silo would depose all the others, which is safe but slow.
  if (!isFounder && (await until(() => directory.silos.length > 1, LISTEN_MS.none))) await setTimeout(LISTEN_MS.some);
  landlord.start();
  const startMs = performance.now();
  const refusal = () => Object.values(landlord.failures).find(isLasting);
  const isSettled = (): boolean => {
    const layout = directory.planner?.layout;
    if (!layout?.silos.includes(member.member)) return false;
    // Grains with long calls may stay where they are for a good while.
    const mayStay = (shard: string): boolean =>
      isShardOf('grain', shard) && performance.now() - startMs > GRAIN_LIMITS.handoverMs;
    return Object.entries(layout.places).every(([shard, { silo, isUrgent }]) => {
      const owner = directory.ownerOf(shard);
      return owner !== undefined && (owner.silo === silo || (!isUrgent && mayStay(shard)));
    });
  };
  await until(() => refusal() !== undefined || isSettled(), DEFAULT_TIMEOUT_MS);
  if (refusal()) throw revivedError(refusal()!);
}

function grainTypesOf({ actors, grains }: SiloOptions): GrainType[] {
  const { idleMs } = settingsOf(grains);
  const types = actors.filter((entry) => typeof entry === 'function').map((type) => new GrainType(type, idleMs));
  const twin = types.find(({ id }, i) => types.findIndex((other) => other.id === id) < i);
  if (twin) throw invalidArgument(`Two of the grain classes have the id ${twin.id}. Give each an id of its own.`);
  return types;
}

const grainOffer = ({ id, version, device, methods }: GrainType): Omit<Offer, 'pool'> => ({
  kind: 'grain',
  name: id,
  version,
  wanted: device,
  parts: [...methods.keys()],
  sending: [],
});
