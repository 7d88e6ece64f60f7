import type { Tick } from './ticks.js';

interface Entry {
  readonly atMs: number;
  readonly name: string;
  readonly serial: number;
  readonly tick: Tick;
  /** Its place in the heap, or -1 once it has left. */
  position: number;
}

/** By time, then by name, and then in the order added. */
const isBefore = (a: Entry, b: Entry): boolean =>
  a.atMs !== b.atMs ? a.atMs < b.atMs : a.name !== b.name ? a.name < b.name : a.serial < b.serial;

/** The ticks that wait for a manual time, as a binary heap. */
export class TickQueue {
  readonly #heap: Entry[] = [];
  #added = 0;

  /** The time of the first tick, or `Infinity`. */
  get nextMs(): number {
    return this.#heap[0]?.atMs ?? Infinity;
  }

  /** Adds a tick, and gives the function that removes it. */
  add(atMs: number, name: string, tick: Tick): () => void {
    const entry = { atMs, name, serial: this.#added++, tick, position: 0 };
    this.#place(entry, this.#heap.push(entry) - 1);
    return () => this.#remove(entry);
  }

  /** Takes the ticks that are due by a time, in order. */
  takeUntil(untilMs: number): Tick[] {
    const ticks = [];
    while (this.nextMs <= untilMs) {
      ticks.push(this.#heap[0].tick);
      this.#remove(this.#heap[0]);
    }
    return ticks;
  }

  #remove(entry: Entry): void {
    if (entry.position < 0) return;
    const last = this.#heap.pop()!;
    if (last !== entry) this.#place(last, entry.position);
    entry.position = -1;
  }

  /** Puts an entry where it belongs, by moving a gap up or down. */
  #place(entry: Entry, gap: number): void {
    const heap = this.#heap;
    const fillFrom = (position: number): void => {
      (heap[gap] = heap[position]).position = gap;
      gap = position;
    };
    while (gap > 0 && isBefore(entry, heap[(gap - 1) >> 1])) fillFrom((gap - 1) >> 1);
    for (let child; (child = 2 * gap + 1) < heap.length; fillFrom(child)) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
      if (!isBefore(heap[child], entry)) break;
    }
    (heap[gap] = entry).position = gap;
  }
}
