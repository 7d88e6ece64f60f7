import { overloaded, QUEUE_LIMITS } from '../../actors/scheduler.js';
import type { Courier } from '../links/courier.js';
import { uniqueName } from '../links/network.js';
import { REPEATABLE, type BatchTag } from './requests.js';

export interface Batch {
  readonly isOfSingleCalls?: boolean;
  /** It may send, or it writes to a column that a later batch could read. */
  readonly holds: boolean;
  /** Runs once all earlier batches have ended, and before any later one starts. It never rejects. */
  prepare?(): Promise<unknown>;
  /** Makes its requests before it returns, and never rejects. */
  run(): Promise<unknown>;
}

/**
 * Starts a caller's batches in the order made. Links keep that order at each shard, but not against the letters of earlier
 * batches, so a batch waits for those that may send. Single calls do not wait for each other, or each would take a commit.
 */
export class Order {
  readonly #courier: Courier;
  readonly #waiting = new Set<Batch>();
  #running = 0;
  #now = 0;
  readonly #holders = { singles: 0, others: 0 };
  #prepared: Batch | 'preparing' | undefined;
  readonly #whenIdle: (() => void)[] = [];

  constructor(courier: Courier) {
    this.#courier = courier;
  }

  requireRoom(): void {
    if (this.#waiting.size >= QUEUE_LIMITS.batches) throw overloaded(`${QUEUE_LIMITS.batches} batches`);
    this.#courier.requireRoom();
  }

  add(batch: Batch): void {
    this.#waiting.add(batch);
    this.#advance();
  }

  /** The time for a batch that is being made. It never goes back. */
  now(): number {
    return (this.#now = Math.max(this.#now, Date.now()));
  }

  /**
   * For a batch that is about to make one request of each of some shards. A retry has its first try's name, and so waits
   * for that one's mail.
   */
  tagFor(
    shards: readonly string[],
    sends: boolean,
    { now, idempotencyKey }: { now: number; idempotencyKey?: string },
  ): BatchTag {
    const { name: caller, network } = this.#courier;
    const name = idempotencyKey === undefined ? uniqueName(network) : REPEATABLE + idempotencyKey;
    return { name, now, caller, after: sends ? this.#courier.reachAfter(shards) : {} };
  }

  async idle(): Promise<void> {
    while (this.#waiting.size + this.#running > 0) await new Promise<void>((wake) => this.#whenIdle.push(wake));
  }

  #advance(): void {
    for (const batch of this.#waiting) {
      if (this.#prepared === 'preparing' || this.#holders.others > 0) return;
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
