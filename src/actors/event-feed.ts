import { Feed } from '../base/feed.js';
import { eventLeavesOf, newEventArrays } from '../engine/outbox/event-columns.js';
import type { RecordType } from '../engine/plan.js';
import type { RecordFormat } from '../engine/analysis.js';
import { assembleColumn, joinColumns, rowBytesOf } from '../schema/columns.js';
import type { TypedArray } from '../schema/storage.js';

/** A consumer that is this far behind holds up the silo's next batch. */
const BACKLOG_BYTES = 16 << 20;
const BYTES_PER_PARCEL = 256;

/** Letters, of which `count` have the tag that is wanted. */
interface Parcel {
  readonly letters: Uint8Array<ArrayBuffer>;
  readonly stride: number;
  readonly tag: number;
  readonly count: number;
}

export interface EventColumns {
  keys: object;
  values: object;
}

/** One consumer's events of one name. Each step gives all that have gathered since the last. */
export class EventFeed extends Feed<EventColumns> {
  readonly subject: RecordType;
  readonly #onTaken: () => void;
  /** The older events, as an array for each leaf. */
  #pieces: TypedArray[][] = [];
  /** The newer ones, which came a few at a time and are unpacked together. */
  #parcels: Parcel[] = [];
  #bytes = 0;

  constructor(subject: RecordType, onTaken: () => void, onEnd: () => void) {
    super(onEnd);
    this.subject = subject;
    this.#onTaken = onTaken;
  }

  get isFull(): boolean {
    return this.#bytes >= BACKLOG_BYTES;
  }

  offer({ recordTypes: subjects, stride }: RecordFormat, letters: Uint8Array<ArrayBuffer>): void {
    const tag = subjects.indexOf(this.subject);
    const words = new Uint32Array(letters.buffer);
    let count = 0;
    for (let at = 0; at < words.length; at += stride / 4) count += Number(words[at] === tag);
    if (count === 0) return;
    this.#parcels.push({ letters, stride, tag, count });
    this.#bytes += letters.length + BYTES_PER_PARCEL;
    this.wake();
  }

  /** The arrays become its consumer's. */
  offerColumns(arrays: TypedArray[]): void {
    this.#unpackParcels();
    this.#pieces.push(arrays);
    for (const { byteLength } of arrays) this.#bytes += byteLength + BYTES_PER_PARCEL;
    this.wake();
  }

  protected take(): EventColumns | undefined {
    this.#unpackParcels();
    const pieces = this.#pieces;
    if (pieces.length === 0) return undefined;
    this.drop();
    const joined = pieces[0].map((_, leaf) => joinColumns(pieces.map((arrays) => arrays[leaf])) as TypedArray);
    return assemble(this.subject, joined);
  }

  protected drop(): void {
    [this.#pieces, this.#parcels, this.#bytes] = [[], [], 0];
    this.#onTaken();
  }

  #unpackParcels(): void {
    if (this.#parcels.length > 0) this.#pieces.push(unpack(this.subject, this.#parcels.splice(0)));
  }
}

export const eventColumns = (subject: RecordType, parcels: readonly Parcel[]): EventColumns =>
  assemble(subject, unpack(subject, parcels));

const assemble = ({ type, name }: RecordType, [keys, ...values]: readonly TypedArray[]): EventColumns => ({
  keys: assembleColumn(type.actor.key, [keys]),
  values: assembleColumn(type.actor.events[name], values),
});

/** Gathers each leaf of the wanted letters. */
function unpack(subject: RecordType, parcels: readonly Parcel[]): TypedArray[] {
  const arrays = newEventArrays(
    subject,
    parcels.reduce((sum, { count }) => sum + count, 0),
  );
  eventLeavesOf(subject).forEach((leaf, i) => {
    const Units = arrays[i].BYTES_PER_ELEMENT >= 4 ? Uint32Array : Uint8Array;
    const unit = Units.BYTES_PER_ELEMENT;
    const [target, start, length] = [
      new Units(arrays[i].buffer as ArrayBuffer),
      leaf.offset / unit,
      rowBytesOf(leaf) / unit,
    ];
    let filled = 0;
    for (const { letters, stride, tag } of parcels) {
      const [tags, source] = [new Uint32Array(letters.buffer), new Units(letters.buffer)];
      for (let word = 0, at = start; word < tags.length; word += stride / 4, at += stride / unit) {
        if (tags[word] === tag) for (let j = 0; j < length; j++) target[filled++] = source[at + j];
      }
    }
  });
  return arrays;
}
