// Verifies and counts the lists, maps and sets of stored actors. That takes their headers, and none of their entries.

import { contentsOf, LINE, type RecordPart } from '../../engine/changes/record.js';
import { HEADER_WORDS, headerIn } from '../../engine/heap/host-blocks.js';
import { blockLayoutOf, planCollections, UNIT_BYTES, type CollectionPlan } from '../../engine/heap/layout.js';
import type { Description } from '../../storage/actors/upgrade.js';
import { damaged } from '../../storage/errors.js';
import { rowFor } from './rows.js';

/** One of a type's collections, over all its actors. */
export interface StoredCollection {
  readonly name: string;
  entries: number;
  /** The most entries that one actor has. */
  longest: number;
  /** The device memory that they take once they are restored. */
  bytes: number;
}

export const NO_ENTRIES = { entries: 0, longest: 0, bytes: 0 };

export const plansOf = (description: Description): readonly CollectionPlan[] =>
  planCollections(description.state, contentsOf(description), true);

/** The words of a collection's header, in an actor's packed state. */
export const headerWordsOf = ({ headerOffset }: CollectionPlan): number[] =>
  Array.from({ length: HEADER_WORDS }, (_, word) => headerOffset / 4 + word);

export function checkLines(type: string, plans: readonly CollectionPlan[], lines: RecordPart, keyWords: number): void {
  for (let at = keyWords + LINE.collection; at < lines.entries.length; at += lines.entryWords)
    if (lines.entries[at] >= plans.length) throw damaged(`a record of ${type} has a line of no collection`);
}

/** Adds the collections of some actors. From its word `first`, each record has a header for each plan. */
export function addCollections(
  type: { name: string; collections: StoredCollection[] },
  plans: readonly CollectionPlan[],
  records: Uint32Array,
  first: number,
  recordWords: number,
): void {
  for (const plan of plans) {
    const total = rowFor(type.collections, plan.name, NO_ENTRIES);
    for (let at = first + HEADER_WORDS * plan.id; at < records.length; at += recordWords) {
      const { capacity, edge, length } = headerIn(records, at);
      if (capacity > plan.maxCapacity || edge > capacity || length > (plan.isKeyed ? edge : capacity))
        throw damaged(`a collection ${type.name}.${plan.name} has no valid length`);
      total.entries += length;
      total.longest = Math.max(total.longest, length);
      if (length > 0) total.bytes += blockLayoutOf(plan, capacity).units * UNIT_BYTES;
    }
  }
}
