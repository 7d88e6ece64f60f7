import { relaxed } from '../compiler/intrinsics.js';
import type { View } from '../schema/value-types.js';

/** An atomic maximum, for device code. Gives whether it raised the cell. */
export function keepGreatest(cells: View<bigint>, cell: number, value: bigint): boolean {
  let seen = relaxed.load(cells, cell);
  while (seen < value) {
    const found = relaxed.compareExchange(cells, cell, seen, value);
    if (found === seen) return true;
    seen = found;
  }
  return false;
}
