import { crc32 } from 'node:zlib';
import { sleep, type Clock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Random } from '../../base/random.js';
import { damaged, incompatible } from '../../storage/errors.js';
import { FIRST_FORMAT, FORMAT_VERSION } from '../../storage/store.js';
import type { LogService, RawLog } from './raw-log.js';

/** A message is its checksum, its format, the sequence that it was written for, and its body. */
const HEADER = { checksum: 0, format: 4, seq: 8, bytes: 16 };
const NO_BUFFER: Buffer = Buffer.alloc(0);
const RETRY_MS = 100;
/** How long a new leader is given to apply what its predecessor had acknowledged. */
const CATCH_UP_MS = 5000;
/** An append that is refused is reported at once, and one that is unanswered after longer than an election takes. */
const REPORT_MS = 12_000;
const READS_AT_ONCE = 16;

/** `fenced` is a message that is not where it was written for, and does not count. A purged one is `undefined`. */
type Body = Buffer | 'fenced' | undefined;

const checksumOf = (message: Buffer): number => crc32(message.subarray(HEADER.format));

/** Adds checksums and retries to a raw log. Each method tries until it has a definite answer, or the signal fires. */
export class DurableLog {
  readonly clock: Clock;
  readonly random: Random;
  readonly maxBodyBytes: number;
  /** Why the last try failed, until one succeeds. */
  lastError: Error | undefined;
  readonly #raw: RawLog;
  readonly #signal: AbortSignal;
  readonly #onBlocked: ((error: Error) => void) | undefined;
  /** The last message's memory, since collecting a new buffer for each costs more than filling it. */
  #spare = NO_BUFFER;
  #lastAppend: { seq: number; checksum: number; connectionId: unknown } | undefined;

  /** `onBlocked` is told, now and then, why an append is still waiting. */
  constructor(service: LogService, name: string, signal: AbortSignal, onBlocked?: (error: Error) => void) {
    this.clock = service.clock;
    this.random = service.random;
    this.maxBodyBytes = service.maxMessageBytes - HEADER.bytes;
    this.#raw = service.log(name);
    this.#signal = signal;
    this.#onBlocked = onBlocked;
  }

  create(replicas?: number): Promise<number> {
    return this.#retry(() => this.#raw.create(replicas));
  }

  state(): ReturnType<RawLog['state']> {
    return this.#retry(() => this.#raw.state());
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
    message.writeUInt32LE(FIRST_FORMAT, HEADER.format);
    message.writeDoubleLE(seq, HEADER.seq);
    const checksum = checksumOf(message);
    message.writeUInt32LE(checksum, HEADER.checksum);
    const { connectionId } = this.#raw;
    if (!(await this.#store(seq, message, buffer))) return false;
    this.#lastAppend = { seq, checksum, connectionId };
    this.lastError = undefined;
    return true;
  }

  async #store(seq: number, message: Buffer, buffer: Buffer): Promise<boolean> {
    const [clock, last] = [this.clock, this.#lastAppend];
    for (let tries = 1, reportAtMs = clock.monotonicMs() + REPORT_MS; ; tries++) {
      this.#signal.throwIfAborted();
      if (last && (tries > 1 || this.#raw.connectionId !== last.connectionId)) await this.#requireOwn(last);
      const failure = await this.#raw.append(seq, message);
      // After a second try, the first may still be waiting to be sent.
      if (!failure && tries === 1) this.#spare = buffer;
      if (!failure) return true;
      if ((failure.lastSeq ?? seq) < seq - 1) throw this.#lostTail(seq - 1);
      this.lastError = failure.error;
      if (clock.monotonicMs() >= reportAtMs || (tries === 1 && failure.isRefused)) {
        reportAtMs = clock.monotonicMs() + REPORT_MS;
        this.#onBlocked?.(failure.error);
      }
      // A try that was not acknowledged may have been stored.
      const stored = await this.#get(seq);
      if (stored) return message.equals(stored);
      if ((await this.state()).firstSeq > seq) return false;
      await sleep(clock, RETRY_MS);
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
      `NATS has lost the end of the stream ${this.#raw.name}, with message ${seq}, which it had acknowledged. The shard goes on from what is left, so some answered calls are undone. Check that every server has sync_interval: always, and a disk that honours it.`,
    );
  }

  async read(seq: number): Promise<Body> {
    const { name } = this.#raw;
    let message = await this.#get(seq);
    for (let shortSinceMs = Infinity; !message;) {
      // A server that has just taken the lead may not have applied it yet.
      const { firstSeq, lastSeq, hasGaps } = await this.state();
      if (firstSeq > seq) return undefined;
      shortSinceMs = lastSeq < seq ? Math.min(shortSinceMs, this.clock.monotonicMs()) : Infinity;
      if ((message = await this.#get(seq))) break;
      if (this.clock.monotonicMs() - shortSinceMs > CATCH_UP_MS) throw this.#lostTail(seq);
      if (lastSeq >= seq && hasGaps && (await this.state()).firstSeq <= seq)
        throw damaged(`message ${seq} of the stream ${name} has been deleted`);
      await sleep(this.clock, RETRY_MS);
    }
    if (message.length < HEADER.bytes || message.readUInt32LE(HEADER.checksum) !== checksumOf(message))
      throw damaged(`message ${seq} of the stream ${name} fails its checksum`);
    if (message.readUInt32LE(HEADER.format) > FORMAT_VERSION)
      throw incompatible(`The stream ${name} has a newer format. Use a newer release of gpu-actors.`);
    return message.readDoubleLE(HEADER.seq) === seq ? message.subarray(HEADER.bytes) : 'fenced';
  }

  /** Reads the messages from `first` up to `end`, several at a time. */
  async *readAll(first: number, end: number): AsyncGenerator<[seq: number, body: Body]> {
    const reads: Promise<Body>[] = [];
    for (let seq = first, next = first; seq < end; seq++) {
      for (; next < end && reads.length < READS_AT_ONCE; next++) {
        reads.push(this.read(next));
        reads.at(-1)!.catch(() => {});
      }
      yield [seq, await reads.shift()];
    }
  }

  /** Deletes the messages before `seq`, in the background. A purge that fails only leaves them for the next. */
  purge(seq: number): void {
    this.#raw.purge(seq).catch(() => {});
  }

  #get(seq: number): Promise<Buffer | undefined> {
    return this.#retry(() => this.#raw.get(seq));
  }

  async #retry<T>(request: () => Promise<T>): Promise<T> {
    for (; ; await sleep(this.clock, RETRY_MS)) {
      this.#signal.throwIfAborted();
      try {
        const result = await request();
        this.lastError = undefined;
        return result;
      } catch (error) {
        if (error instanceof GpuActorsError) throw error;
        this.lastError = error as Error;
      }
    }
  }
}
