// The search of a sorted table of keys, written in the kernel language.

/**
 * The position that goes with a row of `parts`, or -1 if no row is the one wanted. `eachWanted` visits each part of that
 * one, with its index.
 */
export function findRow<Part>(
  parts: readonly Part[],
  width: number,
  positions: readonly number[],
  eachWanted: (visit: (part: Part, index: number) => void) => void,
): number {
  let low = 0;
  let high = positions.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    let order = 0;
    eachWanted((wanted, index) => {
      if (order !== 0) return;
      const part = parts[middle * width + index];
      order = part === wanted ? 0 : part < wanted ? -1 : 1;
    });
    if (order === 0) return positions[middle];
    if (order < 0) low = middle + 1;
    else high = middle;
  }
  return -1;
}
