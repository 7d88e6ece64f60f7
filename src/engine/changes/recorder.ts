import { bytesOf } from '../../schema/storage.js';
import { MAINTENANCE_LANES } from '../code/table-maintenance.js';
import type { TypePlan } from '../plan.js';
import type { RecordMap } from '../store/record-map.js';
import type { SlotTable } from '../store/slot-table.js';
import type { Page } from '../store/record-pages.js';
import type { EngineDevice } from '../engine-device.js';
import { actorsIn, fullRecords } from './full-records.js';
import { collectRoutine, restoreRoutine, roomFor } from './kernels.js';
import { entryWordsOf, hasDraws, newRecord, PART, partsOf, RECORD_WORDS, type RecordPart } from './record.js';
import type { Tracking } from './slot-layout.js';
import { listOffsetOf } from './tracking.js';

/** Device memory for a few counts and for each part of a record. A silo's types take turns with it. */
export interface Staging {
  readonly counts: number;
  readonly parts: readonly number[];
}

/** It is taken at the start, so that changes can still be saved once the device is full. */
export async function allocateStaging(device: EngineDevice): Promise<Staging> {
  const take = async (words: number): Promise<number> => (await device.allocate(4 * words)).address;
  return { counts: await take(4), parts: await Promise.all(Object.values(PART).map(() => take(RECORD_WORDS))) };
}

/** What a recorder uses of its type's `ActorStore`. */
interface Actors {
  readonly type: TypePlan;
  readonly slots: SlotTable;
  readonly coldRecords: RecordMap | undefined;
  readonly window: number;
  argument(): object;
  admit(keysOf: () => Uint32Array): Promise<void>;
  makeRoom(larger: boolean): Promise<void>;
}

/**
 * Turns what happens to the actors of a durable type into records, and records back into actors. A snapshot is a sweep
 * that adds every actor to those records, a stretch at a time while turns go on. Once it is over, the records from
 * before it began are needless. Nothing may be running while one of its methods is.
 */
export class Recorder {
  /** What the last sweep has added so far. */
  sweptBytes = 0;
  /** Once copying out has failed, marks may have been cleared for nothing, and no later record can be trusted. */
  #failure: { error: unknown } | undefined;
  readonly #type: TypePlan;
  readonly #tracking: Tracking;
  readonly #store: Actors;
  readonly #device: EngineDevice;
  readonly #staging: Staging;
  #records: Uint32Array[] = [];
  /** The sweep goes up through the table, and then down through the cold actors, whose last fills any gap. */
  #sweep: { nextSlot: number; coldLeft: number; page: Page } | undefined;

  constructor(store: Actors, device: EngineDevice, staging: Staging) {
    this.#type = store.type;
    this.#tracking = store.type.tracking!;
    this.#store = store;
    this.#device = device;
    this.#staging = staging;
  }

  get isSweeping(): boolean {
    return this.#sweep !== undefined;
  }

  /** The records of all that has changed since the last call, in order. */
  async take(): Promise<Uint32Array[]> {
    await this.#collect();
    return this.#records.splice(0);
  }

  beginSweep(): void {
    const { slotBytes } = this.#type;
    const slots = Math.ceil((4 * RECORD_WORDS) / (slotBytes + 12));
    const page = { records: new Uint32Array((slots * slotBytes) / 4), extras: new Uint32Array(2 * slots) };
    this.#sweep = { nextSlot: 0, coldLeft: Infinity, page };
    this.sweptBytes = 0;
  }

  /** Goes on through about so many bytes of slots, and gives their records. It comes straight after `take`. */
  async sweep(bytes: number): Promise<Uint32Array[]> {
    const sweep = this.#sweep!;
    let left = await this.#sweepTable(Math.ceil(bytes / this.#type.slotBytes));
    const cold = this.#store.coldRecords;
    sweep.coldLeft = Math.min(sweep.coldLeft, cold?.count ?? 0);
    while (left > 0 && sweep.coldLeft > 0) {
      const count = Math.min(left, sweep.coldLeft, sweep.page.extras.length / 2);
      cold!.read((sweep.coldLeft -= count), count, sweep.page);
      this.noteUnswept(sweep.page, count);
      left -= count;
    }
    if (sweep.nextSlot === Infinity && sweep.coldLeft === 0) this.#sweep = undefined;
    return this.#records.splice(0);
  }

  /** Slots are about to be moved or emptied, which would lose their marks and the sweep's place. */
  async beforeMove(): Promise<void> {
    await this.#collect();
    if (this.#sweep) await this.#sweepTable(Infinity);
  }

  /** Adds slots on the host to any sweep. Cold actors that come to the device need it, as they may copyBack behind it. */
  noteUnswept(page: Page, count: number, firstKey = 0): void {
    if (!this.#sweep) return;
    const actors = actorsIn(this.#type, page, count, this.#store.slots.countsDraws, firstKey);
    for (const record of fullRecords(this.#tracking, actors)) {
      this.#records.push(record);
      this.sweptBytes += record.byteLength;
    }
  }

  /** Gives how many of the slots it did not need. */
  async #sweepTable(most: number): Promise<number> {
    const [sweep, { slots }] = [this.#sweep!, this.#store];
    while (most > 0 && sweep.nextSlot < slots.slotCount) {
      const count = Math.min(most, slots.slotCount - sweep.nextSlot, sweep.page.extras.length / 2);
      await slots.read(sweep.nextSlot, count, sweep.page);
      this.noteUnswept(sweep.page, count, sweep.nextSlot);
      sweep.nextSlot += count;
      most -= count;
    }
    if (sweep.nextSlot >= slots.slotCount) sweep.nextSlot = Infinity;
    return most;
  }

  async #collect(): Promise<void> {
    if (this.#failure) throw this.#failure.error;
    const { slots } = this.#store;
    try {
      const lengthAddress = slots.address + listOffsetOf(this.#type, slots.capacity);
      const [length] = await this.#device.readWords(lengthAddress, 1);
      const actorWords = entryWordsOf(this.#tracking, slots.countsDraws)[PART.actors];
      const blocks = roomFor(actorWords << this.#tracking.blockShift);
      for (let first = 0; first < length;)
        if (await this.#collectBlocks(first, Math.min(blocks, length - first))) first += blocks;
      if (length > 0) await this.#device.write(lengthAddress, Uint32Array.of(0));
    } catch (error) {
      this.#failure = { error };
      throw error;
    }
  }

  /** Gives whether there was room for all their pages. */
  async #collectBlocks(first: number, count: number): Promise<boolean> {
    const [{ slots }, staging, counts] = [this.#store, this.#staging, new Uint32Array(this.#staging.parts.length)];
    const [removed, actors, pages] = staging.parts;
    const values = { table: slots.argument(), first, count, counts: staging.counts, removed, actors, pages };
    await this.#device.run(
      (count << this.#tracking.blockShift) * Math.min(this.#type.slotBytes, 256),
      (launch, queue) => {
        launch(slots.routine(collectRoutine), Math.ceil(count / MAINTENANCE_LANES), values);
        queue.read(bytesOf(counts), staging.counts);
      },
      (queue) => queue.fill(staging.counts, 0, counts.byteLength),
    );
    const wanted = counts[PART.pages];
    counts[PART.pages] = Math.min(wanted, roomFor(entryWordsOf(this.#tracking, false)[PART.pages]));
    const record = newRecord(this.#tracking, slots.countsDraws, [...counts]);
    await this.#device.order.run((queue) => {
      partsOf(this.#tracking, record).forEach(({ count, entries }, part) => {
        if (count > 0) queue.read(bytesOf(entries), staging.parts[part]);
      });
    });
    this.#records.push(record);
    return wanted === counts[PART.pages];
  }

  /** Applies a record. No handler runs. */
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

  /** Gives whether every key found a slot. */
  async #restorePart(part: number, { count, entryWords, entries }: RecordPart, draws: boolean): Promise<boolean> {
    const [staging, noSlot] = [this.#staging, new Uint32Array(1)];
    const table = this.#store.argument();
    const values = { table, part, count, entryWords, draws, entries: staging.parts[0], noSlot: staging.counts };
    await this.#device.run(
      count * this.#type.slotBytes,
      (launch, queue) => {
        launch(this.#store.slots.routine(restoreRoutine), Math.ceil(count / MAINTENANCE_LANES), values);
        queue.read(bytesOf(noSlot), staging.counts);
      },
      (queue) => {
        queue.fill(staging.counts, 0, 4);
        queue.write(staging.parts[0], bytesOf(entries));
      },
    );
    return noSlot[0] === 0;
  }
}

const keysOf = ({ count, entryWords, entries }: RecordPart, keyWords: number): Uint32Array =>
  new Uint32Array(count * keyWords).map((_, i) => entries[Math.floor(i / keyWords) * entryWords + (i % keyWords)]);
