// A stable sort of 64-bit items by their high half, eight bits a pass. It needs no warp operations, so any GPU runs it.

import { assume, popcount, relaxed } from '../compiler/intrinsics.js';
import type { Backend, Queue } from '../device/backend.js';
import { LONG_WORDS, Routine, WORDS } from '../device/routine.js';
import { u32, u64, type Values } from '../schema/types.js';
import type { View } from '../schema/value-types.js';
import { sum, sumAcrossLanes, type Group } from './prefix-sum.js';

/** One lane for each value of a digit. */
export const DIGITS = 256;
/** The lanes in a team, which ranks its items with one 32-bit mask for each digit. */
const TEAM = 32;
const TEAMS = DIGITS / TEAM;
const STEPS = 16;
const TILE = DIGITS * STEPS;
/** Counts are also summed over bands of tiles, so a tile finds its place from a few sums and no scan is launched. */
const TILES_PER_BAND = 32;
const MAX_PASSES = 4;

/** The most items in a sort. Each tile adds up every band's counts, which beyond this would outweigh its other work. */
export const MAX_PASS_ITEMS = 1 << 26;

/** The parameters of a pass, given the types of its arrays of items and of counts. */
export const passParameters = <I, C>(items: I, counts: C) => ({
  source: items,
  target: items,
  tileCounts: counts,
  bandCounts: counts,
  count: u32,
  shift: u32,
});
const parameters = passParameters(LONG_WORDS, WORDS);
type Pass = Values<typeof parameters>;

export const digitOf = (item: bigint, shift: number): number => (Number(item >> 32n) >>> shift) & (DIGITS - 1);
const tileOf = (group: Group): number => assume(group.index, 0, MAX_PASS_ITEMS / TILE);

function countDigits(group: Group, { source, tileCounts, bandCounts, count, shift }: Pass): void {
  const tile = tileOf(group);
  const counts = group.shared(u32, DIGITS);
  group.each((digit) => (counts[digit] = 0));
  group.each((lane) => {
    const end = Math.min(count, (tile + 1) * TILE);
    for (let i = tile * TILE + lane; i < end; i += DIGITS) relaxed.add(counts, digitOf(source[i], shift), 1);
  });
  group.each((digit) => {
    tileCounts[tile * DIGITS + digit] = counts[digit];
    if (counts[digit] > 0) relaxed.add(bandCounts, Math.floor(tile / TILES_PER_BAND) * DIGITS + digit, counts[digit]);
  });
}

/** Turns each team's count of each digit into the place where its first such item goes. */
function placeTeams(group: Group, { tileCounts, bandCounts }: Pass, cursors: View<number>): void {
  const tile = tileOf(group);
  const band = Math.floor(tile / TILES_PER_BAND);
  const bands = Math.floor((assume(group.count, 1, MAX_PASS_ITEMS / TILE) - 1) / TILES_PER_BAND) + 1;
  const lowerDigits = sumAcrossLanes(group, (digit) => sum(bandCounts, digit, bands * DIGITS, DIGITS));
  group.each((digit) => {
    const earlierTiles =
      sum(bandCounts, digit, band * DIGITS, DIGITS) +
      sum(tileCounts, band * TILES_PER_BAND * DIGITS + digit, tile * DIGITS, DIGITS);
    let place = (lowerDigits(digit) + earlierTiles) >>> 0;
    for (let bucket = digit; bucket < TEAMS * DIGITS; bucket += DIGITS) {
      const items = cursors[bucket];
      cursors[bucket] = place;
      place = (place + items) >>> 0;
    }
  });
}

function scatter(group: Group, pass: Pass): void {
  const { source, target, count, shift } = pass;
  const start = tileOf(group) * TILE;
  const [cursors, masks] = [group.shared(u32, TEAMS * DIGITS), group.shared(u32, TEAMS * DIGITS)];
  const items = group.shared(u64, DIGITS);
  // Each team takes a stretch of the tile in order, which is what keeps the sort stable.
  const positionOf = (lane: number, step: number): number => start + ((lane >> 5) * STEPS + step) * TEAM + (lane & 31);
  const bucketOf = (lane: number, item: bigint): number => (lane >> 5) * DIGITS + digitOf(item, shift);

  group.each((digit) => {
    for (let bucket = digit; bucket < TEAMS * DIGITS; bucket += DIGITS) cursors[bucket] = masks[bucket] = 0;
  });
  group.each((lane) => {
    for (let step = 0; step < STEPS && positionOf(lane, step) < count; step++) {
      relaxed.add(cursors, bucketOf(lane, source[positionOf(lane, step)]), 1);
    }
  });
  placeTeams(group, pass, cursors);

  for (let step = 0; step < STEPS && positionOf(0, step) < count; step++) {
    const eachItem = (phase: (lane: number) => void): void =>
      group.each((lane) => {
        if (positionOf(lane, step) < count) phase(lane);
      });
    eachItem((lane) => {
      items[lane] = source[positionOf(lane, step)];
      relaxed.or(masks, bucketOf(lane, items[lane]), 1 << lane);
    });
    eachItem((lane) => {
      const bucket = bucketOf(lane, items[lane]);
      target[cursors[bucket] + popcount(masks[bucket] & ~(-1 << lane))] = items[lane];
    });
    eachItem((lane) => {
      relaxed.add(cursors, bucketOf(lane, items[lane]), 1);
      relaxed.store(masks, bucketOf(lane, items[lane]), 0);
    });
  }
}

/** The kernels of one pass, in order. Each has a group of `DIGITS` lanes for each tile. */
export const PASS_STEPS = [countDigits, scatter];

let routines: Routine[] | undefined;

export interface Sort {
  readonly count: number;
  /** How many low bits of the high half can be set. */
  readonly bits: number;
  /** Where the sorted items end up. */
  readonly target: number;
  /** Room for `sortScratchBytes(count)`. */
  readonly scratch: number;
}

export const tilesOf = (count: number): number => Math.ceil(count / TILE);
export const bandWordsOf = (count: number): number => Math.ceil(tilesOf(count) / TILES_PER_BAND) * DIGITS;
const bandBytes = (count: number): number => bandWordsOf(count) * 4;
export const passesOf = ({ bits }: Sort): number => Math.ceil(bits / 8);

export const sortScratchBytes = (count: number): number =>
  count * 8 + tilesOf(count) * DIGITS * 4 + MAX_PASSES * bandBytes(count);

/** Where the items have to be before `queueSort`. Passes alternate between two buffers, and must end in the target. */
export const sortInput = (sort: Sort): number => (passesOf(sort) % 2 === 0 ? sort.target : sort.scratch);

export function queueSort(backend: Backend, queue: Queue, sort: Sort): void {
  routines ??= PASS_STEPS.map((body) => new Routine({ parameters, groupSize: DIGITS, body }));
  const { count, scratch } = sort;
  const tileCounts = scratch + count * 8;
  const firstBands = tileCounts + tilesOf(count) * DIGITS * 4;
  queue.fill(firstBands, 0, MAX_PASSES * bandBytes(count));
  let source = sortInput(sort);
  for (let pass = 0; pass < passesOf(sort); pass++) {
    const target = source === scratch ? sort.target : scratch;
    const bandCounts = firstBands + pass * bandBytes(count);
    const values = { source, target, tileCounts, bandCounts, count, shift: 8 * pass };
    for (const routine of routines) queue.launch(routine.programOn(backend), tilesOf(count), routine.arguments(values));
    source = target;
  }
}
