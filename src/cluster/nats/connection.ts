import { jetstream, jetstreamManager, type JetStreamClient, type JetStreamManager } from '@nats-io/jetstream';
import { connect, errors, type NatsConnection } from '@nats-io/transport-node';
import { sleep, systemClock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Logger } from '../../telemetry/logger.js';
import type { ClusterOptions } from '../types.js';

/** The client's own defaults give up after ten tries, and take minutes to notice a link that has gone quiet. */
const RECONNECTION = {
  maxReconnectAttempts: -1,
  reconnectTimeWait: 250,
  pingInterval: 1000,
  maxPingOut: 3,
  timeout: 3000,
};
const REQUEST_TIMEOUT_MS = 2500;
/** NATS counts a message's headers in its limit. */
const HEADROOM_BYTES = 1024;
const MAX_MESSAGE_BYTES = 512 << 10;
const FLUSH_LIMIT_MS = 1000;

export const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** A connection to NATS, and the names that one cluster has there. */
export class Nats {
  readonly clock = systemClock;
  readonly connection: NatsConnection;
  readonly streams: JetStreamManager['streams'];
  readonly jetstream: JetStreamClient;
  readonly maxMessageBytes: number;
  readonly #token: string;

  static async open({ servers, name = 'default', nats }: ClusterOptions): Promise<Nats> {
    try {
      const connection = await connect({ name: 'gpu-actors', ...RECONNECTION, ...nats, servers, noAsyncTraces: true });
      const manager = await jetstreamManager(connection, { checkAPI: false, timeout: REQUEST_TIMEOUT_MS });
      return new Nats(connection, manager, name);
    } catch (cause) {
      const problem = (cause as Error).message;
      if (cause instanceof errors.AuthorizationError)
        throw new GpuActorsError(
          'UNAUTHORIZED',
          `NATS refused this connection: ${problem}. Check the credentials in cluster.nats.`,
          { cause },
        );
      throw new GpuActorsError(
        'CONNECTION_LOST',
        `Could not connect to NATS: ${problem}. Check cluster.servers, the credentials in cluster.nats, and cluster.nats.tls if they use TLS.`,
        { cause },
      );
    }
  }

  private constructor(connection: NatsConnection, manager: JetStreamManager, name: string) {
    this.connection = connection;
    this.streams = manager.streams;
    this.jetstream = jetstream(connection, { timeout: REQUEST_TIMEOUT_MS });
    this.maxMessageBytes = Math.min(MAX_MESSAGE_BYTES, connection.info!.max_payload - HEADROOM_BYTES);
    // A name becomes one token of a subject, and part of a folder's name on a disk that may ignore case.
    this.#token = name.replace(/[^a-z0-9-]/gu, (character) => `_${character.codePointAt(0)!.toString(16)}_`);
  }

  subject(topic: string): string {
    return `gpu-actors.${this.#token}.${topic}`;
  }

  streamName(log: string): string {
    return `gpu-actors__${this.#token}__${log}`;
  }

  /** Logs what becomes of the connection, until it closes. */
  async logStatus(logger: Logger): Promise<void> {
    for await (const status of this.connection.status()) {
      if (status.type === 'disconnect') logger.warn({ server: status.server }, 'The connection to NATS is down.');
      else if (status.type === 'reconnect')
        logger.info({ server: status.server }, 'The connection to NATS is up again.');
      else if (status.type === 'error') logger.error({ err: status.error }, `NATS reports: ${status.error.message}`);
    }
  }

  /** What has been published is sent first, if a server is there to take it. */
  async close(): Promise<void> {
    await Promise.race([
      this.connection.flush().catch(() => {}),
      sleep(this.clock, FLUSH_LIMIT_MS, { keepsAlive: false }),
    ]);
    await this.connection.close();
  }
}
