import { bytesOf } from '../../schema/storage.js';
import { LINE_WORDS, type CollectionPlan } from '../heap/layout.js';
import { LINE, linesOf, newLineRecord, RECORD_WORDS, type Geometry } from './record.js';

/** Makes records of the lines of blocks that are in host memory. */
export class LineWriter {
  readonly #geometry: Geometry;
  readonly #records: Uint32Array[] = [];
  readonly #entries = new Uint32Array(RECORD_WORDS);
  #filled = 0;

  constructor(geometry: Geometry) {
    this.#geometry = geometry;
  }

  /** Adds a block that starts with these entries, and is otherwise zeros. */
  add(key: Uint32Array, { id }: CollectionPlan, entries: Uint8Array): void {
    const lineBytes = 4 * LINE_WORDS;
    for (let line = 0; line * lineBytes < entries.length; line++) {
      if (this.#filled + key.length + LINE.words > RECORD_WORDS) this.#flush();
      const entry = this.#entries.subarray(this.#filled, (this.#filled += key.length + LINE.words)).fill(0);
      entry.set([...key, id, line]);
      bytesOf(entry).set(entries.subarray(line * lineBytes, (line + 1) * lineBytes), 4 * (key.length + LINE.contents));
    }
  }

  finish(): Uint32Array[] {
    if (this.#filled > 0) this.#flush();
    return this.#records;
  }

  #flush(): void {
    const record = newLineRecord(this.#geometry, this.#filled / (this.#geometry.keyWords + LINE.words));
    linesOf(this.#geometry, record).entries.set(this.#entries.subarray(0, this.#filled));
    this.#records.push(record);
    this.#filled = 0;
  }
}
