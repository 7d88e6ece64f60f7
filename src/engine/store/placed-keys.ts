import { BYTES } from '../../device/routine.js';
import type { CpuBackend, Memory } from '../../device/backend.js';
import type { TypedArray } from '../../schema/storage.js';
import { u32 } from '../../schema/types.js';
import { itemRoutine } from '../code/item-kernel.js';
import type { Population } from '../population.js';
import { newResult, unitsOf, type PickedRows } from '../query/picked-rows.js';
import { Ranks } from '../query/rank.js';
import type { Chunk } from '../query/scan.js';
import { listLiving } from '../query/select.js';
import { inSlices } from '../query/slices.js';
import { lazily } from '../reuse.js';

/** About what a binary search costs. */
const STEPS_PER_SEARCH = 64;
/** The 32-bit words in a 4 KiB page of the host's memory. */
const PAGE_WORDS = 1024;

/** The kernel that notes which slots hold an actor, and leaves marked only those that held none before. */
const noveltyRoutine = lazily(() =>
  itemRoutine({ marks: BYTES, first: u32, isListed: BYTES }, (row, { marks, first, isListed }) => {
    const mark = marks[row];
    marks[row] = mark & ~isListed[first + row];
    isListed[first + row] = mark;
  }),
);

/**
 * The keys of a table on a CPU in ascending order, with the slot of each. A slot keeps its key until the table is
 * rebuilt, so until then only the keys of new actors have to be sorted, and are merged with the rest.
 */
export class PlacedKeys {
  /** Results share these, so an update makes new arrays. */
  keys: TypedArray;
  slots = new Uint32Array(0);
  readonly #population: Population;
  readonly #memory: Memory;
  /** For each slot, whether it held an actor at the last update. */
  readonly #isListed: Uint8Array;
  /** For each listed slot, its place in the list, and the `slots` that this was made from. */
  readonly #rows: Uint32Array;
  #inverted: Uint32Array | undefined;

  constructor(population: Population, backend: CpuBackend, slotCount: number) {
    this.#population = population;
    const { address } = (this.#memory = backend.allocate(5 * slotCount));
    this.#isListed = backend.view(address + 4 * slotCount, slotCount);
    this.#rows = new Uint32Array(this.#isListed.buffer, address, slotCount);
    [this.keys] = newResult(population.type.actor.key, 0);
  }

  /** Takes in the actors that have come and gone. If it rejects, the list is of no more use. */
  async update(hasRemoved: boolean): Promise<void> {
    const keepNew = (chunk: Chunk): Promise<void> =>
      chunk.launchRows(noveltyRoutine(), { isListed: this.#isListed.byteOffset });
    const fresh = await listLiving(this.#population, this.#population.type.hashed, keepNew);
    if (fresh.count > 0 || hasRemoved) await this.#merge(fresh, hasRemoved);
  }

  /** The address of a word for each slot, which has its actor's place in the list. */
  async rowsBySlot(): Promise<number> {
    const [slots, rows] = [this.slots, this.#rows];
    // A few scattered writes would otherwise fault in every huge page at once.
    await inSlices(this.#inverted ? 0 : Math.ceil(rows.length / PAGE_WORDS), PAGE_WORDS, (first, end) => {
      for (let page = first; page < end; page++) rows[page * PAGE_WORDS] = 0;
    });
    await inSlices(this.#inverted === slots ? 0 : slots.length, 1, (first, end) => {
      for (let row = first; row < end; row++) rows[slots[row]] = row;
    });
    this.#inverted = slots;
    return rows.byteOffset;
  }

  async #merge(fresh: PickedRows, hasRemoved: boolean): Promise<void> {
    const [{ type }, { keys, slots }, isListed] = [this.#population, this, this.#isListed];
    const freshSlots = type.hashed ? fresh.positions : (fresh.keys as Uint32Array);
    if (slots.length === 0) {
      [this.keys, this.slots] = [fresh.keys, new Uint32Array(fresh.count)];
      return inSlices(fresh.count, 1, (first, end) => this.slots.set(freshSlots.subarray(first, end), first));
    }

    const places = await this.#placesOf(fresh);
    const most = slots.length + fresh.count;
    const [[mergedKeys], mergedSlots] = [newResult(type.actor.key, most), new Uint32Array(most)];
    const [width, target, ofOld, ofFresh] = unitsOf(mergedKeys.byteLength / most, mergedKeys, keys, fresh.keys);
    const done = { old: 0, fresh: 0, merged: 0 };
    await inSlices(most, width, (first, end) => {
      let { old, fresh: next, merged } = done;
      for (let step = first; step < end; step++) {
        const isFresh = next < places.length && places[next] === old;
        const source = isFresh ? ofFresh : ofOld;
        const row = isFresh ? next++ : old++;
        const slot = isFresh ? freshSlots[row] : slots[row];
        if (hasRemoved && isListed[slot] === 0) continue;
        for (let unit = 0; unit < width; unit++) target[merged * width + unit] = source[row * width + unit];
        mergedSlots[merged++] = slot;
      }
      Object.assign(done, { old, fresh: next, merged });
    });
    this.keys = mergedKeys.subarray(0, (mergedKeys.length / most) * done.merged);
    this.slots = mergedSlots.subarray(0, done.merged);
  }

  /** For each new key, how many of the listed ones come before it. */
  async #placesOf(fresh: PickedRows): Promise<Uint32Array> {
    const { type } = this.#population;
    const [listed, added] = [new Ranks(type, this.keys), new Ranks(type, fresh.keys)];
    const places = new Uint32Array(fresh.count);
    await inSlices(fresh.count, STEPS_PER_SEARCH, (first, end) => {
      for (let row = first; row < end; row++) {
        let low = row === 0 ? 0 : places[row - 1];
        for (let high = this.slots.length; low < high;) {
          const middle = (low + high) >>> 1;
          if (listed.isBefore(middle, row, 0, added)) low = middle + 1;
          else high = middle;
        }
        places[row] = low;
      }
    });
    return places;
  }

  close(): void {
    this.#memory.free();
  }
}
