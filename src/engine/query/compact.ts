// Counts the rows that are marked, and lists them in order.

import { assume, popcount, type Group } from '../../compiler/intrinsics.js';
import { Routine, WORDS } from '../../device/routine.js';
import { sumAcrossLanes } from '../../kernels/prefix-sum.js';
import { bytesOf } from '../../schema/storage.js';
import { u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { lazily } from '../reuse.js';
import { COUNTS, GROUP_SIZE, ROWS_PER_LANE, tileOf, tilesOf } from './rows.js';
import { scanAll, type Chunk, type QueryRun } from './scan.js';

const WORDS_PER_LANE = ROWS_PER_LANE / 4;
const COUNTS_IN_WORD = COUNTS * 0x01010101;

/** Here `marks` has the rows' marks four to a word. */
const TALLY = { marks: WORDS, tallies: WORDS };
const LIST = { ...TALLY, indices: WORDS, first: u32, room: u32, shift: u32 };

/** Counts the marked rows in a lane's range of consecutive rows. */
function countStretch(group: Group, marks: View<number>, lane: number): number {
  let bits = 0;
  for (let word = 0; word < WORDS_PER_LANE; word++) {
    bits |= (marks[(tileOf(group) * GROUP_SIZE + lane) * WORDS_PER_LANE + word] & COUNTS_IN_WORD) << word;
  }
  return popcount(bits);
}

function tally(group: Group, { marks, tallies }: Values<typeof TALLY>): void {
  const countBefore = sumAcrossLanes(group, (lane) => countStretch(group, marks, lane));
  group.each((lane) => {
    if (lane === GROUP_SIZE - 1) tallies[tileOf(group)] = (countBefore(lane) + countStretch(group, marks, lane)) >>> 0;
  });
}

function list(group: Group, { marks, tallies, indices, first, room, shift }: Values<typeof LIST>): void {
  const countBefore = sumAcrossLanes(group, (lane) => countStretch(group, marks, lane));
  group.each((lane) => {
    const stretch = tileOf(group) * GROUP_SIZE + lane;
    let place = (tallies[tileOf(group)] + countBefore(lane)) >>> 0;
    for (let word = 0; word < WORDS_PER_LANE; word++) {
      const position = stretch * WORDS_PER_LANE + word;
      let bits = marks[position] & COUNTS_IN_WORD;
      for (; bits !== 0 && place >>> shift < room; bits &= bits - 1) {
        if ((place & ~(-1 << shift)) === 0)
          indices[place >>> shift] = (first + position * 4 + assume((31 - Math.clz32(bits & -bits)) >> 3, 0, 3)) >>> 0;
        place = (place + 1) >>> 0;
      }
    }
  });
}

const tallyRoutine = lazily(() => new Routine({ parameters: TALLY, groupSize: GROUP_SIZE, body: tally }));
const listRoutine = lazily(() => new Routine({ parameters: LIST, groupSize: GROUP_SIZE, body: list }));

/** How many rows are marked, and how many of them come before each tile. */
export interface Tally {
  readonly total: number;
  readonly starts: Uint32Array;
}

export async function countMarked(chunk: Chunk): Promise<Tally> {
  const starts = new Uint32Array(tilesOf(chunk.count));
  await chunk.launch(tallyRoutine());
  chunk.queue.read(bytesOf(starts), chunk.at.tallies);
  await chunk.queue.finished();
  let total = 0;
  starts.forEach((count, tile) => {
    starts[tile] = total;
    total += count;
  });
  return { total, starts };
}

/** Writes the slot indices of the first `room` marked rows, in ascending order. With `shift`, it takes one in `2 ** shift`. */
export function listMarked(chunk: Chunk, starts: Uint32Array, indices: number, room: number, shift = 0): Promise<void> {
  chunk.queue.write(chunk.at.tallies, bytesOf(starts));
  return chunk.launch(listRoutine(), { indices, room, shift });
}

export async function countActors(run: QueryRun): Promise<number> {
  let count = 0;
  await scanAll(run, async (chunk) => void (count += (await countMarked(chunk)).total));
  return count;
}
