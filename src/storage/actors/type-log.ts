import { hasDraws, HEADER } from '../../engine/changes/record.js';
import type { Recorder } from '../../engine/changes/recorder.js';
import { bytesOf } from '../../schema/storage.js';
import { readValue, writeOf } from '../cbor.js';
import { damaged, incompatible } from '../errors.js';
import { deletionsOf, entriesOf } from '../ranges.js';
import { FIRST_FORMAT, FORMAT_VERSION, type Store, type StoreKey, type StoreWrite } from '../store.js';

export interface LogSettings {
  /** A log shorter than this is never worth a snapshot. */
  readonly minLogBytes: number;
  /** A snapshot is written a little with each commit, by a sweep over the slots. Each covers at least this many bytes. */
  readonly minSweepBytes: number;
}
export const LOG_SETTINGS: LogSettings = { minLogBytes: 8 << 20, minSweepBytes: 256 << 10 };

/** A snapshot begins once the log is this many times the size of the last. */
const GROWTH = 3;
/** A sweep covers this many bytes of slots for each byte that calls add to the log, so that it always finishes. */
const SWEEP_PACE = 4;
/** What a record costs beyond its bytes, in the store and in recovery. */
const RECORD_OVERHEAD_BYTES = 1024;

/** The log has the records from `first` up to `next`. `draws` says whether any has counts of random draws. */
interface Head {
  first: number;
  next: number;
  bytes: number;
  snapshotBytes: number;
  draws: boolean;
  /** About how much device memory the type's collections take, if it has any. */
  heapBytes?: number;
}

/** The log of changes to one type's actors. A snapshot is written among them, and then all before it is deleted. */
export class TypeLog {
  readonly #name: string;
  readonly #prefix: StoreKey;
  readonly #settings: LogSettings;
  readonly #head: Head;
  /** The head as it was when the present snapshot began. */
  #beforeSweep: Head;

  static async open(store: Store, name: string, isNew: boolean, settings: LogSettings): Promise<TypeLog> {
    const head = await readValue<Head>(store, ['actors', 'head', name]);
    if (Boolean(head) === isNew) throw damaged(`${name} has only one of its description and its log`);
    return new TypeLog(name, head ?? { first: 1, next: 1, bytes: 0, snapshotBytes: 0, draws: false }, settings);
  }

  private constructor(name: string, head: Head, settings: LogSettings) {
    this.#name = name;
    this.#prefix = ['actors', 'log', name];
    this.#head = this.#beforeSweep = head;
    this.#settings = settings;
  }

  get hasDraws(): boolean {
    return this.#head.draws;
  }

  get heapBytes(): number {
    return this.#head.heapBytes ?? 0;
  }

  get #isDueSnapshot(): boolean {
    return this.#head.bytes > Math.max(this.#settings.minLogBytes, GROWTH * this.#head.snapshotBytes);
  }

  get headWrite(): StoreWrite {
    return writeOf(['actors', 'head', this.#name], this.#head);
  }

  /** The stored records, in order. */
  async *read(store: Store): AsyncIterable<Uint32Array> {
    let expected = this.#head.first;
    const broken = (): Error => damaged(`record ${expected} of ${this.#name} is missing or out of place`);
    for await (const { key, value } of entriesOf(store, this.#prefix)) {
      if (value.length < 4 * HEADER.words || value.length % 4 !== 0) throw broken();
      const record = new Uint32Array(value.buffer, value.byteOffset, value.length / 4);
      if (record[HEADER.format] > FORMAT_VERSION)
        throw incompatible(`${this.#name} has records of a newer format. Use a newer release of gpu-actors.`);
      const [sequence, previous] = [HEADER.sequence, HEADER.previous].map(
        (at) => record[at] + record[at + 1] * 2 ** 32,
      );
      if (key.at(-1) !== expected || sequence !== expected || previous !== expected - 1) throw broken();
      expected++;
      yield record;
    }
    if (expected !== this.#head.next) throw broken();
  }

  /** The writes for what has changed, and for the next stretch of any snapshot. */
  async seal(recorder: Recorder, minSweepBytes = this.#settings.minSweepBytes): Promise<StoreWrite[]> {
    // A snapshot begins with a commit, so that the records that it keeps start with whole batches.
    if (!recorder.isSweeping) this.#beforeSweep = { ...this.#head };
    if (!recorder.isSweeping && this.#isDueSnapshot) recorder.beginSweep();
    const before = this.#head.bytes;
    const changes = await recorder.take(before > this.#settings.minLogBytes);
    if (changes.length === 0 && !recorder.isSweeping) return [];
    if (recorder.lines) this.#head.heapBytes = await recorder.lines.liveBytes();
    const writes = this.#append(changes);
    const sweepBytes = minSweepBytes + SWEEP_PACE * (this.#head.bytes - before);
    return [...writes, ...(recorder.isSweeping ? await this.#sweep(recorder, sweepBytes) : []), this.headWrite];
  }

  /** The writes that replace the whole log with the actors as they are now. */
  async rewrite(recorder: Recorder): Promise<StoreWrite[]> {
    await recorder.take();
    if (recorder.lines) this.#head.heapBytes = await recorder.lines.liveBytes();
    else delete this.#head.heapBytes;
    this.#beforeSweep = { ...this.#head };
    recorder.beginSweep();
    return [...(await this.#sweep(recorder, Infinity)), this.headWrite];
  }

  async #sweep(recorder: Recorder, bytes: number): Promise<StoreWrite[]> {
    const head = this.#head;
    const writes = this.#append(await recorder.sweep(bytes));
    if (recorder.isSweeping) return writes;
    const { first, next, bytes: dropped } = this.#beforeSweep;
    Object.assign(head, { first: next, bytes: head.bytes - dropped, snapshotBytes: recorder.sweptBytes });
    return [...writes, ...deletionsOf(this.#prefix, first, next)];
  }

  #append(records: readonly Uint32Array[]): StoreWrite[] {
    const head = this.#head;
    return records.map((record) => {
      const sequence = head.next++;
      record[HEADER.format] = FIRST_FORMAT;
      record.set([sequence, sequence / 2 ** 32], HEADER.sequence);
      record.set([sequence - 1, (sequence - 1) / 2 ** 32], HEADER.previous);
      head.bytes += record.byteLength + RECORD_OVERHEAD_BYTES;
      head.draws ||= hasDraws(record);
      return { key: [...this.#prefix, sequence], value: bytesOf(record) };
    });
  }
}
