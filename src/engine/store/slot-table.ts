import { GpuActorsError } from '../../base/errors.js';
import { randomBelow, systemRandom } from '../../base/random.js';
import { isOutOfMemory } from '../../device/allocator.js';
import type { Memory } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { bytesOf } from '../../schema/storage.js';
import { trackedBytesOf } from '../changes/tracking.js';
import { groupsFor } from '../code/item-kernel.js';
import { COUNTER, MAX_CAPACITY, NO_SLOT } from '../code/key-table.js';
import {
  claimRoutine,
  countRoutine,
  findRoutine,
  installRoutine,
  lowerIndexRoutine,
  moveRoutine,
  upperIndexRoutine,
} from '../code/table-maintenance.js';
import { indexedBytesOf, nodesIn, timeOfWords } from '../code/timer-index.js';
import type { EngineDevice } from '../engine-device.js';
import type { TypePlan } from '../plan.js';
import { reused } from '../reuse.js';
import { Scratch, unlessOutOfMemory } from '../scratch.js';
import type { Page } from './record-pages.js';
import type { Spill } from './spill.js';

const FIRST_TABLE_BYTES = 64 << 10;
const MIN_CAPACITY = 10;
/** A table is between 53% and 80% full, which keeps a 32-byte slot under 64 bytes per actor. */
const GROWTH = 1.5;

/** Timers often end actors as fast as they come. A table whose keys have mostly lost theirs doubles up to this size, so that it is not rebuilt all the time. */
const CHURNING = { live: 1 / 2, bytes: 1 << 20 };

/** The memory that a silo's types may still allocate between them. */
export interface MemoryBudget {
  deviceBytes: number;
  hostBytes: number;
  /** If present, `hostBytes` is charged only for cold actors' keys. Their state uses what is left, and then this file. */
  readonly spill?: Spill;
}

interface Slots {
  readonly capacity: number;
  readonly slots: Memory;
  draws: Memory | undefined;
}

/** The slots of one type on the device. No turn may be running on them during any of these methods. */
export class SlotTable {
  /** How many times its actors have moved to other slots. */
  rebuilds = 0;
  readonly #type: TypePlan;
  readonly #device: EngineDevice;
  readonly #budget: MemoryBudget;
  readonly #salt = randomBelow(systemRandom, 2 ** 32);
  #counters!: Memory;
  #current!: Slots;
  /** The root of the timer index: on a CPU the memory itself, and otherwise as `readNextTimer` last saw it. */
  #nextTimer: Uint32Array = new Uint32Array(2);

  constructor(type: TypePlan, device: EngineDevice, budget: MemoryBudget) {
    this.#type = type;
    this.#device = device;
    this.#budget = budget;
  }

  async open(): Promise<void> {
    this.#counters = await this.#device.allocate(4 * COUNTER.words);
    const { backend } = this.#device;
    if (backend.kind === 'cpu') {
      const { buffer, byteOffset } = backend.view(this.#counters.address + 4 * COUNTER.nextTimer, 8);
      this.#nextTimer = new Uint32Array(buffer, byteOffset, 2);
    }
    this.#current = await this.#allocate(this.#type.hashed ? this.#capacityFor(0) : this.#type.denseCount!, false);
  }

  get capacity(): number {
    return this.#current.capacity;
  }

  /** The most keys that it takes before it has to grow. */
  get limit(): number {
    return Math.floor(this.capacity / 5) * 4;
  }

  /** The number of slots, including that of key 0. */
  get slotCount(): number {
    return this.capacity + Number(this.#type.hashed);
  }

  get byteLength(): number {
    const { slots, draws } = this.#current;
    return slots.byteLength + (draws?.byteLength ?? 0);
  }

  get address(): number {
    return this.#current.slots.address;
  }

  /** The `Table` that kernels take. */
  argument({ capacity, slots, draws = slots } = this.#current): object {
    return {
      slots: slots.address,
      draws: draws.address,
      counters: this.#counters.address,
      capacity,
      limit: this.limit,
      salt: this.#salt,
    };
  }

  get countsDraws(): boolean {
    return this.#current.draws !== undefined;
  }

  /** Gives each slot a count of its actor's random draws. */
  async countDraws(): Promise<void> {
    this.#current.draws ??= await this.#take(this.slotCount * 8);
  }

  /** How many actors the table holds, leaving out that of key 0, which has a slot of its own. */
  async countActors(): Promise<number> {
    const [total, live] = [this.#counters.address + 4 * COUNTER.live, new Uint32Array(1)];
    const values = { from: this.argument(), total, count: this.slotCount };
    await this.#device.runItems(this.routine(countRoutine), values, this.#current.slots.byteLength, [], [total, live]);
    return live[0];
  }

  /**
   * Moves the `live` actors to a new table with room for more, and for `wanted` keys if memory allows. Keys with no
   * actor are dropped. With `larger`, the table grows even if dropping those would be enough.
   */
  async rebuild(live: number, larger: boolean, wanted: number): Promise<void> {
    const old = this.#current;
    const [from, count] = [this.argument(), this.slotCount];
    const least = this.#capacityFor(GROWTH * Math.max(live, larger ? this.limit : 0));
    const isChurning = this.#type.timers.length > 0 && live < this.limit * CHURNING.live;
    const roomy = isChurning ? Math.min(2 * this.capacity, this.#mostWhileChurning) : 0;
    const most = this.#capacityFor(Math.max(wanted, 0.8 * roomy));
    const fresh = await this.#allocateUpTo(least, most, Boolean(old.draws));
    try {
      await this.#device.run(old.slots.byteLength, (launch, queue) => {
        launch(this.routine(moveRoutine), groupsFor(count), { from, count, to: this.argument(fresh) });
        queue.write(this.#counters.address, bytesOf(Uint32Array.of(live)));
      });
      this.#current = fresh;
      this.rebuilds++;
    } finally {
      const { slots, draws } = this.#current === fresh ? old : fresh;
      this.#giveBack(slots, draws);
    }
  }

  /** Adds keys, and gives whether all fit. `slots` says which may be added, and gets their slots: see `claimRoutine`. */
  async claim(keys: Uint32Array, slots: Int32Array, scratch: Scratch): Promise<boolean> {
    await this.#lookUp(claimRoutine, keys, slots, scratch);
    return !slots.includes(NO_SLOT);
  }

  /** Each stored key's slot, or `NO_SLOT`. */
  async findAll(keys: Uint32Array): Promise<Int32Array> {
    if (!this.#type.hashed) return Int32Array.from(keys);
    using scratch = new Scratch(this.#device.backend);
    const slots = new Int32Array(keys.length / this.#type.keyWords);
    if (slots.length > 0) await this.#lookUp(findRoutine, keys, slots, scratch);
    return slots;
  }

  async #lookUp(kernel: typeof claimRoutine, keys: Uint32Array, slots: Int32Array, scratch: Scratch): Promise<void> {
    const count = keys.length / this.#type.keyWords;
    const at = await scratch.carve((take) => ({ keys: take(keys.byteLength), slots: take(slots.byteLength) }));
    const values = { ...at, count, table: this.argument() };
    await this.#device.runItems(this.routine(kernel), values, count * 64, [[at.keys, keys]], [at.slots, slots]);
  }

  /** Fills claimed slots with whole records and their draws. */
  async install(slots: Uint32Array, { records, extras }: Page, scratch: Scratch): Promise<void> {
    const count = slots.length;
    const at = await scratch.carve((take) => ({
      slots: take(slots.byteLength),
      records: take(records.byteLength),
      draws: take(extras.byteLength),
    }));
    const [values, bytes] = [{ ...at, count, table: this.argument() }, count * this.#type.slotBytes];
    await this.#device.runItems(this.routine(installRoutine), values, bytes, [
      [at.slots, slots],
      [at.records, bytesOf(records).subarray(0, bytes)],
      [at.draws, extras.subarray(0, 2 * count)],
    ]);
  }

  /** Copies slots to a page. */
  async read(first: number, count: number, { records, extras }: Page): Promise<void> {
    const { slotBytes } = this.#type;
    const { slots, draws } = this.#current;
    await this.#device.order.run((queue) => {
      queue.read(bytesOf(records).subarray(0, count * slotBytes), slots.address + first * slotBytes);
      if (draws) queue.read(bytesOf(extras).subarray(0, count * 8), draws.address + first * 8);
    });
  }

  /** No timer in the table is due before this. On a GPU it is as of the last `readNextTimer`. */
  get nextTimerMs(): number {
    return timeOfWords(this.#nextTimer, 0);
  }

  async readNextTimer(): Promise<void> {
    this.#nextTimer = await this.#device.readWords(this.#counters.address + 4 * COUNTER.nextTimer, 2);
  }

  /**
   * Makes the timer index exact wherever its earliness is at least `due`, and so everywhere for 0. `walk` may stand in
   * for `lowerIndexRoutine`, with further `values`.
   */
  async updateTimerIndex(due: bigint, walk = this.routine(lowerIndexRoutine), values?: object): Promise<void> {
    const common = { table: this.argument(), due };
    const count = nodesIn(1, this.capacity);
    await this.#device.runItems(walk, { ...common, ...values, count }, this.byteLength);
    await this.#device.runItems(this.routine(upperIndexRoutine), { ...common, count: 1 }, 0);
  }

  /** Whether any turn has removed an actor since this was last asked. */
  async takeHasRemoved(): Promise<boolean> {
    const address = this.#counters.address + 4 * COUNTER.hasRemoved;
    const [flag] = await this.#device.readWords(address, 1);
    if (flag) await this.#device.write(address, new Uint32Array(1));
    return flag !== 0;
  }

  /** A bound on the number of actors, which takes no pass over the slots. It is exact if every key has an actor. */
  async mostActors(): Promise<number> {
    const { hashed, slotBytes, lifeOffset } = this.#type;
    if (!hashed) return this.capacity;
    const [claimed, lifeOfZero] = [new Uint32Array(1), new Uint8Array(1)];
    await this.#device.order.run((queue) => {
      queue.read(bytesOf(claimed), this.#counters.address + 4 * COUNTER.claimed);
      queue.read(lifeOfZero, this.address + this.capacity * slotBytes + lifeOffset);
    });
    return claimed[0] + Number(lifeOfZero[0] !== 0);
  }

  /** Empties every slot but that of key 0. */
  clear(): Promise<void> {
    const { slots, draws, capacity } = this.#current;
    return this.#device.order.run((queue) => {
      queue.fill(slots.address, 0, capacity * this.#type.slotBytes);
      if (draws) queue.fill(draws.address, 0, capacity * 8);
      queue.fill(this.#counters.address, 0, 4);
    });
  }

  /** A kernel for this table, made when it is first needed. */
  routine(make: (type: TypePlan, drawsRandom: boolean) => Routine): Routine {
    return reused([this.#type, make, this.countsDraws], () => make(this.#type, this.countsDraws));
  }

  get #mostWhileChurning(): number {
    return Math.min(CHURNING.bytes, this.#budget.deviceBytes / 64) / this.#type.slotBytes;
  }

  #capacityFor(keys: number): number {
    // Under a tight limit, a first table leaves room for other types' tables.
    const firstBytes = Math.min(FIRST_TABLE_BYTES, this.#budget.deviceBytes / 4);
    const first = Math.max(MIN_CAPACITY, Math.floor(firstBytes / this.#type.slotBytes));
    return Math.max(first, 5 * Math.ceil(keys / 4));
  }

  async #allocateUpTo(least: number, most: number, drawsRandom: boolean): Promise<Slots> {
    for (let capacity = most; capacity > least; capacity = Math.floor(capacity / GROWTH)) {
      const slots = await unlessOutOfMemory(this.#allocate(capacity, drawsRandom));
      if (slots) return slots;
    }
    return this.#allocate(least, drawsRandom);
  }

  async #allocate(capacity: number, drawsRandom: boolean): Promise<Slots> {
    const { actor, hashed, slotBytes } = this.#type;
    const count = capacity + Number(hashed);
    let slots: Memory | undefined;
    try {
      if (hashed && capacity > MAX_CAPACITY)
        throw new GpuActorsError('OUT_OF_MEMORY', 'A table holds no more. Spread the actors over several types.');
      const bytes = this.#type.tracking ? trackedBytesOf(this.#type, capacity) : count * slotBytes;
      slots = await this.#take(this.#type.timers.length > 0 ? indexedBytesOf(this.#type, capacity) : bytes);
      return { capacity, slots, draws: drawsRandom ? await this.#take(count * 8) : undefined };
    } catch (cause) {
      this.#giveBack(slots);
      if (!isOutOfMemory(cause)) throw cause;
      throw new GpuActorsError(
        'OUT_OF_MEMORY',
        `There is no room for ${capacity} slots of ${actor.name}, at ${slotBytes} bytes each. ${(cause as Error).message}`,
        { cause },
      );
    }
  }

  async #take(bytes: number): Promise<Memory> {
    if (bytes > this.#budget.deviceBytes)
      throw new GpuActorsError('OUT_OF_MEMORY', 'That would pass limits.deviceBytes. Raise it.');
    const memory = await this.#device.allocate(bytes);
    this.#budget.deviceBytes -= memory.byteLength;
    return memory;
  }

  #giveBack(...blocks: (Memory | undefined)[]): void {
    for (const block of blocks) {
      this.#budget.deviceBytes += block?.byteLength ?? 0;
      block?.free();
    }
  }
}
