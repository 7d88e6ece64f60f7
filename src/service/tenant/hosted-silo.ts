import { setImmediate } from 'node:timers/promises';
import type { ActorCallOptions } from '../../actors/types.js';
import { sleep, systemClock } from '../../base/clock.js';
import type { CallOptions } from '../../base/deadline.js';
import { describe } from '../../base/describe.js';
import { GpuActorsError } from '../../base/errors.js';
import { FAILURE_WORD, KEY_OFFSET, METHOD_WORD, SKIPPED } from '../../engine/call-record.js';
import { callableMethodsOf, outlinePlan, type Method } from '../../engine/plan.js';
import type { Silo } from '../../grains/types.js';
import { actorShapeOf, behaviourOf } from '../../schema/actor.js';
import type { Actor, Contract, Implementation } from '../../schema/actor-types.js';
import { decoderOf, encoderOf, type Decoder, type Encoder } from '../../schema/codec.js';
import { withPacked } from '../protocol/collections.js';
import { ErrorList } from '../protocol/failures.js';
import { protocolError, type Fields } from '../protocol/definitions.js';
import { HEAP_BYTES } from './messages.js';
import type { SessionLink } from './session-link.js';

/** Calls to a hosted silo have no deadline of their own, since the session applies the time limit. */
export const NO_DEADLINE = { timeoutMs: Infinity };

const MAX_FEEDS = 1024;
/** How many dead letters are sent before the event loop gets a turn. */
const LETTERS_AT_ONCE = 1024;
/** How often an `advance` that waits for its client looks whether that has caught up. */
const POLL_MS = 20;

/** The most single calls at once. Each takes up to 1.4 KB, and running out of heap would end the process. */
const MAX_CALLS = HEAP_BYTES / 2048;
/** The single calls that are running, over all the tenant's silos. */
let runningCalls = 0;

const TOO_MANY_CALLS = `A tenant may have ${MAX_CALLS} single calls running, so this batch did not run. Make fewer at once, or use many().`;

/** The errors that fail a whole batch. They are thrown, so that the session sees an overrun or a lost device. */
const BATCH_FAILURES: string[] = ['ABORTED', 'OUTCOME_UNKNOWN', 'DEVICE_LOST'];

/** One message, with the functions that decode its call records and encode its replies. */
interface Receiver {
  readonly method: Method;
  readonly type: Actor<Contract>;
  readonly decodeKey: Decoder;
  readonly decodeArgs: Decoder;
  readonly encodeReply: Encoder | undefined;
}

type Reword = (error: GpuActorsError) => GpuActorsError;

export type Reference = Record<string, (args?: unknown, output?: unknown) => Promise<unknown>>;

/** A session's silo. Requests reach it through its public methods alone, so they meet every check that calls do. */
export class HostedSilo {
  readonly silo: Silo;
  /** The client's subscriptions, by the numbers that it chose. */
  readonly feeds = new Map<unknown, AsyncIterator<unknown>>();
  readonly #types: readonly Actor<Contract>[];
  readonly #receivers: readonly (Receiver | undefined)[];
  readonly #reword: Reword;
  /** Set while an `advance` runs, and fires when that ends. */
  #advancing: AbortSignal | undefined;

  constructor(silo: Silo, implementations: readonly Implementation<Contract>[], reword: Reword) {
    this.silo = silo;
    this.#reword = reword;
    this.#types = implementations.map(({ type }) => type);
    this.#receivers = callableMethodsOf(outlinePlan(implementations.map(behaviourOf))).map(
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

  /** Runs call records as one batch, and fills in their replies. A call's failure word is 1 + its error's index. */
  async runCalls(words: Int32Array, options: ActorCallOptions): Promise<GpuActorsError[]> {
    const records = this.#recordsIn(words, MAX_CALLS - runningCalls);
    runningCalls += records.length;
    const errors = await this.#run(words, records, options).finally(() => (runningCalls -= records.length));
    const failure = errors.find(({ code }) => BATCH_FAILURES.includes(code));
    if (failure) throw failure;
    return errors;
  }

  /** Sends call records one way, as one batch, and gives how many failed. */
  async runSends(words: Int32Array, options: CallOptions): Promise<number> {
    const view = new DataView(words.buffer, words.byteOffset, words.byteLength);
    this.#eachRecord(words, () => {});
    try {
      this.#eachRecord(words, (offset, { method, type, decodeKey, decodeArgs }) => {
        const reference = this.silo.send(type, decodeKey(view, offset + KEY_OFFSET)) as Reference;
        void reference[method.name](decodeArgs(view, offset + method.argsOffset));
      });
    } catch (error) {
      // The sends before the one that was refused still have to keep to the time limit.
      await this.silo.flush(options);
      throw error;
    }
    return (await this.silo.flush(options)).failed;
  }

  async advance(toMs: number, options: CallOptions): Promise<void> {
    const ending = new AbortController();
    this.#advancing = ending.signal;
    await this.silo.advance(toMs, options).finally(() => ((this.#advancing = undefined), ending.abort()));
  }

  /** Settles once the engine has finished with all the calls so far, even those that have been given up. */
  async idle(): Promise<void> {
    // Setting no tables changes nothing, but waits behind them. If the device has failed, the next request reports that.
    if (this.#types.length > 0) await this.silo.setTables(this.#types[0], {}, NO_DEADLINE).catch(() => {});
  }

  async #run(words: Int32Array, records: [number, Receiver][], options: ActorCallOptions): Promise<GpuActorsError[]> {
    const view = new DataView(words.buffer, words.byteOffset, words.byteLength);
    const list = new ErrorList();
    const replies = records.map(([offset, { method, type, decodeKey, decodeArgs, encodeReply }]) => {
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

  /** Finds every record before any runs, so that a batch that is malformed or too large changes nothing. */
  #recordsIn(words: Int32Array, most: number): [offset: number, Receiver][] {
    const records: [number, Receiver][] = [];
    this.#eachRecord(words, (offset, receiver) => {
      if (records.push([offset, receiver]) > most) throw new GpuActorsError('OVERLOADED', TOO_MANY_CALLS);
    });
    return records;
  }

  #eachRecord(words: Int32Array, visit: (offset: number, receiver: Receiver) => void): void {
    for (let offset = 0, end; offset < words.byteLength; offset = end) {
      const word = words[offset / 4 + METHOD_WORD];
      const receiver = this.receiverOf(word & ~SKIPPED);
      end = offset + receiver.method.recordBytes;
      if (end > words.byteLength) throw protocolError('A call record is cut short');
      if ((word & SKIPPED) === 0) visit(offset, receiver);
    }
  }

  /** Sends the client all that a feed gives, as it comes. The client holds its own calls back for a slow reader. */
  subscribe({ feed, type, event }: Fields, { notify, room, isBehind }: SessionLink): void {
    if (!Number.isSafeInteger(feed)) throw protocolError('A feed is not named by a whole number');
    if (this.feeds.size >= MAX_FEEDS)
      throw new GpuActorsError('LIMIT_EXCEEDED', `A remote silo may have ${MAX_FEEDS} consumers. End some.`);
    const source = type === undefined ? this.silo.deadLetters() : this.silo.events(this.typeAt(type), event as never);
    const iterator: AsyncIterator<unknown> = source[Symbol.asyncIterator]();
    const shape = type === undefined ? undefined : actorShapeOf(this.typeAt(type)).events[event as string];
    this.unsubscribe(feed);
    this.feeds.set(feed, iterator);
    void (async () => {
      for (let step, sent = 1; !(step = await iterator.next()).done; sent++) {
        const value = step.value as Fields;
        const changed = shape
          ? { values: withPacked(shape, value.values, 'column') }
          : { error: this.#reword(value.error as GpuActorsError) };
        notify({ feed, value: { ...value, ...changed } });
        // One batch can make millions of dead letters, and their feed holds up no call while it waits.
        if (type === undefined) await (room() ?? (sent % LETTERS_AT_ONCE === 0 && setImmediate()));
        // An `advance` can make any number of events, so their feed is left to fill, and to hold it up.
        else while (this.#advancing && isBehind()) await sleep(systemClock, POLL_MS, { signal: this.#advancing });
      }
    })();
  }

  unsubscribe(feed: unknown): void {
    void this.feeds.get(feed)?.return?.();
    this.feeds.delete(feed);
  }

  unsubscribeAll(): void {
    for (const feed of this.feeds.keys()) this.unsubscribe(feed);
  }
}
