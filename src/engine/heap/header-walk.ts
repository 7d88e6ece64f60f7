import type { EngineDevice } from '../engine-device.js';
import type { TypePlan } from '../plan.js';
import { reused } from '../reuse.js';
import type { RecordMap } from '../store/record-map.js';
import { newPage } from '../store/record-pages.js';
import type { SlotTable } from '../store/slot-table.js';
import { HEADER_WORDS } from './host-blocks.js';
import { copyHeadersRoutine } from './kernels.js';
import type { CollectionPlan } from './layout.js';

/** The most bytes of cold actors that are read at once. */
const PAGE_BYTES = 1 << 20;
/** The most headers that are copied at once. */
export const MAX_HEADERS = 2048;
const STAGING_BYTES = 4 * HEADER_WORDS * MAX_HEADERS;

/** The actors of a type, which refer to its heap. */
export interface Holders {
  readonly type: TypePlan;
  readonly slots: SlotTable;
  readonly coldRecords: RecordMap | undefined;
  readonly recorder: { collectChanges(): Promise<void> } | undefined;
}

/** The `HEADERS` that a kernel takes. */
export interface HeaderRun {
  readonly headers: number;
  readonly stride: number;
  readonly headerCount: number;
}

/** Reaches the headers of a field, for kernels and for the host. A cold actor's blocks may be on the device, so its headers are copied there. */
export class HeaderWalk {
  readonly #holders: Holders;
  readonly #device: EngineDevice;
  /** Where the headers of cold actors are staged, and those that the host reads or writes, with their positions. */
  #at = { cold: 0, list: 0, positions: 0 };

  constructor(holders: Holders, device: EngineDevice) {
    this.#holders = holders;
    this.#device = device;
  }

  /** Allocates at start-up, so that a heap can still be compacted once the device is full. */
  async open(): Promise<void> {
    const { address } = await this.#device.allocate(2 * STAGING_BYTES + 4 * MAX_HEADERS);
    this.#at = { cold: address, list: address + STAGING_BYTES, positions: address + 2 * STAGING_BYTES };
  }

  /** The headers at up to `MAX_HEADERS` positions of a run. */
  async read(run: Omit<HeaderRun, 'headerCount'>, positions: Uint32Array): Promise<Uint32Array> {
    const list = new Uint32Array(positions.length * HEADER_WORDS);
    await this.#copy(run, positions, list, false);
    return list;
  }

  /** The reverse of `read`. It gives the headers as a run of their own, which is valid until the next read or write. */
  async write(run: Omit<HeaderRun, 'headerCount'>, positions: Uint32Array, list: Uint32Array): Promise<HeaderRun> {
    await this.#copy(run, positions, list, true);
    return { headers: this.#at.list, stride: 4 * HEADER_WORDS, headerCount: positions.length };
  }

  async #copy(run: object, positions: Uint32Array, list: Uint32Array, isBack: boolean): Promise<void> {
    if (positions.length === 0) return;
    const [at, routine] = [this.#at, reused([copyHeadersRoutine], copyHeadersRoutine)];
    const values = { ...run, ...at, isBack: Number(isBack), count: positions.length };
    await this.#device.runItems(routine, values, 64 * positions.length, [[at.positions, positions]], [at.list, list]);
  }

  async visit(plan: CollectionPlan, changesThem: boolean, use: (run: HeaderRun) => Promise<void>): Promise<void> {
    const { type, slots, coldRecords } = this.#holders;
    await use({ headers: slots.address + plan.headerOffset, stride: type.slotBytes, headerCount: slots.slotCount });
    if (!coldRecords) return;
    const [most, slotWords] = [Math.min(MAX_HEADERS, Math.ceil(PAGE_BYTES / type.slotBytes)), type.slotBytes / 4];
    const page = newPage(most, slotWords);
    const inPage = (word: number): number =>
      Math.floor(word / HEADER_WORDS) * slotWords + plan.headerOffset / 4 + (word % HEADER_WORDS);
    for (let first = 0; first < coldRecords.count; first += most) {
      const count = Math.min(most, coldRecords.count - first);
      coldRecords.read(first, count, page);
      const words = new Uint32Array(count * HEADER_WORDS).map((_, word) => page.records[inPage(word)]);
      await this.#device.write(this.#at.cold, words);
      await use({ headers: this.#at.cold, stride: 4 * HEADER_WORDS, headerCount: count });
      if (!changesThem) continue;
      (await this.#device.readWords(this.#at.cold, words.length)).forEach(
        (bits, word) => (page.records[inPage(word)] = bits),
      );
      coldRecords.overwrite(first, count, page);
    }
  }
}
