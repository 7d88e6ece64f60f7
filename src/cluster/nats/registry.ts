import { createHash } from 'node:crypto';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import type { WantedDevice } from '../../schema/wanted-device.js';
import { shardsOf, type ShardGroup, type TypeKind } from '../../sharding/links/network.js';
import { decoded, writeOf } from '../../storage/actors/values.js';
import { damaged } from '../../storage/errors.js';
import { streamPool } from '../members/offers.js';
import type { Nats } from './connection.js';
import { JetStreamLog } from './log.js';

const DEFAULT_SHARDS = 16;
const PATIENCE_MS = 30_000;
const GLANCE_MS = 1000;

/** What the first silo fixes for all. */
export interface Charter {
  readonly shards: number;
  readonly seed: number;
  readonly replicas: number;
}

export interface Listed {
  readonly kind: TypeKind;
  readonly name: string;
  readonly version: number;
  readonly wanted: WantedDevice;
}

interface Entry {
  readonly charter: Charter;
  readonly pools: [kind: TypeKind, type: string, pool: string][];
  /** Of types of actor. */
  readonly versions?: [type: string, version: number][];
  /** The names of all the servers, once each has confirmed that it syncs. */
  readonly servers?: readonly string[];
}

export interface Registration extends Charter {
  /** No silo has been here before. */
  readonly isFounder: boolean;
  /** In the order of the types that were given. */
  readonly pools: readonly ShardGroup[];
  /** The latest that has been recorded for each type of actor. */
  readonly versions: ReadonlyMap<string, number>;
}

/**
 * Finds each type's pool in the cluster's registry, and adds those that are new. A type never changes its pool, since its
 * state is there. A pool's streams are made before it is listed, and never again, so one that is lost cannot pass for empty.
 */
export async function register(
  nats: Nats,
  types: readonly Listed[],
  asked: Partial<Charter>,
  servers: readonly string[] | undefined,
): Promise<Registration> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const logs = [new JetStreamLog(nats, 'registry', signal)];
  const [registry] = logs;
  const create = (pool: ShardGroup, replicas: number): Promise<number>[] =>
    shardsOf(pool).map((shard) => logs[logs.push(new JetStreamLog(nats, shard, signal)) - 1].create(replicas));
  try {
    const replicas = await registry.create(asked.replicas);
    for (;;) {
      const end = (await registry.state()).last_seq + 1;
      const entries = await readEntries(registry, end);
      const charter = entries[0]?.charter ?? {
        shards: asked.shards ?? DEFAULT_SHARDS,
        seed: asked.seed ?? 0,
        replicas,
      };
      requireAgreement(charter, asked);
      const known = new Map(
        entries.flatMap(({ pools }) => pools).map(([kind, type, pool]) => [`${kind} ${type}`, pool]),
      );
      const before = new Set(known.values());
      const added = assignPools(types, known);
      const poolNamed = (name: string): ShardGroup => ({ name, size: charter.shards });
      const pools = types.map(({ kind, name }) => poolNamed(known.get(`${kind} ${name}`)!));
      const firstVersions = versionsOf(
        types.filter((type) => added.some(([kind, name]) => kind === type.kind && name === type.name)),
      );
      const versions = new Map([...entries.flatMap((entry) => entry.versions ?? []), ...firstVersions]);
      const registration = { ...charter, pools, versions, isFounder: entries.length === 0 };
      const hasNewServers = servers !== undefined && String(servers) !== String(serversIn(entries));
      if (added.length === 0 && entries.length > 0 && !hasNewServers) return registration;

      const founded = [...new Set(known.values())].filter((name) => !before.has(name)).map(poolNamed);
      if (entries.length === 0) founded.push(streamPool(charter.shards));
      await Promise.all(founded.flatMap((pool) => create(pool, charter.replicas)));
      if (
        await registry.append(end, [
          writeOf([], { charter, pools: added, versions: firstVersions, ...(servers && { servers }) } satisfies Entry)
            .value!,
        ])
      )
        return registration;
    }
  } catch (error) {
    if (error instanceof GpuActorsError) throw error;
    const cause = logs.find((log) => log.trouble)?.trouble ?? error;
    throw new GpuActorsError(
      'STORAGE_ERROR',
      `JetStream did not set the cluster up within ${PATIENCE_MS} ms: ${(cause as Error).message}. Check that it is enabled, ` +
        'that the account may make streams, and that as many servers are up as cluster.replicas asks for.',
      { cause },
    );
  }
}

/** It only saves later silos from trying the same upgrade again, so it need not succeed. */
export async function recordVersions(nats: Nats, types: readonly Listed[]): Promise<void> {
  const registry = new JetStreamLog(nats, 'registry', AbortSignal.timeout(PATIENCE_MS));
  const record = async (): Promise<unknown> => {
    const end = (await registry.state()).last_seq + 1;
    const [{ charter }] = await readEntries(registry, end);
    return registry.append(end, [
      writeOf([], { charter, pools: [], versions: versionsOf(types) } satisfies Entry).value!,
    ]);
  };
  await record().catch(() => {});
}

/** The servers that last confirmed to some silo that they sync, or none if the registry cannot be read just now. */
export async function confirmedServers(nats: Nats): Promise<readonly string[]> {
  const registry = new JetStreamLog(nats, 'registry', AbortSignal.timeout(GLANCE_MS));
  const read = async (): Promise<Entry[]> => readEntries(registry, (await registry.state()).last_seq + 1);
  return read().then(serversIn, () => []);
}

const serversIn = (entries: readonly Entry[]): readonly string[] =>
  entries.findLast(({ servers }) => servers)?.servers ?? [];

const versionsOf = (types: readonly Listed[]): [string, number][] =>
  types.flatMap(({ kind, name, version }) => (kind === 'actor' ? [[name, version]] : []));

async function readEntries(registry: JetStreamLog, end: number): Promise<Entry[]> {
  const entries: Entry[] = [];
  for await (const [, body] of registry.readAll(1, end)) {
    if (!body) throw damaged("the cluster's registry has been purged");
    if (body !== 'stray') entries.push(decoded<Entry>(body));
  }
  return entries;
}

function requireAgreement(charter: Charter, asked: Partial<Charter>): void {
  for (const name of ['shards', 'seed', 'replicas'] as const) {
    if (asked[name] === undefined || asked[name] === charter[name]) continue;
    throw invalidArgument(
      `This cluster was started with ${name}: ${charter[name]}, and this silo asks for ${asked[name]}. Leave it out, or use another cluster name.`,
    );
  }
}

/** A new type joins a pool that wants the same of a device and has only types of this silo's, or else founds one. */
function assignPools(types: readonly Listed[], known: Map<string, string>): Entry['pools'] {
  const likenessOf = ({ kind, wanted }: Listed): string => JSON.stringify([kind, wanted]);
  const idOf = ({ kind, name }: Listed): string => `${kind} ${name}`;
  const listed = new Set(types.map(idOf));
  const isWhollyListed = (pool: string | undefined): boolean =>
    pool !== undefined && [...known].every(([id, its]) => its !== pool || listed.has(id));
  const added: Entry['pools'] = [];
  for (const type of types) {
    const id = idOf(type);
    if (known.has(id)) continue;
    const like = types.find(
      (other) => likenessOf(other) === likenessOf(type) && isWhollyListed(known.get(idOf(other))),
    );
    const pool = like
      ? known.get(idOf(like))!
      : `${type.kind}s-${createHash('sha256').update(id).digest('hex').slice(0, 8)}`;
    known.set(id, pool);
    added.push([type.kind, type.name, pool]);
  }
  return added;
}
