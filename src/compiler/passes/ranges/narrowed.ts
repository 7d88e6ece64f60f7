import type { Range } from './range.js';

/** What the branches taken so far say about temps, by their ids. It can go back to what they said at an earlier mark. */
export class Narrowed {
  readonly #ranges: (Range | undefined)[];
  /** Each id that has been set, and the range that it had before. */
  readonly #ids: number[] = [];
  readonly #before: (Range | undefined)[] = [];

  constructor(idCount: number) {
    this.#ranges = new Array(idCount);
  }

  get(id: number): Range | undefined {
    return this.#ranges[id];
  }

  set(id: number, range: Range): void {
    this.#ids.push(id);
    this.#before.push(this.#ranges[id]);
    this.#ranges[id] = range;
  }

  mark(): number {
    return this.#ids.length;
  }

  /** The ids that have been set since a mark. One may be there more than once. */
  since(mark: number): number[] {
    return this.#ids.slice(mark);
  }

  undo(mark: number): void {
    while (this.#ids.length > mark) this.#ranges[this.#ids.pop()!] = this.#before.pop();
  }
}
