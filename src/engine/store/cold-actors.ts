import { GpuActorsError } from '../../schema/errors.js';
import { layoutOf } from '../../schema/layout.js';
import { bytesOf } from '../../schema/storage.js';
import { NO_SLOT } from '../code/key-table.js';
import { ACTIVE, RESTING } from '../code/slot.js';
import type { TypePlan } from '../plan.js';
import { Scratch } from '../scratch.js';
import type { Workbench } from '../workbench.js';
import { RecordMap, type Page } from './record-map.js';
import type { MemoryBudget, SlotTable } from './slot-table.js';
import { keyWordsOf } from './stored-keys.js';

const TRANSFER_BYTES = 1 << 20;
/** What the host keeps for an actor besides its slot: its draws, and its share of the index. */
const OVERHEAD_BYTES = 24;

/** The actors of one type that are in host memory because its table can grow no more. Each is here or there. */
export class ColdActors {
  readonly records: RecordMap;
  readonly #type: TypePlan;
  readonly #table: SlotTable;
  readonly #budget: MemoryBudget;
  readonly #scratch: Scratch;
  readonly #keyWords: number;
  readonly #lifeOffset: number;
  readonly #perTransfer: number;
  readonly #transfer: Page;

  constructor(type: TypePlan, table: SlotTable, bench: Workbench, budget: MemoryBudget) {
    this.#type = type;
    this.#table = table;
    this.#budget = budget;
    this.#keyWords = keyWordsOf(type);
    this.#lifeOffset = layoutOf(type.slot).leaves.find(({ path }) => path[0] === 'life')!.offset;
    this.#perTransfer = Math.min(table.capacity, Math.ceil(TRANSFER_BYTES / type.slotBytes));
    this.#transfer = {
      records: new Uint32Array((this.#perTransfer * type.slotBytes) / 4),
      extras: new Uint32Array(2 * this.#perTransfer),
    };
    this.records = new RecordMap(type.slotBytes / 4, type.keyOffset / 4, this.#keyWords);
    // Taken now, so that an actor that has left the host cannot then fail to arrive.
    this.#scratch = new Scratch(bench.backend);
    this.#scratch.reserve(this.#perTransfer * (type.slotBytes + 12) + 1024);
  }

  /** The most keys that `admit` takes at once. */
  get window(): number {
    return this.#table.limit / 2;
  }

  /** Gives each of these stored keys a slot on the device, with its actor in it if it has one. */
  async admit(keys: Uint32Array): Promise<void> {
    if ((await this.#bringIn(keys)) === 'done') return;
    const recent = await this.#evictAll();
    await this.#bringIn(recent);
    await this.#bringIn(keys);
  }

  async #bringIn(keys: Uint32Array): Promise<'done' | 'full'> {
    const words = this.#keyWords;
    const count = keys.length / words;
    if (count === 0) return 'done';
    const roomForNew = hostCouldTake(this.#type, this.#table, this.#budget, 0);
    const isCold = Int32Array.from({ length: count }, (_, i) => Number(this.records.has(keys, i * words)));
    const slots = roomForNew ? new Int32Array(count).fill(1) : isCold.slice();
    const allPlaced = await this.#table.claim(keys, slots);

    const arrivals = [...slots.keys()].filter((i) => isCold[i] && slots[i] >= 0);
    for (let first = 0; first < arrivals.length; first += this.#perTransfer) {
      const part = arrivals.slice(first, first + this.#perTransfer);
      part.forEach((i, position) => this.records.take(keys, i * words, this.#transfer, position));
      this.#budget.hostBytes += part.length * hostBytesOf(this.#type);
      await this.#table.install(
        Uint32Array.from(part, (i) => slots[i]),
        this.#transfer,
        this.#scratch,
      );
    }
    if (!roomForNew && slots.some((slot, i) => slot === NO_SLOT && !isCold[i])) throw noHostRoom(this.#type);
    return allPlaced ? 'done' : 'full';
  }

  /** Linear probing cannot drop a key cheaply, so all leave. Gives the keys of some that had turns, to bring back. */
  async #evictAll(): Promise<Uint32Array> {
    const { slotBytes, keyOffset } = this.#type;
    const { capacity, limit } = this.#table;
    const bytes = bytesOf(this.#transfer.records);
    const recent = new Uint32Array(Math.floor(limit / 4) * this.#keyWords);
    let filled = 0;
    for (let first = 0; first < capacity; first += this.#perTransfer) {
      const count = Math.min(this.#perTransfer, capacity - first);
      await this.#table.read(first, count, this.#transfer);
      for (let i = 0; i < count; i++) {
        const life = bytes[i * slotBytes + this.#lifeOffset];
        if (life === 0) continue;
        bytes[i * slotBytes + this.#lifeOffset] = RESTING;
        this.records.add(this.#transfer, i);
        this.#budget.hostBytes -= hostBytesOf(this.#type);
        if (life !== ACTIVE || filled === recent.length) continue;
        for (let word = 0; word < this.#keyWords; word++)
          recent[filled++] = this.#transfer.records[(i * slotBytes + keyOffset) / 4 + word];
      }
    }
    await this.#table.clear();
    return recent.subarray(0, filled);
  }
}

const hostBytesOf = (type: TypePlan): number => type.slotBytes + OVERHEAD_BYTES;

/** Whether the host has room for a full table's actors, and so many more. */
export const hostCouldTake = (type: TypePlan, table: SlotTable, budget: MemoryBudget, more: number): boolean =>
  (table.limit + more) * hostBytesOf(type) <= budget.hostBytes;

export const noHostRoom = ({ actor }: TypePlan, cause?: GpuActorsError): GpuActorsError =>
  new GpuActorsError(
    'OUT_OF_MEMORY',
    `${cause?.message ?? `The device has no room for more of ${actor.name}.`} ` +
      'Host memory cannot take the rest either: remove actors, or raise limits.hostBytes.',
    cause && { cause },
  );
