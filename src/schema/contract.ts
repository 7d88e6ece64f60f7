import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { splitState } from './collections.js';
import { layoutOf } from './layout.js';
import {
  defineShape,
  hasPart,
  invalidSchema,
  isCollection,
  isShape,
  isString,
  limitExceeded,
  namedEntries,
  requireNoCollection,
  requireSized,
  shapeOf,
  structShape,
  typeName,
} from './shape.js';
import type { KeyShape, ScalarShape, Shape, StructShape, TextShape } from './shape.js';
import { integerBounds } from './storage.js';

/** A contract once it has been checked, with its defaults filled in. */
export interface ActorShape {
  readonly name: string;
  readonly key: ScalarShape | TextShape | KeyShape;
  readonly state: StructShape;
  readonly messages: readonly MessageShape[];
  readonly tables: StructShape;
  readonly events: Readonly<Record<string, StructShape>>;
  readonly version: number;
  /** These two are left out of a contract that has no use for them. */
  readonly timers?: readonly string[];
  readonly ttlMs?: number;
}
export interface MessageShape {
  readonly name: string;
  readonly args: StructShape;
  readonly returns: Shape | undefined;
  readonly readonly: boolean;
}

const MESSAGE = '{ args: { amount: f64 }, returns: f64 }';

const MAX_NAME_LENGTH = 200;
const MAX_KEY_BYTES = 256;
const MAX_MESSAGES = 256;
const MAX_TIMERS = 16;
const MAX_STATE_BYTES = 64 << 20;
const MAX_MESSAGE_BYTES = 1 << 20;

export function checkContract(name: unknown, contract: unknown): ActorShape {
  if (typeof name !== 'string' || name === '' || name.length > MAX_NAME_LENGTH) {
    throw invalidSchema(
      `An actor's name must be text of 1 to ${MAX_NAME_LENGTH} characters, but is ${describe(name)}. Write actor('Name', { key, state, messages }).`,
    );
  }
  const given = knownFields(
    contract,
    ['key', 'state', 'messages', 'tables', 'events', 'timers', 'ttlMs', 'version'],
    name,
  );
  const { timers, ttlMs } = given;
  const messages = namedEntries(given.messages, `${name}.messages`, `{ add: ${MESSAGE} }`);
  if (messages.length > MAX_MESSAGES) {
    throw limitExceeded(`${name} has over ${MAX_MESSAGES} messages. Split it into several types.`);
  }
  const events = namedEntries(given.events ?? {}, `${name}.events`, '{ sold: { count: u32 } }').map(
    ([event, fields]) => [event, record(fields, `${name}.events.${event}`, MAX_MESSAGE_BYTES)] as const,
  );
  return {
    name,
    key: checkKey(given.key, `${name}.key`),
    state: checkState(given.state, `${name}.state`),
    messages: messages.map(([message, declared]) => checkMessage(message, declared, `${name}.messages.${message}`)),
    tables: checkTables(given.tables ?? {}, `${name}.tables`),
    events: Object.fromEntries(events),
    version: checkVersion(given.version ?? 1, `${name}.version`),
    ...(timers !== undefined && { timers: checkTimers(timers, given.messages as object, `${name}.timers`) }),
    ...(ttlMs !== undefined && { ttlMs: checkTtl(ttlMs, `${name}.ttlMs`) }),
  };
}

/** The name of the timer that `ttlMs` acts as. */
export const EXPIRY = 'ttlMs';

/** All the timers that an actor has, in the order in which those of one millisecond fire. */
export const timersOf = ({ timers = [], ttlMs }: ActorShape): readonly string[] =>
  ttlMs === undefined ? timers : [...timers, EXPIRY];

/** Returns an object after refusing any field that is not allowed, since a misspelt one would be ignored. */
export function knownFields<K extends string>(
  object: unknown,
  allowed: readonly K[],
  what: string,
): Partial<Record<K, unknown>> {
  for (const [field] of namedEntries(object, what, `{ ${allowed.join(', ')} }`)) {
    if (!allowed.includes(field as K)) {
      throw invalidSchema(`${what} has an unknown field ${describe(field)}. The fields are: ${allowed.join(', ')}.`);
    }
  }
  return object as Partial<Record<K, unknown>>;
}

function isKeyType(shape: Shape): boolean {
  if (shape.kind === 'scalar') return integerBounds(shape.storage) !== undefined;
  const fields = shape.kind === 'struct' ? Object.values(shape.fields) : [];
  return isString(shape) || (fields.length > 0 && fields.every(isKeyType));
}

/** The shape that a declared key is stored with. */
export function checkKey(type: unknown, what: string): ActorShape['key'] {
  const key = shapeOf(type, what);
  if (isKeyType(key)) {
    const stored =
      key.kind === 'scalar' || key.kind === 'text' ? key : defineShape({ kind: 'key', of: key as KeyShape['of'] });
    if (layoutOf(stored).bytes <= MAX_KEY_BYTES) return stored;
  }
  throw invalidSchema(
    `${what} cannot be ${typeName(key)}. Use an integer type such as u32 or u64, dense(count), uuid, oneOf, text of at most ${MAX_KEY_BYTES} bytes, or a struct of these that is no larger.`,
  );
}

function checkState(fields: unknown, what: string): StructShape {
  const state = structShape(fields, what);
  const { fixed, inSlot } = splitState(state);
  for (const [name, field] of Object.entries(fixed.fields)) {
    if (hasPart(field, isCollection))
      throw invalidSchema(`${what}.${name} holds a list, a map or a set. Make that a field of the state itself.`);
  }
  bounded(inSlot, what, MAX_STATE_BYTES);
  return state;
}

function checkMessage(name: string, declared: unknown, what: string): MessageShape {
  if (name === 'then') {
    throw invalidSchema(`${what}: a message named "then" would make references look like promises. Rename it.`);
  }
  if (typeof declared === 'function')
    throw invalidSchema(
      `${what} is a function. Declare it here as in ${MESSAGE}, and give its handler to implement().`,
    );
  const [loose] =
    namedEntries(declared, what, MESSAGE).find(([field, type]) => isShape(type) && !/^(args$|return)/.test(field)) ??
    [];
  if (loose !== undefined)
    throw invalidSchema(`${what} has an unknown field ${describe(loose)}. Arguments go in args, as in ${MESSAGE}.`);
  const { args = {}, returns, readonly = false } = knownFields(declared, ['args', 'returns', 'readonly'], what);
  if (typeof readonly !== 'boolean') {
    throw invalidSchema(`${what}.readonly must be true or false, but is ${describe(readonly)}.`);
  }
  const reply = `${what}.returns`;
  return {
    name,
    args: record(args, `${what}.args`, MAX_MESSAGE_BYTES),
    returns: returns === undefined ? undefined : bounded(shapeOf(returns, reply), reply, MAX_MESSAGE_BYTES),
    readonly,
  };
}

function checkTables(fields: unknown, what: string): StructShape {
  const tables = structShape(fields, what);
  for (const [name, table] of Object.entries(tables.fields)) {
    if (requireNoCollection(table, `${what}.${name}`).kind !== 'array')
      throw invalidSchema(`${what}.${name} must be an array, as in array(${typeName(table)}).`);
  }
  return tables;
}

function checkTimers(names: unknown, messages: object, what: string): string[] {
  if (!Array.isArray(names))
    throw invalidSchema(`${what} must be an array of names, as in ['idle'], but is ${describe(names)}.`);
  if (names.length > MAX_TIMERS)
    throw limitExceeded(`${what} has over ${MAX_TIMERS} names. Keep further times in the state, under one timer.`);
  return Array.from(names, (name: unknown, position) => {
    const refuse = (problem: string): never => {
      throw invalidSchema(`${what} has ${describe(name)}, which ${problem}. Give the timer another name.`);
    };
    if (typeof name !== 'string' || name === '') return refuse('is not a name');
    if (name === EXPIRY || name === '__proto__') return refuse('is reserved');
    if (Object.hasOwn(messages, name)) return refuse('is also the name of a message');
    return names.indexOf(name) < position ? refuse('is listed twice') : name;
  });
}

function checkTtl(ttlMs: unknown, what: string): number {
  if (typeof ttlMs === 'number' && ttlMs > 0 && ttlMs <= Number.MAX_SAFE_INTEGER) return Math.ceil(ttlMs);
  throw invalidSchema(`${what} must be milliseconds above 0, but is ${describe(ttlMs)}. Leave it out to keep actors.`);
}

function checkVersion(version: unknown, what: string): number {
  if (typeof version === 'number' && Number.isSafeInteger(version) && version >= 0) return version;
  throw invalidSchema(`${what} must be a whole number, but is ${describe(version)}.`);
}

const record = (fields: unknown, what: string, maxBytes: number): StructShape =>
  bounded(structShape(fields, what), what, maxBytes);

function bounded<S extends Shape>(shape: S, what: string, maxBytes: number): S {
  const { bytes } = layoutOf(requireSized(shape, what));
  if (bytes <= maxBytes) return shape;
  throw limitExceeded(
    `${what} takes ${bytes} bytes, and the limit is ${maxBytes}. Shorten its arrays, or spread it over more actors.`,
  );
}

const signatures = new WeakMap<ActorShape, string>();

/** A contract as text. It is the same for equal contracts, such as those of a module that is loaded twice. */
export function signatureOf(actor: ActorShape): string {
  if (!signatures.has(actor)) signatures.set(actor, JSON.stringify(actor));
  return signatures.get(actor)!;
}

export function requireEvent({ name, events }: ActorShape, event: unknown): string {
  if (typeof event === 'string' && Object.hasOwn(events, event)) return event;
  const known = Object.keys(events).join(', ') || 'none';
  throw invalidArgument(`${name} has no event ${describe(event)}. Its events are: ${known}.`);
}
