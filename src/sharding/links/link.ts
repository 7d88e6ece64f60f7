import { KEEP_ALIVE } from '../../base/clock.js';
import type { TraceContext } from '../../telemetry/trace-context.js';
import { SKIP, type Answer, type Reply, type Request } from './envelope.js';
import type { Network } from './network.js';

/** A request on a link, with its deadline and its sender's callbacks. */
export interface OutgoingRequest {
  readonly request: Request;
  readonly bytes: number;
  /** By the monotonic clock. Only the time that is left is sent, since no two machines' clocks agree. */
  readonly deadlineMs: number;
  readonly trace?: TraceContext;
  /** Holds later requests back until this one is answered. It is for one that a new owner would run again. */
  readonly holdsLink?: boolean;
  isAbandoned?(): boolean;
  /** Called when it is sent, and so may take effect. */
  onSent?(): void;
  /** Takes the answer, or nothing if abandoned. The shard keeps the answer until any promise that this gives settles. */
  settle(answer: Answer | undefined): Promise<void> | void;
}

interface Slot {
  /** Nothing once it is answered or abandoned. */
  outgoing: OutgoingRequest | undefined;
  isAnswered: boolean;
  /** What it adds to the bytes under way. */
  sentBytes: number;
  firstSentMs: number;
}

/** How much may be under way. It is less than a shard accepts in all, so a lone caller is never refused. */
export const LINK_LIMITS = { windowBytes: 192 << 20 };
const RETRY_MS = { first: 20, most: 500 };
const SWEEP_MS = 250;
/** An abandoned request is sent as a skip, to leave no gap. Past this many, the oldest are dropped instead. */
const MAX_SKIPS = 1024;
/** How long a request is retried. Shards remember a caller for twice as long, so none is run a second time. */
export const MAX_RETRY_AGE_MS = 12 * 60 * 60 * 1000;

/**
 * One sender's requests to one shard. They are numbered, and all that are unanswered are sent again, in order, to each
 * new owner. With the shard's request table, that runs each once and in order.
 */
export class Link {
  readonly #network: Network;
  readonly #from: string;
  readonly #shard: string;
  readonly #slots = new Map<number, Slot>();
  /** The oldest request that is not finished with, and the newest. */
  #low = 1;
  #last = 0;
  #done: number[] = [];
  /** The next to send. */
  #cursor = 1;
  /** The last that was sent in this pass. */
  #previous = 0;
  #sentBytes = 0;
  #blocker: Slot | undefined;
  #ownerId: string | undefined;
  /** Counts the rewinds to the oldest unanswered request. A refusal from an earlier pass is ignored. */
  #pass = 0;
  #refusals = 0;
  #cancelRetry: (() => void) | undefined;
  #cancelSweep: (() => void) | undefined;
  #unwatch: (() => void) | undefined;

  constructor(network: Network, from: string, shard: string) {
    this.#network = network;
    this.#from = from;
    this.#shard = shard;
  }

  get last(): number {
    return this.#last;
  }

  /** Whether the shard has answered every request. */
  get isSettled(): boolean {
    return this.#slots.size === 0;
  }

  /** Queues a request. A sender that numbers its own may skip numbers whose requests have been answered. */
  send(outgoing: OutgoingRequest, seq = this.#last + 1): void {
    if (this.#slots.size === 0) this.#low = this.#cursor = seq;
    this.#slots.set((this.#last = seq), { outgoing, isAnswered: false, sentBytes: 0, firstSentMs: 0 });
    this.#unwatch ??= this.#network.watch(this.#transmit);
    this.#cancelSweep ??= this.#network.clock.after(SWEEP_MS, this.#dropAbandoned, KEEP_ALIVE);
    this.#transmit();
  }

  /** Settles all its requests as abandoned. */
  close(): void {
    const slots = [...this.#slots.values()];
    this.#slots.clear();
    this.#cursor = this.#last + 1;
    this.#stopTimers();
    for (const slot of slots) this.#abandon(slot);
  }

  readonly #transmit = (): void => {
    const ownerId = this.#network.ownerIdOf(this.#shard);
    if (ownerId !== this.#ownerId) {
      this.#ownerId = ownerId;
      this.#rewind();
    }
    if (!ownerId || this.#cancelRetry) return;
    while (this.#cursor <= this.#last && this.#sentBytes < LINK_LIMITS.windowBytes && !this.#blocker) {
      const seq = this.#cursor++;
      const slot = this.#slots.get(seq);
      if (slot && !slot.isAnswered) this.#post(seq, slot);
    }
  };

  #post(seq: number, slot: Slot): void {
    const nowMs = this.#network.clock.monotonicMs();
    slot.firstSentMs ||= nowMs;
    if (this.#isUnwanted(slot, nowMs)) this.#abandon(slot);
    const { outgoing } = slot;
    const [pass, done, previous] = [this.#pass, this.#done, this.#previous];
    this.#done = [];
    this.#previous = seq;
    this.#sentBytes += slot.sentBytes = outgoing?.bytes ?? 0;
    if (outgoing?.holdsLink) this.#blocker = slot;
    outgoing?.onSent?.();
    const leftMs = outgoing ? outgoing.deadlineMs - nowMs : 0;
    const [shard, from, low, request] = [this.#shard, this.#from, this.#low, outgoing?.request ?? SKIP];
    const envelope = { shard, from, seq, low, done, previous, leftMs, trace: outgoing?.trace, request };
    this.#network.deliver(envelope, (reply) => this.#onReply(seq, slot, pass, reply));
  }

  #onReply(seq: number, slot: Slot, pass: number, reply: Reply): void {
    if (this.#slots.get(seq) !== slot || slot.isAnswered) return;
    if (reply === 'again') {
      if (pass !== this.#pass) return;
      this.#rewind();
      const retry = (): void => ((this.#cancelRetry = undefined), this.#transmit());
      const delayMs = Math.min(RETRY_MS.most, RETRY_MS.first * 2 ** this.#refusals++);
      this.#cancelRetry = this.#network.clock.after(delayMs, retry, KEEP_ALIVE);
      return;
    }
    const { outgoing } = slot;
    this.#refusals = 0;
    this.#sentBytes -= slot.sentBytes;
    Object.assign(slot, { outgoing: undefined, isAnswered: true, sentBytes: 0 });
    if (this.#blocker === slot) this.#blocker = undefined;
    const finishing = outgoing?.settle(reply);
    if (finishing) void finishing.then(() => this.#finish(seq));
    else this.#finish(seq);
    this.#transmit();
  }

  #finish(seq: number): void {
    this.#slots.delete(seq);
    if (seq !== this.#low) this.#done.push(seq);
    while (this.#low <= this.#last && !this.#slots.has(this.#low)) this.#low++;
    if (this.#slots.size === 0) this.#stopTimers();
  }

  #rewind(): void {
    this.#cancelRetry?.();
    this.#cancelRetry = this.#blocker = undefined;
    this.#pass++;
    this.#cursor = this.#low;
    this.#previous = this.#sentBytes = 0;
    for (const slot of this.#slots.values()) slot.sentBytes = 0;
  }

  #isUnwanted({ outgoing, firstSentMs }: Slot, nowMs: number): boolean {
    if (!outgoing?.isAbandoned) return false;
    return outgoing.isAbandoned() || (firstSentMs > 0 && nowMs - firstSentMs > MAX_RETRY_AGE_MS);
  }

  #abandon(slot: Slot): void {
    const { outgoing } = slot;
    slot.outgoing = undefined;
    void outgoing?.settle(undefined);
  }

  readonly #dropAbandoned = (): void => {
    this.#cancelSweep = this.#network.clock.after(SWEEP_MS, this.#dropAbandoned, KEEP_ALIVE);
    const nowMs = this.#network.clock.monotonicMs();
    for (const slot of this.#slots.values()) if (this.#isUnwanted(slot, nowMs)) this.#abandon(slot);
    for (const [seq, slot] of this.#slots) {
      if (slot.outgoing || slot.isAnswered || seq < this.#cursor || this.#slots.size <= MAX_SKIPS) break;
      this.#finish(seq);
    }
  };

  #stopTimers(): void {
    this.#cancelRetry?.();
    this.#cancelSweep?.();
    this.#unwatch?.();
    this.#cancelRetry = this.#cancelSweep = this.#unwatch = undefined;
    this.#done = [];
  }
}
