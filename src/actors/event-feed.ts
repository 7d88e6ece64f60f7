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
  eventLeavesOf(event).forEach((leaf, i) => {
    const Units = arrays[i].BYTES_PER_ELEMENT >= 4 ? Uint32Array : Uint8Array;
    const unit = Units.BYTES_PER_ELEMENT;
    const [target, start, length] = [
      new Units(arrays[i].buffer as ArrayBuffer),
      leaf.offset / unit,
      rowBytesOf(leaf) / unit,
    ];
    let filled = 0;
    for (const { records, stride, tag } of packed) {
      const [tags, source] = [new Uint32Array(records.buffer), new Units(records.buffer)];
      for (let word = 0, at = start; word < tags.length; word += stride / 4, at += stride / unit) {
        if (tags[word] === tag) for (let j = 0; j < length; j++) target[filled++] = source[at + j];
      }
    }
  });
  return arrays;
}
