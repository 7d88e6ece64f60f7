// Finds the least or the greatest value. Rows that are marked BELOW are reduced separately from the rest.

import type { Group } from '../../compiler/intrinsics.js';
import { fromWords } from '../../compiler/math/bits.js';
import { keepGreatest } from '../../device/keep-greatest.js';
import { LONG_WORDS, Routine } from '../../device/routine.js';
import { i32, u64 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { lazily } from '../reuse.js';
import { BELOW, eachMarked, GROUP_SIZE, joinWords, ROWS, type Rows } from './rows.js';
import { scanAll, type QueryRun } from './scan.js';

/** The cells of a summary: the greatest bits above and below, and whether each had a row. */
const [ABOVE_BITS, BELOW_BITS, ANY_ABOVE, ANY_BELOW] = [0, 1, 2, 3];
const CELLS = 4;
const COPIES = 32;
const SIGN = 1 << 31;

/** Reduces a tile into `summary`. `flip` is all ones to look for the least, and otherwise 0. */
function findGreatest(group: Group, rows: Rows & { summary: View<bigint>; flip: number }): void {
  const { marks, values, holdsBigints, summary, flip } = rows;
  const cells = group.shared<bigint>(u64, CELLS * COPIES);
  group.each((lane) => {
    if (lane < CELLS * COPIES) cells[lane] = 0n;
  });
  group.each((lane) => {
    const best = [0n, 0n, 0n, 0n];
    eachMarked(group, lane, marks, (row, mark) => {
      const [low, high] = [values[2 * row], values[2 * row + 1]];
      // These bits of an f64 are in the order of Math.max, with -0 before 0.
      const inverted = holdsBigints ? flip : flip ^ (high >> 31);
      const bits = joinWords((holdsBigints || high >> 31 ? high : high ^ SIGN) ^ inverted, low ^ inverted);
      const note = (bitsCell: number, anyCell: number): void => {
        if (bits > best[bitsCell]) best[bitsCell] = bits;
        best[anyCell] = 1n;
      };
      if (mark & BELOW) note(BELOW_BITS, ANY_BELOW);
      else note(ABOVE_BITS, ANY_ABOVE);
    });
    best.forEach((bits, cell) => keepGreatest(cells, cell * COPIES + (lane & (COPIES - 1)), bits));
  });
  group.each((cell) => {
    if (cell >= CELLS) return;
    let best = 0n;
    for (let i = cell * COPIES; i < (cell + 1) * COPIES; i++) if (cells[i] > best) best = cells[i];
    keepGreatest(summary, cell, best);
  });
}

const parameters = { ...ROWS, summary: LONG_WORDS, flip: i32 };
const routine = lazily(() => new Routine({ parameters, groupSize: GROUP_SIZE, body: findGreatest }));

function numberOf(bits: bigint): number {
  const [high, low] = [Number(bits >> 32n), Number(BigInt.asUintN(32, bits))];
  return high & SIGN ? fromWords(high ^ SIGN, low) : fromWords(~high, ~low);
}

export async function findExtreme(run: QueryRun, which: 'min' | 'max'): Promise<number | bigint | undefined> {
  const flip = which === 'min' ? -1 : 0;
  const best = new BigUint64Array(CELLS);
  await scanAll(run, async (chunk) => {
    const cells = await chunk.summarise(routine(), new BigUint64Array(CELLS), { flip });
    cells.forEach((bits, cell) => (best[cell] = bits > best[cell] ? bits : best[cell]));
  });
  const bitsIn = (cell: number): bigint => BigInt.asUintN(64, best[cell] ^ BigInt(flip));
  const above = best[ANY_ABOVE] ? bitsIn(ABOVE_BITS) : undefined;
  const below = best[ANY_BELOW] ? BigInt.asIntN(64, bitsIn(BELOW_BITS)) : undefined;
  if (run.pass.holdsBigints) return which === 'min' ? (below ?? above) : (above ?? below);
  if (below !== undefined) return NaN;
  return above === undefined ? undefined : numberOf(above);
}
