// Dead letters for the readers in this process. Named consumers of a durable silo read `durable/dead-letters.ts`.

import { encodeValue } from '../base/codec.js';
import { Feed } from '../base/feed.js';
import {
  DEAD_LETTER_BYTES,
  groupsIn,
  lettersIn,
  sizeOfBlock,
  splitBlock,
  type DeadLetter,
  type DeadLetterBlock,
} from '../engine/dead-letters.js';
import type { Telemetry } from '../telemetry/telemetry.js';

/** What a block, or a lone dead letter, is taken to cost beyond its bytes. */
const OVERHEAD_BYTES = 2048;
/** The most dead letters of a batch, and about the most bytes, that are decoded for the log or sent to other processes. */
const SAMPLE = { letters: 1000, bytes: 1 << 20 };

/**
 * A block's first dead letters, and then the first of each message that those leave out. The first of each message counts
 * the others of that message as missed, so a sample still says how many of each there were.
 */
export function sampleOf(block: DeadLetterBlock): DeadLetter[] {
  const [[first], sample] = [splitBlock(block, SAMPLE.bytes), [] as DeadLetter[]];
  for (const letter of lettersIn(first)) if (sample.push(letter) === SAMPLE.letters) break;
  const sampled = sample.length;
  for (const { position, start, end, count, early } of groupsIn(block, sampled)) {
    const [letter] = lettersIn({ ...block, entries: block.entries.subarray(start, end) });
    sample[position < sampled ? position : sample.length] = withMissed(letter, count - Math.max(1, early));
  }
  return sample;
}

/** Adds to a dead letter's `missed`. */
export const withMissed = (letter: DeadLetter, missed: number): DeadLetter =>
  missed > 0 ? { ...letter, missed: missed + (letter.missed ?? 0) } : letter;

/** Some dead letters that a reader has yet to take. `count` includes those that their own `missed` stands for. */
interface Unread {
  readonly letters: Iterator<DeadLetter>;
  readonly bytes: number;
  count: number;
}

/** One reader's dead letters. They never hold a silo up: a reader that falls too far behind loses the oldest. */
export class DeadLetterFeed extends Feed<DeadLetter> {
  readonly #unread = new Set<Unread>();
  #bytes = 0;
  #missed = 0;

  offer(block: DeadLetterBlock): void {
    const count = block.count + block.missed;
    this.#add({ letters: lettersWithMissed(block), bytes: sizeOfBlock(block) + OVERHEAD_BYTES, count });
  }

  /** For one that has come from another process. */
  offerOne(letter: DeadLetter): void {
    const bytes = encodeValue(letter.args).length + OVERHEAD_BYTES;
    this.#add({ letters: [letter].values(), bytes, count: 1 + (letter.missed ?? 0) });
  }

  protected take(): DeadLetter | undefined {
    const [oldest] = this.#unread;
    if (!oldest) return undefined;
    const [letter, missed] = [oldest.letters.next().value as DeadLetter, this.#missed];
    this.#missed = 0;
    if ((oldest.count -= 1 + (letter.missed ?? 0)) === 0) this.#remove(oldest);
    return withMissed(letter, missed);
  }

  protected drop(): void {
    for (const unread of this.#unread) this.#remove(unread);
  }

  #add(unread: Unread): void {
    for (const oldest of this.#unread) {
      if (this.#bytes + unread.bytes - oldest.bytes <= DEAD_LETTER_BYTES) break;
      this.#missed += oldest.count;
      this.#remove(oldest);
    }
    this.#unread.add(unread);
    this.#bytes += unread.bytes;
    this.wake();
  }

  #remove(unread: Unread): void {
    this.#unread.delete(unread);
    this.#bytes -= unread.bytes;
  }
}

function* lettersWithMissed(block: DeadLetterBlock): Generator<DeadLetter> {
  let { missed } = block;
  for (const letter of lettersIn(block)) {
    yield withMissed(letter, missed);
    missed = 0;
  }
}

/** Hands dead letters to the telemetry and to every reader. */
export class DeadLetters {
  readonly #telemetry: Telemetry;
  readonly #feeds = new Set<DeadLetterFeed>();
  /** Gathers dead letters while no one is reading them, for whoever asks next. */
  #backlog: DeadLetterFeed | undefined;
  #isClosed = false;

  constructor(telemetry: Telemetry) {
    this.#telemetry = telemetry;
  }

  add(block: DeadLetterBlock): void {
    const log = this.#telemetry.deadLetters;
    if (log) for (const letter of sampleOf(block)) log.note(letter);
    for (const feed of this.#readers) feed.offer(block);
  }

  addOne(letter: DeadLetter): void {
    this.#telemetry.deadLetters?.note(letter);
    for (const feed of this.#readers) feed.offerOne(letter);
  }

  read(signal?: AbortSignal): DeadLetterFeed {
    const feed = this.#backlog ?? this.#open();
    this.#backlog = undefined;
    if (this.#isClosed) feed.end();
    return feed.endOn(signal);
  }

  /** Ends every feed, which still gives what it holds. */
  close(): void {
    this.#isClosed = true;
    for (const feed of this.#feeds) feed.end();
  }

  get #readers(): Iterable<DeadLetterFeed> {
    if (this.#feeds.size === 0) this.#backlog = this.#open();
    return this.#feeds;
  }

  #open(): DeadLetterFeed {
    const feed = new DeadLetterFeed();
    this.#feeds.add(feed);
    return feed.onEnd(() => this.#feeds.delete(feed));
  }
}
