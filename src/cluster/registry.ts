// The registry is a log of what a cluster has fixed for good: its settings, and the shard group of each type.

import { createHash } from 'node:crypto';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { shardsOf, STREAMS, timeoutSignal, type ShardGroup, type TypeKind } from '../sharding/links/network.js';
import { DurableLog } from '../sharding/store/durable-log.js';
import type { LogService } from '../sharding/store/raw-log.js';
import { decoded, encoded } from '../storage/cbor.js';
import { damaged } from '../storage/errors.js';
import type { Environment } from './environment.js';
import type { ListedType, SupportedType } from './members/supported-types.js';

const DEFAULT_SHARDS = 16;
const MAX_STREAM_SHARDS = 4;
const TIMEOUT_MS = 30_000;
const QUICK_READ_MS = 1000;

/** Named streams, which every silo can host. */
const STREAM_TYPE: ListedType = { kind: 'grain', name: STREAMS, version: 1, wanted: {}, parts: [], sending: [] };

/** What the first silo fixes for all. */
interface FixedSettings {
  readonly shards: number;
  readonly seed: number;
  readonly replicas: number;
}

/** One message of the registry. The names of the fields are part of the storage format. */
interface Entry {
  readonly charter: FixedSettings;
  /** The types that it adds, each with its shard group. */
  readonly pools: [kind: TypeKind, type: string, group: string][];
  /** Of types of actor. */
  readonly versions?: [type: string, version: number][];
  /** The names of all the servers, once each has confirmed that it syncs. */
  readonly servers?: readonly string[];
}

interface Registration extends FixedSettings {
  /** No silo has been here before. */
  readonly isFounder: boolean;
  /** The types that were given, and named streams. */
  readonly types: readonly SupportedType[];
  /** The latest that has been recorded for each type of actor. */
  readonly versions: ReadonlyMap<string, number>;
}

/**
 * Checks the servers, finds each type's shard group, and adds the types that are new. A type never changes its group,
 * since its state is there. A group's logs are made only before it is listed, so one that is lost cannot pass for empty.
 */
export async function register(
  environment: Environment,
  listed: readonly ListedType[],
  asked: Partial<FixedSettings>,
): Promise<Registration> {
  const servers = await environment.checkServers(() =>
    readEntries(openRegistry(environment, QUICK_READ_MS)).then(
      ({ entries }) => serversIn(entries),
      () => [],
    ),
  );
  const signal = timeoutSignal(environment.clock, TIMEOUT_MS);
  const logs = [new DurableLog(environment, 'registry', signal)];
  const [registry] = logs;
  try {
    const { shards = DEFAULT_SHARDS, seed = 0 } = asked;
    const replicas = await registry.create(asked.replicas);
    for (;;) {
      const { entries, end } = await readEntries(registry);
      const isFounder = entries.length === 0;
      const settings = entries[0]?.charter ?? { shards, seed, replicas };
      requireAgreement(settings, asked);
      const assigned = entries.flatMap(({ pools }) => pools);
      const known = new Map(assigned.map(([kind, name, group]) => [idOf({ kind, name }), group]));
      const before = new Set(known.values());
      const added = listed.filter((type) => !known.has(idOf(type)));
      const pools = added.map((type): Entry['pools'][0] => [type.kind, type.name, assignGroup(type, listed, known)]);
      const groupNamed = (name: string): ShardGroup => ({ name, size: settings.shards });
      const streams = { ...STREAM_TYPE, pool: { name: 'streams', size: Math.min(settings.shards, MAX_STREAM_SHARDS) } };
      const types = [...listed.map((type) => ({ ...type, pool: groupNamed(known.get(idOf(type))!) })), streams];
      const entry: Entry = { charter: settings, pools, versions: versionsOf(added), ...(servers && { servers }) };
      const versions = new Map([...entries, entry].flatMap((each) => each.versions ?? []));
      const registration = { ...settings, types, versions, isFounder };
      const hasNewServers = servers !== undefined && String(servers) !== String(serversIn(entries));
      if (added.length === 0 && !isFounder && !hasNewServers) return registration;

      const groups = [...new Set(known.values())].filter((name) => !before.has(name)).map(groupNamed);
      if (isFounder) groups.push(streams.pool);
      const fresh = groups.flatMap(shardsOf).map((shard) => new DurableLog(environment, shard, signal));
      logs.push(...fresh);
      await Promise.all(fresh.map((log) => log.create(settings.replicas)));
      if (await registry.append(end, [encoded(entry)])) return registration;
    }
  } catch (error) {
    if (error instanceof GpuActorsError) throw error;
    const cause = logs.find((log) => log.lastError)?.lastError ?? error;
    throw new GpuActorsError(
      'STORAGE_ERROR',
      `JetStream did not set the cluster up within ${TIMEOUT_MS} ms: ${(cause as Error).message}. Check that it is enabled, ` +
        'that the account may make streams, and that as many servers are up as cluster.replicas asks for.',
      { cause },
    );
  }
}

/** Records versions whose upgrade has been tried. */
export async function recordVersions(logs: LogService, types: readonly ListedType[]): Promise<void> {
  const registry = openRegistry(logs, TIMEOUT_MS);
  try {
    const { entries, end } = await readEntries(registry);
    const entry: Entry = { charter: entries[0].charter, pools: [], versions: versionsOf(types) };
    await registry.append(end, [encoded(entry)]);
  } catch {
    // The record only saves later silos a dry run.
  }
}

const openRegistry = (logs: LogService, timeoutMs: number): DurableLog =>
  new DurableLog(logs, 'registry', timeoutSignal(logs.clock, timeoutMs));

const idOf = ({ kind, name }: Pick<ListedType, 'kind' | 'name'>): string => `${kind} ${name}`;

/** The servers that last confirmed to some silo that they sync. */
const serversIn = (entries: readonly Entry[]): readonly string[] =>
  entries.findLast(({ servers }) => servers)?.servers ?? [];

const versionsOf = (types: readonly ListedType[]): [string, number][] =>
  types.flatMap(({ kind, name, version }) => (kind === 'actor' ? [[name, version]] : []));

/** Gives every entry, and the sequence that the next one will have. */
async function readEntries(registry: DurableLog): Promise<{ entries: Entry[]; end: number }> {
  const [entries, end] = [[] as Entry[], (await registry.state()).lastSeq + 1];
  for await (const [, body] of registry.readAll(1, end)) {
    if (!body) throw damaged("the cluster's registry has been purged");
    if (body !== 'fenced') entries.push(decoded<Entry>(body));
  }
  return { entries, end };
}

function requireAgreement(settings: FixedSettings, asked: Partial<FixedSettings>): void {
  for (const name of ['shards', 'seed', 'replicas'] as const) {
    if (asked[name] === undefined || asked[name] === settings[name]) continue;
    throw invalidArgument(
      `This cluster was started with ${name}: ${settings[name]}, and this silo asks for ${asked[name]}. Leave it out, or use another cluster name.`,
    );
  }
}

/** Puts a new type in a group that wants the same of a device and has only types that this silo lists, or in a new one. */
function assignGroup(type: ListedType, listed: readonly ListedType[], known: Map<string, string>): string {
  const needsOf = ({ kind, wanted }: ListedType): string => JSON.stringify([kind, wanted]);
  const ids = new Set(listed.map(idOf));
  const group =
    listed
      .flatMap((other) => (needsOf(other) === needsOf(type) && known.get(idOf(other))) || [])
      .find((each) => [...known].every(([id, its]) => its !== each || ids.has(id))) ??
    `${type.kind}s-${createHash('sha256').update(idOf(type)).digest('hex').slice(0, 8)}`;
  known.set(idOf(type), group);
  return group;
}
