// Reads the messages that come from other shards, which may have other contracts, and other types altogether.

import { LRUCache } from 'lru-cache';
import { GpuActorsError } from '../../base/errors.js';
import type { RecordFormat } from '../../engine/analysis.js';
import type { MessageLayout } from '../../engine/message-layout.js';
import { idOfSpec, type MessageType } from '../../engine/message-type.js';
import type { MessageSpec, Method } from '../../engine/plan.js';
import { reused } from '../../engine/reuse.js';
import { reviveKey } from '../../schema/revive.js';
import { structShape } from '../../schema/shape.js';
import type { MessageBatch } from './requests.js';
import { labelIn, messageSignature, mismatched, type Signature } from './signatures.js';

/** All that a shard needs of a kind of message to run it, to answer it, or to make it a dead letter. */
export interface MessageDescription {
  readonly layout: MessageLayout;
  readonly isAnswer: boolean;
  readonly onReply?: Signature;
  readonly onError?: Signature;
}

export const describeMessage = (message: MessageType): string =>
  reused([message, describeMessage], () => {
    const [onReply, onError] = [message.onReply, message.onError].map(
      (answer) => answer && messageSignature(answer.message.method),
    );
    return JSON.stringify({ layout: message.layout, isAnswer: message.isAnswer, onReply, onError });
  });

/** One tag of a batch. With no `spec`, this shard has no handler for it, or none for one of its answers. */
interface Kind {
  readonly spec: MessageSpec | undefined;
  readonly description: MessageDescription | undefined;
  /** The signature that did not match. */
  readonly unknown?: Signature;
}

/** Takes a message that the shard cannot run, with the position of its batch. */
export type Refuse = (
  position: number,
  description: MessageDescription,
  record: Uint8Array,
  error: GpuActorsError,
) => void;

const NO_FIELDS = { shape: structShape({}, 'args'), offset: 0 };

export class Arrivals {
  readonly #find: (signature: Signature) => Method | undefined;
  readonly #kinds = new LRUCache<string, Kind>({ max: 4096 });

  constructor(find: (signature: Signature) => Method | undefined) {
    this.#find = find;
  }

  /** The messages that the engine has to be able to run. */
  specsOf(batches: readonly MessageBatch[]): MessageSpec[] {
    return [...new Set(batches.flatMap((batch) => this.#kindsOf(batch).flatMap((kind) => kind?.spec ?? [])))];
  }

  /**
   * Lays messages out as this shard's engine takes them. `shortage` is the error for those that the
   * engine had no memory to prepare for.
   */
  translate(
    batches: readonly MessageBatch[],
    { recordTypes, stride }: RecordFormat<MessageType>,
    refuse: Refuse,
    shortage?: GpuActorsError,
  ): Uint8Array {
    const own = new Map(recordTypes.map(({ id }, tag) => [id, tag]));
    const count = batches.reduce((sum, each) => sum + each.letters.length / each.stride, 0);
    const target = new Uint32Array((count * stride) / 4);
    let to = 0;
    for (const [position, batch] of batches.entries()) {
      const [source, kinds] = [alignedWordsOf(batch.letters), this.#kindsOf(batch)];
      const tags = kinds.map((kind) => (kind?.spec ? (own.get(idOfSpec(kind.spec)) ?? -1) : -1));
      const errors = kinds.map((kind) => (kind?.unknown ? mismatched(kind.unknown) : shortage));
      const words = Math.min(stride, batch.stride) / 4;
      for (let from = 0; from < source.length; from += batch.stride / 4) {
        const sent = source[from];
        if (tags[sent] < 0) {
          const description = kinds[sent]!.description ?? bareDescriptionOf(batch.subjects[sent]);
          refuse(position, description, batch.letters.subarray(4 * from, 4 * from + batch.stride), errors[sent]!);
          continue;
        }
        target[to] = tags[sent];
        for (let word = 1; word < words; word++) target[to + word] = source[from + word];
        to += stride / 4;
      }
    }
    return new Uint8Array(target.buffer, 0, 4 * to);
  }

  /** By tag. A tag that no record has gets none. */
  #kindsOf({ subjects, descriptions }: MessageBatch): (Kind | undefined)[] {
    return subjects.map((signature, tag) => {
      const json = descriptions?.[tag];
      if (json === '') return undefined;
      const key = signature + (json ?? '');
      if (!this.#kinds.has(key)) this.#kinds.set(key, this.#kindOf(signature, json && JSON.parse(json)));
      return this.#kinds.get(key);
    });
  }

  #kindOf(signature: Signature, description: MessageDescription | undefined): Kind {
    const signatures = [signature, description?.onReply, description?.onError];
    const unknown = signatures.find((each) => each && !this.#find(each));
    if (unknown) return { spec: undefined, description, unknown };
    const [method, onReply, onError] = signatures.map((each) => (each ? this.#find(each)!.id : undefined));
    const sender = description?.layout.from;
    const from = sender && { actor: sender.actor, key: reviveKey(sender.shape) };
    return { spec: { method: method!, from, onReply, onError, isAnswer: description?.isAnswer }, description };
  }
}

/** Of a message of format 1, only its name is known. */
function bareDescriptionOf(signature: Signature): MessageDescription {
  const [, actor, message] = /^(.*)\.(.*)$/s.exec(labelIn(signature))!;
  return reused([bareDescriptionOf, signature], () => ({
    layout: { actor, message, bytes: 0, key: NO_FIELDS, args: NO_FIELDS },
    isAnswer: false,
  }));
}

/** A copy, if the bytes are not aligned. */
export function alignedWordsOf(bytes: Uint8Array): Uint32Array {
  const { buffer, byteOffset } = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
  return new Uint32Array(buffer, byteOffset, bytes.length / 4);
}
