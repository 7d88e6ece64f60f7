import { relaxed } from '../compiler/intrinsics.js';
import type { View } from '../schema/value-types.js';

/** An atomic maximum, for device code. */
export function keepGreatest(cells: View<bigint>, cell: number, value: bigint): void {
  let seen = relaxed.load(cells, cell);
  while (seen < value) {
    const found = relaxed.compareExchange(cells, cell, seen, value);
    seen = found === seen ? value : found;
  }
}
