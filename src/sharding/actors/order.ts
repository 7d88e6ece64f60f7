import { overloaded, QUEUE_LIMITS } from '../../actors/limits.js';
import type { RequestSender } from '../links/request-sender.js';
import { uniqueName } from '../links/network.js';
import { KEYED_BATCH, type BatchTag } from './requests.js';

/** One step in a caller's order. */
export interface Batch {
  readonly isOfSingleCalls?: boolean;
  /** Whether later batches wait for it: it may send, or it writes to a column that they could read. */
  readonly holds: boolean;
  /** Neither it nor any later batch starts before this has resolved. */
  ready?: Promise<unknown>;
  /** Runs once all earlier batches have ended, and before any later one starts. It never rejects. */
  prepare?(): Promise<unknown>;
  /** Makes its requests before it returns, and never rejects. */
  run(): Promise<unknown>;
}

/**
 * Starts a caller's batches in the order made. Links keep that order at each shard, but not against the messages sent by earlier
 * batches, so a batch waits for those that may send. Single calls do not wait for each other, or each would take a commit.
 */
export class Order {
  readonly #requestSender: RequestSender;
  readonly #waiting = new Set<Batch>();
  #running = 0;
  #now = 0;
  readonly #holders = { singles: 0, others: 0 };
  #prepared: Batch | 'preparing' | undefined;
  readonly #whenIdle: (() => void)[] = [];

  constructor(requestSender: RequestSender) {
    this.#requestSender = requestSender;
  }

  requireRoom(): void {
    if (this.#waiting.size >= QUEUE_LIMITS.batches) throw overloaded(`${QUEUE_LIMITS.batches} batches`);
    this.#requestSender.requireRoom();
  }

  add(batch: Batch): void {
    this.#waiting.add(batch);
    void batch.ready?.then(() => ((batch.ready = undefined), this.#advance()));
    this.#advance();
  }

  /** The time for a batch that is being made. It never goes back. */
  now(): number {
    return (this.#now = Math.max(this.#now, this.#requestSender.network.clock.now()));
  }

  /**
   * Names a batch that is about to make one request of each of some shards. A retry has its first try's name, and so waits
   * for the messages which that one sent.
   */
  tagFor(shards: readonly string[], sends: boolean, batch: { now: number; idempotencyKey?: string }): BatchTag {
    const { now, idempotencyKey } = batch;
    const { name: caller, network } = this.#requestSender;
    const name = idempotencyKey === undefined ? uniqueName(network) : KEYED_BATCH + idempotencyKey;
    return { name, now, caller, after: sends ? this.#requestSender.lastNumbersAfter(shards) : {} };
  }

  async idle(): Promise<void> {
    while (this.#waiting.size + this.#running > 0) await new Promise<void>((wake) => this.#whenIdle.push(wake));
  }

  #advance(): void {
    for (const batch of this.#waiting) {
      if (batch.ready || this.#prepared === 'preparing' || this.#holders.others > 0) return;
      if (this.#holders.singles > 0 && !batch.isOfSingleCalls) return;
      if (batch.prepare && this.#prepared !== batch) return this.#running === 0 ? this.#prepare(batch) : undefined;
      this.#waiting.delete(batch);
      this.#start(batch);
    }
    if (this.#running === 0) for (const wake of this.#whenIdle.splice(0)) wake();
  }

  #prepare(batch: Batch): void {
    const proceed = (): void => ((this.#prepared = batch), this.#advance());
    this.#prepared = 'preparing';
    void batch.prepare!().then(proceed);
  }

  #start(batch: Batch): void {
    const [kind, holds] = [batch.isOfSingleCalls ? ('singles' as const) : ('others' as const), Number(batch.holds)];
    this.#running++;
    this.#holders[kind] += holds;
    void batch.run().then(() => {
      this.#running--;
      this.#holders[kind] -= holds;
      this.#advance();
    });
  }
}
