// The kernels that move the blocks of one field of many actors to a new heap, that fill their indexes, and that copy
// their headers. No turn runs at the same time as one of them.

import { assume, recordAt, relaxed } from '../../compiler/intrinsics.js';
import { BYTES, WORDS, type Routine } from '../../device/routine.js';
import { HEADER_SHAPE, type Header } from '../../schema/collections.js';
import { u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { itemRoutine } from '../code/item-kernel.js';
import { layoutFor } from './block.js';
import { indexEntries } from './key-index.js';
import { CONTROL, isCold, MAX_UNITS, UNIT_BYTES, type CollectionPlan } from './layout.js';
import { copyBlock, longsAt } from './turn-heap.js';

/** Some headers, `stride` bytes apart. */
export const HEADERS = { headers: BYTES, stride: u32, headerCount: u32 };

export const headerAt = (
  { headers, stride }: Pick<Values<typeof HEADERS>, 'headers' | 'stride'>,
  position: number,
): Header => recordAt(headers, assume(position, 0, 2 ** 31 - 1) * assume(stride, 0, 2 ** 27), HEADER_SHAPE);

/** A lane takes this many headers, with one addition for all their blocks. */
export const HEADERS_PER_LANE = 16;
/** From this size, a block is copied by the device's own means and not by one lane. */
export const LARGE_UNITS = 4096;

/** What a move does: only add up the sizes, give each collection a block of zeros, or copy its block too. */
export const MOVE = { measure: 0, place: 1, copy: 2 };
/** The words that a move adds to. Each large block is then listed, as where it was, where it is to be, and its size. */
export const PROGRESS = { top: 0, isTooLarge: 1, large: 2, list: 3 };

/** The kernel that gives each collection that is not empty a new block. The others lose theirs. A copy leaves cold blocks alone. */
export function moveRoutine(plan: CollectionPlan): Routine {
  const parameters = { ...HEADERS, from: BYTES, to: BYTES, progress: WORDS, move: u32 };
  return itemRoutine(parameters, (item, job) => {
    const { progress, move } = job;
    const first = assume(item, 0, 2 ** 27) * HEADERS_PER_LANE;
    const end = Math.min(first + HEADERS_PER_LANE, job.headerCount);
    const stays = (header: Header): boolean => move === MOVE.copy && isCold(header.block);
    const unitsOf = (header: Header): number =>
      header.length === 0 || stays(header) ? 0 : layoutFor(plan, header).units;
    let total = 0;
    for (let i = first; i < end; i++) total = (total + unitsOf(headerAt(job, i))) >>> 0;
    let next = total === 0 ? 0 : relaxed.add(progress, PROGRESS.top, total);
    if (next + total > MAX_UNITS) relaxed.store(progress, PROGRESS.isTooLarge, 1);
    for (let i = first; i < end && move !== MOVE.measure; i++) {
      const header = headerAt(job, i);
      if (stays(header)) continue;
      const units = unitsOf(header);
      if (units === 0) {
        if (header.capacity !== 0) header.block = header.capacity = header.edge = 0;
        continue;
      }
      if (move === MOVE.copy && units < LARGE_UNITS) {
        copyBlock(longsAt(job.to, next * UNIT_BYTES), longsAt(job.from, header.block * UNIT_BYTES), units);
      } else if (move === MOVE.copy) {
        const at = PROGRESS.list + 3 * relaxed.add(progress, PROGRESS.large, 1);
        [progress[at], progress[at + 1], progress[at + 2]] = [header.block, next, units];
      }
      header.block = next;
      next = (next + units) >>> 0;
    }
  });
}

/** The kernel that fills the indexes of maps or sets whose entries the host has written. It has a lane for each. */
export const indexRoutine = (plan: CollectionPlan): Routine =>
  itemRoutine({ ...HEADERS, heap: BYTES }, (item, job) => {
    const header = headerAt(job, item);
    if (!isCold(header.block))
      indexEntries(plan, job.heap, header, recordAt<View<number>>(job.heap, 0, WORDS)[CONTROL.salt]);
  });

/** The kernel that copies the headers at some positions to a packed list, or back from it. */
export const copyHeadersRoutine = (): Routine =>
  itemRoutine({ headers: BYTES, stride: u32, positions: WORDS, list: BYTES, isBack: u32 }, (item, job) => {
    const [held, listed] = [headerAt(job, job.positions[item]), headerAt({ headers: job.list, stride: 16 }, item)];
    const copy = (to: Header, { block, capacity, edge, length }: Header): void =>
      void Object.assign(to, { block, capacity, edge, length });
    if (job.isBack) copy(held, listed);
    else copy(listed, held);
  });
