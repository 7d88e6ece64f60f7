// Prefix sums of words on the device, for the engine and for the built-in kernels.

import { Routine, WORDS } from '../device/routine.js';
import { struct, u32, type Type, type Value, type Values } from '../schema/types.js';
import type { View } from '../schema/value-types.js';

export const LANES = 256;
export const PER_LANE = 16;
export const TILE = LANES * PER_LANE;

/** Exclusive prefix sums in two levels, which saves the pass that would add one to the other. */
export const PREFIX_SUMS = struct({ withinTile: WORDS, beforeTile: WORDS });

export const prefixAt = (sums: Value<typeof PREFIX_SUMS>, index: number): number =>
  sums.beforeTile[Math.floor(index / TILE)] + sums.withinTile[index];

/** What a routine's group has in common with a `groupKernel`'s, so that device code can serve both. */
export interface Group {
  readonly index: number;
  readonly count: number;
  each(phase: (lane: number) => void): void;
  shared<V>(type: Type<V>, length: number): View<V>;
}

/** An associative operation, and the type that holds its results. */
export interface Combiner {
  readonly type: Type<number>;
  readonly identity: number;
  readonly combine: (a: number, b: number) => number;
}

const WRAPPING_SUM: Combiner = { type: u32, identity: 0, combine: (a, b) => (a + b) >>> 0 };

/** Combines `values[first]` and those that follow it at intervals of `step`, short of `end`. */
function fold({ identity, combine }: Combiner, values: View<number>, first: number, end: number, step = 1): number {
  let total = identity;
  for (let i = first; i < end; i += step) total = combine(total, values[i]);
  return total;
}

/** Sums modulo 2³². */
export const sum = (values: View<number>, first: number, end: number, step = 1): number =>
  fold(WRAPPING_SUM, values, first, end, step);

type ByLane = (lane: number) => number;

/** Takes a value from each of 256 lanes. Gives a function for later phases, which combines those before a lane's. */
export function scanLanes(group: Group, combiner: Combiner, valueOf: ByLane): ByLane {
  const [values, sixteens] = [group.shared(combiner.type, LANES), group.shared(combiner.type, 16)];
  group.each((lane) => (values[lane] = valueOf(lane)));
  group.each((lane) => {
    if (lane < 16) sixteens[lane] = fold(combiner, values, lane * 16, lane * 16 + 16);
  });
  return (lane) => combiner.combine(fold(combiner, sixteens, 0, lane >> 4), fold(combiner, values, lane & ~15, lane));
}

export const sumAcrossLanes = (group: Group, valueOf: ByLane): ByLane => scanLanes(group, WRAPPING_SUM, valueOf);

const parameters = { values: WORDS, count: u32, sums: WORDS, totals: WORDS };

function body(group: Group, { values, count, sums, totals }: Values<typeof parameters>): void {
  const firstOf = (lane: number): number => (group.index * TILE + lane * PER_LANE) >>> 0;
  const endOf = (lane: number): number => Math.min(count, firstOf(lane) + PER_LANE);
  const before = sumAcrossLanes(group, (lane) => sum(values, firstOf(lane), endOf(lane)));
  group.each((lane) => {
    let total = before(lane);
    for (let i = firstOf(lane); i < endOf(lane); i++) {
      const value = values[i];
      sums[i] = total;
      total = (total + value) >>> 0;
    }
    if (lane === LANES - 1) totals[group.index] = total;
  });
}

let routine: Routine | undefined;

export const prefixSumBytes = (count: number): number => 4 * (count + Math.ceil(count / TILE) + 1);

/** Sums `count` words at `values` into `prefixSumBytes(count)` at `memory`. Gives the sums, and the total's address. */
export function queuePrefixSums(
  launch: (routine: Routine, groups: number, values: object) => void,
  values: number,
  count: number,
  memory: number,
) {
  routine ??= new Routine({ parameters, groupSize: LANES, body });
  const tiles = Math.ceil(count / TILE);
  const beforeTile = memory + 4 * count;
  const total = beforeTile + 4 * tiles;
  launch(routine, tiles, { values, count, sums: memory, totals: beforeTile });
  launch(routine, 1, { values: beforeTile, count: tiles, sums: beforeTile, totals: total });
  return { sums: { withinTile: memory, beforeTile }, total };
}
