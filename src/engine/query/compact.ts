// Counts the rows that are marked, and lists them in order.

import { assume, popcount, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { bytesOf } from '../../schema/storage.js';
import { u32 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { COUNTS, GROUP_SIZE, ROWS_PER_LANE, tileOf, tilesOf } from './rows.js';
import { sweep, type Chunk, type Job } from './sweep.js';
import { lazily, Workspace } from './workspace.js';

const WORDS = pointerTo(u32);
const WORDS_PER_LANE = ROWS_PER_LANE / 4;
const COUNTS_IN_WORD = COUNTS * 0x01010101;
/** Lanes are added up in teams, so that none has to read all the others. */
const TEAM = 16;

interface Tally {
  /** Four to a word. */
  marks: View<number>;
  tallies: View<number>;
}
interface List extends Tally {
  indices: View<number>;
  first: number;
  room: number;
}

/** Each lane has a stretch of consecutive rows. Gives a function for how many count before a lane's, in its tile. */
function countStretches(group: Group, marks: View<number>): (lane: number) => number {
  const [lanes, teams] = [group.shared(u32, GROUP_SIZE), group.shared(u32, GROUP_SIZE / TEAM + 1)];
  group.each((lane) => {
    let bits = 0;
    for (let word = 0; word < WORDS_PER_LANE; word++) {
      bits |= (marks[(tileOf(group) * GROUP_SIZE + lane) * WORDS_PER_LANE + word] & COUNTS_IN_WORD) << word;
    }
    lanes[lane] = popcount(bits);
  });
  group.each((team) => {
    if (team < GROUP_SIZE / TEAM) teams[team] = accumulate(lanes, team * TEAM, TEAM);
  });
  group.each((lane) => {
    if (lane === 0) teams[GROUP_SIZE / TEAM] = accumulate(teams, 0, GROUP_SIZE / TEAM);
  });
  return (lane) => teams[Math.floor(lane / TEAM)] + (lane < GROUP_SIZE ? lanes[lane] : 0);
}

/** Replaces each of some counts with the sum of those before it, and gives the sum of all. */
function accumulate(counts: View<number>, first: number, length: number): number {
  let total = 0;
  for (let i = first; i < first + length; i++) {
    const count = counts[i];
    counts[i] = total;
    total = (total + count) >>> 0;
  }
  return total;
}

function tally(group: Group, { marks, tallies }: Tally): void {
  const countBefore = countStretches(group, marks);
  group.each((lane) => {
    if (lane === 0) tallies[tileOf(group)] = countBefore(GROUP_SIZE);
  });
}

function list(group: Group, { marks, tallies, indices, first, room }: List): void {
  const countBefore = countStretches(group, marks);
  group.each((lane) => {
    const stretch = tileOf(group) * GROUP_SIZE + lane;
    let place = (tallies[tileOf(group)] + countBefore(lane)) >>> 0;
    for (let word = 0; word < WORDS_PER_LANE; word++) {
      const position = stretch * WORDS_PER_LANE + word;
      let bits = marks[position] & COUNTS_IN_WORD;
      for (; bits !== 0 && place < room; bits &= bits - 1) {
        indices[place] = (first + position * 4 + assume((31 - Math.clz32(bits & -bits)) >> 3, 0, 3)) >>> 0;
        place = (place + 1) >>> 0;
      }
    }
  });
}

const TALLY = { marks: WORDS, tallies: WORDS };
const LIST = { ...TALLY, indices: WORDS, first: u32, room: u32 };
const tallyRoutine = lazily(() => new Routine({ parameters: TALLY, groupSize: GROUP_SIZE, body: tally }));
const listRoutine = lazily(() => new Routine({ parameters: LIST, groupSize: GROUP_SIZE, body: list }));

/** How many rows count, and how many of them come before each tile. */
export async function countMarked(chunk: Chunk): Promise<{ total: number; starts: Uint32Array }> {
  const starts = new Uint32Array(tilesOf(chunk.count));
  await chunk.launch(tallyRoutine());
  chunk.queue.read(bytesOf(starts), chunk.at.tallies);
  await chunk.queue.finished();
  return { total: accumulate(starts, 0, starts.length), starts };
}

/** Writes the slot indices of the first `room` rows that count, in ascending order. */
export function listMarked(chunk: Chunk, starts: Uint32Array, indices: number, room: number): Promise<void> {
  chunk.queue.write(chunk.at.tallies, bytesOf(starts));
  return chunk.launch(listRoutine(), { indices, room });
}

export function countActors(job: Job): Promise<number> {
  return Workspace.of(job.population.order.backend).use(async () => {
    let count = 0;
    await sweep(job, async (chunk) => void (count += (await countMarked(chunk)).total));
    return count;
  });
}
