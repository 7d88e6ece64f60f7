import type { RecordFormat } from '../../engine/analysis.js';
import type { RecordType } from '../../engine/plan.js';
import { Log, type LogCodec } from '../../log/log.js';
import { CHUNK_OVERHEAD_BYTES, START, type Chunk, type Position } from '../../log/position.js';
import {
  StoredEvents,
  type EventsChunk,
  type EventsHead,
  type EventsPosition,
} from '../../storage/actors/stored-events.js';
import { decoded, encoded, readValue, writeOf } from '../../storage/cbor.js';
import type { Sealed, Store } from '../../storage/store.js';
import { eventColumns, type EventColumns } from '../event-feed.js';

const CHUNK_BYTES = 1 << 20;
/** A reader's step takes in chunks until it has this much. */
export const EVENT_BATCH_BYTES = 16 << 20;

export const storedPosition = ({ chunk, bytes }: Position): EventsPosition => ({ parcel: chunk, bytes });
export const restoredPosition = ({ parcel, bytes }: EventsPosition): Position => ({ chunk: parcel, index: 0, bytes });

/** A chunk's one item is its event records, each with a tag of 0. Format 1 counts twice the usual overhead for it. */
const chunkOf = (records: Uint8Array, storedBytes = records.length): Chunk => ({
  items: [records],
  bytes: storedBytes + CHUNK_OVERHEAD_BYTES,
});

const codecOf = (store: Store, stored: StoredEvents): LogCodec<Chunk> => ({
  store,
  chunkPrefix: stored.chunkPrefix,
  encode: ({ items }, end) => encoded({ ...stored.layout, end: storedPosition(end), letters: items[0] }),
  decode(bytes) {
    const chunk = decoded<EventsChunk>(bytes);
    return chunkOf(stored.recordsOf(chunk), chunk.letters.length);
  },
  headWrites({ first, end }, named) {
    const consumers = [...named].map(([name, each]) => [name, each.hasMissed ? null : storedPosition(each.position)]);
    return [writeOf(stored.headKey, { first: first.chunk, end: storedPosition(end), consumers })];
  },
});

export interface EventLogOptions {
  /** How far a consumer may fall behind before its events are dropped. */
  readonly keptBytes: number;
  /** Called when a consumer has joined, moved or gone, which has to be committed. */
  onDirty(): void;
}

/** The events of one name, kept for their named consumers. It never holds calls up. */
export class EventLog extends Log {
  readonly event: RecordType;
  readonly #options: EventLogOptions;
  /** The records of the latest batches, which go into shared chunks. */
  readonly #gathered: Uint8Array[] = [];

  static async open(store: Store, event: RecordType, options: EventLogOptions): Promise<EventLog> {
    const stored = new StoredEvents(event);
    const log = new EventLog(event, stored.label, codecOf(store, stored), options);
    const head = await readValue<EventsHead>(store, stored.headKey);
    if (!head) return log;
    log.restore({ first: { ...START, chunk: head.first }, end: restoredPosition(head.end) });
    for (const [name, position] of head.consumers)
      log.restoreConsumer(name, position ? restoredPosition(position) : undefined);
    return log;
  }

  private constructor(event: RecordType, label: string, codec: LogCodec<Chunk>, options: EventLogOptions) {
    super(label, { onLag: 'drop', maxNamed: 100 }, codec);
    this.event = event;
    this.#options = options;
  }

  /** Whether any consumer would read an event that was added now. */
  get isWanted(): boolean {
    for (const { hasMissed } of this.cursors) if (!hasMissed) return true;
    return false;
  }

  /** Takes its own events from a batch's records, which are of all kinds. */
  add({ recordTypes, stride }: RecordFormat, records: Uint8Array<ArrayBuffer>): void {
    const tag = recordTypes.indexOf(this.event);
    if (tag < 0 || !this.isWanted) return;
    const [source, words] = [new Uint32Array(records.buffer), this.event.outboxBytes / 4];
    const own = new Uint32Array((records.length / stride) * words);
    let filled = 0;
    for (let at = 0; at < source.length; at += stride / 4) {
      if (source[at] !== tag) continue;
      for (let word = 1; word < words; word++) own[filled + word] = source[at + word];
      filled += words;
    }
    if (filled > 0) this.#gathered.push(new Uint8Array(own.buffer, 0, 4 * filled));
  }

  /** What a reader is given for the items of a batch. */
  columnsOf(items: readonly unknown[]): EventColumns {
    return eventColumns(this.event, items as Uint8Array<ArrayBuffer>[]);
  }

  override seal(): Sealed {
    this.#appendGathered();
    return super.seal();
  }

  /** A consumer gets none of the events of the calls before it joined, even those that are not durable yet. */
  protected override startPosition(): Position {
    this.#appendGathered();
    return this.appendedEnd;
  }

  protected lagLimitOf(): number {
    return this.#options.keptBytes;
  }

  protected onChange(): void {
    if (this.isDirty) this.#options.onDirty();
  }

  #appendGathered(): void {
    if (this.#gathered.length === 0) return;
    const all = Buffer.concat(this.#gathered.splice(0));
    const size = this.event.outboxBytes * Math.ceil(CHUNK_BYTES / this.event.outboxBytes);
    for (let at = 0; at < all.length; at += size) this.append([chunkOf(all.subarray(at, at + size))]);
  }
}
