import type { Clock } from '../base/clock.js';
import { Feed } from '../base/feed.js';
import type { RecordFormat } from '../engine/analysis.js';
import { eventLeavesOf, newEventArrays } from '../engine/outbox/event-columns.js';
import type { RecordType } from '../engine/plan.js';
import { assembleColumn, joinColumns, rowBytesOf } from '../schema/columns.js';
import type { TypedArray } from '../schema/storage.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { notReading, StuckFeedWatch } from './dropped-feeds.js';

/** A reader that is this far behind holds up later calls. */
const BACKLOG_BYTES = 16 << 20;
/** What each delivery is taken to cost beyond its bytes. */
const OVERHEAD_BYTES = 256;

/** Event records of several kinds, of which `count` have the tag that is wanted. */
interface EventRecords {
  readonly records: Uint8Array<ArrayBuffer>;
  readonly stride: number;
  readonly tag: number;
  readonly count: number;
}

/** Calls wait in it. While a holder gives a reason, none starts. */
export interface HoldableQueue {
  hold(holder: object, reason: string | undefined): void;
}

export interface EventColumns {
  keys: object;
  values: object;
}

/** One reader's events of one name. Each step gives all that have gathered since the last. */
export class EventFeed extends Feed<EventColumns> {
  readonly event: RecordType;
  readonly #queue: HoldableQueue;
  readonly #stuck: StuckFeedWatch;
  /** The older events, as an array for each leaf. */
  #pieces: TypedArray[][] = [];
  /** The newer ones, which came a few at a time and are unpacked together. */
  #packed: EventRecords[] = [];
  #bytes = 0;

  constructor(event: RecordType, queue: HoldableQueue, observer: { clock: Clock; telemetry: Telemetry }) {
    super();
    this.event = event;
    this.#queue = queue;
    this.#stuck = new StuckFeedWatch(observer.clock, observer.telemetry.logger);
    this.onEnd(() => this.holdIfFull());
  }

  offer({ recordTypes, stride }: RecordFormat, records: Uint8Array<ArrayBuffer>): void {
    const tag = recordTypes.indexOf(this.event);
    const words = new Uint32Array(records.buffer);
    let count = 0;
    for (let at = 0; at < words.length; at += stride / 4) count += Number(words[at] === tag);
    if (count === 0) return;
    this.#packed.push({ records, stride, tag, count });
    this.#grow(records.length + OVERHEAD_BYTES);
  }

  /** Takes over an array for the key and one for each leaf of the values. */
  offerColumns(arrays: TypedArray[]): void {
    this.#unpack();
    this.#pieces.push(arrays);
    this.#grow(arrays.reduce((sum, { byteLength }) => sum + byteLength + OVERHEAD_BYTES, 0));
  }

  holdIfFull(): void {
    const reason = this.#bytes >= BACKLOG_BYTES && !this.ended ? notReading(this.event) : undefined;
    this.#queue.hold(this, reason);
    this.#stuck.set(reason);
  }

  protected take(): EventColumns | undefined {
    this.#unpack();
    const pieces = this.#pieces;
    if (pieces.length === 0) return undefined;
    this.drop();
    const joined = pieces[0].map((_, leaf) => joinColumns(pieces.map((arrays) => arrays[leaf])) as TypedArray);
    return assemble(this.event, joined);
  }

  protected drop(): void {
    [this.#pieces, this.#packed, this.#bytes] = [[], [], 0];
    this.holdIfFull();
  }

  #grow(bytes: number): void {
    this.#bytes += bytes;
    this.holdIfFull();
    this.wake();
  }

  #unpack(): void {
    if (this.#packed.length > 0) this.#pieces.push(unpack(this.event, this.#packed.splice(0)));
  }
}

/** The columns of stored events, whose records are all of that one kind. */
export function eventColumns(event: RecordType, stored: readonly Uint8Array<ArrayBuffer>[]): EventColumns {
  const stride = event.outboxBytes;
  const packed = stored.map((records) => ({ records, stride, tag: 0, count: records.length / stride }));
  return assemble(event, unpack(event, packed));
}

const assemble = ({ type, name }: RecordType, [keys, ...values]: readonly TypedArray[]): EventColumns => ({
  keys: assembleColumn(type.actor.key, [keys]),
  values: assembleColumn(type.actor.events[name], values),
});

/** Gathers each leaf of the wanted records. */
function unpack(event: RecordType, packed: readonly EventRecords[]): TypedArray[] {
  const arrays = newEventArrays(
    event,
    packed.reduce((sum, { count }) => sum + count, 0),
  );
  const pieces = packed.map(({ records, stride, tag, count }) => {
    const [words, starts] = [new Int32Array(records.buffer), new Int32Array(count)];
    for (let word = 0, row = 0; row < count && word < words.length; word += stride >> 2)
      if (words[word] === tag) starts[row++] = word;
    return { words, bytes: new Uint8Array(records.buffer), starts };
  });
  eventLeavesOf(event).forEach((leaf, i) => {
    const [{ buffer, BYTES_PER_ELEMENT }, length] = [arrays[i], rowBytesOf(leaf)];
    const target = BYTES_PER_ELEMENT >= 4 ? new Int32Array(buffer) : new Uint8Array(buffer);
    let filled = 0;
    for (const piece of pieces) {
      if (target instanceof Int32Array) filled = gatherWords(target, filled, piece, leaf.offset >> 2, length >> 2);
      else filled = gatherBytes(target, filled, piece, leaf.offset, length);
    }
  });
  return arrays;
}

/** Some records, and the words at which the wanted ones start. */
interface Piece {
  readonly words: Int32Array;
  readonly bytes: Uint8Array;
  readonly starts: Int32Array;
}

/** Copies one leaf of each record, and gives where the copies end. V8 makes a loop for each width faster than one for both. */
function gatherWords(target: Int32Array, to: number, { words, starts }: Piece, offset: number, length: number): number {
  for (let row = 0; row < starts.length; row++)
    for (let from = starts[row] + offset, end = from + length; from < end;) target[to++] = words[from++];
  return to;
}

function gatherBytes(target: Uint8Array, to: number, { bytes, starts }: Piece, offset: number, length: number): number {
  for (let row = 0; row < starts.length; row++)
    for (let from = 4 * starts[row] + offset, end = from + length; from < end;) target[to++] = bytes[from++];
  return to;
}
