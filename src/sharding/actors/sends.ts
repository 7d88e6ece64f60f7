import type { Sends } from '../../actors/sends.js';
import { GpuActorsError } from '../../base/errors.js';
import { KEY_OFFSET, METHOD_WORD } from '../../engine/call-record.js';
import type { ShardEndpoint } from './contracts.js';
import { fanOut, shardsOfType, type FanOut, type ShardCaller } from './fan-out.js';
import { shardOf } from './keys.js';
import type { SendsRequest } from './requests.js';

/** Splits a batch of one-way calls by shard. It comes to the number that failed on all of them. */
export function sendsFanOut({ requestSender, order }: ShardCaller, { records, endpoints }: Sends): FanOut<number> {
  const { network } = requestSender;
  const { words, view, byteLength } = records;
  const used = new Map<number, ShardEndpoint & { shards: string[] }>();
  /** Where each shard's records start, in words. */
  const starts = new Map<string, number[]>();
  for (let at = 0, endpoint; 4 * at < byteLength; at += endpoint.method.recordBytes / 4) {
    const id = words[at + METHOD_WORD];
    if (!used.has(id))
      used.set(id, { ...(endpoints[id] as ShardEndpoint), shards: shardsOfType(network, endpoints[id].method.type) });
    endpoint = used.get(id)!;
    const shard = endpoint.shards[shardOf(endpoint.hashKey(view, 4 * at + KEY_OFFSET), endpoint.shards.length)];
    if (!starts.get(shard)?.push(at)) starts.set(shard, [at]);
  }
  const sends = [...used.values()].some(({ signatureHash }) => network.sends(signatureHash));
  const now = order.now();

  function requestFor(own: readonly number[]): Pick<SendsRequest, 'words' | 'methods'> {
    const sizeAt = (at: number): number => endpoints[words[at + METHOD_WORD]].method.recordBytes / 4;
    const part = new Int32Array(own.reduce((sum, at) => sum + sizeAt(at), 0));
    const ids = new Set<number>();
    let filled = 0;
    for (const at of own) {
      ids.add(words[at + METHOD_WORD]);
      for (let from = at, end = at + sizeAt(at); from < end;) part[filled++] = words[from++];
    }
    return { words: part, methods: Array.from(ids, (id) => [id, used.get(id)!.signature]) };
  }

  return {
    holds: sends,
    async start(sendOptions) {
      const batch = order.tagFor([...starts.keys()], sends, { now });
      const requests = Array.from(starts, ([shard, own]): [string, SendsRequest] => [
        shard,
        { op: 'sends', batch, ...requestFor(own) },
      ]);
      const { values } = await fanOut<number | undefined>(requestSender, requests, sendOptions, true);
      // A silo of a release without one-way calls ignores them.
      if (values.includes(undefined))
        throw new GpuActorsError('UNSUPPORTED', 'A silo of this cluster is too old for send(). Upgrade all its silos.');
      return values.reduce<number>((sum, failed) => sum + failed!, 0);
    },
  };
}
