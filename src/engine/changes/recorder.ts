import { bytesOf } from '../../schema/storage.js';
import type { EngineDevice } from '../engine-device.js';
import type { TypePlan } from '../plan.js';
import type { RecordMap } from '../store/record-map.js';
import { newPage, type Page } from '../store/record-pages.js';
import { actorsIn, fullRecords } from './full-records.js';
import { collectRoutine, PASS, restoreRoutine, roomFor, sampleRoutine } from './kernels.js';
import { LineRecorder, type HeapActors } from './line-recorder.js';
import { entryWordsOf, hasDraws, keysOf, newRecord, PART, partsOf, RECORD_WORDS, type RecordPart } from './record.js';
import type { Tracking } from './slot-layout.js';
import type { Staging } from './staging.js';
import { blocksOf, listedBlocksOffsetOf, listOffsetOf } from './tracking.js';

/** How many blocks are looked at to estimate the share of actors that have changed. */
const SAMPLED_BLOCKS = 256;
/** From these shares, the changes are stored as a whole sweep: in place of one that is under way, and of a new one. */
const SWEEPING_SHARE = { underWay: 1 / 4, early: 3 / 4 };

/** What a recorder uses of its type's `ActorStore`. */
interface Actors extends HeapActors {
  readonly coldRecords: RecordMap | undefined;
  argument(): object;
  admit(keysOf: () => Uint32Array): Promise<void>;
  makeRoom(larger: boolean): Promise<void>;
}

/**
 * Turns the changes to a durable type's actors into records, and records back into actors. A snapshot is a sweep that
 * adds every actor to the records, a range at a time between batches. Once it ends, the records from before it began
 * can be deleted. No turn may be running during any of these methods.
 */
export class Recorder {
  /** The size of the records that the latest sweep has added so far. */
  sweptBytes = 0;
  /** Present if the type has collections. */
  readonly lines: LineRecorder | undefined;
  /** Set if copying changes out has failed. Marks may have been cleared, so no later record would be complete. */
  #failure: { error: unknown } | undefined;
  readonly #type: TypePlan;
  readonly #tracking: Tracking;
  readonly #store: Actors;
  readonly #device: EngineDevice;
  readonly #staging: Staging;
  #records: Uint32Array[] = [];
  /** The sweep's position. It goes up the table, then down the cold actors, since their last one fills any gap. */
  #sweep: { nextSlot: number; coldLeft: number; page?: Page } | undefined;

  constructor(store: Actors, device: EngineDevice, staging: Staging) {
    this.#type = store.type;
    this.#tracking = store.type.tracking!;
    this.#store = store;
    this.#device = device;
    this.#staging = staging;
    this.lines = store.heap && new LineRecorder(store, device, staging);
  }

  get isSweeping(): boolean {
    return this.#sweep !== undefined;
  }

  /**
   * Gives the records of all changes since the last call, in order. Where those are much of the table, they are taken by
   * sweeping all of it, so that a snapshot does not repeat them. With `mayBeginSweep`, that may begin a new sweep.
   */
  async take(mayBeginSweep = false): Promise<Uint32Array[]> {
    await this.#collect(mayBeginSweep && !this.#store.coldRecords);
    return this.#records.splice(0);
  }

  /** Lets the memory of a record that it gave be used again. Other values are ignored. */
  recycle(value: ArrayBufferView): void {
    this.#staging.pool.giveBack(value);
  }

  /** The size of the table if changes are spread over it, so that more are likely to hit the same actors. Otherwise 0. */
  async widelyChangedBytes(): Promise<number> {
    return this.#isWidespread(await this.#countListed()) ? this.#store.slots.slotCount * this.#type.slotBytes : 0;
  }

  beginSweep(): void {
    this.#sweep = { nextSlot: 0, coldLeft: Infinity };
    this.sweptBytes = 0;
  }

  /** Continues the sweep over about `bytes` of slots, and gives their records. Call it straight after `take`. */
  async sweep(bytes: number): Promise<Uint32Array[]> {
    const sweep = this.#sweep!;
    const { coldRecords: cold, heap, slots } = this.#store;
    const heapBytesPerSlot =
      (heap ? heap.byteLength + heap.cold.byteLength : 0) / (slots.slotCount + (cold?.count ?? 0));
    let left = await this.#sweepTable(Math.ceil(bytes / (this.#type.slotBytes + heapBytesPerSlot)));
    sweep.coldLeft = Math.min(sweep.coldLeft, cold?.count ?? 0);
    while (left > 0 && sweep.coldLeft > 0) {
      const count = Math.min(left, sweep.coldLeft, this.#page.extras.length / 2);
      cold!.read((sweep.coldLeft -= count), count, this.#page);
      await this.noteUnswept(this.#page, count);
      left -= count;
    }
    if (sweep.nextSlot === Infinity && sweep.coldLeft === 0) this.#sweep = undefined;
    return this.#records.splice(0);
  }

  /** Call it before slots are moved or emptied, which would lose their marks and the sweep's position. */
  async beforeMove(): Promise<void> {
    await this.#collect(false);
    if (this.#sweep) await this.#sweepTable(Infinity);
  }

  /** Call it before blocks leave the heap, which would lose their marks. */
  collectChanges(): Promise<void> {
    return this.#collect(false);
  }

  /** Adds copied slots to a sweep in progress. Cold actors that move to the device need it: they may land behind it. */
  async noteUnswept(page: Page, count: number): Promise<void> {
    if (!this.#sweep) return;
    this.#sweepCopied(page, count, 0);
    this.#addSwept((await this.lines?.ofPage(page, count)) ?? []);
  }

  #sweepCopied(page: Page, count: number, firstKey: number): void {
    this.#addSwept(
      fullRecords(this.#tracking, actorsIn(this.#type, page, count, this.#store.slots.countsDraws, firstKey)),
    );
  }

  #addSwept(records: readonly Uint32Array[]): void {
    for (const record of records) {
      this.#records.push(record);
      this.sweptBytes += record.byteLength;
    }
  }

  /** Where the sweep copies slots that the host turns into records. */
  get #page(): Page {
    const { slotBytes } = this.#type;
    return (this.#sweep!.page ??= newPage(Math.ceil((4 * RECORD_WORDS) / (slotBytes + 12)), slotBytes / 4));
  }

  get #blockCount(): number {
    return blocksOf(this.#type, this.#store.slots.capacity);
  }

  get #listAddress(): number {
    const { address, capacity } = this.#store.slots;
    return address + listOffsetOf(this.#type, capacity);
  }

  async #countListed(): Promise<number> {
    return (await this.#device.readWords(this.#listAddress, 1))[0];
  }

  #isWidespread(listed: number): boolean {
    return this.#tracking.pages === 0 && 2 * listed >= this.#blockCount;
  }

  /** Sweeps about `most` slots of the table, and gives how much of that number is left. */
  async #sweepTable(most: number): Promise<number> {
    const [sweep, { slots }, { pages, blockShift }] = [this.#sweep!, this.#store, this.#tracking];
    while (most > 0 && sweep.nextSlot < slots.slotCount) {
      let count = Math.min(most, slots.slotCount - sweep.nextSlot);
      if (pages > 0) {
        count = Math.min(count, this.#page.extras.length / 2);
        await slots.read(sweep.nextSlot, count, this.#page);
        this.#sweepCopied(this.#page, count, sweep.nextSlot);
      } else {
        const [first, blocks] = [sweep.nextSlot / 2 ** blockShift, Math.ceil(count / 2 ** blockShift)];
        await this.#copyBlocks(PASS.all, first, first + blocks);
        count = blocks * 2 ** blockShift;
      }
      this.#addSwept((await this.lines?.ofSlots(sweep.nextSlot, count)) ?? []);
      sweep.nextSlot += count;
      most -= count;
    }
    if (sweep.nextSlot >= slots.slotCount) sweep.nextSlot = Infinity;
    return most;
  }

  async #collect(mayBeginSweep: boolean): Promise<void> {
    if (this.#failure) throw this.#failure.error;
    try {
      const listed = await this.#countListed();
      if (listed === 0) return;
      const blocks = this.#store.slots.address + listedBlocksOffsetOf(this.#type, this.#store.slots.capacity);
      for (const record of (await this.lines?.changed(blocks, listed)) ?? []) this.#records.push(record);
      if (!this.#isWidespread(listed)) {
        await this.#copyBlocks(PASS.listed, 0, listed);
      } else if (await this.#isWorthSweeping(mayBeginSweep)) {
        this.beginSweep();
        await this.#copyBlocks(PASS.all, 0, this.#blockCount);
        this.#sweep!.nextSlot = Infinity;
      } else {
        // Reading all the blocks in order is quicker than reading most of them in the list's order.
        await this.#copyBlocks(PASS.changed, 0, this.#blockCount);
      }
      await this.#device.write(this.#listAddress, Uint32Array.of(0));
    } catch (error) {
      this.#failure = { error };
      throw error;
    }
  }

  async #isWorthSweeping(mayBegin: boolean): Promise<boolean> {
    // That most actors have changed says nothing of how much of their collections has.
    if (this.lines || (this.#sweep ? this.#sweep.nextSlot === Infinity : !mayBegin)) return false;
    const [{ slots }, { counts }, found] = [this.#store, this.#staging, new Uint32Array(2)];
    const stride = Math.ceil(this.#blockCount / SAMPLED_BLOCKS);
    const values = { table: slots.argument(), stride, counts, count: Math.ceil(this.#blockCount / stride) };
    await this.#device.runItems(slots.routine(sampleRoutine), values, 0, [], [counts, found]);
    const [changed, live] = found;
    return changed >= live * (this.#sweep ? SWEEPING_SHARE.underWay : SWEEPING_SHARE.early);
  }

  /** Makes records of the blocks from `first` up to `end`. */
  async #copyBlocks(pass: number, first: number, end: number): Promise<void> {
    const actorWords = entryWordsOf(this.#tracking, this.#store.slots.countsDraws)[PART.actors];
    const blocks = roomFor(actorWords << this.#tracking.blockShift);
    while (first < end) if (await this.#copyRecord(pass, first, Math.min(blocks, end - first))) first += blocks;
  }

  /** Makes a record of some blocks, and gives whether all their pages fitted in it. */
  async #copyRecord(pass: number, first: number, count: number): Promise<boolean> {
    const [{ slots }, staging, counts] = [this.#store, this.#staging, new Uint32Array(this.#staging.parts.length)];
    const [removed, actors, pages] = staging.parts;
    const values = { table: slots.argument(), pass, first, count, counts: staging.counts, removed, actors, pages };
    const bytes = (count << this.#tracking.blockShift) * Math.min(this.#type.slotBytes, 256);
    await this.#device.runItems(slots.routine(collectRoutine), values, bytes, [], [staging.counts, counts]);
    if (!counts.some(Boolean)) return true;
    const wanted = counts[PART.pages];
    counts[PART.pages] = Math.min(wanted, roomFor(entryWordsOf(this.#tracking, false)[PART.pages]));
    const record = newRecord(this.#tracking, slots.countsDraws, [...counts], staging.pool.allocate);
    await this.#device.order.run((queue) => {
      partsOf(this.#tracking, record).forEach(({ count, entries }, part) => {
        if (count > 0) queue.read(bytesOf(entries), staging.parts[part]);
      });
    });
    this.#records.push(record);
    if (pass === PASS.all) this.sweptBytes += record.byteLength;
    return wanted === counts[PART.pages];
  }

  /** Applies a record, but for any lines, which `lines` applies afterwards. No handler runs. */
  async restore(record: Uint32Array): Promise<void> {
    const store = this.#store;
    for (const [part, { count, entryWords, entries }] of partsOf(this.#tracking, record).entries()) {
      for (let first = 0, tries = 0; first < count;) {
        const length = Math.min(count - first, store.window, roomFor(entryWords));
        const words = entries.subarray(first * entryWords, (first + length) * entryWords);
        const some = { count: length, entryWords, entries: words };
        await store.admit(() => keysOf(some, this.#tracking.keyWords));
        if (await this.#restorePart(part, some, hasDraws(record))) [first, tries] = [first + length, 0];
        else await store.makeRoom(tries++ > 0);
      }
    }
  }

  /** Applies some entries of one part, and gives whether every key found a slot. */
  async #restorePart(part: number, { count, entryWords, entries }: RecordPart, draws: boolean): Promise<boolean> {
    const [staging, noSlot] = [this.#staging, new Uint32Array(1)];
    const table = this.#store.argument();
    const values = { table, part, count, entryWords, draws, entries: staging.parts[0], noSlot: staging.counts };
    const [routine, bytes] = [this.#store.slots.routine(restoreRoutine), count * this.#type.slotBytes];
    await this.#device.runItems(routine, values, bytes, [[values.entries, entries]], [values.noSlot, noSlot]);
    return noSlot[0] === 0;
  }
}
