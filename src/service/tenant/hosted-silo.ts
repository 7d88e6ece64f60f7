import { FAILURE_WORD, KEY_OFFSET, METHOD_WORD, SKIPPED } from '../../engine/call-record.js';
import { outlinePlan, type Method } from '../../engine/plan.js';
import { behaviourOf } from '../../schema/actor.js';
import type { Actor, Contract, Implementation } from '../../schema/actor-types.js';
import { decoderOf, encoderOf, type Decoder, type Encoder } from '../../schema/codec.js';
import { describe } from '../../schema/describe.js';
import type { GpuActorsError } from '../../schema/errors.js';
import type { ActorCallOptions, Silo } from '../../silo/client-types.js';
import { ErrorList } from '../protocol/failures.js';
import { protocolError, type Fields } from '../protocol/terms.js';

/** The reverse of a client's endpoint. */
interface Receiver {
  readonly method: Method;
  readonly type: Actor<Contract>;
  readonly decodeKey: Decoder;
  readonly decodeArgs: Decoder;
  readonly encodeReply: Encoder | undefined;
}

export type Reference = Record<string, (args?: unknown, output?: unknown) => Promise<unknown>>;

/** A session's silo. Requests reach it through its public methods alone, so they meet every check that calls do. */
export class HostedSilo {
  readonly silo: Silo;
  readonly #types: readonly Actor<Contract>[];
  readonly #receivers: readonly (Receiver | undefined)[];
  readonly #feeds = new Map<unknown, AsyncIterator<unknown>>();

  constructor(silo: Silo, implementations: readonly Implementation<Contract>[]) {
    this.silo = silo;
    this.#types = implementations.map(({ type }) => type);
    this.#receivers = outlinePlan(implementations.map(behaviourOf)).methods.map(
      (method) =>
        method && {
          method,
          type: this.#types[method.type.id],
          decodeKey: decoderOf(method.type.actor.key),
          decodeArgs: decoderOf(method.message.args),
          encodeReply: method.message.returns && encoderOf(method.message.returns, 'The reply'),
        },
    );
  }

  get feedCount(): number {
    return this.#feeds.size;
  }

  typeAt(position: unknown): Actor<Contract> {
    const type = Number.isInteger(position) && this.#types[position as number];
    if (!type) throw protocolError(`The silo has no type ${describe(position)}`);
    return type;
  }

  receiverOf(id: unknown): Receiver {
    const receiver = Number.isInteger(id) && this.#receivers[id as number];
    if (!receiver) throw protocolError(`The silo has no method ${describe(id)}`);
    return receiver;
  }

  /** Runs call records as one batch, and fills in their replies. A failure is 1 more than its error's position. */
  async runCalls(words: Int32Array, options: ActorCallOptions): Promise<GpuActorsError[]> {
    const view = new DataView(words.buffer, words.byteOffset, words.byteLength);
    const list = new ErrorList();
    const replies = this.#recordsIn(words).map(([offset, { method, type, decodeKey, decodeArgs, encodeReply }]) => {
      const reference = this.silo.get(type, decodeKey(view, offset + KEY_OFFSET), options) as Reference;
      words[offset / 4 + FAILURE_WORD] = 0;
      return reference[method.name](decodeArgs(view, offset + method.argsOffset)).then(
        (reply) => encodeReply?.(view, offset + method.replyOffset, reply),
        (error: GpuActorsError) => void (words[offset / 4 + FAILURE_WORD] = 1 + list.positionOf(error)),
      );
    });
    await Promise.all(replies);
    return list.errors;
  }

  /** All are found before any runs, so a batch that is malformed changes nothing. */
  #recordsIn(words: Int32Array): [offset: number, Receiver][] {
    const records: [number, Receiver][] = [];
    for (let offset = 0; offset < words.byteLength;) {
      const word = words[offset / 4 + METHOD_WORD];
      const receiver = this.receiverOf(word & ~SKIPPED);
      if ((word & SKIPPED) === 0) records.push([offset, receiver]);
      offset += receiver.method.recordBytes;
      if (offset > words.byteLength) throw protocolError('A call record is cut short');
    }
    return records;
  }

  /** Sends on all that a feed gives, as it comes. It is the client that holds calls back for a slow consumer. */
  forward(feed: number, source: AsyncIterable<unknown>, notify: (head: Fields) => void): void {
    const iterator = source[Symbol.asyncIterator]();
    this.unsubscribe(feed);
    this.#feeds.set(feed, iterator);
    void (async () => {
      for (let step; !(step = await iterator.next()).done;) notify({ feed, value: step.value });
    })();
  }

  unsubscribe(feed: unknown): void {
    void this.#feeds.get(feed)?.return?.();
    this.#feeds.delete(feed);
  }

  unsubscribeAll(): void {
    for (const feed of this.#feeds.keys()) this.unsubscribe(feed);
  }
}
