import { hostname } from 'node:os';
import type { PortClient } from '../actors/client.js';
import type { CallOptions } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { MAX_GRAIN_KEY_BYTES, requireName } from '../grains/checks.js';
import { MAX_ENTRIES, previewOf } from '../grains/preview.js';
import type { Silo } from '../grains/types.js';
import { actorShapeOf } from '../schema/actor.js';
import type { Actor, Contract } from '../schema/actor-types.js';
import { decoderOf, encode } from '../schema/codec.js';
import type { ActorShape } from '../schema/contract.js';
import { layoutOf } from '../schema/layout.js';
import { declaredOf, mapFields, typeName, type Shape } from '../schema/shape.js';
import { STORAGE } from '../schema/storage.js';
import type { LoggedDeadLetter } from '../telemetry/dead-letters.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { SiloOptions } from './types.js';

/** All that the dashboard and the metrics read of a silo, beside its counters. Reading it runs no handler. */
export interface SiloView {
  readonly types: readonly HostedType[];
  readonly hasManualClock: boolean;
  /** Counts the actors that exist, or the grains that are active. */
  count(type: string, options: CallOptions): Promise<number>;
  /** Counts the timers that a type's actors have set. It gives nothing for a type that declares none. */
  pendingTimers(type: string, options: CallOptions): Promise<number | undefined>;
  /** Finds an actor or a grain, or gives nothing if there is none. `key` is as a person types it. */
  stateOf(type: string, key: string, options: CallOptions): Promise<ShownState | undefined>;
  /** The bytes that the pools of this silo's devices hold. */
  poolBytes(): Promise<number>;
  /** The latest dead letters, newest first. */
  deadLetters(): readonly LoggedDeadLetter[];
  silos(): readonly SiloSummary[];
}

export interface ShownState {
  /** As text, and cut short if it is long. */
  readonly state: string;
  /** The time of each timer that its type declares, which is `Infinity` if that is not set. */
  readonly timers?: readonly (readonly [name: string, atMs: number])[];
}

export interface HostedType {
  readonly name: string;
  readonly kind: 'actor' | 'grain';
  /** The type of its keys, as a user would write it. */
  readonly key: string;
}

export interface SiloSummary {
  readonly id: string;
  readonly host: string;
  readonly isSelf: boolean;
  readonly isLeaving: boolean;
  readonly devices: readonly { id: string; name: string; kind: string; memoryBytes: number }[];
  readonly shards: readonly { name: string; device: string; types: readonly string[] }[];
}

/** An actor of any type, as a query sees its timers. */
interface Timed {
  readonly timers: Readonly<Record<string, { readonly atMs: number }>>;
}

/** The view of a lone silo. It uses only public methods and the telemetry, so most of it suits a sharded silo too. */
export function viewOf(
  silo: Silo,
  { actors: hosted, clock }: SiloOptions,
  { deadLetters, grainHosts }: Telemetry,
): SiloView {
  const actors = new Map<string, Actor<Contract>>();
  const types = hosted.map((entry): HostedType => {
    if (typeof entry === 'function') return { name: entry.id, kind: 'grain', key: 'string' };
    const { name, key } = actorShapeOf(entry.type);
    actors.set(name, entry.type);
    return { name, kind: 'actor', key: typeName(key) };
  });
  const hosts = () => [...(grainHosts ?? [])];
  const { id, name, kind, memoryBytes } = silo.device.info;
  return {
    types,
    hasManualClock: clock === 'manual',
    async count(type, options) {
      const actor = actors.get(type);
      return actor ? silo.count(actor, undefined, options) : hosts().reduce((n, host) => n + host.activeCount(type), 0);
    },
    async pendingTimers(type, options) {
      const actor = actors.get(type);
      const names = actor && actorShapeOf(actor).timers;
      if (!names?.length) return undefined;
      const pendingIn = ({ timers }: Timed): number =>
        names.reduce((count, name) => count + Number(timers[name].atMs < Infinity), 0);
      return silo.sum(actor!, pendingIn, options);
    },
    async stateOf(type, key, options) {
      const actor = actors.get(type);
      if (actor) return actorState(silo, actor, key, options);
      if (!types.some(({ name }) => name === type))
        throw new GpuActorsError('UNKNOWN_ACTOR', `This silo does not host ${describe(type)}. Pick one of its types.`);
      requireName(key, `The key of a ${type}`, MAX_GRAIN_KEY_BYTES, true);
      const state = (await Promise.all(hosts().map((host) => host.stateOf(type, key)))).find(Boolean);
      return state === undefined ? undefined : { state };
    },
    poolBytes: async () => (await silo.device.pool.stats()).heldBytes,
    deadLetters: () => deadLetters?.latest() ?? [],
    silos: () => [
      {
        id: `process ${process.pid}`,
        host: hostname(),
        isSelf: true,
        isLeaving: silo.lifetime.aborted,
        devices: [{ id, name, kind, memoryBytes }],
        shards: [{ name: 'shard 0', device: id, types: types.map(({ name }) => name) }],
      },
    ],
  };
}

async function actorState(silo: Silo, actor: Actor<Contract>, text: string, options: CallOptions) {
  const shape = actorShapeOf(actor);
  const wanted = parseKey(shape, text);
  const where = isKey(wanted);
  const names = shape.timers ?? [];
  // The queries are made together, so that no call comes between them.
  const [found, ...times] = await Promise.all([
    (silo as unknown as PortClient).preview(actor, wanted, MAX_ENTRIES, options),
    ...names.map((name) => silo.min(actor, ({ timers }: Timed) => timers[name].atMs, { ...options, where })),
  ]);
  if (!found) return undefined;
  const state = found.state as Record<string, object>;
  const sizes = new Map(Object.entries(found.lengths).map(([name, length]) => [state[name], length]));
  const timers = times.map((atMs = Infinity, i) => [names[i], atMs] as const);
  return { state: previewOf(state, sizes), timers: names.length > 0 ? timers : undefined };
}

type KeyTest = (actor: { key: unknown }) => boolean;

/** Gives a query's function that picks the actor with this key. */
function isKey(wanted: unknown): KeyTest {
  if (typeof wanted !== 'object') return ({ key }) => key === wanted;
  return Object.entries(wanted!)
    .map(([name, value]): KeyTest => {
      const isField = isKey(value);
      return ({ key }) => isField({ key: (key as Record<string, unknown>)[name] });
    })
    .reduce((first, second) => (actor) => first(actor) && second(actor));
}

/** A struct is written as its fields in order, with commas between them. */
function parseKey({ name, key }: ActorShape, text: string): unknown {
  const what = `The key of a ${name}`;
  const shape = declaredOf(key);
  if (shape.kind !== 'struct') return parseKeyField(shape, text, what);
  const [parts, { leaves }] = [text.split(/, ?/), layoutOf(shape)];
  if (parts.length !== leaves.length) {
    const form = leaves.map(({ path }) => path.join('.')).join(', ');
    throw invalidArgument(`${what} is ${describe(text)}. Give its fields with commas between them: ${form}.`);
  }
  const parse = (part: Shape): unknown =>
    part.kind === 'struct' ? Object.fromEntries(mapFields(part, parse)) : parseKeyField(part, parts.shift()!, what);
  return parse(shape);
}

function parseKeyField(shape: Shape, text: string, what: string): unknown {
  if (shape.kind === 'scalar' && !/^\s*-?\d{1,20}\s*$/.test(text))
    throw invalidArgument(`${what} is ${describe(text)}. Give a whole number.`);
  const key = shape.kind !== 'scalar' ? text : STORAGE[shape.storage].kind === 'bigint' ? BigInt(text) : Number(text);
  return decoderOf(shape)(encode(shape, key, what), 0);
}
