import { setTimeout } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import { JetStreamApiError, type StreamInfo, type StreamState } from '@nats-io/jetstream';
import { GpuActorsError } from '../../base/errors.js';
import { damaged, incompatible } from '../../storage/errors.js';
import { FORMAT_VERSION } from '../../storage/store.js';
import type { Nats } from './connection.js';
import { growStream, isRefusal, openStream, REFUSAL } from './streams.js';

/** A message is its checksum, its format, the sequence that it was written for, and its body. */
const HEADER = { checksum: 0, format: 4, seq: 8, bytes: 16 };
const NO_BUFFER: Buffer = Buffer.alloc(0);
const RETRY_MS = 100;
/** How long a new leader is given to apply what its predecessor had acknowledged. */
const CATCH_UP_MS = 5000;
const FULL_RETRY_MS = 1000;
/** More than JetStream stores beside a message. */
const OVERHEAD_BYTES = 1024;
/** An append that is refused is reported at once, and one that is unanswered after longer than an election takes. */
const TROUBLE_MS = 12_000;
const READS_AT_ONCE = 16;

/**
 * One JetStream stream, as a log with one writer at a time. Its methods outlast lost servers and elections: they try
 * until NATS gives a definite answer, or the signal fires.
 */
export class JetStreamLog {
  /** The most that a body may hold. */
  readonly bodyBytes: number;
  /** Why the last try failed, until one succeeds. */
  trouble: Error | undefined;
  readonly #nats: Nats;
  readonly #stream: string;
  readonly #subject: string;
  readonly #signal: AbortSignal;
  readonly #onTrouble: ((error: Error) => void) | undefined;
  /** The last message's memory, since collecting a new buffer for each costs more than filling it. */
  #spare = NO_BUFFER;
  /** How much may be appended before the stream's `max_bytes`, if it has one, is looked at again. */
  #roomBytes = Infinity;
  /** The last message that was appended. `greeting` is the server's, which is another after each reconnection. */
  #last: { seq: number; checksum: number; greeting: unknown } | undefined;

  constructor(nats: Nats, name: string, signal: AbortSignal, onTrouble?: (error: Error) => void) {
    this.bodyBytes = nats.payloadBytes - HEADER.bytes;
    this.#nats = nats;
    this.#stream = nats.streamName(name);
    this.#subject = nats.subject('log', name);
    this.#signal = signal;
    this.#onTrouble = onTrouble;
  }

  /** Gives how many replicas it has, which is another number if it was there already. */
  async create(replicas?: number): Promise<number> {
    const open = (): Promise<StreamInfo> => openStream(this.#nats, this.#stream, this.#subject, replicas);
    return (await this.#persist(open, true)).config.num_replicas;
  }

  async state(): Promise<StreamState> {
    return (await this.#info()).state;
  }

  /**
   * Gives whether the body is now the log's message `seq`. If not, another writer's is there, and the body is nowhere.
   * It rejects if the log has lost the messages before that place.
   */
  async append(seq: number, body: readonly Uint8Array[]): Promise<boolean> {
    const length = body.reduce((sum, piece) => sum + piece.length, HEADER.bytes);
    const buffer =
      this.#spare.length >= length ? this.#spare : Buffer.allocUnsafeSlow(2 ** Math.ceil(Math.log2(length)));
    const message = buffer.subarray(0, length);
    this.#spare = NO_BUFFER;
    body.reduce((at, piece) => (message.set(piece, at), at + piece.length), HEADER.bytes);
    message.writeUInt32LE(FORMAT_VERSION, HEADER.format);
    message.writeDoubleLE(seq, HEADER.seq);
    const checksum = crc32(message.subarray(HEADER.format));
    message.writeUInt32LE(checksum, HEADER.checksum);
    if (length + OVERHEAD_BYTES > this.#roomBytes) await this.#makeRoom(length + OVERHEAD_BYTES);
    this.#roomBytes -= length + OVERHEAD_BYTES;
    const greeting = this.#nats.connection.info;
    if (!(await this.#publish(seq, message, buffer))) return false;
    this.#last = { seq, checksum, greeting };
    this.trouble = undefined;
    return true;
  }

  async #publish(seq: number, message: Buffer, buffer: Buffer): Promise<boolean> {
    const { jetstream, connection } = this.#nats;
    for (let tries = 1, reportAtMs = performance.now() + TROUBLE_MS; ; tries++) {
      this.#signal.throwIfAborted();
      if (this.#last && (tries > 1 || connection.info !== this.#last.greeting)) await this.#requireOwn(this.#last);
      const error = await jetstream.publish(this.#subject, message, { expect: { lastSequence: seq - 1 } }).then(
        () => undefined,
        (cause: unknown) => cause as Error,
      );
      // After a second try, the first may still be waiting to be sent.
      if (!error && tries === 1) this.#spare = buffer;
      if (!error) return true;
      const isMisplaced = isRefusal(error, REFUSAL.wrongSequence);
      // That refusal ends with the sequence of the log's last message.
      if (isMisplaced && Number(/\d+$/.exec(error.message)?.[0]) < seq - 1) throw this.#lostTail(seq - 1);
      // A try that was not acknowledged may have been stored.
      this.trouble = error;
      if (performance.now() >= reportAtMs || (tries === 1 && error instanceof JetStreamApiError && !isMisplaced)) {
        reportAtMs = performance.now() + TROUBLE_MS;
        this.#onTrouble?.(error);
      }
      const stored = await this.#get(seq);
      if (stored) return message.equals(stored);
      if ((await this.state()).first_seq > seq) return false;
      await setTimeout(RETRY_MS);
    }
  }

  /** A log that lost its tail while this writer was away may since have been filled to the same length by another. */
  async #requireOwn({ seq, checksum }: { seq: number; checksum: number }): Promise<void> {
    const stored = await this.#get(seq);
    if (stored && stored.readUInt32LE(HEADER.checksum) !== checksum) throw this.#lostTail(seq);
  }

  #lostTail(seq: number): GpuActorsError {
    return new GpuActorsError(
      'STORAGE_DAMAGED',
      `NATS has lost the end of the stream ${this.#stream}, with message ${seq}, which it had acknowledged. The shard goes on from what is left, so some answered calls are undone. Check that every server has sync_interval: always, and a disk that honours it.`,
    );
  }

  /**
   * Raises `max_bytes` once half of it is used, and waits if the message does not fit. NATS is never left to refuse one
   * for its size: replicas learn of a new limit at different moments, and would not all refuse the same messages.
   */
  async #makeRoom(bytes: number): Promise<void> {
    for (let reportAtMs = 0; ; await setTimeout(FULL_RETRY_MS)) {
      const { config, state } = await this.#info();
      if (config.max_bytes <= 0 || 2 * (state.bytes + bytes) <= config.max_bytes) return;
      const refusal = await growStream(this.#nats, config);
      if (state.bytes + bytes <= config.max_bytes) return;
      if (!refusal || performance.now() < reportAtMs) continue;
      reportAtMs = performance.now() + TROUBLE_MS;
      this.#onTrouble?.(new Error(`its max_bytes cannot be raised: ${refusal.message}`, { cause: refusal }));
    }
  }

  async #info(): Promise<StreamInfo> {
    const info = await this.#persist(() => this.#nats.streams.info(this.#stream));
    const { config, state } = info;
    this.#roomBytes = config.max_bytes > 0 ? (config.max_bytes - state.bytes) / 2 : Infinity;
    return info;
  }

  /** Gives `'stray'` for a message that is not where it was written for, which does not count, and nothing for a purged one. */
  async read(seq: number): Promise<Buffer | 'stray' | undefined> {
    let message = await this.#get(seq);
    for (let shortSinceMs: number | undefined; !message;) {
      // A server that has just taken the lead may not have applied it yet.
      const state = await this.state();
      if (state.first_seq > seq) return undefined;
      shortSinceMs = state.last_seq < seq ? (shortSinceMs ?? performance.now()) : undefined;
      message = await this.#get(seq);
      if (!message && performance.now() - (shortSinceMs ?? Infinity) > CATCH_UP_MS) throw this.#lostTail(seq);
      if (!message && state.last_seq >= seq && (await this.state()).first_seq <= seq && state.num_deleted)
        throw damaged(`message ${seq} of the stream ${this.#stream} has been deleted`);
      if (!message) await setTimeout(RETRY_MS);
    }
    if (
      message.length < HEADER.bytes ||
      message.readUInt32LE(HEADER.checksum) !== crc32(message.subarray(HEADER.format))
    )
      throw damaged(`message ${seq} of the stream ${this.#stream} fails its checksum`);
    if (message.readUInt32LE(HEADER.format) > FORMAT_VERSION)
      throw incompatible(`The stream ${this.#stream} has a newer format. Use a newer release of gpu-actors.`);
    return message.readDoubleLE(HEADER.seq) === seq ? message.subarray(HEADER.bytes) : 'stray';
  }

  /** Reads the messages from `first` up to `end`, several at a time. */
  async *readAll(first: number, end: number): AsyncGenerator<[seq: number, body: Buffer | 'stray' | undefined]> {
    const reads: ReturnType<JetStreamLog['read']>[] = [];
    for (let seq = first, next = first; seq < end; seq++) {
      for (; next < end && reads.length < READS_AT_ONCE; next++) {
        reads.push(this.read(next));
        reads.at(-1)!.catch(() => {});
      }
      yield [seq, await reads.shift()];
    }
  }

  /** Lets the messages before `seq` go. One that fails only leaves them for the next. */
  purge(seq: number): void {
    this.#nats.streams.purge(this.#stream, { seq }).catch(() => {});
  }

  async #get(seq: number): Promise<Buffer | undefined> {
    const stored = await this.#persist(() => this.#nats.streams.getMessage(this.#stream, { seq }));
    const data = stored?.data;
    return data && Buffer.from(data.buffer, data.byteOffset, data.length);
  }

  async #persist<T>(request: () => Promise<T>, mayBeMissing = false): Promise<T> {
    for (let misses = 0; ; await setTimeout(RETRY_MS)) {
      this.#signal.throwIfAborted();
      try {
        const result = await request();
        this.trouble = undefined;
        return result;
      } catch (error) {
        if (error instanceof GpuActorsError) throw error;
        this.trouble = error as Error;
        // A server that is catching up says so of streams that exist.
        if (!mayBeMissing && isRefusal(error, REFUSAL.missing) && ++misses > 50)
          throw damaged(`the stream ${this.#stream} is gone`);
        if (this.#nats.connection.isClosed())
          throw new GpuActorsError(
            'CONNECTION_LOST',
            'NATS closed the connection. Check its log and the credentials.',
            { cause: error },
          );
      }
    }
  }
}
