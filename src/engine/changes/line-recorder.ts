import { bytesOf } from '../../schema/storage.js';
import type { EngineDevice } from '../engine-device.js';
import type { Heap } from '../heap/heap.js';
import { HEADER_WORDS } from '../heap/host-blocks.js';
import { indexRestored, placeRestored, reserveHeap } from '../heap/restore.js';
import type { TypePlan } from '../plan.js';
import { newPage, type Page } from '../store/record-pages.js';
import type { SlotTable } from '../store/slot-table.js';
import { coldLinesOf, restoreColdLines } from './cold-lines.js';
import { roomFor } from './kernels.js';
import { coldWordsOf, collectLinesRoutine, LINE_PASS, restoreLinesRoutine } from './line-kernels.js';
import { keysOf, LINE, linesOf, newLineRecord, RECORD_WORDS } from './record.js';
import type { Staging } from './staging.js';

/** A launch that runs out of room is repeated, so it takes no more actors than are quick to look through again. */
const ACTORS_PER_LAUNCH = 1 << 14;

/** What a line recorder uses of its type's `ActorStore`. */
export interface HeapActors {
  readonly type: TypePlan;
  readonly slots: SlotTable;
  readonly heap: Heap | undefined;
  readonly window: number;
  /** Brings the keys' cold actors to the device, but not their blocks. */
  admitSlots(keysOf: () => Uint32Array): Promise<void>;
}

/**
 * Turns the changes to a durable type's collections into records of lines, and back. A line belongs to an actor's field,
 * and not to a place in the heap, so compacting changes nothing that is stored.
 */
export class LineRecorder {
  readonly #store: HeapActors;
  readonly #device: EngineDevice;
  readonly #staging: Staging;

  constructor(store: HeapActors, device: EngineDevice, staging: Staging) {
    this.#store = store;
    this.#device = device;
    this.#staging = staging;
  }

  /** How much of a heap the collections would need if they were restored now. */
  liveBytes(): Promise<number> {
    return this.#store.heap!.liveBytes();
  }

  /** Takes room for the collections that are about to be restored. */
  reserve(liveBytes: number): Promise<void> {
    return reserveHeap(this.#store.heap!, liveBytes);
  }

  /** The marked lines of the changed actors in the first `listed` blocks of a list. */
  changed(blocks: number, listed: number): Promise<Uint32Array[]> {
    const count = listed * 2 ** this.#store.type.tracking!.blockShift;
    return this.#collect({ ...this.#table, blocks, pass: LINE_PASS.listed }, 0, count);
  }

  /** All the lines of some slots. */
  async ofSlots(first: number, count: number): Promise<Uint32Array[]> {
    const { type, slots, heap } = this.#store;
    const made = [await this.#all(this.#table, first, count)];
    const [end, most] = [Math.min(first + count, slots.slotCount), Math.ceil((4 * RECORD_WORDS) / type.slotBytes)];
    for (let next = first; heap!.hasColdBlocks && next < end; next += most) {
      const some = Math.min(most, end - next);
      const page = newPage(some, type.slotBytes / 4);
      await slots.read(next, some, page);
      made.push(coldLinesOf(heap!, page, some, next));
    }
    return made.flat();
  }

  /** All the lines of slots that are in host memory. */
  async ofPage(page: Page, count: number): Promise<Uint32Array[]> {
    const [{ type, heap }, { records }] = [this.#store, page];
    const { keyOffset, keyWords, collections, slotBytes } = type;
    const run = (offset: number, words: number): number[] => Array.from({ length: words }, (_, i) => offset / 4 + i);
    const picked = [
      run(keyOffset, keyWords),
      ...collections.map(({ headerOffset }) => run(headerOffset, HEADER_WORDS)),
    ].flat();
    const [actors, most, made] = [this.#staging.parts[1], roomFor(coldWordsOf(type)), [] as Uint32Array[][]];
    for (let first = 0; first < count; first += most) {
      const actorCount = Math.min(most, count - first);
      const wordAt = (i: number): number =>
        records[((first + Math.floor(i / picked.length)) * slotBytes) / 4 + picked[i % picked.length]];
      await this.#device.write(
        actors,
        new Uint32Array(actorCount * picked.length).map((_, i) => wordAt(i)),
      );
      made.push(await this.#all({ actors, actorCount, areCold: 1 }, 0, actorCount));
    }
    if (heap!.hasColdBlocks) made.push(coldLinesOf(heap!, page, count));
    return made.flat();
  }

  /** Gives restored actors their collections. The records have to be read again for that, since only now is each block's size known. */
  async restore(records: AsyncIterable<Uint32Array> | Iterable<Uint32Array>): Promise<void> {
    const store = this.#store;
    const { heap, slots, type } = store;
    const [staged] = this.#staging.parts;
    await placeRestored(heap!);
    for await (const record of records) {
      const { count: all, entryWords, entries: words } = linesOf(type.tracking!, record);
      for (let first = 0, count = 0; first < all; first += count) {
        count = Math.min(all - first, store.window, roomFor(entryWords));
        const entries = words.subarray(first * entryWords, (first + count) * entryWords);
        const keys = (): Uint32Array => keysOf({ count, entryWords, entries }, type.tracking!.keyWords);
        await store.admitSlots(keys);
        if (heap!.hasColdBlocks) {
          await restoreColdLines(heap!, { count, entryWords, entries }, await slots.findAll(keys()));
          continue;
        }
        const values = { table: slots.argument(), heap: heap!.address, entries: staged, count };
        await this.#device.runItems(slots.routine(restoreLinesRoutine), values, 4 * entries.length, [
          [staged, entries],
        ]);
      }
    }
    await indexRestored(heap!);
  }

  get #table() {
    const { address, slotCount } = this.#store.slots;
    return { actors: address, actorCount: slotCount, areCold: 0 };
  }

  async #all(actors: object, first: number, count: number): Promise<Uint32Array[]> {
    await this.#launch({ ...actors, pass: LINE_PASS.markAll, first, count });
    return this.#collect({ ...actors, pass: LINE_PASS.range }, first, count);
  }

  async #collect(actors: object, start: number, all: number): Promise<Uint32Array[]> {
    const [geometry, { parts, pool }] = [this.#store.type.tracking!, this.#staging];
    const [room, records] = [roomFor(geometry.keyWords + LINE.words), [] as Uint32Array[]];
    for (let done = 0; done < all;) {
      const count = Math.min(ACTORS_PER_LAUNCH, all - done);
      const wanted = await this.#launch({ ...actors, first: start + done, count });
      if (wanted <= room) done += count;
      if (wanted === 0) continue;
      const record = newLineRecord(geometry, Math.min(wanted, room), pool.allocate);
      await this.#device.order.run((queue) => queue.read(bytesOf(linesOf(geometry, record).entries), parts[0]));
      records.push(record);
    }
    return records;
  }

  /** Gives how many lines the launch had to copy. */
  async #launch(given: { count: number; [name: string]: number }): Promise<number> {
    const [{ slots, heap }, { counts, parts }, wanted] = [this.#store, this.#staging, new Uint32Array(1)];
    const values = { blocks: counts, ...given, heap: heap!.address, wanted: counts, entries: parts[0] };
    const bytes = given.pass === LINE_PASS.markAll ? heap!.byteLength : 256 * given.count;
    await this.#device.runItems(slots.routine(collectLinesRoutine), values, bytes, [], [counts, wanted]);
    return wanted[0];
  }
}
