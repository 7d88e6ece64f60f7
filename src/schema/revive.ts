// Types and contracts are plain data, so they can be sent as they are. These check one that has been received.

import { describe } from '../base/describe.js';
import { actor } from './actor.js';
import type { Actor, Contract } from './actor-types.js';
import { checkKey } from './contract.js';
import {
  declaredOf,
  invalidSchema,
  namedEntries,
  requireNesting,
  structShape,
  type Shape,
  type StructShape,
} from './shape.js';
import { STORAGE, type Storage } from './storage.js';
import * as types from './types.js';

type Fields = Record<string, unknown>;

const fieldsOf = (data: unknown, what: string): Fields => Object.fromEntries(namedEntries(data, what));

/** A scalar may be given as its name alone, such as `f32`. */
export function reviveShape(data: unknown, depth = 1): Shape {
  requireNesting(depth);
  const given = (typeof data === 'string' ? { kind: 'scalar', storage: data } : (data ?? {})) as Fields;
  const { kind, storage, count } = given;
  if (kind === 'scalar' && typeof storage === 'string' && Object.hasOwn(STORAGE, storage)) {
    if (count === undefined) return types[storage as Storage] as Shape;
    if (storage === 'u32') return types.dense(count as number) as Shape;
  }
  if (kind === 'text') return types.text(given.maxBytes as number) as Shape;
  if (kind === 'uuid') return types.uuid as Shape;
  if (kind === 'oneOf' && Array.isArray(given.names)) return types.oneOfShape(given.names);
  if (kind === 'optional') return types.optional(reviveShape(given.of, depth + 1)) as Shape;
  if (kind === 'array') return types.array(reviveShape(given.of, depth + 1), given.length as number) as Shape;
  const [part, max] = [(name: string) => reviveShape(given[name], depth + 1) as never, given.max as number];
  if (kind === 'list') return types.list(part('of'), max) as Shape;
  if (kind === 'map') return types.map(part('key'), part('of'), max) as Shape;
  if (kind === 'set') return types.set(part('key'), max) as Shape;
  if (kind === 'struct') return types.struct(reviveFields(given.fields, depth + 1)) as Shape;
  throw invalidSchema(
    `${describe(data)} does not describe a type. Send a scalar, a text, an array or a struct, or a uuid, a oneOf, an optional, a list, a map or a set.`,
  );
}

/** The shape of an actor's state, which unlike a struct may have collections with no `max`. */
export const reviveState = (data: unknown): StructShape =>
  structShape(reviveFields((data as Fields | null | undefined)?.fields), 'state');

/** The shape of an actor's key, as an `ActorShape` has it. */
export const reviveKey = (data: unknown): Shape =>
  checkKey(reviveShape((data as Fields | null | undefined)?.kind === 'key' ? (data as Fields).of : data), 'A key');

export const reviveFields = (data: unknown, depth = 2): Record<string, Shape> =>
  Object.fromEntries(
    namedEntries(data, 'The fields of a type').map(([name, type]) => [name, reviveShape(type, depth)]),
  );

/** The type of actor whose `ActorShape` was sent. */
export function reviveActor(data: unknown): Actor<Contract> {
  const { name, key, state, messages, tables, events, timers, ttlMs, version } = fieldsOf(data, 'An actor');
  if (!Array.isArray(messages)) throw invalidSchema(`An actor's messages are ${describe(messages)}. Send a list.`);
  const struct = (shape: unknown): object => reviveFields((shape as Fields | null | undefined)?.fields);
  const messageOf = (message: unknown): [string, object] => {
    const { name, args, returns, readonly } = fieldsOf(message, 'A message');
    if (typeof name !== 'string') throw invalidSchema(`A message is named ${describe(name)}. Send text.`);
    return [name, { args: struct(args), returns: returns === undefined ? undefined : reviveShape(returns), readonly }];
  };
  const contract = {
    key: declaredOf(reviveKey(key)),
    state: struct(state),
    messages: Object.fromEntries(messages.map(messageOf)),
    tables: struct(tables),
    events: Object.fromEntries(namedEntries(events, 'Events').map(([event, shape]) => [event, struct(shape)])),
    timers,
    ttlMs,
    version,
  };
  return actor<Contract>(name as string, contract as never);
}
