// An exact sum, which does not depend on the order of adding. Values go into a fixed-point number wide enough for any
// f64.

import { assume, relaxed, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { i64 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { lazily } from '../reuse.js';
import { BELOW, eachMarked, GROUP_SIZE, ROWS, type Rows } from './rows.js';
import { scanAll, type QueryRun } from './scan.js';

/** Bin `i` counts units of 2^(32i), and has 31 spare bits for carries. For numbers, 1 stands for 2^-1074. */
const FINITE_BINS = 66;
/** After those come the counts of Infinity, -Infinity and NaN. */
const BINS = FINITE_BINS + 3;
/** Similar values go to the same bins, so neighbouring lanes use different copies of the bins. */
const COPIES = 16;
const NOT_FINITE = 0x7ff;

type Add = (bin: number, low: number, middle: number, high: number) => void;

/** Splits an f64 into what it adds to three consecutive bins. */
function splitNumber(high: number, low: number, isNaN: boolean, add: Add): void {
  const exponent = (high >>> 20) & NOT_FINITE;
  const negative = high >>> 31;
  if (exponent === NOT_FINITE) return add(FINITE_BINS, isNaN ? 0 : 1 - negative, isNaN ? 0 : negative, Number(isNaN));
  const top = (high & 0xfffff) | (exponent === 0 ? 0 : 0x100000);
  if ((top | low) === 0) return;
  const position = Math.max(exponent - 1, 0);
  const shift = position & 31;
  // Shifts in two steps, since a shift by 32 would shift by 0.
  const carried = (word: number): number => (word >>> 1) >>> (31 - shift);
  const signed = (word: number): number => assume(negative ? 0 - word : word, -(2 ** 32), 2 ** 32);
  add(position >> 5, signed((low << shift) >>> 0), signed(((top << shift) | carried(low)) >>> 0), signed(carried(top)));
}

function addUp(group: Group, { marks, values, holdsBigints, summary }: Rows & { summary: View<bigint> }): void {
  const bins = group.shared<bigint>(i64, BINS * COPIES);
  group.each((lane) => {
    for (let i = lane; i < BINS * COPIES; i += GROUP_SIZE) bins[i] = 0n;
  });
  group.each((lane) => {
    // A run of values for the same bins is added up in registers.
    let [held, first, second, third] = [0, 0n, 0n, 0n];
    const flush = (): void => {
      const at = held * COPIES + (lane & (COPIES - 1));
      if (first !== 0n) relaxed.add(bins, at, first);
      if (second !== 0n) relaxed.add(bins, at + COPIES, second);
      if (third !== 0n) relaxed.add(bins, at + 2 * COPIES, third);
    };
    const add: Add = (bin, low, middle, high) => {
      if (bin !== held) {
        flush();
        [held, first, second, third] = [bin, 0n, 0n, 0n];
      }
      first = BigInt.asIntN(64, first + BigInt(low));
      second = BigInt.asIntN(64, second + BigInt(middle));
      third = BigInt.asIntN(64, third + BigInt(high));
    };
    eachMarked(group, lane, marks, (row, mark) => {
      const [low, high, below] = [values[2 * row], values[2 * row + 1], (mark & BELOW) !== 0];
      if (holdsBigints) add(0, low, high, below ? -1 : 0);
      else splitNumber(high, low, below, add);
    });
    flush();
  });
  group.each((bin) => {
    if (bin >= BINS) return;
    let total = 0n;
    for (let copy = 0; copy < COPIES; copy++) total = BigInt.asIntN(64, total + bins[bin * COPIES + copy]);
    if (total !== 0n) relaxed.add(summary, bin, total);
  });
}

const routine = lazily(
  () => new Routine({ parameters: { ...ROWS, summary: pointerTo(i64) }, groupSize: GROUP_SIZE, body: addUp }),
);

/** The number nearest to `units` × 2^-1074. */
function rounded(units: bigint): number {
  if (units < 0n) return -rounded(-units);
  const dropped = Math.max(0, units.toString(2).length - 64);
  const kept = units >> BigInt(dropped);
  // The lowest bit records whether anything was dropped, which is all that rounding to 53 bits needs of it.
  const inexact = kept << BigInt(dropped) !== units;
  return Number(inexact ? kept | 1n : kept) * 2 ** (dropped - 1074);
}

/** A sum before its one rounding, so that sums over parts of the actors can still be added. */
export interface ExactSum {
  readonly holdsBigints: boolean;
  readonly units: bigint;
  /** The sum of the values that are not finite, or 0. */
  readonly beyond: number;
}

export const addSums = (a: ExactSum, b: ExactSum): ExactSum => ({
  ...a,
  units: a.units + b.units,
  beyond: a.beyond + b.beyond,
});

export const valueOfSum = ({ holdsBigints, units, beyond }: ExactSum): number | bigint =>
  holdsBigints ? units : beyond === 0 ? rounded(units) : beyond;

export async function sumValues(run: QueryRun): Promise<ExactSum> {
  const totals = new Array<bigint>(BINS).fill(0n);
  await scanAll(run, async (chunk) => {
    const bins = await chunk.summarise(routine(), new BigInt64Array(BINS));
    bins.forEach((units, bin) => (totals[bin] += units));
  });
  return {
    holdsBigints: run.pass.holdsBigints,
    units: totals.slice(0, FINITE_BINS).reduceRight((higher, units) => (higher << 32n) + units),
    beyond: [Infinity, -Infinity, NaN].filter((_, i) => totals[FINITE_BINS + i] > 0n).reduce((a, b) => a + b, 0),
  };
}
