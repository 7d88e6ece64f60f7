import { GpuActorsError } from '../../base/errors.js';
import { isOutOfMemory } from '../../device/allocator.js';
import { bytesOf } from '../../schema/storage.js';
import type { Recorder } from '../changes/recorder.js';
import { NO_SLOT } from '../code/key-table.js';
import { ACTIVE, RESTING } from '../code/slot.js';
import type { EngineDevice } from '../engine-device.js';
import type { TypePlan } from '../plan.js';
import { Scratch } from '../scratch.js';
import { ColdTimers } from './cold-timers.js';
import { countDistinct, RecordMap } from './record-map.js';
import { newPage, type Page } from './record-pages.js';
import type { MemoryBudget, SlotTable } from './slot-table.js';

const TRANSFER_BYTES = 1 << 20;
const ALIGNMENT_BYTES = 1024;
/** What the host keeps for an actor besides its slot: its draws, and its share of the index. */
const OVERHEAD_BYTES = 24;

/**
 * The actors of one type that are in host memory because its table cannot grow. Each actor is in exactly one of the
 * two. The host's budget is charged for the table's keys too, so that they can always be evicted to let another actor
 * in.
 */
export class ColdActors {
  readonly records: RecordMap;
  readonly timers: ColdTimers | undefined;
  readonly #type: TypePlan;
  readonly #table: SlotTable;
  readonly #budget: MemoryBudget;
  readonly #recorder: Recorder | undefined;
  readonly #scratch: Scratch;
  readonly #perTransfer: number;
  readonly #perClaim: number;
  readonly #transfer: Page;
  #keysInTable = 0;

  constructor(type: TypePlan, table: SlotTable, transfer: Transfer, budget: MemoryBudget, recorder?: Recorder) {
    this.#recorder = recorder;
    this.#type = type;
    this.#table = table;
    this.#budget = budget;
    this.#scratch = transfer.scratch;
    this.#perTransfer = transfer.actors;
    this.#perClaim = Math.floor((this.#perTransfer * (type.slotBytes + 12)) / (4 * type.keyWords + 4));
    this.#transfer = newPage(transfer.actors, type.slotBytes / 4);
    this.records = new RecordMap(type.slotBytes / 4, type.keyOffset / 4, type.keyWords, budget.spill);
    this.timers = type.timers.length > 0 ? new ColdTimers(type, this.records) : undefined;
    this.#charge(table.limit);
  }

  /** The most keys that `admit` takes at once. */
  get window(): number {
    return this.#table.limit / 2;
  }

  /** Throws unless there is room for the new keys among these. With `mayEvict`, it first frees removed actors' room. */
  async requireRoom(keys: Uint32Array, mayEvict: boolean): Promise<void> {
    const room = (): number => hostRoomFor(this.#type, this.#budget);
    if (keys.length / this.#type.keyWords <= room() || (await this.#countNew(keys)) <= room()) return;
    if (mayEvict) await this.#evict();
    if (!mayEvict || (await this.#countNew(keys)) > room()) throw noHostRoom(this.#type);
  }

  /** Gives each of these stored keys a slot on the device, with its actor in it if it has one. */
  async admit(keys: Uint32Array): Promise<void> {
    if (await this.#bringIn(keys)) return;
    await this.#evict();
    await this.#bringIn(keys);
  }

  /** How many distinct keys are neither here nor in the table. */
  async #countNew(keys: Uint32Array): Promise<number> {
    const words = this.#type.keyWords;
    const fresh = new Uint32Array(keys.length);
    let filled = 0;
    for (const part of this.#partsOf(keys)) {
      const slots = new Int32Array(part.length / words);
      await this.#table.claim(part, slots, this.#scratch);
      slots.forEach((slot, i) => {
        if (slot !== NO_SLOT || this.records.has(part, i * words)) return;
        for (let word = 0; word < words; word++) fresh[filled++] = part[i * words + word];
      });
    }
    return countDistinct(fresh.subarray(0, filled), words);
  }

  /** Claims slots for the keys and moves their actors in. Gives whether the table took them all. */
  async #bringIn(keys: Uint32Array): Promise<boolean> {
    const words = this.#type.keyWords;
    const destinations = new Uint32Array(this.#perTransfer);
    for (const part of this.#partsOf(keys)) {
      const slots = new Int32Array(part.length / words).fill(1);
      const allPlaced = await this.#table.claim(part, slots, this.#scratch);
      for (let i = 0; i < slots.length;) {
        let count = 0;
        for (; i < slots.length && count < this.#perTransfer; i++) {
          if (slots[i] < 0) continue;
          if (this.records.take(part, i * words, this.#transfer, count)) destinations[count++] = slots[i];
          else this.#charge(1);
        }
        this.#keysInTable += count;
        if (count === 0) continue;
        await this.#table.install(destinations.subarray(0, count), this.#transfer, this.#scratch);
        await this.#recorder?.noteUnswept(this.#transfer, count);
      }
      if (!allPlaced) return false;
    }
    return true;
  }

  *#partsOf(keys: Uint32Array): Iterable<Uint32Array> {
    const length = this.#perClaim * this.#type.keyWords;
    for (let first = 0; first < keys.length; first += length) yield keys.subarray(first, first + length);
  }

  #charge(keys: number): void {
    this.#keysInTable += keys;
    this.#budget.hostBytes -= keys * hostBytesOf(this.#type, this.#budget);
  }

  /** Moves every actor to the host, since linear probing cannot drop one key cheaply. Some active ones then come back. */
  async #evict(): Promise<void> {
    await this.#recorder?.beforeMove();
    const { slotBytes, keyOffset, keyWords, lifeOffset } = this.#type;
    const { capacity, limit } = this.#table;
    const bytes = bytesOf(this.#transfer.records);
    const recent = new Uint32Array(Math.floor(limit / 4) * keyWords);
    let filled = 0;
    for (let first = 0; first < capacity; first += this.#perTransfer) {
      const count = Math.min(this.#perTransfer, capacity - first);
      await this.#table.read(first, count, this.#transfer);
      for (let i = 0; i < count; i++) {
        const life = bytes[i * slotBytes + lifeOffset];
        if (life === 0) continue;
        bytes[i * slotBytes + lifeOffset] = RESTING;
        this.records.add(this.#transfer, i);
        this.#budget.hostBytes -= hostBytesOf(this.#type, this.#budget);
        // Pick evenly from the whole table, or the keys would crowd one end of it and make searches there very long.
        if (life !== ACTIVE || filled + keyWords > (recent.length * (first + i + 1)) / capacity) continue;
        for (let word = 0; word < keyWords; word++)
          recent[filled++] = this.#transfer.records[(i * slotBytes + keyOffset) / 4 + word];
      }
      this.#budget.spill?.trim(this.#budget.hostBytes);
    }
    await this.#table.clear();
    this.#charge(-this.#keysInTable);
    await this.#bringIn(recent.subarray(0, filled));
  }
}

/** Device memory through which actors come back from the host, and how many it takes at once. */
type Transfer = Awaited<ReturnType<typeof reserveTransfer>>;

/** Reserves the memory up front, so that an actor that has left the host cannot fail to arrive. A full device gives less. */
export async function reserveTransfer(type: TypePlan, table: SlotTable, { backend }: EngineDevice) {
  const scratch = new Scratch(backend);
  for (let actors = Math.min(table.capacity, Math.ceil(TRANSFER_BYTES / type.slotBytes)); ; actors >>= 1) {
    try {
      await scratch.reserve(actors * (type.slotBytes + 12) + ALIGNMENT_BYTES);
      return { scratch, actors };
    } catch (error) {
      if (actors === 1 || !isOutOfMemory(error)) throw error;
    }
  }
}

const hostBytesOf = (type: TypePlan, { spill }: MemoryBudget): number =>
  (spill ? 4 * type.keyWords : type.slotBytes) + OVERHEAD_BYTES;

/** How many more actors of a type the host could hold. */
export function hostRoomFor(type: TypePlan, budget: MemoryBudget): number {
  if (budget.spill && !budget.spill.trim(budget.hostBytes)) return 0;
  return Math.max(0, Math.floor(budget.hostBytes / hostBytesOf(type, budget)));
}

export const noHostRoom = ({ actor }: TypePlan, cause?: Error): GpuActorsError =>
  new GpuActorsError(
    'OUT_OF_MEMORY',
    `${cause?.message ?? `The device has no room for more of ${actor.name}.`} ` +
      'The host cannot take the rest either: remove actors, or raise limits.hostBytes. With storage, check that the disk has room.',
    cause && { cause },
  );
