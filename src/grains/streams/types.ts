import type { CallOptions } from '../../base/deadline.js';
import type { Contract } from '../../schema/actor-types.js';
import type { Column, Columns } from '../../schema/types.js';
import type { Owned } from '../../schema/value-types.js';

export type PublishOptions = Pick<CallOptions, 'signal' | 'timeoutMs'>;

export interface ReadOptions {
  /** Names a position that outlasts this reader and, with `storage`, the process. */
  consumer?: string;
  /** Ends the reading. */
  signal?: AbortSignal;
  /** How far this reader may fall behind before publishers wait. The default is 4 MiB. An actor's events ignore it. */
  bufferBytes?: number;
}

export interface GatherOptions extends ReadOptions {
  /** The most items in one step. */
  maxItems: number;
  /** How long after its first item was published a step that is not full is given. */
  waitMs: number;
  /** Ends the reading, once the items that were published before it fired have been given. */
  drain?: AbortSignal;
  /** Gives the stream's own items, which other readers share, and so must not be changed. That saves a copy. */
  borrow?: boolean;
  /** Keeps it open when its grain deactivates, so that the grain can finish the step in hand. It must then end it. */
  keepOpen?: boolean;
}

export interface Gathered<T> {
  items: T[];
  /** How long ago the first of them was published. */
  waitedMs: number;
}

export interface Subscription extends AsyncDisposable {
  /** Settles when the subscription ends. It rejects if the handler throws, which ends it. */
  readonly done: Promise<void>;
  /** Ends it, once the handler has finished the item that it has. */
  close(): Promise<void>;
}

/** Each reader gets a copy of every item that is published after it starts, in order. */
export interface StreamSource<T> extends AsyncIterable<T> {
  /** An item counts as read when the next is asked for. */
  items(options?: ReadOptions): AsyncIterableIterator<T>;
  /** As `items`, but each step gives those that have gathered since the last. */
  batches(options?: ReadOptions): AsyncIterableIterator<T[]>;
  /** Calls the handler with one item at a time, and awaits it. */
  subscribe(handler: (item: T) => unknown, options?: ReadOptions): Subscription;
  /** Ends a named consumer, and drops the items that were kept only for it. */
  forget(consumer: string): Promise<void>;
}

export interface Stream<T> extends StreamSource<T> {
  readonly name: string;
  /** Settles once the stream holds the item, durably if a named consumer needs it. It waits for readers that are behind. */
  publish(item: T, options?: PublishOptions): Promise<void>;
  /** Publishes all the items or none. */
  publishAll(items: Iterable<T>, options?: PublishOptions): Promise<void>;
  /** As `batches`, but each step is bounded by its size and by how long its items have waited. */
  gather(options: GatherOptions): AsyncIterableIterator<Gathered<T>>;
}

export interface EventBatch<C extends Contract, E extends keyof C['events']> {
  keys: Owned<Column<C['key']>>;
  values: Owned<Columns<C['events'][E]>>;
}
