import type { Spill, Spiller } from './spill.js';

const PAGE_WORDS = 1 << 18;

/** Packed records, with two extra words for each, which hold an actor's count of random draws. */
export interface Page {
  readonly records: Uint32Array;
  readonly extras: Uint32Array;
}

export const newPage = (count: number, recordWords: number): Page => ({
  records: new Uint32Array(count * recordWords),
  extras: new Uint32Array(2 * count),
});

/** A page in memory has its `records`, which contain its keys. One on the disk has a `place` there, and only its keys. */
interface StoredPage {
  readonly records?: Uint32Array;
  readonly place?: number;
  readonly extras: Uint32Array;
  readonly keys: Uint32Array;
}

/** A list of records of one size, each with a key in it. With a spill, all but its last page can move to the disk. */
export class RecordPages implements Spiller {
  count = 0;
  /** Is shown each record that is written, with the number of its page. */
  onWrite: ((page: number, records: Uint32Array, at: number) => void) | undefined;
  readonly #words: number;
  readonly #keyStart: number;
  protected readonly keyWords: number;
  readonly #perPage: number;
  readonly #spill: Spill | undefined;
  readonly #pages: StoredPage[] = [];
  /** The first page that may still be in memory and can be spilled. */
  #nextToSpill = 0;

  constructor(recordWords: number, keyStart: number, keyWords: number, spill?: Spill) {
    this.#words = recordWords;
    this.#keyStart = keyStart;
    this.keyWords = keyWords;
    this.#perPage = Math.ceil(PAGE_WORDS / recordWords);
    this.#spill = spill;
    spill?.spillers.add(this);
  }

  /** Each page's records, cut to those in use. */
  *pages(): Iterable<Uint32Array> {
    for (let page = 0; page < this.pageCount; page++) yield this.page(page);
  }

  get pageCount(): number {
    return Math.ceil(this.count / this.#perPage);
  }

  page(page: number): Uint32Array {
    const used = Math.min(this.#perPage, this.count - page * this.#perPage);
    return this.#recordsOf(this.#pages[page]).subarray(0, used * this.#words);
  }

  /** The array that holds a record's key, which starts at `keyStartOf`. */
  protected keysOf(record: number): Uint32Array {
    return this.#pageOf(record).keys;
  }

  protected keyStartOf(record: number): number {
    const position = record % this.#perPage;
    return this.#pageOf(record).records ? position * this.#words + this.#keyStart : position * this.keyWords;
  }

  /** A view of a record, which is valid until the list next changes. */
  protected view(record: number): Page {
    const [{ records, extras }, position] = [this.#load(record), record % this.#perPage];
    return {
      records: records.subarray(position * this.#words, (position + 1) * this.#words),
      extras: extras.subarray(2 * position, 2 * position + 2),
    };
  }

  /** Copies records, by their numbers, to a position in a page. */
  read(first: number, count: number, target: Page, to = 0): void {
    const words = this.#words;
    while (count > 0) {
      const [{ records, place, extras }, from] = [this.#pageOf(first), first % this.#perPage];
      const run = Math.min(count, this.#perPage - from);
      if (records) copy(target.records, to * words, records, from * words, run * words);
      else this.#spill!.read(place!, from, target.records.subarray(to * words, (to + run) * words), words);
      copy(target.extras, 2 * to, extras, 2 * from, 2 * run);
      [first, to, count] = [first + run, to + run, count - run];
    }
  }

  /** The reverse of `read`, for records whose keys have not changed. */
  overwrite(first: number, count: number, source: Page): void {
    for (let i = 0; i < count; i++) this.#write(first + i, source, i);
  }

  protected push(source: Page, position: number): void {
    if (this.count === this.#pages.length * this.#perPage)
      this.#pages.push(this.#resident(newPage(this.#perPage, this.#words)));
    this.#load(this.count);
    this.#write(this.count++, source, position);
  }

  /** Removes a record by moving the last one into its place. */
  protected remove(record: number): void {
    const last = this.count - 1;
    if (record !== last) this.#write(record, this.#load(last), last % this.#perPage);
    this.count = last;
    while (this.#pages.length > Math.ceil(last / this.#perPage) + 1) this.#release(this.#pages.pop()!);
  }

  spillPage(): boolean | undefined {
    const full = Math.floor((this.count - 1) / this.#perPage);
    while (this.#nextToSpill < full && !this.#pages[this.#nextToSpill].records) this.#nextToSpill++;
    if (this.#nextToSpill >= full) return undefined;
    const stored = this.#pages[this.#nextToSpill];
    const place = this.#spill!.add(stored.records!, this.#words);
    if (place === undefined) return false;
    const keys = new Uint32Array(this.#perPage * this.keyWords);
    for (let i = 0; i < this.#perPage; i++)
      copy(keys, i * this.keyWords, stored.keys, i * this.#words + this.#keyStart, this.keyWords);
    this.#release(stored);
    this.#pages[this.#nextToSpill] = { place, keys, extras: stored.extras };
    return true;
  }

  #write(record: number, source: Page, from: number): void {
    const [stored, to, words] = [this.#pageOf(record), record % this.#perPage, this.#words];
    this.onWrite?.(Math.floor(record / this.#perPage), source.records, from * words);
    copy(stored.extras, 2 * to, source.extras, 2 * from, 2);
    if (stored.records) return copy(stored.records, to * words, source.records, from * words, words);
    const written = source.records.subarray(from * words, (from + 1) * words);
    if (this.#spill!.write(stored.place!, to, written, words))
      return copy(stored.keys, to * this.keyWords, written, this.#keyStart, this.keyWords);
    // A full disk may refuse even an overwrite. Load the page again, except for the record that may now be torn.
    const records = new Uint32Array(this.#perPage * words);
    this.#spill!.read(stored.place!, 0, records.subarray(0, to * words), words);
    this.#spill!.read(stored.place!, to + 1, records.subarray((to + 1) * words), words);
    records.set(written, to * words);
    this.#bringBack(record, records);
  }

  #load(record: number): Page {
    const stored = this.#pageOf(record);
    if (!stored.records) this.#bringBack(record, this.#recordsOf(stored));
    return this.#pageOf(record) as Page;
  }

  #bringBack(record: number, records: Uint32Array): void {
    const [stored, page] = [this.#pageOf(record), Math.floor(record / this.#perPage)];
    this.#release(stored);
    this.#pages[page] = this.#resident({ records, extras: stored.extras });
    this.#nextToSpill = Math.min(this.#nextToSpill, page);
  }

  #recordsOf({ records, place }: StoredPage): Uint32Array {
    if (!records) this.#spill!.read(place!, 0, (records = new Uint32Array(this.#perPage * this.#words)), this.#words);
    return records;
  }

  #resident({ records, extras }: Page): StoredPage {
    if (this.#spill) this.#spill.residentBytes += records.byteLength;
    return { records, keys: records, extras };
  }

  #release({ records, place }: StoredPage): void {
    if (!records) this.#spill!.free(place!, this.#perPage, this.#words);
    else if (this.#spill) this.#spill.residentBytes -= records.byteLength;
  }

  #pageOf(record: number): StoredPage {
    return this.#pages[Math.floor(record / this.#perPage)];
  }
}

/** Copies words in a loop, which is quicker than `set` for the few that most records have. */
function copy(target: Uint32Array, to: number, source: Uint32Array, from: number, words: number): void {
  for (let word = 0; word < words; word++) target[to + word] = source[from + word];
}
