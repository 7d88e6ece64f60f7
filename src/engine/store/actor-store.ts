import { bytesOf } from '../../schema/storage.js';
import type { TypePlan } from '../plan.js';
import type { Population, Segment } from '../population.js';
import { Scratch } from '../scratch.js';
import type { Workbench } from '../workbench.js';
import { ColdActors, hostCouldTake, noHostRoom } from './cold-actors.js';
import { RecordMap } from './record-map.js';
import { isShortage, SlotTable, type MemoryBudget } from './slot-table.js';
import { keyWordsOf } from './stored-keys.js';
import { Tables } from './tables.js';

/** How many keys are entered in a table at once when a call's room is secured. */
const CLAIMS_AT_ONCE = 1 << 20;

/** Everything of one type: its actors on the device, those in host memory, and its tables. */
export class ActorStore implements Population {
  readonly type: TypePlan;
  readonly slots: SlotTable;
  readonly tables: Tables;
  readonly #bench: Workbench;
  readonly #budget: MemoryBudget;
  #cold: ColdActors | undefined;

  constructor(type: TypePlan, bench: Workbench, budget: MemoryBudget) {
    this.type = type;
    this.#bench = bench;
    this.#budget = budget;
    this.slots = new SlotTable(type, bench, budget);
    this.tables = new Tables(type, bench);
  }

  get order(): Population['order'] {
    return this.#bench.order;
  }

  /** The `Store` that kernels take. Any of its methods may change it. */
  argument(): object {
    return { ...this.slots.argument(), ...(this.#cold && { limit: 0 }), tables: this.tables.argument() };
  }

  /** How many rows may run at once. If that is limited, their keys have to be admitted first. */
  get window(): number {
    return this.#cold?.window ?? Infinity;
  }

  async admit(keys: () => Uint32Array | Promise<Uint32Array>): Promise<void> {
    await this.#cold?.admit(await keys());
  }

  /** For when a key found no slot. If the table cannot grow, actors start to move to the host. */
  async makeRoom(larger: boolean): Promise<void> {
    if (this.#cold) return;
    try {
      await this.slots.rebuild(larger);
    } catch (error) {
      if (!isShortage(error)) throw error;
      if (!hostCouldTake(this.type, this.slots, this.#budget, 1)) throw noHostRoom(this.type, error);
      this.#cold = new ColdActors(this.type, this.slots, this.#bench, this.#budget);
    }
  }

  /** Throws unless a call's actors are sure to fit. A call that runs out of memory has to do so before its first row. */
  async secureRoom(rows: number, keysOf: () => Promise<Uint32Array>): Promise<void> {
    const hostTakes = (more: number): boolean => hostCouldTake(this.type, this.slots, this.#budget, more);
    if (!this.type.hashed || hostTakes(rows)) return;
    const keys = await keysOf();
    try {
      if (!this.#cold) return await this.#claimAll(keys);
    } catch (error) {
      if (isShortage(error) && hostTakes(this.#countNew(keys))) return;
      throw isShortage(error) ? noHostRoom(this.type, error) : error;
    }
    if (!hostTakes(this.#countNew(keys))) throw noHostRoom(this.type);
  }

  async #claimAll(keys: Uint32Array): Promise<void> {
    const words = keyWordsOf(this.type);
    for (let first = 0, tries = 0; first < keys.length;) {
      const part = keys.subarray(first, first + CLAIMS_AT_ONCE * words);
      first += part.length;
      if (await this.slots.claim(part, new Int32Array(part.length / words).fill(1))) continue;
      await this.slots.rebuild(tries++ > 0);
      first = 0;
    }
  }

  /** The distinct keys that are not in host memory. */
  #countNew(keys: Uint32Array): number {
    const words = keyWordsOf(this.type);
    const [seen, page] = [new RecordMap(words, 0, words), { records: keys, extras: new Uint32Array(0) }];
    for (let at = 0; at < keys.length; at += words) {
      if (!seen.has(keys, at) && !this.#cold?.records.has(keys, at)) seen.add(page, at / words);
    }
    return seen.count;
  }

  async *segments(): AsyncIterable<Segment> {
    yield { slots: this.slots.address, count: this.slots.slotCount };
    using scratch = new Scratch(this.#bench.backend);
    for (const page of this.#cold?.records.pages() ?? []) {
      const slots = scratch.reserve(page.byteLength);
      await this.#bench.write(slots, bytesOf(page));
      yield { slots, count: page.byteLength / this.type.slotBytes };
    }
  }
}
