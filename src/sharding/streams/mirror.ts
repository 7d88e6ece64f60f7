import { decode, type GrainTypes } from '../../grains/encoding.js';
import type { StreamChunk } from '../../grains/streams/chunk.js';
import type { ReadableStreamLog } from '../../grains/streams/gathering.js';
import type { Cursor } from '../../log/log.js';
import { isPast, type Position } from '../../log/position.js';
import { valueOf } from '../links/envelope.js';
import { ask, tell, type Network } from '../links/network.js';
import { isUnnamed } from '../links/readers.js';
import type { Fetched, Joined, StreamReaderId, StreamRequest } from './requests.js';

export interface MirrorParts {
  readonly network: Network;
  readonly types: GrainTypes;
  readonly shard: string;
  readonly id: StreamReaderId;
  /** Makes a request of the shard, in order with the caller's publications. */
  request(request: StreamRequest): Promise<unknown>;
  onLeave(): void;
}

/** One reader's local copy of a stream on some shard. It fetches a little ahead, and reports the reader's position. */
export class Mirror implements ReadableStreamLog {
  end: Position;
  readonly cursor: Cursor;
  readonly #parts: MirrorParts;
  readonly #chunks = new Map<number, StreamChunk>();
  readonly #leaving = new AbortController();
  /** The next chunk to fetch. */
  #next: number;
  #heldBytes = 0;
  #onFetched: (() => void)[] = [];
  /** Lets fetching go on, if it has paused since it is far enough ahead. */
  #resume: (() => void) | undefined;
  #isReporting = false;
  #failure: { error: unknown } | undefined;

  /** It starts at `handled` if that is further than the stream knows, as it can be for a subscription after a crash. */
  constructor(parts: MirrorParts, joined: Joined, handled?: Position) {
    const position = handled && isPast(handled, joined.position) ? handled : joined.position;
    this.end = joined.end;
    this.cursor = { name: parts.id.cursor, label: parts.id.label, position, hasMissed: false, reader: undefined };
    this.#parts = parts;
    this.#next = position.chunk;
    this.#fetch().catch((error: unknown) => this.#fail(error));
    // The stream may be full of what was handled, and so be waiting to hear of it.
    if (position !== joined.position) this.advance(this.cursor, position);
  }

  chunk(number: number): StreamChunk | Promise<StreamChunk> {
    return this.#chunks.get(number) ?? this.#fetched(number + 1).then(() => this.#chunks.get(number)!);
  }

  advance(cursor: Cursor, position: Position): void {
    cursor.position = position;
    for (const [number, { bytes }] of this.#chunks) {
      if (number >= position.chunk) break;
      this.#chunks.delete(number);
      this.#heldBytes -= bytes;
    }
    this.#resume?.();
    if (!this.#isReporting) void this.#reportPosition();
  }

  async sync(): Promise<void> {
    this.#extendTo((await this.#parts.request({ op: 'sync', stream: this.#parts.id.stream })) as Position);
  }

  detach(): void {
    if (this.#leaving.signal.aborted) return;
    const { network, shard, id, request, onLeave } = this.#parts;
    this.#leaving.abort();
    this.#wakeAll();
    onLeave();
    const leave: StreamRequest = isUnnamed(id.cursor)
      ? { op: 'remove', ...id }
      : { op: 'leave', ...id, position: this.cursor.position };
    // It is sent twice: in order, to come before a later reader's `join`, and at once, to overtake waiting publications.
    request(leave).catch(() => {});
    tell(network, shard, leave);
  }

  /** Ends the reader as its caller stops. An unnamed one first gets what is left, which a named one gets next time. */
  async stop(): Promise<void> {
    const { reader } = this.cursor;
    if (!isUnnamed(this.#parts.id.cursor)) return reader?.close();
    await this.sync()
      .then(() => this.#fetched(this.end.chunk))
      .catch(() => {});
    this.detach();
    if (!this.#failure) this.end = { ...this.end, chunk: this.#next };
    reader?.stop();
  }

  /** Resolves once the chunks before number `end` have been fetched. */
  async #fetched(end: number): Promise<void> {
    while (this.#next < end) {
      if (this.#failure) throw this.#failure.error;
      this.#leaving.signal.throwIfAborted();
      await new Promise<void>((wake) => (this.#onFetched.push(wake), this.#resume?.()));
    }
  }

  async #fetch(): Promise<void> {
    const { network, types, shard, id } = this.#parts;
    const { signal } = this.#leaving;
    while (!signal.aborted) {
      if (this.#heldBytes >= 2 * id.bufferBytes && this.#onFetched.length === 0) {
        await new Promise<void>((resume) => (this.#resume = resume));
        continue;
      }
      const answer = await ask(network, shard, { op: 'fetch', ...id, first: this.#next }, signal);
      const fetched = answer ? valueOf<Fetched>(answer) : 'ended';
      if (signal.aborted) return;
      if (fetched === 'ended') return this.cursor.reader?.close();
      for (const chunk of fetched.chunks) {
        const items = chunk.items.flatMap(
          (list) => decode(list as Uint8Array, `The stream ${id.stream}`, types) as unknown[],
        );
        this.#chunks.set(this.#next++, { ...chunk, items });
        this.#heldBytes += chunk.bytes;
      }
      this.#extendTo(fetched.end);
      this.#wakeAll();
    }
  }

  /** Reports the latest position, one request at a time. They are unordered, to overtake publications that wait for them. */
  async #reportPosition(): Promise<void> {
    const { network, shard, id } = this.#parts;
    this.#isReporting = true;
    for (let position: Position | undefined; position !== this.cursor.position;) {
      position = this.cursor.position;
      if (!(await ask(network, shard, { op: 'advance', ...id, position }, this.#leaving.signal))) break;
    }
    this.#isReporting = false;
  }

  #extendTo(end: Position): void {
    if (isPast(end, this.end)) this.end = end;
    this.cursor.reader?.wake();
  }

  /** Moves the end past what was fetched, so that the reader gets the error when it asks for the next chunk. */
  #fail(error: unknown): void {
    this.#failure = { error };
    this.#extendTo({ ...this.end, chunk: Math.max(this.end.chunk, this.#next + 1) });
    this.#wakeAll();
  }

  #wakeAll(): void {
    for (const wake of this.#onFetched.splice(0)) wake();
    this.#resume?.();
  }
}
