import { randomInt } from 'node:crypto';
import { mix } from '../code/key-table.js';

const PAGE_WORDS = 1 << 18;
const FIRST_BUCKETS = 1 << 10;

/** Records with no gaps between them, and two further words for each. */
export interface Page {
  readonly records: Uint32Array;
  readonly extras: Uint32Array;
}

/** A hash map in typed arrays, from a key to the record of fixed size that holds it. It has no per-record objects. */
export class RecordMap {
  count = 0;
  readonly #recordWords: number;
  readonly #keyStart: number;
  readonly #keyWords: number;
  readonly #perPage: number;
  readonly #pages: Page[] = [];
  readonly #salt = randomInt(2 ** 32);
  /** One more than a record's number, or 0. */
  #buckets = new Uint32Array(FIRST_BUCKETS);

  constructor(recordWords: number, keyStart: number, keyWords: number) {
    this.#recordWords = recordWords;
    this.#keyStart = keyStart;
    this.#keyWords = keyWords;
    this.#perPage = Math.ceil(PAGE_WORDS / recordWords);
  }

  /** Each page's records, cut to those in use. */
  *pages(): Iterable<Uint32Array> {
    for (let first = 0; first < this.count; first += this.#perPage) {
      yield this.#pages[first / this.#perPage].records.subarray(
        0,
        Math.min(this.#perPage, this.count - first) * this.#recordWords,
      );
    }
  }

  /** The key starts at `keys[at]`. */
  has(keys: Uint32Array, at: number): boolean {
    return this.#buckets[this.#bucketOf(keys, at)] !== 0;
  }

  /** A key's record in place, until the map next changes. */
  find(keys: Uint32Array, at: number): Page | undefined {
    const record = this.#buckets[this.#bucketOf(keys, at)] - 1;
    if (record < 0) return undefined;
    const [{ records, extras }, position, words] = [this.#pageOf(record), record % this.#perPage, this.#recordWords];
    return {
      records: records.subarray(position * words, (position + 1) * words),
      extras: extras.subarray(2 * position, 2 * position + 2),
    };
  }

  /** Copies records, by their numbers, to the start of a page. */
  read(first: number, count: number, target: Page): void {
    for (let i = 0; i < count; i++) this.#copy(target, i, this.#pageOf(first + i), (first + i) % this.#perPage);
  }

  /** Adds the record at a position in a page. Its key must be new. */
  add(source: Page, position: number): void {
    if (2 * this.count >= this.#buckets.length) this.#grow();
    if (this.count === this.#pages.length * this.#perPage) {
      this.#pages.push({
        records: new Uint32Array(this.#perPage * this.#recordWords),
        extras: new Uint32Array(2 * this.#perPage),
      });
    }
    this.#copy(this.#pageOf(this.count), this.count % this.#perPage, source, position);
    this.#buckets[this.#bucketOfRecord(this.count)] = ++this.count;
  }

  /** Moves a key's record to a position in a page, and gives whether it had one. The last record fills its place. */
  take(keys: Uint32Array, at: number, target: Page, position: number): boolean {
    const bucket = this.#bucketOf(keys, at);
    const record = this.#buckets[bucket] - 1;
    if (record < 0) return false;
    this.#copy(target, position, this.#pageOf(record), record % this.#perPage);
    this.#vacate(bucket);
    const last = --this.count;
    if (record !== last) {
      this.#buckets[this.#bucketOfRecord(last)] = record + 1;
      this.#copy(this.#pageOf(record), record % this.#perPage, this.#pageOf(last), last % this.#perPage);
    }
    this.#pages.length = Math.min(this.#pages.length, Math.ceil(this.count / this.#perPage) + 1);
    return true;
  }

  #copy(target: Page, to: number, source: Page, from: number): void {
    const words = this.#recordWords;
    for (let word = 0; word < words; word++) target.records[to * words + word] = source.records[from * words + word];
    for (let word = 0; word < 2; word++) target.extras[2 * to + word] = source.extras[2 * from + word];
  }

  #pageOf(record: number): Page {
    return this.#pages[Math.floor(record / this.#perPage)];
  }

  #keyStartOf(record: number): number {
    return (record % this.#perPage) * this.#recordWords + this.#keyStart;
  }

  #homeOf(keys: Uint32Array, at: number): number {
    let hash = this.#salt;
    for (let word = 0; word < this.#keyWords; word++) hash = mix(keys[at + word], hash);
    return (hash ^ (hash >>> 16)) & (this.#buckets.length - 1);
  }

  /** The key's bucket, or the empty one where it would go. */
  #bucketOf(keys: Uint32Array, at: number): number {
    const mask = this.#buckets.length - 1;
    for (let bucket = this.#homeOf(keys, at); ; bucket = (bucket + 1) & mask) {
      const record = this.#buckets[bucket] - 1;
      if (record < 0) return bucket;
      const [{ records }, start] = [this.#pageOf(record), this.#keyStartOf(record)];
      let word = 0;
      while (word < this.#keyWords && records[start + word] === keys[at + word]) word++;
      if (word === this.#keyWords) return bucket;
    }
  }

  #bucketOfRecord(record: number): number {
    return this.#bucketOf(this.#pageOf(record).records, this.#keyStartOf(record));
  }

  /** Later entries move back into the gap, so that no search stops short at it. */
  #vacate(bucket: number): void {
    const buckets = this.#buckets;
    const mask = buckets.length - 1;
    let gap = bucket;
    for (let next = (gap + 1) & mask; buckets[next] !== 0; next = (next + 1) & mask) {
      const record = buckets[next] - 1;
      const home = this.#homeOf(this.#pageOf(record).records, this.#keyStartOf(record));
      if (((next - home) & mask) < ((next - gap) & mask)) continue;
      buckets[gap] = buckets[next];
      gap = next;
    }
    buckets[gap] = 0;
  }

  #grow(): void {
    this.#buckets = new Uint32Array(2 * this.#buckets.length);
    for (let record = 0; record < this.count; record++) this.#buckets[this.#bucketOfRecord(record)] = record + 1;
  }
}

/** How many different keys there are among some that lie end to end. */
export function countDistinct(keys: Uint32Array, keyWords: number): number {
  const seen = new RecordMap(keyWords, 0, keyWords);
  const page = { records: keys, extras: new Uint32Array((2 * keys.length) / keyWords) };
  for (let at = 0; at < keys.length; at += keyWords) if (!seen.has(keys, at)) seen.add(page, at / keyWords);
  return seen.count;
}
