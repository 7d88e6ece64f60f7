import { StuckFeedWatch } from '../../actors/dropped-feeds.js';
import type { Clock } from '../../base/clock.js';
import type { CallOptions } from '../../base/deadline.js';
import { describe } from '../../base/describe.js';
import type { Lifecycle } from '../../base/lifecycle.js';
import { Log, type Cursor } from '../../log/log.js';
import type { Store } from '../../storage/store.js';
import type { Logger } from '../../telemetry/logger.js';
import type { Receipt } from '../call.js';
import { commitError } from '../checks.js';
import type { Dispatcher } from '../dispatcher.js';
import type { GrainTypes } from '../encoding.js';
import { appendChunks, type StreamChunk } from './chunk.js';
import { PublishQueue, type PublishBatch } from './publish-queue.js';
import { streamCodec } from './stored.js';

/** How much is kept for a named consumer that has no reader, before publishers wait for it. */
const RETAINED_BYTES = { memory: 64 << 20, store: 1 << 30 };
/** Bounds one commit, and with it the time for which encoding holds up the process. */
const COMMIT_BYTES = 1 << 20;

type Settle = PublishBatch['settle'];

/** What streams use of whatever hosts them: a silo's grain host, or a shard. */
export interface StreamParts {
  /** With none, even named consumers' items are kept in memory. */
  readonly store: Store | undefined;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly catalog: GrainTypes;
  readonly dispatcher: Dispatcher;
  readonly lifecycle: Pick<Lifecycle, 'isRunning' | 'requireRunning'>;
}

/** One stream's log. Publishers wait for its slowest consumer, so it drops nothing, and it makes its own commits. */
export class StreamLog extends Log<StreamChunk> {
  /** Whether the dispatcher is about to call `pump`. */
  scheduled = false;
  readonly queue: PublishQueue;
  readonly #parts: StreamParts;
  readonly #publishLabel: string;
  readonly #onIdle: () => void;
  /** A reader that holds publishers up may have been dropped, which takes a garbage collection to find. */
  #stuck: StuckFeedWatch | undefined;
  readonly #syncs: Settle[] = [];
  #isCommitting = false;

  /** `onIdle` is called when it has no consumer and nothing left to do. */
  constructor(name: string, parts: StreamParts, onIdle: () => void) {
    const codec = parts.store && streamCodec(name, parts.store, parts.catalog);
    super(`the stream ${name}`, { onLag: 'wait', maxNamed: Infinity }, codec);
    this.#parts = parts;
    this.#publishLabel = `publish() to ${describe(name)}`;
    this.#onIdle = onIdle;
    this.queue = new PublishQueue(this.#publishLabel, parts.clock, () => {
      const full = [...this.cursors].find((cursor) => this.roomOf(cursor) <= 0);
      return full ? ` The stream is full until ${full.label} reads on${full.reader ? '' : ' or is forgotten'}.` : '';
    });
  }

  /** A receipt is committed with the items. It needs `options`, so that they share their batch with no others. */
  publish(chunks: StreamChunk[], options: CallOptions | undefined, receipt?: Receipt): Promise<void> {
    const nowMs = this.#parts.clock.now();
    for (const chunk of chunks) {
      chunk.publishedMs = nowMs;
      this.#parts.dispatcher.charge(chunk.items.length);
    }
    this.onChange();
    return this.queue.add(chunks, options, receipt);
  }

  /** Settles once the changes made so far to named consumers are durable. */
  sync(): Promise<void> {
    this.onChange();
    return new Promise((resolve, reject) => this.#syncs.push((error) => (error ? reject(error) : resolve())));
  }

  /** Appends the waiting publications that there is room for, and starts a commit if one is needed. */
  pump(): void {
    this.queue.endBatch();
    this.trimCache();
    if (this.#isCommitting) return;
    let roomBytes = this.isStoring ? COMMIT_BYTES : Infinity;
    for (const cursor of this.cursors) roomBytes = Math.min(roomBytes, this.roomOf(cursor));
    const batches = this.queue.take(roomBytes);
    this.#watchReaders(roomBytes <= 0 && this.queue.size > 0);
    const chunks: StreamChunk[] = [];
    for (const batch of batches) appendChunks(chunks, batch.chunks);
    const waiting = [...batches.map(({ settle }) => settle), ...this.#syncs.splice(0)];
    this.append(chunks);
    if (this.isDirty) return void this.#commit(batches, waiting);
    for (const settle of waiting) settle();
    if (this.cursors.size === 0) this.#onIdle();
  }

  /** Lets in the publications that fit, refuses the rest, and ends the readers. */
  async stop(): Promise<void> {
    const sync = (): Promise<void> => this.sync().catch(() => {});
    for (let waiting = Infinity; this.queue.size < waiting; await sync()) waiting = this.queue.size;
    this.queue.close();
    await sync();
    // A stored consumer gets its unread items from the next silo. Any other gets them now or never.
    for (const { name, reader } of this.cursors) {
      if (this.#parts.store && name !== undefined) reader?.close();
      else reader?.stop();
    }
    await sync();
  }

  /** Refuses the waiting publications and wakes the readers, with no further commit. */
  close(): void {
    this.queue.close();
    this.#watchReaders(false);
    for (const { reader } of this.cursors) reader?.wake();
  }

  /** While the silo stops, a reader's buffer holds no publisher back: the reader may be waiting for that stop. */
  protected lagLimitOf({ reader }: Cursor): number {
    if (reader) return this.#parts.lifecycle.isRunning ? reader.bufferBytes : RETAINED_BYTES.memory;
    return this.#parts.store ? RETAINED_BYTES.store : RETAINED_BYTES.memory;
  }

  onChange(): void {
    this.#parts.dispatcher.schedule(this);
  }

  async #commit(batches: readonly PublishBatch[], waiting: readonly Settle[]): Promise<void> {
    this.#isCommitting = true;
    let failure: Error | undefined;
    try {
      const { writes, onDurable } = this.seal();
      await this.#parts.store!.commit(writes.concat(batches.flatMap(({ receipt }) => receipt?.writes() ?? [])));
      onDurable();
    } catch (error) {
      failure = commitError(this.#publishLabel, error);
      this.rollBack();
    }
    this.#isCommitting = false;
    for (const settle of waiting) settle(failure);
    // A store that is failing is tried again only if someone is waiting.
    if (!failure || this.queue.size + this.#syncs.length > 0) this.onChange();
  }

  #watchReaders(isHeldUp: boolean): void {
    const full = isHeldUp && [...this.cursors].find((cursor) => cursor.reader && this.roomOf(cursor) <= 0);
    if (!full) return this.#stuck?.set(undefined);
    this.#stuck ??= new StuckFeedWatch(this.#parts.clock, this.#parts.logger);
    this.#stuck.set(`${this.#publishLabel} is waiting for ${full.label} to read on.`);
  }
}
