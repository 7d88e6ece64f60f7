import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { overloaded, QUEUE_LIMITS } from '../../actors/scheduler.js';
import type { CallOptions, Expiry } from '../../base/deadline.js';
import type { Courier } from '../links/courier.js';
import { shardsOf, type Pool } from '../links/network.js';
import { batchOf, CallPart, type BatchTime } from './call-part.js';
import type { Message } from './contracts.js';
import { shardOf } from './keys.js';
import type { Order } from './order.js';

const settled = Promise.resolve();
/** Room for the longest key. */
const scratch = new DataView(new ArrayBuffer(256));

/** A part is cut here, so that it is never too large to send. */
const MAX_PART_BYTES = 256 << 20;
/** A part's calls share their default deadline, so one takes none that are this much younger than its first. */
const MAX_SPREAD_MS = 100;
/** A wave waits this long at most for a shard that is slow to answer the last. */
const WAVE_MS = 40;

export function shardOfKey({ encodeKey, hashKey }: Message, key: unknown, pool: Pool): number {
  encodeKey(scratch, 0, key);
  return shardOf(hashKey(scratch, 0), pool.size);
}

/** The calls that are waiting to go to one shard. */
interface Lane {
  readonly shard: string;
  open: CallPart | undefined;
  unanswered: number;
}

interface Route {
  readonly pool: Pool;
  readonly lanes: readonly Lane[];
}

/**
 * Gathers single calls into requests. Those that cannot send go in waves, each once the last has been answered. Every
 * request costs a commit, and each reply leads to calls to other shards, so requests would otherwise shrink to one call.
 */
export class SingleCaller {
  readonly #courier: Courier;
  readonly #order: Order;
  readonly #lanes = new Map<string, Lane[]>();
  /** Those with an open part. */
  readonly #filling = new Set<Lane>();
  readonly #unsettled = new Set<CallPart>();
  /** The batch of the present run of code: its time, its messages' routes, and whether one of its calls may send. */
  #time: BatchTime | undefined;
  readonly #routes = new Map<Message, Route>();
  #sends = false;
  /** The lanes that have requests unanswered. */
  readonly #busySinceMs = new Map<Lane, number>();
  #isDue = false;
  #timer: NodeJS.Timeout | undefined;
  #calls = 0;
  #bytes = 0;

  constructor(courier: Courier, order: Order) {
    this.#courier = courier;
    this.#order = order;
  }

  call(message: Message, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    if (this.#calls >= QUEUE_LIMITS.calls) throw overloaded(`${QUEUE_LIMITS.calls} calls`);
    if (this.#bytes >= QUEUE_LIMITS.bytes) throw overloaded(`${QUEUE_LIMITS.bytes} bytes of calls`);
    const time = this.#time ?? this.#beginBatch();
    const { pool, lanes } = this.#routes.get(message) ?? this.#route(message);
    const lane = lanes[shardOfKey(message, key, pool)];
    const part = lane.open ?? this.#openPart(lane);
    const reply = part.add(message, key, args, options, time);
    this.#calls++;
    this.#bytes += message.method.recordBytes;
    if (part.calls.byteLength >= MAX_PART_BYTES) this.flush();
    return reply;
  }

  /** Puts all the calls so far in the order. */
  flush(): void {
    this.#endBatch();
    clearTimeout(this.#timer);
    for (const lane of this.#filling) this.#send(lane);
  }

  cancel(why: Expiry): void {
    for (const { calls } of this.#unsettled) calls.cancel(why);
  }

  #beginBatch(): BatchTime {
    this.#order.requireRoom();
    void settled.then(this.#endBatch);
    const time = (this.#time = { now: this.#order.now(), madeMs: performance.now() });
    for (const lane of this.#filling) if (time.madeMs - lane.open!.openedMs > MAX_SPREAD_MS) this.#send(lane);
    return time;
  }

  readonly #endBatch = (): void => {
    if (this.#sends && this.#filling.size > 0)
      this.#order.add(batchOf(this.#order, Array.from(this.#filling, this.#close), true));
    this.#time = undefined;
    this.#sends = false;
    this.#routes.clear();
    this.#sendSoon();
  };

  #route(message: Message): Route {
    const { network } = this.#courier;
    const pool = network.poolOf('actor', message.method.type.actor.name);
    const sends = network.sends(message.signatureHash);
    // What it sends runs after its whole batch, and the calls before it are as well sent ahead.
    if (sends && !this.#sends) for (const lane of this.#filling) this.#send(lane);
    this.#sends ||= sends;
    if (!this.#lanes.has(pool.name))
      this.#lanes.set(
        pool.name,
        shardsOf(pool).map((shard) => ({ shard, open: undefined, unanswered: 0 })),
      );
    return this.#routes.set(message, { pool, lanes: this.#lanes.get(pool.name)! }).get(message)!;
  }

  #openPart(lane: Lane): CallPart {
    const part: CallPart = new CallPart(this.#courier, lane.shard, ({ count, byteLength }) => {
      this.#unsettled.delete(part);
      this.#calls -= count;
      this.#bytes -= byteLength;
    });
    part.calls.linger();
    this.#unsettled.add(part);
    this.#filling.add(lane);
    return (lane.open = part);
  }

  readonly #close = (lane: Lane): CallPart => {
    const part = lane.open!;
    lane.open = undefined;
    this.#filling.delete(lane);
    return part;
  };

  #send(lane: Lane): void {
    const batch = batchOf(this.#order, [this.#close(lane)], false);
    if (lane.unanswered++ === 0) this.#busySinceMs.set(lane, performance.now());
    const onAnswer = (): void => {
      if (--lane.unanswered === 0) this.#busySinceMs.delete(lane);
      this.#sendSoon();
    };
    this.#order.add({ ...batch, run: () => batch.run().then(onAnswer) });
  }

  /** Replies that arrive together have all had their effect by then. */
  #sendSoon(): void {
    if (!this.#isDue && this.#filling.size > 0) setImmediate(this.#sendWave);
    this.#isDue ||= this.#filling.size > 0;
  }

  readonly #sendWave = (): void => {
    this.#isDue = false;
    clearTimeout(this.#timer);
    if (this.#filling.size === 0) return;
    const waitMs = Math.max(...this.#busySinceMs.values()) + WAVE_MS - performance.now();
    if (waitMs > 0) this.#timer = setTimeout(this.#sendWave, waitMs);
    else for (const lane of this.#filling) if (lane.unanswered === 0) this.#send(lane);
  };
}
