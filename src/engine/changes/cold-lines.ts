// The lines of blocks that are in host memory, which no kernel can reach.

import { bytesOf } from '../../schema/storage.js';
import type { Heap } from '../heap/heap.js';
import { headerIn, storedWordsOf } from '../heap/host-blocks.js';
import { isCold, LINE_WORDS } from '../heap/layout.js';
import type { Page } from '../store/record-pages.js';
import { LineWriter } from './line-writer.js';
import { LINE, type RecordPart } from './record.js';

/** All the lines of the cold blocks of slots that have been copied to the host. A dense type's keys start at `firstKey`. */
export function coldLinesOf({ holders: { type }, cold }: Heap, { records }: Page, count: number, firstKey = 0) {
  const lines = new LineWriter(type.tracking!);
  for (let i = 0; i < count; i++) {
    const slot = records.subarray((i * type.slotBytes) / 4);
    const key = type.hashed
      ? slot.subarray(type.keyOffset / 4).subarray(0, type.keyWords)
      : Uint32Array.of(firstKey + i);
    for (const plan of type.collections) {
      const header = headerIn(slot, plan.headerOffset / 4);
      if (isCold(header.block)) lines.add(key, plan, bytesOf(cold.read(plan, header)));
    }
  }
  return lines.finish();
}

/** Applies lines, given the slot of each one's actor. One for which its actor has no place is from an earlier block. */
export async function restoreColdLines(heap: Heap, { entryWords, entries }: RecordPart, slots: Int32Array) {
  const linesBySlot = new Map<number, Uint32Array[]>();
  slots.forEach((slot, i) => {
    const line = entries.subarray((i + 1) * entryWords - LINE.words, (i + 1) * entryWords);
    if (!linesBySlot.get(slot)?.push(line)) linesBySlot.set(slot, [line]);
  });
  for (const { position, blocks } of await heap.coldBlocksOf(slots)) {
    for (const { plan, header } of blocks) {
      const words = storedWordsOf(plan, header);
      const runs = linesBySlot
        .get(position)!
        .filter((line) => line[LINE.collection] === plan.id && line[LINE.line] * LINE_WORDS < words)
        .map((line) => [line[LINE.line] * LINE_WORDS, line.subarray(LINE.contents)] as const)
        .map(([start, contents]) => [start, contents.subarray(0, words - start)] as const);
      heap.cold.write(
        plan,
        header,
        runs.sort(([a], [b]) => a - b),
      );
    }
  }
}
