import { closeSync, openSync, readSync, rmSync, writeSync } from 'node:fs';
import { GpuActorsError } from '../../base/errors.js';
import { mix } from '../code/key-table.js';

/** A list whose pages can move to the spill file. */
export interface Spiller {
  /** Moves one page to the file. It gives `undefined` if it has none to move, and false if the write failed. */
  spillPage(): boolean | undefined;
}

function checksumOf(words: Uint32Array, start: number, length: number, position: number): number {
  let hash = position | 0;
  for (let at = start; at < start + length; at++) hash = mix(words[at], hash);
  return hash >>> 0;
}

/**
 * A temporary file for the cold actors that host memory cannot hold, each followed by a checksum. The log has them all
 * too, so the file is never synced. It is unlinked once it is open, so it disappears with the process.
 */
export class Spill {
  /** The size of the pages that are in memory. */
  residentBytes = 0;
  readonly spillers = new Set<Spiller>();
  readonly #path: string;
  #file: number | undefined;
  #end = 0;
  /** The offsets of freed pages, by their size. */
  readonly #vacant = new Map<number, number[]>();
  #failure: GpuActorsError | undefined;

  constructor(path: string) {
    this.#path = path;
  }

  /** Spills pages until those in memory take at most `bytes`. Gives false if a write failed. */
  trim(bytes: number): boolean {
    for (const spiller of this.spillers) {
      let moved: boolean | undefined = true;
      while (moved && this.residentBytes > bytes) moved = spiller.spillPage();
      if (moved === false) return false;
    }
    return true;
  }

  /** Writes a page, and gives its offset in the file, or nothing if the write failed. */
  add(records: Uint32Array, words: number): number | undefined {
    const bytes = 4 * (records.length + records.length / words);
    const place = this.#vacant.get(bytes)?.pop() ?? (this.#end += bytes) - bytes;
    if (this.write(place, 0, records, words)) return place;
    this.free(place, records.length / words, words);
    return undefined;
  }

  free(place: number, count: number, words: number): void {
    const bytes = 4 * count * (words + 1);
    if (!this.#vacant.get(bytes)?.push(place)) this.#vacant.set(bytes, [place]);
  }

  /** Writes records from number `first` of a page on, and gives whether that succeeded. */
  write(place: number, first: number, records: Uint32Array, words: number): boolean {
    const start = place + 4 * first * (words + 1);
    const stored = new Uint32Array(records.length + records.length / words);
    for (let from = 0, to = 0; from < records.length; from += words, to += words + 1) {
      for (let word = 0; word < words; word++) stored[to + word] = records[from + word];
      stored[to + words] = checksumOf(records, from, words, start + 4 * to);
    }
    try {
      return writeSync(this.#open(), stored, 0, stored.byteLength, start) === stored.byteLength;
    } catch {
      return false;
    }
  }

  /** Fills `records` from number `first` of a page on. */
  read(place: number, first: number, records: Uint32Array, words: number): void {
    const start = place + 4 * first * (words + 1);
    const stored = new Uint32Array(records.length + records.length / words);
    try {
      readSync(this.#open(), stored, 0, stored.byteLength, start);
    } catch (cause) {
      this.#fail('STORAGE_ERROR', (cause as Error).message);
    }
    for (let from = 0, to = 0; to < records.length; from += words + 1, to += words) {
      if (stored[from + words] !== checksumOf(stored, from, words, start + 4 * from))
        this.#fail('STORAGE_DAMAGED', 'one does not match its checksum');
      for (let word = 0; word < words; word++) records[to + word] = stored[from + word];
    }
  }

  /** Throws if a read has ever failed. Some actors are then missing from memory, so nothing more may be committed. */
  requireWhole(): void {
    if (this.#failure) throw this.#failure;
  }

  #fail(code: 'STORAGE_ERROR' | 'STORAGE_DAMAGED', problem: string): never {
    const message = `Cold actors cannot be read back from ${this.#path}: ${problem}. Check the disk, and start another silo, which recovers them from the log.`;
    throw (this.#failure = new GpuActorsError(code, message));
  }

  #open(): number {
    if (this.#file === undefined) {
      this.#file = openSync(this.#path, 'w+');
      rmSync(this.#path);
    }
    return this.#file;
  }

  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }
}
