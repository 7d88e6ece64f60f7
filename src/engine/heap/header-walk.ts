import type { EngineDevice } from '../engine-device.js';
import type { TypePlan } from '../plan.js';
import type { RecordMap } from '../store/record-map.js';
import { newPage } from '../store/record-pages.js';
import type { SlotTable } from '../store/slot-table.js';
import { HEADER_WORDS } from './host-blocks.js';
import type { CollectionPlan } from './layout.js';

/** The most bytes of cold actors that are read at once, and the most of their headers that go to the device at once. */
const [PAGE_BYTES, MAX_HEADERS] = [1 << 20, 2048];

/** The actors of a type, which refer to its heap. */
export interface Holders {
  readonly type: TypePlan;
  readonly slots: SlotTable;
  readonly coldRecords: RecordMap | undefined;
}

/** The `HEADERS` that a kernel takes. */
export interface HeaderRun {
  readonly headers: number;
  readonly stride: number;
  readonly headerCount: number;
}

/** Shows kernels all the headers of a field. A cold actor's collections stay on the device, so its headers are copied there. */
export class HeaderWalk {
  readonly #holders: Holders;
  readonly #device: EngineDevice;
  #staging = 0;

  constructor(holders: Holders, device: EngineDevice) {
    this.#holders = holders;
    this.#device = device;
  }

  /** Allocates at start-up, so that a heap can still be compacted once the device is full. */
  async open(): Promise<void> {
    if (this.#holders.type.hashed)
      this.#staging = (await this.#device.allocate(4 * HEADER_WORDS * MAX_HEADERS)).address;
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
      await this.#device.write(this.#staging, words);
      await use({ headers: this.#staging, stride: 4 * HEADER_WORDS, headerCount: count });
      if (!changesThem) continue;
      (await this.#device.readWords(this.#staging, words.length)).forEach(
        (bits, word) => (page.records[inPage(word)] = bits),
      );
      coldRecords.overwrite(first, count, page);
    }
  }
}
