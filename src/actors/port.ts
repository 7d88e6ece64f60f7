import type { CallOptions } from '../base/deadline.js';
import type { PendingCall } from '../base/pending-call.js';
import type { HostMemory } from '../device/backend.js';
import type { DeadLetter } from '../engine/dead-letters.js';
import {
  callableMethodsOf,
  requireType,
  type Method,
  type Plan,
  type RecordType,
  type TypePlan,
} from '../engine/plan.js';
import type { ActorShape } from '../schema/contract.js';
import type { BorrowedColumns, DeviceArrays } from './borrowed-columns.js';
import type { ManyCall } from './bulk-call.js';
import { endpointOf, type Endpoint } from './call-records.js';
import type { LongTextPacker } from './long-text.js';
import type { Operation } from './operations.js';
import type { SendShortcut } from './sends.js';

/**
 * How a client reaches actors: in its own engine, on shards, or on a GPU service. The client has checked all that it
 * passes in. A port runs it in the order given, and throws at once what it cannot take.
 */
export interface ActorPort {
  /** The device arrays that its calls may use as columns. */
  readonly arrays: DeviceArrays;
  readonly shortcut?: Shortcut;
  /** A port that has one calls the columns' `packLongText` before an operation runs. */
  readonly textPacker?: LongTextPacker;
  /** Throws UNKNOWN_ACTOR if it can tell that the type is not hosted. */
  layoutOf(actor: ActorShape): TypeLayout;
  /** Adds a single call to the open batch. This is the hot path, so the batch itself checks the key and arguments. */
  call(endpoint: Endpoint, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown>;
  /** Gives the open batch of single calls its place in the order, ahead of whatever comes next. */
  endBatch(): void;
  /**
   * Runs any other call, and settles `call`, whose deadline it starts if that has to wait. Unless it throws, it releases
   * `columns` once nothing uses them.
   */
  submit(operation: Operation, call: PendingCall, columns: BorrowedColumns): void;
  /** The events of the calls from now on, or those that a named consumer has not read. */
  subscribe(event: RecordType, consumer?: string, signal?: AbortSignal): AsyncIterableIterator<unknown>;
  /** Ends a named consumer, where names mean something. */
  forget?(event: RecordType, consumer: string): Promise<unknown> | undefined;
  deadLetters(consumer?: string, signal?: AbortSignal): AsyncIterableIterator<DeadLetter>;
  /** Memory that its device reads in place, if it has such a device. */
  allocateHost?(byteLength: number): HostMemory;
  /** Lets calls past slow readers of events, since such a reader may itself be waiting for the client to stop. */
  stopHolding(): void;
  /** Finishes the calls that it has. */
  stop(): Promise<void> | void;
  /** Rejects the calls that it has, so that `stop` ends soon. */
  close(): void;
}

/**
 * Runs calls that have no options at once, where no one could tell that from running them in their turn. That saves the queue, and
 * most of what a promise costs. What it does not run goes to the port as usual, as the very next thing.
 */
export interface Shortcut extends SendShortcut {
  call(endpoint: Endpoint, key: unknown, args: unknown): Promise<unknown> | undefined;
  /** Gives the result, or else may note on the call which rows it has run. */
  many(call: ManyCall): object | undefined;
}

/** Where a contract's values lie in records. `endpoints` are in the order of its messages. */
export interface TypeLayout {
  readonly type: TypePlan;
  readonly endpoints: readonly Endpoint[];
  readonly events: readonly RecordType[];
}

export const messagesOf = (plan: Plan, type: TypePlan): Method[] =>
  callableMethodsOf(plan).filter((method): method is Method => method?.type === type);

export function layoutIn(plan: Plan, actor: ActorShape): TypeLayout {
  const type = requireType(plan, actor);
  const events = plan.events.filter((event) => event.type === type);
  return { type, endpoints: messagesOf(plan, type).map(endpointOf), events };
}
