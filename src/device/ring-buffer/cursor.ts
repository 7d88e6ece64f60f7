import { GpuActorsError } from '../../base/errors.js';

/** A cache line, so that writers and readers do not slow each other. */
export const CURSOR_BYTES = 64;
/** A lock is held only for a copy, so one that is held this long belongs to a thread that was terminated. */
const LOCK_TIMEOUT_MS = 10_000;
const [POSITION, LOCK, IS_LENT] = [0, 1, 2];
const [FREE, HELD, AWAITED] = [0, 1, 2];
const MISSES_OFFSET = 16;

/** The position, lock and counters that all the writers of a ring share, or all its readers. */
export class Cursor {
  readonly #words: Int32Array;
  readonly #misses: BigInt64Array;

  constructor({ buffer, byteOffset }: Uint8Array) {
    this.#words = new Int32Array(buffer, byteOffset, 3);
    this.#misses = new BigInt64Array(buffer, byteOffset + MISSES_OFFSET, 1);
  }

  /** The next position to write or read. Setting it makes the slots before it visible to the other end. */
  get position(): number {
    return Atomics.load(this.#words, POSITION);
  }

  set position(position: number) {
    Atomics.store(this.#words, POSITION, position);
  }

  get isLent(): boolean {
    return Atomics.load(this.#words, IS_LENT) === 1;
  }

  set isLent(isLent: boolean) {
    Atomics.store(this.#words, IS_LENT, Number(isLent));
  }

  get misses(): number {
    return Number(Atomics.load(this.#misses, 0));
  }

  miss(count: number): void {
    Atomics.add(this.#misses, 0, BigInt(count));
  }

  lock(): void {
    if (Atomics.compareExchange(this.#words, LOCK, FREE, HELD) === FREE) return;
    while (Atomics.exchange(this.#words, LOCK, AWAITED) !== FREE) {
      if (Atomics.wait(this.#words, LOCK, AWAITED, LOCK_TIMEOUT_MS) !== 'timed-out') continue;
      throw new GpuActorsError('TIMEOUT', 'A thread was terminated while it used this ring buffer. Make a new ring.');
    }
  }

  unlock(): void {
    if (Atomics.exchange(this.#words, LOCK, FREE) === AWAITED) Atomics.notify(this.#words, LOCK, 1);
  }
}
