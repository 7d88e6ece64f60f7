// A stored type's collections in host memory, for upgrades and for `inspect`.

import { contentsOf, geometryOf, LINE, linesOf } from '../../engine/changes/record.js';
import type { Geometry, StoredShape } from '../../engine/changes/record.js';
import { copyEntries, headerIn } from '../../engine/heap/host-blocks.js';
import { blockLayoutOf, LINE_WORDS, planCollections, type CollectionPlan } from '../../engine/heap/layout.js';
import type { RecordMap } from '../../engine/store/record-map.js';
import { bytesOf } from '../../schema/storage.js';

/** The blocks of actors that have been replayed into a map, where each record is a key and then the packed state. */
export class StoredCollections {
  readonly plans: readonly CollectionPlan[];
  readonly #geometry: Geometry;
  /** Each header's `block` is made its block's position here. */
  readonly #blocks: Uint32Array[] = [];

  /** `records` are those that gave `actors`, read again. */
  static async replay(
    stored: StoredShape,
    actors: RecordMap,
    records: () => AsyncIterable<Uint32Array>,
  ): Promise<StoredCollections> {
    const collections = new StoredCollections(stored);
    if (collections.plans.length === 0) return collections;
    for (const page of actors.pages()) collections.#place(page);
    for await (const record of records()) collections.#apply(actors, record);
    return collections;
  }

  private constructor(stored: StoredShape) {
    this.plans = planCollections(stored.state, contentsOf(stored), false);
    this.#geometry = geometryOf(stored);
  }

  /** Where a header is in the record that starts at a word. */
  headerAt({ headerOffset }: CollectionPlan, start: number): number {
    return start + this.#geometry.keyWords + headerOffset / 4;
  }

  /** The packed entries of one collection of the record that starts at a word. */
  entriesOf(plan: CollectionPlan, records: Uint32Array, start: number): Uint8Array {
    const header = headerIn(records, this.headerAt(plan, start));
    const entries = new Uint8Array(header.length * plan.stride);
    if (header.length > 0) copyEntries(plan, header, bytesOf(this.#blocks[header.block]), 0, entries, 0);
    return entries;
  }

  #place(records: Uint32Array): void {
    for (let start = 0; start < records.length; start += this.#geometry.keyWords + this.#geometry.stateWords) {
      for (const plan of this.plans) {
        const at = this.headerAt(plan, start);
        const { capacity, length } = headerIn(records, at);
        if (length > 0)
          records[at] = this.#blocks.push(new Uint32Array(blockLayoutOf(plan, capacity).lines * LINE_WORDS)) - 1;
      }
    }
  }

  #apply(actors: RecordMap, record: Uint32Array): void {
    const { entries, entryWords } = linesOf(this.#geometry, record);
    for (let at = 0; at < entries.length; at += entryWords) {
      const [actor, rest] = [actors.find(entries, at), entries.subarray(at + this.#geometry.keyWords, at + entryWords)];
      const header = actor && headerIn(actor.records, this.headerAt(this.plans[rest[LINE.collection]], 0));
      const [block, first] = [header?.length ? this.#blocks[header.block] : undefined, rest[LINE.line] * LINE_WORDS];
      if (block && first < block.length) block.set(rest.subarray(LINE.contents), first);
    }
  }
}
