// Discards the rows that cannot be among a query's first `limit`, by radix select. No two rows have the same rank, so
// ties cost a few more passes and no memory.

import { assume, recordAt, relaxed, type Group } from '../../compiler/intrinsics.js';
import { BYTES, Routine, WORDS } from '../../device/routine.js';
import { bool, struct, u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { TypePlan } from '../plan.js';
import { lazily } from '../reuse.js';
import { rankPrefixOf, NO_CUTOFF, valueDigit, type Digit } from './rank.js';
import { CHOSEN, eachMarked, GROUP_SIZE, MAX_SLOT_BYTES, MAX_SLOT_INDEX, ROWS } from './rows.js';
import type { Chunk } from './scan.js';

const RADIX = GROUP_SIZE;
/** Up to this many surplus rows are left to the host, which sorts them faster than the device makes another pass. */
export const SPARE_ROWS = 128;

const DIGIT = struct({ ofValue: bool, byte: u32, flip: u32 });
const parameters = {
  ...ROWS,
  /** The key in the first slot of the segment. It is unused for a dense type, whose key is the slot's index. */
  keys: BYTES,
  hashed: bool,
  slotBytes: u32,
  first: u32,
  summary: WORDS,
  /** Rows with a greater rank prefix are ruled out. */
  cutoff: u32,
  /** Rows with less than `pivot` in this digit are chosen, and those with more are ruled out. */
  settled: DIGIT,
  pivot: u32,
  settles: bool,
  /** The rows that are still undecided are counted by this digit. */
  counted: DIGIT,
};
type Pass = Values<typeof parameters>;

function digitAt(pass: Pass, row: number, { ofValue, byte, flip }: Digit): number {
  if (ofValue) return valueDigit(pass, row, byte);
  const index = assume(pass.first + row, 0, MAX_SLOT_INDEX);
  if (!pass.hashed) return (index >>> (byte << 3)) & 0xff;
  return recordAt<View<number>>(pass.keys, index * assume(pass.slotBytes, 1, MAX_SLOT_BYTES), BYTES)[byte] ^ flip;
}

function settleAndCount(group: Group, pass: Pass): void {
  const counts = group.shared(u32, RADIX);
  group.each((digit) => (counts[digit] = 0));
  group.each((lane) => {
    eachMarked(group, lane, pass.marks, (row, mark) => {
      if (mark & CHOSEN) return;
      if (pass.cutoff !== NO_CUTOFF && rankPrefixOf(pass, row) > pass.cutoff) return void (pass.marks[row] = 0);
      const digit = pass.settles ? digitAt(pass, row, pass.settled) : pass.pivot;
      if (digit === pass.pivot) relaxed.add(counts, digitAt(pass, row, pass.counted), 1);
      else pass.marks[row] = digit < pass.pivot ? mark | CHOSEN : 0;
    });
  });
  group.each((digit) => {
    if (counts[digit] > 0) relaxed.add(pass.summary, digit, counts[digit]);
  });
}

const routine = lazily(() => new Routine({ parameters, groupSize: GROUP_SIZE, body: settleAndCount }));

/**
 * Unmarks rows that are not among the first `limit`, until at most `SPARE_ROWS` such are left. `cutoff` is the rank
 * prefix of the last row kept from earlier chunks, which mostly leaves so few rows that one pass is enough.
 */
export async function applyLimitFilter(
  chunk: Chunk,
  type: TypePlan,
  digits: readonly Digit[],
  limit: number,
  cutoff: number,
): Promise<void> {
  const counts = new Uint32Array(RADIX);
  const layout = { keys: chunk.at.slots + type.keyOffset, hashed: type.hashed, slotBytes: type.slotBytes };
  let decision = { settles: false, settled: digits[0], pivot: 0, cutoff };
  let wanted = limit;
  for (const counted of digits) {
    await chunk.summarise(routine(), counts, { ...layout, ...decision, counted });
    const undecided = counts.reduce((total, count) => total + count);
    if (undecided <= wanted + SPARE_ROWS) return;
    let pivot = 0;
    while (counts[pivot] < wanted) wanted -= counts[pivot++];
    decision = { settles: counts[pivot] < undecided, settled: counted, pivot, cutoff: NO_CUTOFF };
  }
  await chunk.summarise(routine(), counts, { ...layout, ...decision, counted: digits[0] });
}
