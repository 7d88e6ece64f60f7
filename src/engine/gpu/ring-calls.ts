import { METHOD_WORD, SKIPPED } from '../call-record.js';
import type { CallBatch } from '../engine.js';
import type { Plan, TypePlan } from '../plan.js';
import type { StoreSet } from '../store-set.js';
import type { Ring } from './ring.js';
import { complete, spin, type Step } from './wait.js';

/** What the host knows of a key table. The kernel cannot wait for one to grow, so the host sees to it beforehand. */
interface Occupancy {
  claimed: number;
  /** Calls in flight, each of which may claim a slot. */
  reserved: number;
  /** It could not grow during this batch. */
  exhausted: boolean;
}

/** Feeds batches of single calls through the ring. */
export class RingCalls {
  readonly #ring: Ring;
  readonly #plan: Plan;
  readonly #stores: StoreSet;
  readonly #tables: Occupancy[];
  #batch!: CallBatch;
  /** Word positions in the batch: the next record to write, and the next to collect. */
  #written = 0;
  #collected = 0;
  /** The type whose table has to grow before the next record can go. */
  #cramped: TypePlan | undefined;

  constructor(ring: Ring, plan: Plan, stores: StoreSet) {
    this.#ring = ring;
    this.#plan = plan;
    this.#stores = stores;
    this.#tables = plan.types.map(() => ({ claimed: 0, reserved: 0, exhausted: false }));
  }

  /** For when keys have been added by other means. */
  setClaimed(type: TypePlan, claimed: number): void {
    this.#tables[type.id].claimed = claimed;
  }

  run(batch: CallBatch): Promise<void> | undefined {
    this.#batch = batch;
    this.#written = this.#collected = 0;
    this.#cramped = undefined;
    if (!this.#ring.needsRenumbering(batch.now)) {
      try {
        if (spin(this.#step) && !this.#cramped) return undefined;
      } catch (error) {
        return this.#recover(error);
      }
    }
    return this.#finish().catch((error: unknown) => this.#recover(error));
  }

  async #finish(): Promise<void> {
    const ring = this.#ring;
    const { now } = this.#batch;
    if (this.#written === 0 && ring.needsRenumbering(now)) {
      await ring.park();
      ring.renumber(now);
    }
    for (;;) {
      if (!spin(this.#step)) await complete(ring, this.#step);
      const type = this.#cramped;
      if (!type) break;
      this.#cramped = undefined;
      await ring.park();
      const claimed = await this.#stores.tryMakeRoom(type);
      if (claimed === undefined) this.#tables[type.id].exhausted = true;
      else this.setClaimed(type, claimed);
    }
    for (const table of this.#tables) table.exhausted = false;
  }

  /** After a failed launch the ring's entries will never be taken. After a fault, nothing will work again anyway. */
  async #recover(error: unknown): Promise<never> {
    await this.#ring.park().catch(() => {});
    this.#ring.renumber(this.#batch.now);
    for (const table of this.#tables) Object.assign(table, { reserved: 0, exhausted: false });
    throw error;
  }

  /** It is done when nothing is in flight, and either nothing is left or a table has to grow. */
  readonly #step: Step = () => {
    const collected = this.#collect();
    const published = this.#publish();
    if (this.#ring.inFlight === 0) return 'done';
    if (this.#batch.abandoned) this.#ring.abandon();
    this.#ring.keepServing();
    return collected || published ? 'progressed' : 'waiting';
  };

  #publish(): boolean {
    const ring = this.#ring;
    const { words, byteLength, now, abandoned } = this.#batch;
    while (this.#written * 4 < byteLength && !abandoned && !this.#cramped && ring.hasRoom) {
      const id = words[this.#written + METHOD_WORD];
      const method = this.#plan.methods[id & ~SKIPPED]!;
      if (id < SKIPPED && method.type.hashed && !this.#reserve(method.type)) break;
      ring.write(id < SKIPPED ? method : undefined, words, this.#written, now);
      this.#written += method.recordBytes / 4;
    }
    return ring.publish();
  }

  #reserve(type: TypePlan): boolean {
    const table = this.#tables[type.id];
    if (!table.exhausted) {
      const { limit } = this.#stores.of(type);
      // With little room left, calls would have to go a few at a time, so it grows a little early.
      if (limit - table.claimed < Math.min(this.#ring.layout.burst, Math.ceil(limit / 8))) this.#cramped = type;
      if (this.#cramped || table.claimed + table.reserved >= limit) return false;
    }
    table.reserved++;
    return true;
  }

  #collect(): boolean {
    const { words } = this.#batch;
    const before = this.#collected;
    while (this.#collected < this.#written) {
      const id = words[this.#collected + METHOD_WORD];
      const method = this.#plan.methods[id & ~SKIPPED]!;
      const reply = this.#ring.collect(id < SKIPPED ? method : undefined, words, this.#collected);
      if (reply === 'waiting') break;
      if (id < SKIPPED && method.type.hashed) {
        const table = this.#tables[method.type.id];
        table.reserved--;
        if (reply === 'claimed') table.claimed++;
      }
      this.#collected += method.recordBytes / 4;
    }
    return this.#collected > before;
  }
}
