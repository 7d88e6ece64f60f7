import { clearTimeout, setTimeout } from 'node:timers';
import type { TraceContext } from '../../telemetry/trace-context.js';
import { SKIP, type Answer, type Reply, type Request } from './envelope.js';
import type { Network } from './network.js';

/** A request, and its sender's interest in it. */
export interface Frame {
  readonly request: Request;
  readonly bytes: number;
  /** By `performance.now()`. Only the time that is left is sent, since no two machines' clocks agree. */
  readonly deadlineMs: number;
  readonly trace?: TraceContext;
  /** It is run again after a failover, so nothing that follows it may be sent until it is answered. */
  readonly holdsLink?: boolean;
  isAbandoned?(): boolean;
  /** From now on it may take effect. */
  onSent?(): void;
  /** It gets nothing if it was abandoned. The shard keeps its answer until any promise that this gives has settled. */
  settle(answer: Answer | undefined): Promise<void> | void;
}

interface Slot {
  /** Nothing once it is answered or abandoned. */
  frame: Frame | undefined;
  isAnswered: boolean;
  /** What it adds to the bytes under way. */
  sentBytes: number;
  firstSentMs: number;
}

/** Less than a shard takes from all its callers, so that one alone is never refused for that. */
export const LINK_LIMITS = { windowBytes: 192 << 20 };
const RETRY_MS = { first: 20, most: 500 };
const SWEEP_MS = 250;
/** More abandoned requests than this are not even sent as skips. */
const MAX_SKIPS = 1024;
/** Shards remember a caller for twice as long. A request that is older could be run a second time. */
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
  #low: number;
  #last: number;
  #done: number[] = [];
  /** The next to send. */
  #cursor: number;
  /** The last that was sent in this pass. */
  #previous = 0;
  #sentBytes = 0;
  #holder: Slot | undefined;
  #ownerId: string | undefined;
  /** Refusals of an earlier pass say nothing about this one. */
  #pass = 0;
  #refusals = 0;
  #retry: NodeJS.Timeout | undefined;
  #sweep: NodeJS.Timeout | undefined;
  #unwatch: (() => void) | undefined;

  constructor(network: Network, from: string, shard: string, firstSeq = 1) {
    this.#network = network;
    this.#from = from;
    this.#shard = shard;
    this.#low = this.#cursor = firstSeq;
    this.#last = firstSeq - 1;
  }

  get last(): number {
    return this.#last;
  }

  /** Whether the shard has answered every request. */
  get isSettled(): boolean {
    return this.#slots.size === 0;
  }

  /** `seq` may leave out numbers whose requests have been answered. */
  send(frame: Frame, seq = this.#last + 1): void {
    if (this.#slots.size === 0) this.#low = this.#cursor = seq;
    this.#slots.set((this.#last = seq), { frame, isAnswered: false, sentBytes: 0, firstSentMs: 0 });
    this.#unwatch ??= this.#network.watch(this.#transmit);
    this.#sweep ??= setTimeout(this.#dropAbandoned, SWEEP_MS);
    this.#transmit();
  }

  /** Settles all its frames as abandoned. */
  close(): void {
    const slots = [...this.#slots.values()];
    this.#slots.clear();
    this.#cursor = this.#last + 1;
    this.#rest();
    for (const slot of slots) this.#abandon(slot);
  }

  readonly #transmit = (): void => {
    const tenure = this.#network.ownerIdOf(this.#shard);
    if (tenure !== this.#ownerId) {
      this.#ownerId = tenure;
      this.#goBack();
    }
    if (!tenure || this.#retry) return;
    while (this.#cursor <= this.#last && this.#sentBytes < LINK_LIMITS.windowBytes && !this.#holder) {
      const seq = this.#cursor++;
      const slot = this.#slots.get(seq);
      if (slot && !slot.isAnswered) this.#post(seq, slot);
    }
  };

  #post(seq: number, slot: Slot): void {
    const nowMs = performance.now();
    slot.firstSentMs ||= nowMs;
    if (this.#isUnwanted(slot, nowMs)) this.#abandon(slot);
    const { frame } = slot;
    const [pass, done, previous] = [this.#pass, this.#done, this.#previous];
    this.#done = [];
    this.#previous = seq;
    this.#sentBytes += slot.sentBytes = frame?.bytes ?? 0;
    if (frame?.holdsLink) this.#holder = slot;
    frame?.onSent?.();
    const leftMs = frame ? frame.deadlineMs - nowMs : 0;
    this.#network.deliver(
      {
        shard: this.#shard,
        from: this.#from,
        seq,
        low: this.#low,
        done,
        previous,
        leftMs,
        trace: frame?.trace,
        request: frame?.request ?? SKIP,
      },
      (reply) => this.#onReply(seq, slot, pass, reply),
    );
  }

  #onReply(seq: number, slot: Slot, pass: number, reply: Reply): void {
    if (this.#slots.get(seq) !== slot || slot.isAnswered) return;
    if (reply === 'again') {
      if (pass !== this.#pass) return;
      this.#goBack();
      const retry = (): void => ((this.#retry = undefined), this.#transmit());
      this.#retry = setTimeout(retry, Math.min(RETRY_MS.most, RETRY_MS.first * 2 ** this.#refusals++));
      return;
    }
    const { frame } = slot;
    this.#refusals = 0;
    this.#sentBytes -= slot.sentBytes;
    Object.assign(slot, { frame: undefined, isAnswered: true, sentBytes: 0 });
    if (this.#holder === slot) this.#holder = undefined;
    const finishing = frame?.settle(reply);
    if (finishing) void finishing.then(() => this.#finish(seq));
    else this.#finish(seq);
    this.#transmit();
  }

  #finish(seq: number): void {
    this.#slots.delete(seq);
    if (seq !== this.#low) this.#done.push(seq);
    while (this.#low <= this.#last && !this.#slots.has(this.#low)) this.#low++;
    if (this.#slots.size === 0) this.#rest();
  }

  #goBack(): void {
    clearTimeout(this.#retry);
    this.#retry = this.#holder = undefined;
    this.#pass++;
    this.#cursor = this.#low;
    this.#previous = this.#sentBytes = 0;
    for (const slot of this.#slots.values()) slot.sentBytes = 0;
  }

  #isUnwanted({ frame, firstSentMs }: Slot, nowMs: number): boolean {
    if (!frame?.isAbandoned) return false;
    return frame.isAbandoned() || (firstSentMs > 0 && nowMs - firstSentMs > MAX_RETRY_AGE_MS);
  }

  #abandon(slot: Slot): void {
    const { frame } = slot;
    slot.frame = undefined;
    void frame?.settle(undefined);
  }

  readonly #dropAbandoned = (): void => {
    this.#sweep = setTimeout(this.#dropAbandoned, SWEEP_MS);
    const nowMs = performance.now();
    for (const slot of this.#slots.values()) if (this.#isUnwanted(slot, nowMs)) this.#abandon(slot);
    for (const [seq, slot] of this.#slots) {
      if (slot.frame || slot.isAnswered || seq < this.#cursor || this.#slots.size <= MAX_SKIPS) break;
      this.#finish(seq);
    }
  };

  #rest(): void {
    clearTimeout(this.#retry);
    clearTimeout(this.#sweep);
    this.#unwatch?.();
    this.#retry = this.#sweep = this.#unwatch = undefined;
    this.#done = [];
  }
}
