import { allocateWords, HEADER, RECORD_WORDS } from './record.js';

const BUFFER_WORDS = HEADER.words + RECORD_WORDS;
/** A smaller record gets memory of its own size. */
const MIN_POOLED_WORDS = RECORD_WORDS / 8;
const MAX_IDLE_BUFFERS = 64;

/** Reuses the memory of large records. The page faults of fresh memory cost several times as much as filling it. */
export class RecordPool {
  readonly #idle: ArrayBufferLike[] = [];
  readonly #lent = new WeakSet<ArrayBufferLike>();

  /** The words are not zeroed. */
  readonly allocate = (words: number): Uint32Array => {
    if (words < MIN_POOLED_WORDS || words > BUFFER_WORDS) return allocateWords(words);
    const buffer = this.#idle.pop() ?? allocateWords(BUFFER_WORDS).buffer;
    this.#lent.add(buffer);
    return new Uint32Array(buffer, 0, words);
  };

  /** Takes back the memory under a view, if it came from here. Nothing may read it any more. */
  giveBack({ buffer }: ArrayBufferView): void {
    if (this.#lent.delete(buffer) && this.#idle.length < MAX_IDLE_BUFFERS) this.#idle.push(buffer);
  }
}
