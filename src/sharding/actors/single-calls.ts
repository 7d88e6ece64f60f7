import { BatchContext } from '../../actors/call-batch.js';
import { KEEP_ALIVE, type Clock } from '../../base/clock.js';
import type { CallOptions, Expiry } from '../../base/deadline.js';
import { KEY_OFFSET } from '../../engine/call-record.js';
import type { RequestSender } from '../links/request-sender.js';
import { shardsOf } from '../links/network.js';
import { batchOf, CallPart, type BatchTime } from './call-part.js';
import type { ShardEndpoint } from './contracts.js';
import { shardOf } from './keys.js';
import type { Order } from './order.js';

const settled = Promise.resolve();

/** A part is cut here, so that it is never too large to send. */
const MAX_PART_BYTES = 256 << 20;
/** A part's calls share their default deadline, so one takes none that are this much younger than its first. */
const MAX_SPREAD_MS = 100;
/**
 * A wave stops waiting for the last once that has gone this long with no answer. Counting from its start would split every
 * wave on a busy cluster, which makes more commits and so a busier one.
 */
const WAVE_MS = 40;

/** The calls that are waiting to go to one shard. */
interface ShardQueue {
  readonly shard: string;
  open: CallPart | undefined;
  unanswered: number;
}

const emptyQueue = (shard: string): ShardQueue => ({ shard, open: undefined, unanswered: 0 });

/**
 * Gathers single calls into requests. Those that cannot send go in waves, each once the last has been answered. Every
 * request costs a commit, and each reply leads to calls to other shards, so requests would otherwise shrink to one call.
 */
export class SingleCaller {
  readonly #requestSender: RequestSender;
  readonly #order: Order;
  readonly #context: BatchContext;
  readonly #clock: Clock;
  readonly #queues = new Map<string, ShardQueue[]>();
  /** The queues that have an open part. */
  readonly #filling = new Set<ShardQueue>();
  readonly #unsettled = new Set<CallPart>();
  /** The batch of the present run of code: its time, its messages' queues, and whether one of its calls may send. */
  #time: BatchTime | undefined;
  readonly #routes = new Map<ShardEndpoint, ShardQueue[]>();
  #sends = false;
  /** The queues whose answers the next wave waits for, and when one last joined or left them. */
  readonly #awaited = new Set<ShardQueue>();
  #progressMs = 0;
  #isDue = false;
  #cancelWait: (() => void) | undefined;

  constructor(requestSender: RequestSender, order: Order) {
    this.#requestSender = requestSender;
    this.#order = order;
    this.#context = new BatchContext(requestSender.network);
    this.#clock = requestSender.network.clock;
  }

  call(endpoint: ShardEndpoint, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    const draft = endpoint.draft(key, args);
    const time = this.#time ?? this.#beginBatch();
    const queues = this.#routes.get(endpoint) ?? this.#route(endpoint);
    const queue = queues[shardOf(endpoint.hashKey(draft.view, KEY_OFFSET), queues.length)];
    const part = queue.open ?? this.#openPart(queue);
    const reply = part.add(endpoint, draft, options, time);
    if (part.calls.byteLength >= MAX_PART_BYTES) this.flush();
    return reply;
  }

  /** Puts all the calls so far in the order. */
  flush(): void {
    this.#endBatch();
    this.#cancelWait?.();
    for (const queue of this.#filling) this.#send(queue);
  }

  cancel(why: Expiry): void {
    for (const { calls } of this.#unsettled) calls.cancel(why);
  }

  #beginBatch(): BatchTime {
    this.#order.requireRoom();
    void settled.then(this.#endBatch);
    const time = (this.#time = { now: this.#order.now(), madeMs: this.#clock.monotonicMs() });
    for (const queue of this.#filling) if (time.madeMs - queue.open!.openedMs > MAX_SPREAD_MS) this.#send(queue);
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

  #route(endpoint: ShardEndpoint): ShardQueue[] {
    const { network } = this.#requestSender;
    const group = network.groupOf('actor', endpoint.method.type.actor.name);
    const sends = network.sends(endpoint.signatureHash);
    // A batch that sends waits for all its shards, so the calls before it go ahead on their own.
    if (sends && !this.#sends) for (const queue of this.#filling) this.#send(queue);
    this.#sends ||= sends;
    const queues = this.#queues.get(group.name) ?? shardsOf(group).map(emptyQueue);
    this.#queues.set(group.name, queues);
    this.#routes.set(endpoint, queues);
    return queues;
  }

  #openPart(queue: ShardQueue): CallPart {
    const part: CallPart = new CallPart(this.#requestSender, queue.shard, this.#context, () =>
      this.#unsettled.delete(part),
    );
    part.calls.startDeadline();
    this.#unsettled.add(part);
    this.#filling.add(queue);
    return (queue.open = part);
  }

  readonly #close = (queue: ShardQueue): CallPart => {
    const part = queue.open!;
    queue.open = undefined;
    this.#filling.delete(queue);
    return part;
  };

  #send(queue: ShardQueue): void {
    const batch = batchOf(this.#order, [this.#close(queue)], false);
    if (queue.unanswered++ === 0) {
      this.#awaited.add(queue);
      this.#progressMs = this.#clock.monotonicMs();
    }
    const onAnswer = (): void => {
      if (--queue.unanswered === 0 && this.#awaited.delete(queue)) this.#progressMs = this.#clock.monotonicMs();
      this.#sendSoon();
    };
    this.#order.add({ ...batch, run: () => batch.run().then(onAnswer) });
  }

  /** Waits for the event loop's next turn, by when replies that arrived together have all led to their next calls. */
  #sendSoon(): void {
    if (!this.#isDue && this.#filling.size > 0) this.#clock.immediate(this.#sendWave);
    this.#isDue ||= this.#filling.size > 0;
  }

  readonly #sendWave = (): void => {
    this.#isDue = false;
    this.#cancelWait?.();
    if (this.#filling.size === 0) return;
    const waitMs = this.#awaited.size > 0 ? this.#progressMs + WAVE_MS - this.#clock.monotonicMs() : 0;
    if (waitMs > 0) return void (this.#cancelWait = this.#clock.after(waitMs, this.#sendWave, KEEP_ALIVE));
    this.#awaited.clear();
    for (const queue of this.#filling) if (queue.unanswered === 0) this.#send(queue);
  };
}
