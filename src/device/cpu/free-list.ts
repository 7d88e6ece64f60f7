/** Unused ranges of addresses. Neighbours merge, and the lowest range that fits is used first. */
export class FreeList {
  /** Sorted by address. */
  readonly #ranges: { start: number; end: number }[] = [];

  get largestBytes(): number {
    return this.#ranges.reduce((largest, { start, end }) => Math.max(largest, end - start), 0);
  }

  /** The address of the bytes taken, or nothing if no range is large enough. */
  take(byteLength: number): number | undefined {
    const index = this.#ranges.findIndex(({ start, end }) => end - start >= byteLength);
    if (index < 0) return undefined;
    const range = this.#ranges[index];
    range.start += byteLength;
    if (range.start === range.end) this.#ranges.splice(index, 1);
    return range.start - byteLength;
  }

  give(address: number, byteLength: number): void {
    const ranges = this.#ranges;
    const range = { start: address, end: address + byteLength };
    let first = ranges.findLastIndex(({ start }) => start < address) + 1;
    let end = first;
    if (ranges[end]?.start === range.end) range.end = ranges[end++].end;
    if (ranges[first - 1]?.end === range.start) range.start = ranges[--first].start;
    ranges.splice(first, end - first, range);
  }
}
