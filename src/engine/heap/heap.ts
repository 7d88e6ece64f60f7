import { GpuActorsError } from '../../base/errors.js';
import { randomBelow, systemRandom } from '../../base/random.js';
import { isOutOfMemory } from '../../device/allocator.js';
import type { Memory } from '../../device/backend.js';
import type { CollectionColumn } from '../../schema/collection-column.js';
import { bytesOf } from '../../schema/storage.js';
import type { EngineDevice } from '../engine-device.js';
import type { TypePlan } from '../plan.js';
import { reused } from '../reuse.js';
import { Scratch, unlessOutOfMemory } from '../scratch.js';
import type { MemoryBudget } from '../store/slot-table.js';
import { HeaderWalk, type Holders } from './header-walk.js';
import { layOutBlocks } from './host-blocks.js';
import { HEADERS_PER_LANE, indexRoutine, LARGE_UNITS, MOVE, moveRoutine, PROGRESS } from './kernels.js';
import { CONTROL, CONTROL_UNITS, MAX_UNITS, SPARE_UNITS, UNIT_BYTES } from './layout.js';

const FIRST_BYTES = 64 << 10;
/** A heap this small is not worth a look to see whether it could shrink. */
const MIN_TRIMMED_BYTES = 4 << 20;
/** The free room that a new heap gets, as a share of its live blocks: while those grow, once they have stopped, and at least. */
const ROOM = { growing: 1 / 2, steady: 1 / 4, least: 1 / 16 };
/** The same as a share of the slots, all of which are read to make one. */
const ROOM_PER_SLOT_BYTE = 1 / 8;

/**
 * The host's side of a type's heap. No turn may be running during any of these methods. The budget is charged for twice
 * its size, so that there is always room to compact it.
 */
export class Heap {
  /** Whether turns that find no room fail, which lasts until `reopen`. */
  isExhausted = false;
  readonly #type: TypePlan;
  readonly #device: EngineDevice;
  readonly #budget: MemoryBudget;
  readonly #holders: Holders;
  readonly #walk: HeaderWalk;
  readonly #salt = randomBelow(systemRandom, 2 ** 32);
  #memory: Memory | undefined;
  /** What was live, and what was free, when it was last compacted. */
  #last = { live: 0, room: 0 };
  /** The most that has been seen live since then. */
  #peak = 0;
  /** Set if compacting has failed half way, which leaves some headers with the old heap's blocks. */
  #failure: { error: unknown } | undefined;

  constructor(holders: Holders, device: EngineDevice, budget: MemoryBudget) {
    this.#type = holders.type;
    this.#holders = holders;
    this.#device = device;
    this.#budget = budget;
    this.#walk = new HeaderWalk(holders, device);
  }

  async open(): Promise<void> {
    await this.#walk.open();
    await this.#moveTo(0, 0, this.#firstUnits, undefined);
  }

  get address(): number {
    if (this.#failure) throw this.#failure.error;
    return this.#memory!.address;
  }

  get byteLength(): number {
    return this.#memory?.byteLength ?? 0;
  }

  /** The size of all the blocks that have been taken since it was last compacted, garbage included. */
  async usedBytes(): Promise<number> {
    return Math.min(this.byteLength, (await this.#readControl())[CONTROL.top] * UNIT_BYTES);
  }

  /** The size of the blocks that slots refer to. */
  async liveBytes(): Promise<number> {
    return (await this.#readControl())[CONTROL.live] * UNIT_BYTES;
  }

  /**
   * Makes room for the turns that have stalled here, if any have, if need be with what the `others` can spare. If it
   * cannot, they fail when they run again.
   */
  async makeRoom(others: readonly Heap[]): Promise<void> {
    const control = await this.#readControl();
    const [live, byOne] = [control[CONTROL.live], control[CONTROL.wantedByOne]];
    if (byOne === 0) return;
    // Turns that run side by side can all stall for ever, each with part of what it needs.
    const least = Math.max(byOne, live * ROOM.least, control[CONTROL.hasProgressed] ? 0 : 1.25 * this.#last.room);
    const room = Math.max(least, this.#usualRoom(live), 2 * byOne, 2 * control[CONTROL.wanted]);
    const grow = (): Promise<true | undefined> => unlessOutOfMemory(this.#moveTo(live, least, room, MOVE.copy));
    if (await grow()) return;
    for (const other of others) if ((await other.#giveUpRoom()) && (await grow())) return;
    await this.#setExhausted(true);
  }

  /** Shrinks a heap that is mostly free, for the sake of another, and gives whether it did. */
  async #giveUpRoom(): Promise<true | undefined> {
    const control = await this.#readControl();
    const live = control[CONTROL.live];
    // Unless some turn has ended since it was last compacted, two heaps could take each other's room for ever.
    if (this.isExhausted || !(control[CONTROL.hasProgressed] || live < this.#peak)) return undefined;
    const room = Math.max(this.#firstUnits, live * ROOM.least);
    if (2 * (live + room) * UNIT_BYTES > this.byteLength) return undefined;
    return unlessOutOfMemory(this.#moveTo(live, 0, room, MOVE.copy));
  }

  /** Lets turns stall again, at the end of a batch. */
  async reopen(): Promise<void> {
    if (this.isExhausted) await this.#setExhausted(false);
  }

  /** Gives back the memory of a large heap that is mostly garbage. */
  async trim(): Promise<void> {
    if (this.byteLength < MIN_TRIMMED_BYTES) return;
    const live = (await this.#readControl())[CONTROL.live];
    const room = this.#usualRoom(live);
    this.#peak = Math.max(this.#peak, live);
    // Room that was made for temporary arrays is likely to be needed again.
    if (2 * live < this.#peak && 2 * (live + room) * UNIT_BYTES < this.byteLength)
      await unlessOutOfMemory(this.#moveTo(live, room, room, MOVE.copy));
  }

  /** Copies columns of collections to blocks, and gives their headers. Those are valid until it is next compacted. */
  async load(columns: Readonly<Record<string, CollectionColumn>>): Promise<Uint32Array[]> {
    const laidOut = this.#type.collections.map((plan) => layOutBlocks(plan, columns[plan.name]));
    const units = laidOut.reduce((sum, each) => sum + each.units, 0);
    let control = await this.#readControl();
    if (control[CONTROL.top] + units > control[CONTROL.limit]) {
      const live = control[CONTROL.live];
      await this.#moveTo(live, units, units + this.#usualRoom(live + units), MOVE.copy);
      control = await this.#readControl();
    }
    let top = control[CONTROL.top];
    const headers = [];
    for (const each of laidOut) {
      const blocks = each.at(top);
      if (each.units > 0) await this.#device.write(this.address + top * UNIT_BYTES, blocks.bytes);
      headers.push(blocks.headers);
      top += each.units;
    }
    await this.#device.write(this.address + 4 * CONTROL.top, Uint32Array.of(top));
    this.#peak = Math.max(this.#peak, control[CONTROL.live] + units);
    return headers;
  }

  /** Takes room for the collections that are about to be restored, if there is any. Tables that grow would otherwise use it. */
  async reserve(liveBytes: number): Promise<void> {
    const live = liveBytes / UNIT_BYTES;
    if (live > this.#last.room) await unlessOutOfMemory(this.#moveTo(live, 0, 0, undefined));
  }

  /** Gives each restored header a block of zeros, since where its last one was means nothing now. */
  async placeRestored(): Promise<void> {
    using scratch = new Scratch(this.#device.backend);
    const progress = await scratch.reserve(4 * PROGRESS.list);
    await this.#moveBlocks(MOVE.measure, this.address, progress);
    const [live] = await this.#device.readWords(progress, 1);
    // Nothing in the reserved heap is needed, and a full device has no room for both.
    const room = this.#usualRoom(live);
    this.#budget.deviceBytes += 2 * this.byteLength;
    this.#memory!.free();
    this.#memory = undefined;
    await this.#moveTo(live, 0, room, MOVE.place);
  }

  /** Fills the indexes of restored maps and sets. */
  async indexRestored(): Promise<void> {
    for (const plan of this.#type.collections.filter(({ isKeyed }) => isKeyed)) {
      const routine = reused([plan, indexRoutine], () => indexRoutine(plan));
      await this.#walk.visit(plan, false, (headers) =>
        this.#device.runItems(routine, { ...headers, heap: this.address, count: headers.headerCount }, this.byteLength),
      );
    }
  }

  get #firstUnits(): number {
    // Under a tight limit, a first heap leaves room for tables and for other heaps.
    return Math.floor(Math.min(FIRST_BYTES, (this.#budget.deviceBytes + 2 * this.byteLength) / 16) / UNIT_BYTES);
  }

  #usualRoom(live: number): number {
    const share = live > this.#last.live * (1 + ROOM.least) ? ROOM.growing : ROOM.steady;
    const actors = this.#holders.slots.slotCount + (this.#holders.coldRecords?.count ?? 0);
    return Math.max(this.#firstUnits, live * share, (actors * this.#type.slotBytes * ROOM_PER_SLOT_BYTE) / UNIT_BYTES);
  }

  #readControl(): Promise<Uint32Array> {
    return this.#device.readWords(this.address, CONTROL.words);
  }

  async #setExhausted(isExhausted: boolean): Promise<void> {
    this.isExhausted = isExhausted;
    await this.#device.order.run((queue) => {
      queue.write(this.address + 4 * CONTROL.isExhausted, bytesOf(Uint32Array.of(Number(isExhausted))));
      queue.fill(this.address + 4 * CONTROL.wanted, 0, 8);
    });
  }

  /** Replaces the heap by one with as much `room` as can be had, but no less than `least`. */
  async #moveTo(live: number, least: number, room: number, move: number | undefined): Promise<true> {
    const [device, old] = [this.#device, this.#memory];
    using scratch = new Scratch(device.backend);
    const progress = await scratch.reserve(4 * (PROGRESS.list + 3 * Math.ceil(live / LARGE_UNITS)));
    const { memory, limit } = await this.#allocate(CONTROL_UNITS + live, Math.ceil(least), Math.ceil(room));
    this.#budget.deviceBytes += 2 * (this.byteLength - memory.byteLength);
    try {
      await device.write(progress, Uint32Array.of(CONTROL_UNITS));
      if (move !== undefined) await this.#moveBlocks(move, memory.address, progress);
      const [top, large, ...list] = await device.readWords(progress, PROGRESS.list + 3 * Math.ceil(live / LARGE_UNITS));
      const control = new Uint32Array(CONTROL.words);
      control[CONTROL.salt] = this.#salt;
      [control[CONTROL.limit], control[CONTROL.top], control[CONTROL.live]] = [limit, top, top - CONTROL_UNITS];
      await device.order.run((queue) => {
        for (let at = 0; at < 3 * large; at += 3) {
          const [from, to, bytes] = list.slice(at, at + 3).map((units) => units * UNIT_BYTES);
          queue.copy(memory.address + to, old!.address + from, bytes);
        }
        queue.write(memory.address, bytesOf(control));
      });
      this.#last = { live: top - CONTROL_UNITS, room: limit - top };
      this.#peak = this.#last.live;
      this.isExhausted = false;
      return true;
    } catch (cause) {
      const message = `The collections of ${this.#type.actor.name} could not be moved, and are lost from memory. Start the silo again. ${(cause as Error).message}`;
      this.#failure = { error: new GpuActorsError('DEVICE_LOST', message, { cause }) };
      throw this.#failure.error;
    } finally {
      this.#memory = memory;
      old?.free();
    }
  }

  async #moveBlocks(move: number, to: number, progress: number): Promise<void> {
    for (const plan of this.#type.collections) {
      const routine = reused([plan, moveRoutine], () => moveRoutine(plan));
      await this.#walk.visit(plan, move !== MOVE.measure, (headers) => {
        const count = Math.ceil(headers.headerCount / HEADERS_PER_LANE);
        const bytes = this.byteLength + headers.headerCount * headers.stride;
        const from = move === MOVE.copy ? this.address : to;
        return this.#device.runItems(routine, { ...headers, from, to, progress, move, count }, bytes);
      });
    }
  }

  async #allocate(used: number, least: number, most: number): Promise<{ memory: Memory; limit: number }> {
    const allowed =
      Math.min(MAX_UNITS, Math.floor((this.#budget.deviceBytes / 2 + this.byteLength) / UNIT_BYTES)) -
      used -
      SPARE_UNITS;
    let cause: unknown = new GpuActorsError('OUT_OF_MEMORY', 'That would pass limits.deviceBytes. Raise it.');
    for (
      let room = Math.min(most, allowed);
      room >= least;
      room = room > least ? Math.max(least, Math.floor(room / 2)) : -1
    ) {
      try {
        return { memory: await this.#device.allocate((used + room + SPARE_UNITS) * UNIT_BYTES), limit: used + room };
      } catch (error) {
        if (!isOutOfMemory((cause = error))) throw error;
      }
    }
    throw new GpuActorsError(
      'OUT_OF_MEMORY',
      `There is no room for ${(used + least) * UNIT_BYTES} bytes of the collections of ${this.#type.actor.name}. ${(cause as Error).message}`,
      { cause },
    );
  }
}
