import type { MessageRouter, BatchUsage } from '../../engine/engine.js';
import { errorAnswerTo } from '../../engine/message-layout.js';
import type { MessageType } from '../../engine/message-type.js';
import type { RecordFormat } from '../../engine/analysis.js';
import { viewOf } from '../../schema/storage.js';
import { shardsOf, type ShardGroup } from '../links/network.js';
import { alignedWordsOf, describeMessage, type MessageDescription } from './arrivals.js';
import { hasherOf, shardOf } from './keys.js';
import type { MessageBatch } from './requests.js';
import { messageSignature } from './signatures.js';

/** The messages of one run for one other shard. */
type Leaving = Pick<MessageBatch, 'rounds' | 'subjects' | 'stride'> & { parts: Uint8Array[]; descriptions: string[] };

/** Sorts the messages that a shard's actors send, by the shard that they are for. */
export class ShardRouter implements MessageRouter {
  /** The sends that the present run has counted. */
  sends = 0;
  readonly #shard: string;
  readonly #groupOf: (type: string) => ShardGroup;
  readonly #leaving = new Map<string, Leaving>();
  /** The answers to messages that were refused, which have layouts of their own. */
  readonly #refusals = new Map<string, Leaving & { shard: string }>();
  readonly #routes = new WeakMap<RecordFormat<MessageType>, ReturnType<typeof routesOf>>();

  constructor(shard: string, groupOf: (type: string) => ShardGroup) {
    this.#shard = shard;
    this.#groupOf = groupOf;
  }

  route(format: RecordFormat<MessageType>, records: Uint8Array, usage: BatchUsage): number {
    if (!this.#routes.has(format)) this.#routes.set(format, routesOf(format, this.#groupOf));
    const { shards, byTag, subjects } = this.#routes.get(format)!;
    const { stride } = format;
    const view = new DataView(records.buffer, records.byteOffset, records.length);
    const targets = new Uint16Array(records.length / stride);
    const [counts, isUsed] = [new Uint32Array(shards.length), new Uint8Array(byTag.length)];
    for (let i = 0, at = 0; i < targets.length; i++, at += stride) {
      const tag = view.getUint32(at, true);
      const { first, size, hash, keyOffset } = byTag[tag];
      isUsed[tag] = 1;
      counts[(targets[i] = first + shardOf(hash(view, at + keyOffset), size))]++;
    }

    const source = alignedWordsOf(records);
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
      const { parts = [], descriptions: before } = this.#leaving.get(shard) ?? {};
      const descriptions = format.recordTypes.map((each, tag) =>
        isUsed[tag] ? describeMessage(each) : (before?.[tag] ?? ''),
      );
      parts.push(new Uint8Array(outputs[target].buffer));
      this.#leaving.set(shard, { rounds: usage.rounds - 1, subjects, descriptions, stride, parts });
    });
    this.sends = usage.sends;
    return home < 0 ? 0 : counts[home] * stride;
  }

  /** Sends back the `onError` answer to a message that this shard cannot run, to the shard that it came from. */
  answerRefused(
    { layout, onError }: MessageDescription,
    record: Uint8Array,
    code: string,
    { shard, rounds }: { shard: string; rounds: number },
  ): void {
    const { answer } = layout.onError!;
    const bytes = errorAnswerTo(layout, viewOf(record), 0, code, answer.bytes);
    const description = JSON.stringify({ layout: answer, isAnswer: true } satisfies MessageDescription);
    const head = { shard, rounds: rounds + 1, subjects: [onError!], descriptions: [description], stride: answer.bytes };
    const key = JSON.stringify(head);
    if (!this.#refusals.get(key)?.parts.push(bytes)) this.#refusals.set(key, { ...head, parts: [bytes] });
  }

  /** The messages for other shards since the last call. `cause` is what their senders were running. */
  take(cause: Pick<MessageBatch, 'batch' | 'leftMs' | 'crossings'>): [shard: string, MessageBatch][] {
    const head = { op: 'mail' as const, ...cause, crossings: cause.crossings + 1 };
    const all = [
      ...Array.from(this.#leaving, ([shard, leaving]) => ({ ...leaving, shard })),
      ...this.#refusals.values(),
    ];
    this.#leaving.clear();
    this.#refusals.clear();
    return all.map(({ shard, parts, ...rest }) => [
      shard,
      { ...head, ...rest, letters: parts.length === 1 ? parts[0] : Buffer.concat(parts) },
    ]);
  }
}

function routesOf({ recordTypes }: RecordFormat<MessageType>, groupOf: (type: string) => ShardGroup) {
  const shards: string[] = [];
  const byTag = recordTypes.map(({ type }) => {
    const own = shardsOf(groupOf(type.actor.name));
    if (!shards.includes(own[0])) shards.push(...own);
    const first = shards.indexOf(own[0]);
    return { first, size: own.length, hash: hasherOf(type.actor.key), keyOffset: type.outboxKeyOffset };
  });
  return { shards, byTag, subjects: recordTypes.map(({ method }) => messageSignature(method)) };
}
