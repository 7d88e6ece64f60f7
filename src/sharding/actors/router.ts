import type { MessageRouter, BatchUsage } from '../../engine/engine.js';
import type { Method } from '../../engine/plan.js';
import type { RecordFormat } from '../../engine/analysis.js';
import { shardsOf, type ShardGroup } from '../links/network.js';
import { hasherOf, shardOf } from './keys.js';
import type { MessageBatch } from './requests.js';
import { messageSignature, type Signature } from './signatures.js';

/** The messages of one run for one other shard. */
type Leaving = Pick<MessageBatch, 'rounds' | 'subjects' | 'stride'> & { parts: Uint8Array[] };

/** Sorts the messages that a shard's actors send, by the shard that they are for. */
export class ShardRouter implements MessageRouter {
  /** The sends that the present run has counted. */
  sends = 0;
  readonly #shard: string;
  readonly #groupOf: (type: string) => ShardGroup;
  readonly #leaving = new Map<string, Leaving>();
  readonly #routes = new WeakMap<RecordFormat<Method>, ReturnType<typeof routesOf>>();

  constructor(shard: string, groupOf: (type: string) => ShardGroup) {
    this.#shard = shard;
    this.#groupOf = groupOf;
  }

  route(format: RecordFormat<Method>, records: Uint8Array, usage: BatchUsage): number {
    if (!this.#routes.has(format)) this.#routes.set(format, routesOf(format, this.#groupOf));
    const { shards, byTag, subjects } = this.#routes.get(format)!;
    const { stride } = format;
    const view = new DataView(records.buffer, records.byteOffset, records.length);
    const targets = new Uint16Array(records.length / stride);
    const counts = new Uint32Array(shards.length);
    for (let i = 0, at = 0; i < targets.length; i++, at += stride) {
      const { first, size, hash, keyOffset } = byTag[view.getUint32(at, true)];
      counts[(targets[i] = first + shardOf(hash(view, at + keyOffset), size))]++;
    }

    const source = wordsOf(records);
    const home = shards.indexOf(this.#shard);
    const outputs = Array.from(counts, (count, target) =>
      target === home ? source : new Uint32Array((count * stride) / 4),
    );
    const filled = new Uint32Array(shards.length);
    for (let i = 0, from = 0, words = stride / 4; i < targets.length; i++) {
      const output = outputs[targets[i]];
      let to = filled[targets[i]];
      for (const end = to + words; to < end;) output[to++] = source[from++];
      filled[targets[i]] = to;
    }
    shards.forEach((shard, target) => {
      if (target === home || counts[target] === 0) return;
      const parts = this.#leaving.get(shard)?.parts ?? [];
      parts.push(new Uint8Array(outputs[target].buffer));
      this.#leaving.set(shard, { rounds: usage.rounds - 1, subjects, stride, parts });
    });
    this.sends = usage.sends;
    return home < 0 ? 0 : counts[home] * stride;
  }

  /** The messages for other shards since the last call. `cause` is what their senders were running. */
  take(cause: Pick<MessageBatch, 'batch' | 'leftMs' | 'crossings'>): [shard: string, MessageBatch][] {
    const head = { op: 'mail' as const, ...cause, crossings: cause.crossings + 1 };
    const taken = Array.from(this.#leaving, ([shard, { parts, ...rest }]): [string, MessageBatch] => [
      shard,
      { ...head, ...rest, letters: parts.length === 1 ? parts[0] : Buffer.concat(parts) },
    ]);
    this.#leaving.clear();
    return taken;
  }
}

function routesOf({ recordTypes }: RecordFormat<Method>, groupOf: (type: string) => ShardGroup) {
  const shards: string[] = [];
  const byTag = recordTypes.map(({ type }) => {
    const own = shardsOf(groupOf(type.actor.name));
    if (!shards.includes(own[0])) shards.push(...own);
    const first = shards.indexOf(own[0]);
    return { first, size: own.length, hash: hasherOf(type.actor.key), keyOffset: type.outboxKeyOffset };
  });
  return { shards, byTag, subjects: recordTypes.map(messageSignature) };
}

/** A copy, if the bytes are not aligned. */
function wordsOf(bytes: Uint8Array): Uint32Array {
  const { buffer, byteOffset } = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
  return new Uint32Array(buffer, byteOffset, bytes.length / 4);
}

/** Lays other shards' messages out as this one's handlers take them. `refuse` gets those that it has no handler for. */
export function translate(
  batches: readonly MessageBatch[],
  { recordTypes, stride }: RecordFormat<Method>,
  refuse: (signature: Signature) => void,
): Uint8Array {
  const own = recordTypes.map(messageSignature);
  const count = batches.reduce((sum, each) => sum + each.letters.length / each.stride, 0);
  const target = new Uint32Array((count * stride) / 4);
  let to = 0;
  for (const routed of batches) {
    const source = wordsOf(routed.letters);
    const tags = routed.subjects.map((signature) => own.indexOf(signature));
    const words = Math.min(stride, routed.stride) / 4;
    for (let from = 0; from < source.length; from += routed.stride / 4) {
      const tag = tags[source[from]];
      if (tag < 0) refuse(routed.subjects[source[from]]);
      if (tag < 0) continue;
      target[to] = tag;
      for (let word = 1; word < words; word++) target[to + word] = source[from + word];
      to += stride / 4;
    }
  }
  return new Uint8Array(target.buffer, 0, 4 * to);
}
