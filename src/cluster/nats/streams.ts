// Making a log's stream, and keeping room in it.

import {
  DiscardPolicy,
  JetStreamApiCodes,
  JetStreamApiError,
  StorageType,
  type StreamConfig,
  type StreamInfo,
} from '@nats-io/jetstream';
import { invalidArgument } from '../../base/errors.js';
import type { Nats } from './connection.js';

/** JetStream's numbers for its errors. */
export const REFUSAL = {
  missing: JetStreamApiCodes.StreamNotFound,
  wrongSequence: JetStreamApiCodes.StreamWrongLastSequence,
  replicasNotSupported: 10074,
  maxBytesRequired: 10113,
};
const DEFAULT_REPLICAS = 3;
/** A stream's `max_bytes` is reserved from its account, so where one is required it starts small. */
const FIRST_MAX_BYTES = 2 << 20;
const MIN_GROWTH_BYTES = 256 << 10;

export const isRefusal = (error: unknown, code: number): error is JetStreamApiError =>
  error instanceof JetStreamApiError && error.code === code;

/**
 * Gives the stream, and makes it if it is missing. Only a refusal shows what JetStream allows: to a client, a lone leaf
 * node looks like one server of a cluster.
 */
export async function openStream(
  { streams }: Nats,
  name: string,
  subject: string,
  replicas: number | undefined,
): Promise<StreamInfo> {
  const add = (config: Partial<StreamConfig>): Promise<StreamInfo> =>
    streams.add({ ...config, name }).catch((error: unknown) => {
      if (isRefusal(error, REFUSAL.maxBytesRequired) && !config.max_bytes)
        return add({ ...config, max_bytes: FIRST_MAX_BYTES, discard: DiscardPolicy.New });
      if (!isRefusal(error, REFUSAL.replicasNotSupported) || config.num_replicas === 1) throw error;
      if (replicas === undefined) return add({ ...config, num_replicas: 1 });
      throw invalidArgument('This NATS server is in no cluster, and so keeps one replica. Leave cluster.replicas out.');
    });
  return streams.info(name).catch((error: unknown) => {
    if (!isRefusal(error, REFUSAL.missing)) throw error;
    return add({ subjects: [subject], num_replicas: replicas ?? DEFAULT_REPLICAS, storage: StorageType.File });
  });
}

/** Doubles a stream's `max_bytes`, or adds what its account has left. Gives the error if nothing could be added. */
export async function growStream({ streams }: Nats, { name, max_bytes }: StreamConfig): Promise<Error | undefined> {
  for (let added = Math.max(max_bytes, FIRST_MAX_BYTES); ; added = Math.floor(added / 2)) {
    try {
      return void (await streams.update(name, { max_bytes: max_bytes + added, discard: DiscardPolicy.New }));
    } catch (error) {
      if (!(error instanceof JetStreamApiError) || added <= MIN_GROWTH_BYTES) return error as Error;
    }
  }
}
