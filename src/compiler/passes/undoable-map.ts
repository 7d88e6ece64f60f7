/** A map that can go back to an earlier state, which is what a walk over branches needs. */
export class UndoableMap<K, V> {
  readonly #entries = new Map<K, V>();
  readonly #trail: [key: K, previous: V | undefined][] = [];

  get(key: K): V | undefined {
    return this.#entries.get(key);
  }

  set(key: K, value: V): void {
    this.#trail.push([key, this.#entries.get(key)]);
    this.#entries.set(key, value);
  }

  mark(): number {
    return this.#trail.length;
  }

  /** The present values of the keys that were set since the mark. */
  since(mark: number): [K, V][] {
    return this.#trail.slice(mark).map(([key]) => [key, this.#entries.get(key)!]);
  }

  undo(mark: number): void {
    while (this.#trail.length > mark) {
      const [key, previous] = this.#trail.pop()!;
      if (previous === undefined) this.#entries.delete(key);
      else this.#entries.set(key, previous);
    }
  }
}
