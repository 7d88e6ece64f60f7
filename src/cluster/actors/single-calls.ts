import { FAILURE_WORD, METHOD_WORD, SKIPPED } from '../../engine/call-record.js';
import type { Engine } from '../../engine/engine.js';
import type { GpuActorsError } from '../../schema/errors.js';
import { SingleCalls } from '../../silo/call-batch.js';
import type { CallOptions } from '../../silo/client-types.js';
import { DEFAULT_TIMEOUT_MS, type Expiry } from '../../silo/deadline.js';
import { overloaded, QUEUE_LIMITS } from '../../silo/scheduler.js';
import type { Counters } from '../../telemetry/counters.js';
import type { TraceContext } from '../../telemetry/trace-context.js';
import type { Courier } from '../links/courier.js';
import { revivedError, valueOf, type Answer } from '../links/envelope.js';
import { shardName, type Pool } from '../links/network.js';
import type { Message } from './contracts.js';
import { shardOf } from './keys.js';
import type { Batch, Order } from './order.js';
import { unpackFailures, type BatchTag, type CallsRequest, type CallsValue } from './requests.js';

const SAMPLED = '-01';
const settled = Promise.resolve();
/** Room for the longest key. */
const scratch = new DataView(new ArrayBuffer(256));

/** A batch is cut here, so that no shard's part of it is too large to send. */
const MAX_BATCH_BYTES = 256 << 20;

export function shardOfKey({ encodeKey, hashKey }: Message, key: unknown, pool: Pool): number {
  encodeKey(scratch, 0, key);
  return shardOf(hashKey(scratch, 0), pool.size);
}

/** Gathers single calls into batches, of which each shard gets one request. */
export class SingleCaller {
  readonly #courier: Courier;
  readonly #order: Order;
  readonly #unsettled = new Set<Part>();
  readonly #waiting = { calls: 0, bytes: 0 };
  #open: Gathering | undefined;

  constructor(courier: Courier, order: Order) {
    this.#courier = courier;
    this.#order = order;
  }

  call(message: Message, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    const waiting = this.#waiting;
    if (waiting.calls >= QUEUE_LIMITS.calls) throw overloaded(`${QUEUE_LIMITS.calls} calls`);
    if (waiting.bytes >= QUEUE_LIMITS.bytes) throw overloaded(`${QUEUE_LIMITS.bytes} bytes of calls`);
    const batch = this.#open ?? this.#begin();
    const reply = batch.add(message, key, args, options);
    waiting.calls++;
    waiting.bytes += message.method.recordBytes;
    if (batch.bytes >= MAX_BATCH_BYTES) this.flush();
    return reply;
  }

  /** Later calls go in a new batch. */
  readonly flush = (): void => {
    const batch = this.#open;
    this.#open = undefined;
    if (!batch) return;
    for (const part of batch.parts) part.calls.linger();
    this.#order.add(batch);
  };

  cancel(why: Expiry): void {
    for (const { calls } of this.#unsettled) calls.cancel(why);
  }

  #begin(): Gathering {
    this.#order.requireRoom();
    void settled.then(this.flush);
    return (this.#open = new Gathering(this.#courier, this.#order, (shard) => {
      const part: Part = new Part(shard, this.#courier.network.telemetry.counters, ({ count, byteLength }) => {
        this.#unsettled.delete(part);
        this.#waiting.calls -= count;
        this.#waiting.bytes -= byteLength;
      });
      this.#unsettled.add(part);
      return part;
    }));
  }
}

/** The calls made before one microtask flush. */
class Gathering implements Batch {
  readonly isOfSingleCalls = true;
  readonly parts: Part[] = [];
  holds = false;
  bytes = 0;
  readonly #courier: Courier;
  readonly #order: Order;
  readonly #makePart: (shard: string) => Part;
  readonly #routes = new Map<Message, { pool: Pool; parts: Part[] }>();
  readonly #partsByPool = new Map<string, Part[]>();
  readonly #madeMs = Date.now();
  #timeoutMs = 0;
  /** A request can be in one trace only: that of its batch's first call that is sampled. */
  #trace: TraceContext | undefined;

  constructor(courier: Courier, order: Order, makePart: (shard: string) => Part) {
    this.#courier = courier;
    this.#order = order;
    this.#makePart = makePart;
  }

  add(message: Message, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    const { pool, parts } = this.#routes.get(message) ?? this.#route(message);
    const index = shardOfKey(message, key, pool);
    if (!parts[index]) this.parts.push((parts[index] = this.#makePart(shardName(pool, index))));
    const reply = parts[index].calls.add(message, key, args, options);
    this.#timeoutMs = Math.max(this.#timeoutMs, options?.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    if (!this.#trace?.traceparent?.endsWith(SAMPLED)) this.#trace = this.#courier.trace();
    this.bytes += message.method.recordBytes;
    return reply;
  }

  run(): Promise<unknown> {
    const { parts, holds: sends } = this;
    const tag = this.#order.tagFor(
      parts.map(({ shard }) => shard),
      sends,
    );
    const messages = new Map(Array.from(this.#routes.keys(), (message) => [message.method.id, message]));
    const answers = parts.map((part) =>
      this.#courier.send(part.shard, part.requestFor(tag, messages), {
        deadlineMs: this.#madeMs + this.#timeoutMs,
        trace: this.#trace,
        isAbandoned: () => (sends ? parts : [part]).every(({ calls }) => calls.abandoned),
        onSent: () => void (part.calls.begun = true),
      }),
    );
    // What one shard's calls cause may be counted in another's errand, so calls that send are answered together.
    const all = sends ? Promise.all(answers) : undefined;
    const together = (i: number): Promise<Answer | undefined> =>
      all!.then(
        (each) => each[i] && { ...each[i], aftermath: each.find((answer) => answer?.aftermath?.error)?.aftermath },
      );
    return Promise.all(parts.map((part, i) => part.settle(all ? together(i) : answers[i], messages)));
  }

  #route(message: Message): { pool: Pool; parts: Part[] } {
    const { network } = this.#courier;
    const pool = network.poolOf('actor', message.method.type.actor.name);
    if (!this.#partsByPool.has(pool.name)) this.#partsByPool.set(pool.name, new Array(pool.size));
    this.holds ||= network.sends(message.signatureHash);
    return this.#routes.set(message, { pool, parts: this.#partsByPool.get(pool.name)! }).get(message)!;
  }
}

/** One shard's calls of a batch. The shard stands in for their engine. */
class Part implements Pick<Engine, 'runCalls' | 'callError'> {
  readonly shard: string;
  readonly calls: SingleCalls;
  readonly #errors: GpuActorsError[] = [];
  #rejection: GpuActorsError | undefined;

  constructor(shard: string, counters: Counters | undefined, onEnd: (calls: SingleCalls) => void) {
    this.shard = shard;
    this.calls = new SingleCalls(this as unknown as Engine, onEnd, undefined, counters).open();
  }

  requestFor(batch: BatchTag, messages: Map<number, Message>): CallsRequest {
    const methods = Array.from(messages, ([id, { signature, method }]): CallsRequest['methods'][number] => [
      id,
      signature,
      method.recordBytes / 4,
    ]);
    return { op: 'calls', batch, methods, words: this.calls.words.subarray(0, this.calls.byteLength / 4) };
  }

  async settle(answering: Promise<Answer | undefined>, messages: Map<number, Message>): Promise<void> {
    const answer = await answering;
    const error = answer?.error ?? answer?.aftermath?.error;
    if (!answer) this.calls.cancel('stopped');
    else if (error) this.#rejection = revivedError(error);
    else this.#fillIn(valueOf(answer), messages);
    void this.calls.run(0);
  }

  runCalls(): undefined {
    if (this.#rejection) throw this.#rejection;
  }

  callError(failure: number): GpuActorsError {
    return this.#errors[failure - 1];
  }

  #fillIn({ replies, failures }: CallsValue, messages: Map<number, Message>): void {
    const { words, count } = this.calls;
    const failed = new Map(unpackFailures(failures, (row) => row).map(({ index, error }) => [index, error]));
    let [id, method] = [0, undefined as Message['method'] | undefined];
    for (let index = 0, at = 0, from = 0; index < count; index++, at += method!.recordBytes / 4) {
      const word = words[at + METHOD_WORD];
      if ((word & ~SKIPPED) !== id) method = messages.get((id = word & ~SKIPPED))!.method;
      const error = failed.size > 0 ? failed.get(index) : undefined;
      words[at + FAILURE_WORD] = error ? this.#errors.push(error) : 0;
      if (error || word & SKIPPED) continue;
      for (let i = 0; i < method!.replyWords; i++) words[at + method!.replyOffset / 4 + i] = replies[from++];
    }
  }
}
