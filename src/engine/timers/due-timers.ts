import { isOutOfMemory } from '../../device/allocator.js';
import { Routine } from '../../device/routine.js';
import { queueSort, sortInput, sortScratchBytes } from '../../kernels/radix-sort.js';
import { launchSerialSort } from '../../kernels/serial-radix-sort.js';
import { groupsFor } from '../code/item-kernel.js';
import { earlinessOnHost } from '../code/timer-index.js';
import type { RunnerContext } from '../executor.js';
import type { Records } from '../outbox/undelivered.js';
import { Scratch } from '../scratch.js';
import {
  arrangeRoutine,
  BOUND,
  FOUND,
  pageCollectRoutine,
  sortItemRoutine,
  tableCollectRoutine,
  TIME_PART,
} from './collect-kernels.js';
import { bitsIn, type TimerOrder } from './order.js';

/** The fewest timers that are gathered at a time. It is well above what one actor can have, so a range can be split. */
export const MIN_TIMERS_AT_ONCE = 64;
const FIRST_CAPACITY = 4096;
/** The most timers that a CPU sorts on one lane. */
const MAX_SERIAL_SORT = 1 << 19;

/** The actors after one record's, up to another's. Either end may be open. */
interface Range {
  readonly after?: Uint8Array;
  readonly upTo?: Uint8Array;
}

interface Stretch {
  readonly fromMs: number;
  readonly toMs: number;
}

/** Gathers the timers that are due, from the device and from host memory, as records in the order of firing. */
export class DueTimers {
  readonly #context: RunnerContext;
  readonly #order: TimerOrder;
  readonly #scratch: Scratch;
  readonly #pageScratch: Scratch;
  /** The most records in a piece, and for how many there is memory now. */
  #most: number;
  #capacity = 0;
  #at!: Record<'found' | 'bounds' | 'records' | 'target' | 'scratch' | 'arranged', number>;

  constructor(context: RunnerContext, order: TimerOrder, most: number) {
    this.#context = context;
    this.#order = order;
    this.#most = Math.max(MIN_TIMERS_AT_ONCE, most);
    this.#scratch = context.resources.use(new Scratch(context.device.backend));
    this.#pageScratch = context.resources.use(new Scratch(context.device.backend));
  }

  /**
   * Gives the timers of as much of a stretch as makes one piece, or else of its first millisecond in several. Each piece is
   * valid until the next is asked for, and is gathered only then.
   */
  async gather({ fromMs, toMs }: Stretch): Promise<{ toMs: number; pieces: AsyncIterable<Records> }> {
    for (;;) {
      const stretch = { fromMs, toMs };
      const found = await this.#collect(stretch, {}, 1);
      if (found[FOUND.count] <= this.#capacity || toMs === fromMs)
        return { toMs, pieces: this.#pieces(stretch, {}, found) };
      toMs = fromMs + Math.floor(found[FOUND.latestMs] * Math.min(1 / 2, this.#capacity / found[FOUND.count]));
    }
  }

  /** Makes the timer indices exact up to a time. */
  async updateIndices(toMs: number): Promise<void> {
    for (const { id } of this.#order.types) {
      const { slots, coldTimers } = this.#context.stores[id];
      await slots.updateTimerIndex(earlinessOnHost(toMs));
      for (const _ of coldTimers?.duePages(toMs) ?? []);
    }
  }

  /** Splits a range that has too many timers at some of a sample's actors, as sample sort does. */
  async *#pieces(stretch: Stretch, range: Range, found: Uint32Array): AsyncGenerator<Records> {
    const [count, capacity] = [found[FOUND.count], this.#capacity];
    if (count === 0) return;
    if (count <= capacity) return yield await this.#sort(count, stretch.fromMs, found[FOUND.latestMs]);
    const every = Math.ceil(count / capacity);
    await this.#collect(stretch, range, every);
    const sample = await this.#sort(Math.ceil(count / every), stretch.fromMs, 0);
    const parts = Math.min(sample.count, Math.ceil((2 * count) / capacity));
    const { device, analysis } = this.#context;
    const ends = [range.after];
    for (let part = 1; part < parts; part++) {
      const position = Math.floor((part * sample.count) / parts) - 1;
      ends.push(await device.read(sample.address + position * analysis.messages.stride, this.#order.recordBytes));
    }
    for (const [i, after] of ends.entries()) {
      const part = { after, upTo: ends[i + 1] ?? range.upTo };
      yield* this.#pieces(stretch, part, await this.#collect(stretch, part, 1));
    }
  }

  /** Writes the records of a stretch's timers, if there can be room for them all, and gives the `FOUND` words. */
  async #collect(stretch: Stretch, range: Range, every: number): Promise<Uint32Array> {
    if (this.#capacity === 0) await this.#reserve(FIRST_CAPACITY);
    const found = await this.#collectOnce(stretch, range, every);
    const count = Math.ceil(found[FOUND.count] / every);
    if (count <= this.#capacity || this.#capacity >= this.#most) return found;
    await this.#reserve(2 * count);
    return count <= this.#capacity ? this.#collectOnce(stretch, range, every) : found;
  }

  async #collectOnce({ fromMs, toMs }: Stretch, { after, upTo }: Range, every: number): Promise<Uint32Array> {
    const { analysis, device, routines, stores } = this.#context;
    const [order, at, due] = [this.#order, this.#at, earlinessOnHost(toMs)];
    const hasBounds = (after ? BOUND.after : 0) | (upTo ? BOUND.upTo : 0);
    const values = { ...at, capacity: this.#capacity, every, fromMs, hasBounds, due };
    await device.write(at.found, new Uint32Array(FOUND.words));
    if (after) await device.write(at.bounds, after);
    if (upTo) await device.write(at.bounds + order.recordBytes, upTo);
    for (const [position, { id, slotBytes }] of order.types.entries()) {
      const routineOf = (make: typeof tableCollectRoutine): Routine =>
        routines.get([order, make, position], () => make(analysis, order, position));
      await stores[id].slots.updateTimerIndex(due, routineOf(tableCollectRoutine), values);
      for (const page of stores[id].coldTimers?.duePages(toMs) ?? []) {
        const slots = await this.#pageScratch.reserve(page.byteLength);
        const onPage = { ...values, slots, count: page.byteLength / slotBytes };
        await device.runItems(routineOf(pageCollectRoutine), onPage, page.byteLength, [[slots, page]]);
      }
    }
    return device.readWords(at.found, FOUND.words);
  }

  /** Makes room for this many records, or for as many as the device can. */
  async #reserve(wanted: number): Promise<void> {
    const [{ recordBytes }, { stride }] = [this.#order, this.#context.analysis.messages];
    for (let capacity = Math.min(wanted, this.#most); ; this.#most = capacity >>= 1) {
      this.#capacity = 0;
      try {
        this.#at = await this.#scratch.carve((take) => ({
          found: take(4 * FOUND.words),
          bounds: take(2 * recordBytes),
          records: take(capacity * recordBytes),
          target: take(8 * capacity),
          scratch: take(sortScratchBytes(capacity)),
          arranged: take(capacity * stride),
        }));
        this.#capacity = capacity;
        return;
      } catch (error) {
        if (!isOutOfMemory(error) || capacity < 2 * MIN_TIMERS_AT_ONCE) throw error;
      }
    }
  }

  /** A radix sort by each word of the order in turn, the least significant first, and last by time. */
  async #sort(count: number, fromMs: number, latestMs: number): Promise<Records> {
    const { analysis, device, routines } = this.#context;
    const [order, at, { stride }] = [this.#order, this.#at, analysis.messages];
    const passes = [{ part: TIME_PART, bits: bitsIn(latestMs) }, ...order.bits.map((bits, part) => ({ part, bits }))];
    const makeItems = routines.get([order, sortItemRoutine], () => sortItemRoutine(order));
    const arrange = routines.get([order, arrangeRoutine], () => arrangeRoutine(order, stride));
    const isSerial = device.backend.kind === 'cpu' && count <= MAX_SERIAL_SORT;
    await device.run(isSerial ? count * order.recordBytes : Infinity, (launch, queue) => {
      const listed = { records: at.records, items: at.target, hasItems: false, count };
      for (const { part, bits } of passes.reverse()) {
        if (bits === 0) continue;
        const sort = { ...at, count, bits };
        launch(makeItems, groupsFor(count), { ...listed, part, fromMs, target: sortInput(sort) });
        if (isSerial) launchSerialSort(launch, sort);
        else queueSort(device.backend, queue, sort);
        listed.hasItems = true;
      }
      launch(arrange, groupsFor(count), { ...listed, target: at.arranged });
    });
    return { address: at.arranged, count };
  }
}
