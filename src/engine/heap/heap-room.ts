import { isOutOfMemory } from '../../device/allocator.js';
import { viewOf } from '../../schema/storage.js';
import type { EngineDevice } from '../engine-device.js';
import { unlessOutOfMemory } from '../scratch.js';
import type { MemoryBudget } from '../store/slot-table.js';
import type { BlockMover } from './block-mover.js';
import { noRoomOnHost, type ColdBlocks } from './cold-blocks.js';
import type { Holders } from './header-walk.js';
import type { HeapMemory, HeapSize } from './heap-memory.js';
import { MOVE } from './kernels.js';
import { CONTROL, CONTROL_UNITS, isCold, UNIT_BYTES } from './layout.js';

const FIRST_BYTES = 64 << 10;
/** A heap this small is not worth a look to see whether it could shrink. */
const MIN_TRIMMED_BYTES = 4 << 20;
/** The free room that a new heap gets, as a share of its live blocks: while those grow, once they have stopped, and at least. */
export const ROOM = { growing: 1 / 2, steady: 1 / 4, least: 1 / 16 };
/** The same as a share of the slots, all of which are read to make one. */
const ROOM_PER_SLOT_BYTE = 1 / 8;

/** The room that is asked of a heap, in units. */
export interface Need {
  /** What it must have for new blocks, and for cold ones that are to come back. */
  readonly growth: number;
  readonly fetched: number;
  /** What it should have, if that is more than usual. */
  readonly room?: number;
  /** The slot of an actor whose blocks have to stay on the device. */
  readonly residentSlot?: number;
}

/** What a heap is made of. */
export interface HeapParts {
  readonly holders: Holders;
  readonly device: EngineDevice;
  readonly memory: HeapMemory;
  readonly cold: ColdBlocks;
  readonly mover: BlockMover;
}

/** The heaps that share each budget. */
const sharing = new WeakMap<MemoryBudget, HeapRoom[]>();

/** Decides a heap's size, and where its room comes from: garbage, free memory, other heaps, and last the host. */
export class HeapRoom {
  /** Whether any block has ever been cold. */
  hasEvicted = false;
  /** What was live when it was last compacted, and what turns could take once the host had done its part. */
  last = { live: 0, room: 0 };
  /** The most that has been seen live since then. */
  peak = 0;
  readonly #parts: HeapParts;
  readonly #all: readonly HeapRoom[];

  constructor(parts: HeapParts, budget: MemoryBudget) {
    this.#parts = parts;
    if (!sharing.has(budget)) sharing.set(budget, []);
    sharing.get(budget)!.push(this);
    this.#all = sharing.get(budget)!;
  }

  /** How much of a budget has to stay free, so that any one actor's cold blocks can come back once the other heaps have shrunk. */
  static owedBy(budget: MemoryBudget): number {
    const rooms = sharing.get(budget) ?? [];
    const most = Math.max(0, ...rooms.map((room) => room.#parts.cold.mostForOneActor));
    if (most === 0) return 0;
    const spare = rooms.reduce((sum, room) => sum + room.#parts.memory.end - room.firstUnits, 0);
    return Math.min(budget.deviceBytes, Math.max(0, 2 * (most + CONTROL_UNITS - spare) * UNIT_BYTES));
  }

  get firstUnits(): number {
    // Under a tight limit, a first heap leaves room for tables and for other heaps.
    return Math.floor(Math.min(FIRST_BYTES, this.#parts.memory.allowedBytes / 8) / UNIT_BYTES);
  }

  usualRoom(live: number): number {
    const { type, slots, coldRecords } = this.#parts.holders;
    const share = live > this.last.live * (1 + ROOM.least) ? ROOM.growing : ROOM.steady;
    const actors = slots.slotCount + (coldRecords?.count ?? 0);
    return Math.max(this.firstUnits, live * share, (actors * type.slotBytes * ROOM_PER_SLOT_BYTE) / UNIT_BYTES);
  }

  /** Compacts the heap into one that meets a need, or throws. With `mayTake`, other heaps may lose memory to it. */
  async secure(need: Need, mayTake = true): Promise<void> {
    const others = mayTake ? this.#all.filter((other) => other !== this) : [];
    const isLarger = (other: HeapRoom): boolean => other.#parts.memory.byteLength > 2 * this.#parts.memory.byteLength;
    const steps = [
      ...others.map((other) => () => other.#shrink()),
      ...others.filter(isLarger).map((other) => () => other.#giveUpAll()),
      () => this.#evict(need),
      ...others.filter((other) => !isLarger(other)).map((other) => () => other.#giveUpAll()),
    ];
    let shortage = await this.#shortageFor(need);
    for (const freeSome of steps) if (shortage && (await freeSome())) shortage = await this.#shortageFor(need);
    if (shortage) throw shortage;
  }

  /** Compacts, or gives the error if there is no memory for that. */
  #shortageFor(need: Need): Promise<unknown> {
    return this.compact(need).catch((error) => (isOutOfMemory(error) ? error : Promise.reject(error)));
  }

  /** The first step of `secure`, which needs no more than free memory. */
  async compact({ growth, fetched, room = 0 }: Need): Promise<void> {
    const { memory, cold } = this.#parts;
    const live = await this.#live();
    const least = Math.max(growth + fetched, live * ROOM.least);
    if (growth > 0 && cold.units > 0 && least > cold.room - live) throw noRoomOnHost(this.#parts.holders.type);
    // What has left will want to come back.
    const presentRoom = cold.units > 0 ? memory.end - CONTROL_UNITS - live : 0;
    await this.replace({ live, least, room: Math.max(room, presentRoom, this.usualRoom(live)) }, MOVE.copy);
  }

  /** Gives back the memory of a large heap that is mostly garbage. */
  async trim(): Promise<void> {
    const live = this.#mayBeTrimmed && (await this.#live());
    if (live === false || !this.#isMostlyGarbage(live)) return;
    const room = this.usualRoom(live);
    await unlessOutOfMemory(this.replace({ live, least: room, room }, MOVE.copy));
  }

  /** Whether `trim` would, as far as can be told with no wait, which is only on a CPU. */
  get isTrimDue(): boolean {
    const [{ backend }, { memory }] = [this.#parts.device, this.#parts];
    if (!this.#mayBeTrimmed || backend.kind !== 'cpu') return false;
    return this.#isMostlyGarbage(viewOf(backend.view(memory.address + 4 * CONTROL.live, 4)).getUint32(0, true));
  }

  get #mayBeTrimmed(): boolean {
    return this.#parts.memory.byteLength >= MIN_TRIMMED_BYTES && this.#parts.cold.units === 0;
  }

  #isMostlyGarbage(live: number): boolean {
    this.peak = Math.max(this.peak, live);
    // Room that was made for temporary arrays is likely to be needed again.
    return 2 * live < this.peak && 2 * (live + this.usualRoom(live)) * UNIT_BYTES < this.#parts.memory.byteLength;
  }

  async replace(size: HeapSize, move?: number): Promise<true> {
    const { memory, cold } = this.#parts;
    const live = await memory.replace(size, move);
    let room = memory.end - CONTROL_UNITS - live;
    // Once blocks are cold, turns take no more than the host could hold too, so that any of those can always be swapped in.
    if (cold.units > 0 && cold.room - live < room) {
      room = Math.max(0, Math.floor(cold.room - live));
      await memory.writeControl({ limit: CONTROL_UNITS + live + room });
    }
    [this.last, this.peak] = [{ live, room }, live];
    return true;
  }

  /** Notes the first time that blocks go to the host. */
  noteEviction(): void {
    const { name } = this.#parts.holders.type.actor;
    if (!this.hasEvicted)
      this.#parts.device.telemetry.logger.warn(
        { actor: name },
        `The collections of ${name} have outgrown the device, so some move to the host, where they are much slower.`,
      );
    this.hasEvicted = true;
  }

  /** Shrinks a heap that is mostly free, for the sake of another, and gives whether it did. */
  async #shrink(): Promise<true | undefined> {
    const live = await this.#live();
    const room = Math.max(this.firstUnits, live * ROOM.least);
    if (2 * (live + room) * UNIT_BYTES > this.#parts.memory.byteLength) return undefined;
    return unlessOutOfMemory(this.replace({ live, least: 0, room }, MOVE.copy));
  }

  async #giveUpAll(): Promise<true | undefined> {
    return (await this.#evict({ growth: 0, fetched: 0 })) && this.#shrink();
  }

  /** Moves all the blocks that need not stay to the host, and gives whether it did. Those in use soon come back. */
  async #evict({ growth, residentSlot }: Need): Promise<true | undefined> {
    const { holders, memory, cold, mover } = this.#parts;
    const [live, slots] = [await this.#live(), holders.slots.address];
    const isHere = (block: number): boolean => block > 0 && !isCold(block);
    const [staying] = await mover.find(
      slots,
      Uint32Array.from(residentSlot === undefined ? [] : [residentSlot]),
      isHere,
    );
    const mayPassBudget = growth === 0 && cold.units > 0;
    if (live <= (staying?.units ?? 0) || (!mayPassBudget && cold.room < live + growth)) return undefined;
    // A cold block has no marks.
    await holders.recorder?.collectChanges();
    this.noteEviction();
    await mover.evict(memory.address, new Set(staying?.blocks.map(({ header }) => header.block)));
    await memory.writeControl({ live: staying?.units ?? 0 });
    return true;
  }

  async #live(): Promise<number> {
    return (await this.#parts.memory.readControl())[CONTROL.live];
  }
}
