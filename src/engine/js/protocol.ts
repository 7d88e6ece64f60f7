// How a kernel on the `js` device hands a turn to the host. The kernel sends signals, and the host answers each with its
// next request: to read an entry of a collection, or to apply one of the handler's effects. Values pass through the
// exchange, which is a block of the device's memory.

import type { Failure } from '../../compiler/front/failure.js';
import { splitState } from '../../schema/collections.js';
import { entryOf, layoutOf } from '../../schema/layout.js';
import type { ArrayShape, CollectionShape, Shape, StructShape } from '../../schema/shape.js';
import { bool, f64, u32, u64 } from '../../schema/types.js';
import type { MessageType } from '../message-type.js';
import type { Method, Plan, RecordType } from '../plan.js';
import { reused } from '../reuse.js';
import { unforeseenFailuresOf } from './failures.js';

export const SIGNAL = {
  /** Asks how far the exchange is from the address of the call. */
  locate: 0,
  /** Asks for the next request, as its position counted from 1, or 0 if there is none. */
  next: 1,
  commit: 2,
  /** The turn has committed, failed or stalled. The answer is the failure to report. */
  end: 3,
  /** A `load` is overwriting an actor. */
  overwrite: 4,
  /** With a method's id added: its turn's `Input` is in the exchange. It is answered as `next` is. */
  begin: 5,
};

/** The exchange starts with a failure's number, which is the dry run's at `begin` and the turn's at `end`. Values follow. */
export const VALUE_OFFSET = 8;

/** All that a turn starts from, but for its tables and the entries of its collections. */
export interface Input {
  key: unknown;
  args: Record<string, unknown>;
  /** Without its collections. */
  state: Record<string, unknown>;
  lengths: Record<string, number>;
  /** For an upgrade: the stored state, with a header for each collection. */
  old: Record<string, unknown>;
  timers: Record<string, number>;
  now: number;
  draws: bigint;
  isNew: boolean;
  wantsReply: boolean;
}

export type RequestKind =
  | ('read' | 'readOld')
  | ('resize' | 'store' | 'put' | 'delete' | 'clear')
  | ('state' | 'timer' | 'send' | 'emit' | 'draw' | 'remove' | 'reply' | 'fail');

export interface Request {
  readonly kind: RequestKind;
  /** That of its collection, timer, event or error code. */
  readonly name: string;
  /** What goes with it in the exchange, as an array of one struct. */
  readonly value: ArrayShape;
  /** For a collection: an array of one entry, with that entry's size and alignment. */
  readonly entry?: { readonly shape: ArrayShape; readonly stride: number; readonly align: number };
  readonly record?: RecordType;
  readonly failure?: Failure;
}

export interface Protocol {
  /** An array of one `Input`. */
  readonly input: ArrayShape;
  readonly requests: readonly Request[];
}

// These shapes wrap ones that may already be at the limits of a user's type, so they are not checked against those.
const structOf = (fields: object): StructShape => ({ kind: 'struct', fields: fields as StructShape['fields'] });
const oneOf = (of: Shape): ArrayShape => ({ kind: 'array', of, length: 1 });
const eachAs = (names: readonly string[], type: unknown): StructShape =>
  structOf(Object.fromEntries(names.map((name) => [name, type])));
const request = (kind: RequestKind, name = '', fields = {}): Request => ({
  kind,
  name,
  value: oneOf(structOf(fields)),
});

/** The kinds of message and event that a method posts. They are noted as its dry run is compiled. */
export const postedBy = (plan: Plan, method: Method): Set<RecordType> =>
  reused([plan, method, postedBy], () => new Set<RecordType>());

/** The method's dry run must have been compiled. */
export const protocolOf = (plan: Plan, method: Method): Protocol =>
  reused([plan, method, protocolOf], () => ({ input: inputOf(method), requests: requestsOf(plan, method) }));

export const exchangeBytesOf = ({ input, requests }: Protocol): number =>
  VALUE_OFFSET + requests.reduce((most, { value }) => Math.max(most, layoutOf(value).bytes), layoutOf(input).bytes);

function inputOf({ type, message, upgrades }: Method): ArrayShape {
  const fields: Record<keyof Input, unknown> = {
    key: type.actor.key,
    args: upgrades ? structOf({ fromVersion: f64 }) : message.args,
    state: splitState(type.actor.state).fixed,
    lengths: eachAs(type.collectionNames, u32),
    old: upgrades ? splitState(upgrades.state).inSlot : structOf({}),
    timers: eachAs(type.actor.timers ?? [], f64),
    now: f64,
    draws: u64,
    isNew: bool,
    wantsReply: bool,
  };
  return oneOf(structOf(fields));
}

function requestsOf(plan: Plan, method: Method): Request[] {
  const { type, message, upgrades, label } = method;
  const { fixed, collections } = splitState(type.actor.state);
  const changes = [
    ...collections.flatMap(([name, shape]) => editRequests(name, shape)),
    ...(type.actor.timers ?? []).map((name) => request('timer', name, { atMs: f64 })),
    request('state', '', fixed.fields),
    request('draw'),
    request('remove'),
  ];
  return [
    ...collections.map(([name, shape]) => entryRequest('read', name, shape)),
    ...(upgrades ? splitState(upgrades.state).collections : []).map(([name, shape]) =>
      entryRequest('readOld', name, shape),
    ),
    ...(message.readonly ? [] : changes),
    ...[...postedBy(plan, method)].map(postRequest),
    ...(message.returns ? [request('reply', '', { reply: message.returns })] : []),
    ...unforeseenFailuresOf(label).map((failure) => ({ ...request('fail', failure.code), failure })),
  ];
}

/** `position` is an index in a list. In a read, the kernel replaces it with the position to ask for next. */
function entryRequest(kind: RequestKind, name: string, shape: CollectionShape): Request {
  const entry = entryOf(shape);
  const { bytes: stride, align } = layoutOf(entry);
  return { ...request(kind, name, { position: u32, entry }), entry: { shape: oneOf(entry), stride, align } };
}

const editRequests = (name: string, shape: CollectionShape): Request[] =>
  shape.kind === 'list'
    ? [request('resize', name, { start: u32, from: u32, to: u32 }), entryRequest('store', name, shape)]
    : [entryRequest('put', name, shape), request('delete', name, { key: shape.key }), request('clear', name)];

function postRequest(record: RecordType): Request {
  const { name, type, args } = record;
  const values = { args: (args as ArrayShape).of };
  if (!('method' in record)) return { ...request('emit', name, values), record };
  const given = (['onReply', 'onError'] as const).map((option) => [
    option,
    ((record as MessageType)[option]?.given as ArrayShape | undefined)?.of ?? structOf({}),
  ]);
  return { ...request('send', name, { key: type.actor.key, ...values, ...Object.fromEntries(given) }), record };
}
