import { GpuActorsError } from '../../base/errors.js';
import { isOutOfMemory } from '../../device/allocator.js';
import type { CollectionColumn } from '../../schema/collection-column.js';
import type { Header } from '../../schema/collections.js';
import { bytesOf } from '../../schema/storage.js';
import type { EngineDevice } from '../engine-device.js';
import type { Segment } from '../population.js';
import { unlessOutOfMemory } from '../scratch.js';
import type { MemoryBudget } from '../store/slot-table.js';
import { BlockMover, range, unitsOfAll, type ActorBlocks } from './block-mover.js';
import { ColdBlocks } from './cold-blocks.js';
import { readFirstEntries } from './first-entries.js';
import { HeaderWalk, MAX_HEADERS, type Holders } from './header-walk.js';
import { HeapMemory } from './heap-memory.js';
import { HeapRoom, ROOM, type HeapParts, type Need } from './heap-room.js';
import { columnFor, HEADER_WORDS, headerIn, visitBlocks } from './host-blocks.js';
import { CONTROL, isCold, MAX_WAITING, UNIT_BYTES, type CollectionPlan } from './layout.js';

/** The most that comes back from the host at once, unless one actor has more. */
const MAX_FETCHED_UNITS = (64 << 20) / UNIT_BYTES;

/** The host's side of a type's heap. No turn may be running during any of these methods. */
export class Heap implements HeapParts {
  /** Whether some turns that need room fail or are put off, which lasts until `reopen`. */
  isRestricted = false;
  /** Set while blocks that no slot refers to yet must stay where they are. */
  isPinned = false;
  readonly holders: Holders;
  readonly device: EngineDevice;
  readonly walk: HeaderWalk;
  readonly memory: HeapMemory;
  readonly cold: ColdBlocks;
  readonly mover: BlockMover;
  readonly room: HeapRoom;
  /** The room that the last stalled turn was given to grow in, which cold blocks must leave free. */
  #reservedUnits = 0;
  #refusal = { refusedUnits: 0, refusedBlock: 0 };

  constructor(holders: Holders, device: EngineDevice, budget: MemoryBudget) {
    this.holders = holders;
    this.device = device;
    this.walk = new HeaderWalk(holders, device);
    this.memory = new HeapMemory(holders.type, device, budget, this.walk);
    this.cold = new ColdBlocks(budget);
    this.mover = new BlockMover(holders.type, device, this.walk, this.cold);
    this.room = new HeapRoom(this, budget);
  }

  async open(): Promise<void> {
    await this.walk.open();
    await this.room.replace({ live: 0, least: 0, room: this.room.firstUnits });
  }

  get address(): number {
    return this.memory.address;
  }

  get byteLength(): number {
    return this.memory.byteLength;
  }

  get hasColdBlocks(): boolean {
    return this.cold.units > 0;
  }

  /** The size of all the blocks that have been taken since it was last compacted, garbage included. */
  async usedBytes(): Promise<number> {
    return (await this.memory.readControl())[CONTROL.top] * UNIT_BYTES;
  }

  /** The size of the blocks that slots refer to, the cold ones too. */
  async liveBytes(): Promise<number> {
    return ((await this.memory.readControl())[CONTROL.live] + this.cold.units) * UNIT_BYTES;
  }

  /**
   * Serves the turns that have stalled here, and gives whether any have. At least one of them then gets further, or fails.
   * Without `mayTake`, that is left for a later call if it would need the memory of another heap.
   */
  async makeRoom(mayTake: boolean): Promise<boolean> {
    const control = await this.memory.readControl();
    if (control[CONTROL.wanting] + control[CONTROL.waiting] + control[CONTROL.putOff] === 0) return false;
    await this.memory.writeControl({ wanting: 0, wanted: 0, waiting: 0, putOff: 0 });
    const end = CONTROL.waitingSlots + Math.min(MAX_WAITING, control[CONTROL.waiting]);
    const waiting = await this.coldBlocksOf(control.subarray(CONTROL.waitingSlots, end));
    const [isGrowing, room] = [control[CONTROL.wanting] > 0, unitsOfAll(waiting)];
    try {
      if (isGrowing) await this.#letFirstGrow(control, room, mayTake);
      else if (control[CONTROL.putOff])
        await this.#prioritise(control[CONTROL.putOff] - 1, control[CONTROL.mask] >>> 1);
      else if (waiting.length > 0) await this.#secureFor({ growth: 0, fetched: waiting[0].units, room }, mayTake);
      if (!isGrowing) this.#reservedUnits = 0;
      await this.#fetch(waiting, this.#reservedUnits);
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      if (!mayTake) return true;
      this.isRestricted = true;
      if (isGrowing) this.#refusal.refusedUnits = control[CONTROL.wantedByFirst];
      else this.#refusal.refusedBlock = Math.max(...waiting[0].blocks.map(({ header }) => header.block));
    }
    // A refused turn may first stall on its own garbage, so a refusal outlasts compacting.
    if (this.isRestricted) await this.memory.writeControl(this.#refusal);
    return true;
  }

  /** Lifts those restrictions, at the end of a batch. */
  async reopen(): Promise<void> {
    this.isRestricted = false;
    this.#refusal = { refusedUnits: 0, refusedBlock: 0 };
    await this.memory.writeControl({ ...this.#refusal, mask: 0 });
  }

  async trim(): Promise<void> {
    if (!this.isPinned) await this.room.trim();
  }

  /** The cold blocks of the actors in these slots, once each and in order. It skips what is no slot. */
  coldBlocksOf(slots: Iterable<number>): Promise<ActorBlocks[]> {
    const { address, slotCount } = this.holders.slots;
    const distinct = this.hasColdBlocks ? [...new Set(slots)].filter((slot) => slot >= 0 && slot < slotCount) : [];
    return this.mover.find(address, Uint32Array.from(distinct));
  }

  /** Brings back the cold blocks of the first of these slots, as far as there is room to spare, ahead of their turns. */
  async prefetch(slots: Iterable<number>): Promise<void> {
    await this.#fetch(await this.coldBlocksOf(slots), Math.max(this.#reservedUnits, this.memory.end * ROOM.least));
  }

  /** Makes room for `lend`, if it can. This may move blocks, so it comes before any slots are copied. */
  async prepareToLend(): Promise<void> {
    const most = this.cold.mostForOneActor;
    if (await unlessOutOfMemory(this.#secureFor({ growth: 0, fetched: most }).then(() => true))) return;
    // That is only a bound, so what room there is may well do.
    await unlessOutOfMemory(this.room.compact({ growth: 0, fetched: 0, room: most }));
  }

  /** Puts the cold blocks of some slots on the device while `use` runs. It is told how many from `first` on that is. */
  async lend({ slots }: Segment, first: number, most: number, use: (count: number) => Promise<void>): Promise<number> {
    const all = await this.mover.find(slots, range(first, Math.min(most, MAX_HEADERS)));
    const top = (await this.memory.readControl())[CONTROL.top];
    const lent = firstThatFit(all, this.memory.end - top);
    const count = lent.length < all.length ? all[lent.length].position - first : Math.min(most, MAX_HEADERS);
    if (count === 0) {
      const message = `The device has no room for the collections of one actor of ${this.holders.type.actor.name}. Raise limits.deviceBytes.`;
      throw new GpuActorsError('OUT_OF_MEMORY', message);
    }
    try {
      await this.mover.place(slots, lent, this.address, top);
      await use(count);
    } finally {
      await this.mover.takeBack(slots, lent, this.address, top);
    }
    return count;
  }

  /** Reads the collections of these headers, wherever they are. */
  async read(plan: CollectionPlan, headers: Uint32Array): Promise<CollectionColumn> {
    const [column, visit] = columnFor(plan, headers);
    await visitBlocks(this.device.order, this.address, plan, headers, visit);
    for (let at = 0; this.hasColdBlocks && at < headers.length; at += HEADER_WORDS) {
      const header = headerIn(headers, at);
      if (isCold(header.block)) visit(at / HEADER_WORDS, header, bytesOf(this.cold.read(plan, header)), 0);
    }
    return column;
  }

  /** Reads only the first entries of one collection, wherever its block is. */
  readFirst(plan: CollectionPlan, header: Header, most: number): Promise<CollectionColumn> {
    return readFirstEntries(plan, header, most, async (parts) => {
      if (isCold(header.block)) return parts.forEach((part) => this.cold.readPart(plan, header, ...part));
      const block = this.address + header.block * UNIT_BYTES;
      await this.device.order.run((queue) => parts.forEach(([target, from]) => queue.read(target, block + from)));
    });
  }

  /** Makes room for the first turn that lacked it, and if it can for the others, and for `more`. */
  async #letFirstGrow(control: Uint32Array, more: number, mayTake: boolean): Promise<void> {
    const [byFirst, mask] = [control[CONTROL.wantedByFirst], control[CONTROL.mask]];
    // The slot may be from before its table was rebuilt.
    const residentSlot = Math.min(control[CONTROL.slotOfFirst], this.holders.slots.slotCount - 1);
    const room = 2 * Math.max(byFirst, control[CONTROL.wanted]) + more;
    const secure = (growth: number): Promise<true> =>
      this.room
        .secure({ growth: (this.#reservedUnits = growth), fetched: 0, room, residentSlot }, mayTake)
        .then(() => true);
    // Turns that run side by side can all stall for ever, each with part of what it needs. They get more room, or fewer run.
    const forAll = Math.max(byFirst, control[CONTROL.hasProgressed] ? 0 : 1.25 * this.room.last.room);
    const hasRoomForAll = forAll > byFirst && (await unlessOutOfMemory(secure(forAll)));
    if (!hasRoomForAll) await secure(byFirst);
    this.#reservedUnits = Math.max(this.#reservedUnits, this.room.last.room / 2);
    await this.#prioritise(residentSlot, hasRoomForAll || forAll === byFirst ? mask : ((mask << 2) | 3) >>> 0);
  }

  async #prioritise(prioritySlot: number, mask: number): Promise<void> {
    this.isRestricted ||= mask !== 0;
    await this.memory.writeControl({ prioritySlot, mask });
  }

  /** Makes room for cold blocks, unless there is enough for them and for some more. */
  async #secureFor(need: Need, mayTake = true): Promise<void> {
    const free = this.memory.end - (await this.memory.readControl())[CONTROL.top];
    if (free >= need.fetched + this.memory.end * ROOM.least) return;
    await this.room.secure(need, mayTake).catch((error) => {
      if (!isOutOfMemory(error) || free < need.fetched) throw error;
    });
  }

  async #fetch(actors: readonly ActorBlocks[], spared: number): Promise<void> {
    if (actors.length === 0) return;
    const control = await this.memory.readControl();
    const fetched = firstThatFit(actors, this.memory.end - control[CONTROL.top] - spared);
    const units = unitsOfAll(fetched);
    const [top, limit] = [control[CONTROL.top] + units, Math.min(this.memory.end, control[CONTROL.limit] + units)];
    await this.memory.writeControl({ top, limit, live: control[CONTROL.live] + units });
    await this.mover.place(this.holders.slots.address, fetched, this.address, control[CONTROL.top]);
    for (const { blocks } of fetched) for (const { plan, header } of blocks) this.cold.remove(plan, header);
    this.room.last.room = limit - top;
  }
}

function firstThatFit(actors: readonly ActorBlocks[], room: number): ActorBlocks[] {
  let units = 0;
  const count = actors.findIndex((each, i) => (units += each.units) > room || (i > 0 && units > MAX_FETCHED_UNITS));
  return actors.slice(0, count < 0 ? undefined : count);
}
