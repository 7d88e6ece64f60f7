import { DiscardPolicy, JetStreamApiCodes, JetStreamApiError, StorageType } from '@nats-io/jetstream';
import type { StreamConfig, StreamInfo } from '@nats-io/jetstream';
import { sleep } from '../../base/clock.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import type { AppendFailure, RawLog } from '../../sharding/store/raw-log.js';
import { damaged } from '../../storage/errors.js';
import { asBuffer, type Nats } from './connection.js';

/** JetStream's numbers for its errors. */
const REFUSAL = {
  missing: JetStreamApiCodes.StreamNotFound,
  wrongSequence: JetStreamApiCodes.StreamWrongLastSequence,
  replicasNotSupported: 10074,
  maxBytesRequired: 10113,
};
const DEFAULT_REPLICAS = 3;
/** A stream's `max_bytes` is reserved from its account, so where one is required it starts small. */
const FIRST_MAX_BYTES = 2 << 20;
const MIN_GROWTH_BYTES = 256 << 10;
/** More than JetStream stores beside a message. */
const OVERHEAD_BYTES = 1024;
const FULL_RETRY_MS = 1000;
/** A server that is catching up says of streams that exist that they are missing, but not for this long. */
const MISSING_MS = 5000;

const isRefusal = (error: unknown, code: number): boolean => error instanceof JetStreamApiError && error.code === code;

/** A log as one JetStream stream. */
export class JetStreamLog implements RawLog {
  readonly name: string;
  readonly #nats: Nats;
  readonly #subject: string;
  /** How much may be appended before the stream's `max_bytes`, if it has one, is looked at again. */
  #roomBytes = Infinity;
  #missingSinceMs = Infinity;

  constructor(nats: Nats, name: string) {
    this.name = nats.streamName(name);
    this.#nats = nats;
    this.#subject = nats.subject(`log.${name}`);
  }

  get connectionId(): unknown {
    return this.#nats.connection.info;
  }

  /** Only a refusal shows what JetStream allows: to a client, a lone leaf node looks like one server of a cluster. */
  async create(replicas?: number): Promise<number> {
    const { streams } = this.#nats;
    const add = (config: Partial<StreamConfig>): Promise<StreamInfo> =>
      streams.add({ ...config, name: this.name }).catch((error: unknown) => {
        if (isRefusal(error, REFUSAL.maxBytesRequired) && !config.max_bytes)
          return add({ ...config, max_bytes: FIRST_MAX_BYTES, discard: DiscardPolicy.New });
        if (!isRefusal(error, REFUSAL.replicasNotSupported) || config.num_replicas === 1) throw error;
        if (replicas === undefined) return add({ ...config, num_replicas: 1 });
        throw invalidArgument(
          'This NATS server is in no cluster, and so keeps one replica. Leave cluster.replicas out.',
        );
      });
    const opening = streams.info(this.name).catch((error: unknown) => {
      if (!isRefusal(error, REFUSAL.missing)) throw error;
      return add({ subjects: [this.#subject], num_replicas: replicas ?? DEFAULT_REPLICAS, storage: StorageType.File });
    });
    return (await this.#checked(opening)).config.num_replicas;
  }

  async state(): ReturnType<RawLog['state']> {
    const { state } = await this.#info();
    return { firstSeq: state.first_seq, lastSeq: state.last_seq, hasGaps: state.num_deleted > 0 };
  }

  async append(seq: number, message: Buffer): Promise<AppendFailure | undefined> {
    try {
      const bytes = message.length + OVERHEAD_BYTES;
      const error = bytes > this.#roomBytes && (await this.#makeRoom(bytes));
      if (error) return { error, isRefused: true };
      this.#roomBytes -= bytes;
      return void (await this.#nats.jetstream.publish(this.#subject, message, { expect: { lastSequence: seq - 1 } }));
    } catch (cause) {
      const error = cause as Error;
      // That refusal ends with the sequence of the log's last message.
      if (isRefusal(error, REFUSAL.wrongSequence)) return { error, lastSeq: Number(/\d+$/.exec(error.message)?.[0]) };
      return { error, isRefused: error instanceof JetStreamApiError };
    }
  }

  async get(seq: number): Promise<Buffer | undefined> {
    const stored = await this.#checked(this.#nats.streams.getMessage(this.name, { seq }));
    return stored ? asBuffer(stored.data) : undefined;
  }

  purge(seq: number): Promise<unknown> {
    return this.#nats.streams.purge(this.name, { seq });
  }

  /**
   * Raises `max_bytes` once half of it is used, and gives an error if the message does not fit. NATS is never left to
   * refuse one for its size: replicas learn of a new limit at different moments, and would not refuse the same messages.
   */
  async #makeRoom(bytes: number): Promise<Error | undefined> {
    for (;;) {
      const { config, state } = await this.#info();
      if (config.max_bytes <= 0 || 2 * (state.bytes + bytes) <= config.max_bytes) return undefined;
      const cause = await this.#grow(config.max_bytes);
      if (state.bytes + bytes <= config.max_bytes) return undefined;
      await sleep(this.#nats.clock, FULL_RETRY_MS);
      if (cause) return new Error(`its max_bytes cannot be raised: ${cause.message}`, { cause });
    }
  }

  /** Doubles `max_bytes`, or adds what the account has left. Gives the error if nothing could be added. */
  async #grow(maxBytes: number): Promise<Error | undefined> {
    for (let added = Math.max(maxBytes, FIRST_MAX_BYTES); ; added = Math.floor(added / 2)) {
      try {
        const config = { max_bytes: maxBytes + added, discard: DiscardPolicy.New };
        return void (await this.#nats.streams.update(this.name, config));
      } catch (error) {
        if (!(error instanceof JetStreamApiError) || added <= MIN_GROWTH_BYTES) return error as Error;
      }
    }
  }

  async #info(): Promise<StreamInfo> {
    const info = await this.#checked(this.#nats.streams.info(this.name));
    this.#roomBytes = info.config.max_bytes > 0 ? (info.config.max_bytes - info.state.bytes) / 2 : Infinity;
    return info;
  }

  /** Turns the failures that no retry would mend into `GpuActorsError`s. */
  async #checked<T>(request: Promise<T>): Promise<T> {
    const sinceMs = this.#missingSinceMs;
    this.#missingSinceMs = Infinity;
    return request.catch((cause: unknown) => {
      const nowMs = this.#nats.clock.monotonicMs();
      if (isRefusal(cause, REFUSAL.missing)) this.#missingSinceMs = Math.min(this.#missingSinceMs, sinceMs, nowMs);
      if (nowMs - this.#missingSinceMs > MISSING_MS) throw damaged(`the stream ${this.name} is gone`);
      if (!this.#nats.connection.isClosed()) throw cause;
      const message = 'NATS closed the connection. Check its log and the credentials.';
      throw new GpuActorsError('CONNECTION_LOST', message, { cause });
    });
  }
}
