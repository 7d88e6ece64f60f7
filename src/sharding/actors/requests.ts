// What a shard of actors can be asked, and what it answers.

import type { EventColumns } from '../../actors/event-feed.js';
import type { Query } from '../../actors/queries.js';
import type { GpuActorsError } from '../../base/errors.js';
import { plainError, revivedError, type PlainError } from '../../base/plain-error.js';
import type { Portable } from '../../compiler/source/portable/form.js';
import type { BulkCall, RowFailure } from '../../engine/engine.js';
import type { Behaviour } from '../../schema/actor.js';
import type { TypedArray } from '../../schema/storage.js';
import type { NumberedBlock } from '../../storage/actors/stored-dead-letters.js';
import type { EventsPosition } from '../../storage/actors/stored-events.js';
import type { Signature } from './signatures.js';

/** Starts the name of a batch with an idempotency key. It is longer than any such key. */
export const KEYED_BATCH = '~'.repeat(257);

/** Goes with all of a batch's requests, and with all the messages that those cause. */
export interface BatchTag {
  readonly name: string;
  readonly now: number;
  /** Its caller, and how far that one's requests to each shard had got. Its messages wait at a shard until those have run. */
  readonly caller: string;
  readonly after: Record<string, number>;
}

interface Turns {
  readonly batch: BatchTag;
  readonly idempotencyKey?: string;
}

export interface CallsRequest extends Turns {
  readonly op: 'calls';
  /** Call records, and what the methods' ids in them stand for. */
  readonly words: Int32Array;
  /** Calls that cannot send may be from several batches. This has where each starts, and its time. */
  readonly times: readonly [first: number, now: number][];
  readonly methods: readonly (readonly [id: number, signature: Signature, recordWords: number])[];
}

/** One-way calls. Its value is the number that failed. */
export interface SendsRequest extends Turns {
  readonly op: 'sends';
  readonly words: Int32Array;
  readonly methods: readonly [id: number, signature: Signature][];
}

export interface CallsValue {
  /** The replies of the calls that ran and did not fail, end to end. */
  readonly replies: Int32Array;
  readonly failures: Failures;
}

/** A single call with an idempotency key. */
export interface CallRequest extends Turns {
  readonly op: 'call';
  readonly signature: Signature;
  readonly key: unknown;
  readonly args: unknown;
}

export interface ManyRequest extends Turns, Pick<BulkCall, 'collections'> {
  readonly op: 'many';
  readonly signature: Signature;
  /** With an idempotency key, a digest of the whole call, of which this is one shard's part. */
  readonly digest?: string;
  readonly rows: number;
  readonly keys: TypedArray;
  readonly args: readonly { readonly parts: readonly TypedArray[]; readonly perRow: boolean }[];
}

export interface AllRequest extends Turns {
  readonly op: 'all';
  readonly signature: Signature;
  readonly args: unknown;
}

/** Reserves an idempotency key for one call, at the key's home shard. It is refused if another call has the key. */
export interface ClaimRequest {
  readonly op: 'claim';
  readonly idempotencyKey: string;
  readonly label: string;
  /** What tells the call from any other. */
  readonly call: string;
}

export interface RowsValue {
  /** Only `all` has them. */
  readonly keys?: TypedArray;
  readonly replies: readonly TypedArray[];
  readonly failures: Failures;
  readonly failedSends: number;
}

export interface QueryRequest extends Pick<Query, 'kind' | 'label' | 'limit' | 'after'> {
  readonly op: 'query';
  readonly signature: Signature;
  readonly fields: readonly string[];
  readonly code: Portable;
}

export interface PeekRequest {
  readonly op: 'query';
  readonly kind: 'peek';
  readonly signature: Signature;
  readonly key: unknown;
  readonly maxEntries?: number;
}

/** A write to tables. It goes to its type's first shard, which passes it on. So all shards take all callers' writes in one order. */
export type TablesRequest = TableChange & { readonly batch: BatchTag };

export type TableChange = { readonly signature: Signature } & (
  | { readonly op: 'setTables'; readonly tables: object }
  | { readonly op: 'patchTable'; readonly name: unknown; readonly rows: unknown; readonly values: unknown }
);

/** New handlers. It holds functions, and so never leaves its process. */
export interface ReplaceRequest {
  readonly op: 'replace';
  readonly behaviour: Behaviour;
}

/** Moves a manual clock on, for a while. Its value is whether the shard has reached the time. */
export interface AdvanceRequest extends Turns {
  readonly op: 'advance';
  readonly toMs: number;
}

/** Stands for the dead letters, in the place of an event's signature. */
export const DEAD_LETTERS: Signature = 'dead letters';

export interface ConsumerRequest {
  readonly op: 'listen' | 'forget' | 'read' | 'acknowledge';
  readonly signature: Signature;
  readonly consumer: string;
  /** Of two readers with one consumer's name, the one that started later has it. */
  readonly token?: string;
  /** For `read`: how far the consumer has got, and whether to wait a while for more. */
  readonly after?: EventsPosition;
  readonly waits?: boolean;
  /** For `acknowledge`: the number of the dead letter that the consumer expects next. */
  readonly read?: number;
}

/** The answer to `read`. `ended`: the consumer has been forgotten, or taken over. Nothing: there is no more yet. */
export type LogStep<T> = (T & { readonly end: EventsPosition }) | 'ended' | undefined;
export type EventStep = { readonly events: EventColumns };
/** `read` is the number of the dead letter that the consumer expects next. */
export type DeadLetterStep = { readonly block: NumberedBlock; readonly read: number };

/**
 * Messages from one shard to another, as records with a table of their tags. Or else it passes on a write to tables, and
 * has none. It is stored, so its fields' names are those of the storage format.
 */
export interface MessageBatch {
  readonly op: 'mail';
  readonly batch: BatchTag;
  /** How much longer the batch's caller would wait, when this was made. */
  readonly leftMs: number;
  /** How many rounds, and how many hops between shards, came before these messages. */
  readonly rounds: number;
  readonly crossings: number;
  /** The messages that the records' tags stand for, the size of a record, and the records. */
  readonly subjects: readonly Signature[];
  readonly stride: number;
  readonly letters: Uint8Array;
  /** For each tag that is used, a `Description` of its messages as JSON. Those of format 1 have none, and no sender. */
  readonly descriptions?: readonly string[];
  readonly write?: TableChange;
}

export type ActorRequest =
  | CallsRequest
  | SendsRequest
  | CallRequest
  | ManyRequest
  | AllRequest
  | ClaimRequest
  | QueryRequest
  | PeekRequest
  | TablesRequest
  | ReplaceRequest
  | AdvanceRequest
  | ConsumerRequest
  | { readonly op: 'skip' };

/** Each error once, with its rows, since a million may fail in the same way. */
export type Failures = readonly { readonly error: PlainError; readonly rows: Uint32Array }[];

export function packFailures(failures: readonly RowFailure[]): Failures {
  const groups = new Map<string, { error: GpuActorsError; rows: number[] }>();
  for (const { index, error } of failures)
    if (!groups.get(error.message)?.rows.push(index)) groups.set(error.message, { error, rows: [index] });
  return Array.from(groups.values(), ({ error, rows }) => ({ error: plainError(error), rows: Uint32Array.from(rows) }));
}

export const unpackFailures = (failures: Failures, indexOf: (row: number) => number): RowFailure[] =>
  failures.flatMap(({ error: plain, rows }) => {
    const error = revivedError(plain);
    return Array.from(rows, (row) => ({ index: indexOf(row), error }));
  });
