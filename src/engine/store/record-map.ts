import { randomBelow, systemRandom } from '../../base/random.js';
import { mix } from '../code/key-table.js';
import { RecordPages, type Page } from './record-pages.js';

const FIRST_BUCKETS = 1 << 10;

/** A hash map of fixed-size records that contain their keys. It is all typed arrays, with no object for each record. */
export class RecordMap extends RecordPages {
  readonly #salt = randomBelow(systemRandom, 2 ** 32);
  /** One more than a record's number, or 0. */
  #buckets = new Uint32Array(FIRST_BUCKETS);

  /** Whether it has the key that starts at `keys[at]`. */
  has(keys: Uint32Array, at: number): boolean {
    return this.#buckets[this.#bucketOf(keys, at)] !== 0;
  }

  /** The number of a key's record, or -1. It is valid until the map next changes. */
  numberOf(keys: Uint32Array, at: number): number {
    return this.#buckets[this.#bucketOf(keys, at)] - 1;
  }

  /** A view of a key's record, which is valid until the map next changes. */
  find(keys: Uint32Array, at: number): Page | undefined {
    const record = this.numberOf(keys, at);
    return record < 0 ? undefined : this.view(record);
  }

  /** Adds the record at a position in a page. Its key must be new. */
  add(source: Page, position: number): void {
    if (2 * this.count >= this.#buckets.length) this.#grow();
    this.push(source, position);
    this.#buckets[this.#bucketOfRecord(this.count - 1)] = this.count;
  }

  /** Moves a key's record to a position in a page, and gives whether it had one. The last record fills its place. */
  take(keys: Uint32Array, at: number, target: Page, position: number): boolean {
    const bucket = this.#bucketOf(keys, at);
    const record = this.#buckets[bucket] - 1;
    if (record < 0) return false;
    this.read(record, 1, target, position);
    this.#vacate(bucket);
    if (record !== this.count - 1) this.#buckets[this.#bucketOfRecord(this.count - 1)] = record + 1;
    this.remove(record);
    return true;
  }

  #homeOf(keys: Uint32Array, at: number): number {
    let hash = this.#salt;
    for (let word = 0; word < this.keyWords; word++) hash = mix(keys[at + word], hash);
    return (hash ^ (hash >>> 16)) & (this.#buckets.length - 1);
  }

  /** The key's bucket, or the empty one where it would go. */
  #bucketOf(keys: Uint32Array, at: number): number {
    const mask = this.#buckets.length - 1;
    for (let bucket = this.#homeOf(keys, at); ; bucket = (bucket + 1) & mask) {
      const record = this.#buckets[bucket] - 1;
      if (record < 0) return bucket;
      const [stored, start] = [this.keysOf(record), this.keyStartOf(record)];
      let word = 0;
      while (word < this.keyWords && stored[start + word] === keys[at + word]) word++;
      if (word === this.keyWords) return bucket;
    }
  }

  #bucketOfRecord(record: number): number {
    return this.#bucketOf(this.keysOf(record), this.keyStartOf(record));
  }

  /** Empties a bucket. Later entries move back into the gap, so that no search stops short at it. */
  #vacate(bucket: number): void {
    const buckets = this.#buckets;
    const mask = buckets.length - 1;
    let gap = bucket;
    for (let next = (gap + 1) & mask; buckets[next] !== 0; next = (next + 1) & mask) {
      const record = buckets[next] - 1;
      const home = this.#homeOf(this.keysOf(record), this.keyStartOf(record));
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

/** Counts the distinct keys in a packed array of keys. */
export function countDistinct(keys: Uint32Array, keyWords: number): number {
  const seen = new RecordMap(keyWords, 0, keyWords);
  const page = { records: keys, extras: new Uint32Array((2 * keys.length) / keyWords) };
  for (let at = 0; at < keys.length; at += keyWords) if (!seen.has(keys, at)) seen.add(page, at / keyWords);
  return seen.count;
}
