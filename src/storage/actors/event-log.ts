import { GpuActorsError } from '../../base/errors.js';
import type { RecordType } from '../../engine/plan.js';
import type { RecordFormat } from '../../engine/analysis.js';
import type { ActorShape } from '../../schema/contract.js';
import type { Shape } from '../../schema/shape.js';
import { damaged } from '../errors.js';
import type { Store, StoreKey, StoreWrite } from '../store.js';
import { converterOf, isSameShape, viewOf, type MayRound } from './convert.js';
import { lossesOf, requireDropped, type Loss } from './losses.js';
import { decoded, deletionsOf, entriesOf, readValue, writeOf } from './values.js';

const PARCEL_BYTES = 1 << 20;
const PARCEL_OVERHEAD_BYTES = 256;
const PARCELS_AT_ONCE = 16;
const MAX_CONSUMERS = 100;

/** A place between parcels: the number of the next, and the size of all before it. */
export interface Position {
  readonly parcel: number;
  readonly bytes: number;
}

interface Head {
  first: number;
  end: Position;
  /** Null for one whose events have been dropped. */
  consumers: [name: string, position: Position | null][];
}

/** Events side by side, each laid out as a letter, with the types that they had then. */
interface Parcel {
  readonly key: Shape;
  readonly fields: Shape;
  readonly stride: number;
  readonly keyOffset: number;
  readonly fieldsOffset: number;
  readonly end: Position;
  readonly letters: Uint8Array;
}

/** The events of one name, from the place of the named consumer that is furthest behind. */
export class EventLog {
  readonly subject: RecordType;
  readonly #store: Store;
  readonly #keptBytes: number;
  readonly #consumers: Map<string, Position | null>;
  #first: number;
  #end: Position;
  /** The parcels before this one can be read. */
  #durable: number;
  #unpacked: Uint8Array[] = [];
  #writes: StoreWrite[] = [];
  #hasChanged = false;

  static async open(store: Store, subject: RecordType, keptBytes: number): Promise<EventLog> {
    const head = await readValue<Head>(store, keyOf('events', subject));
    return new EventLog(store, subject, keptBytes, head ?? { first: 0, end: { parcel: 0, bytes: 0 }, consumers: [] });
  }

  private constructor(store: Store, subject: RecordType, keptBytes: number, { first, end, consumers }: Head) {
    this.subject = subject;
    this.#store = store;
    this.#keptBytes = keptBytes;
    this.#consumers = new Map(consumers);
    this.#first = first;
    this.#end = end;
    this.#durable = end.parcel;
  }

  /** Throws unless the unread events fit the contract. If the oldest and the newest are as it says, an earlier start saw to the rest. */
  async requireFit(dropped: readonly string[]): Promise<void> {
    const { type, name } = this.subject;
    const parcelAt = (number: number) => readValue<Parcel>(this.#store, [...keyOf('event', this.subject), number]);
    const ends =
      this.#first < this.#end.parcel ? [await parcelAt(this.#first), await parcelAt(this.#end.parcel - 1)] : [];
    if (ends.every((parcel) => !parcel || this.#isCurrent(parcel))) return;
    for await (const { value } of entriesOf(this.#store, keyOf('event', this.subject))) {
      const parcel = decoded<Parcel>(value);
      const losses = lossesOf(parcel.fields, this.#layout.fields, name);
      const unread = losses.map((loss) => ({ ...loss, description: `${loss.description} of unread events` }));
      requireDropped(type.actor.name, unread, dropped);
      this.#lettersOf(parcel, (path) => dropped.includes([name, ...path].join('.')));
    }
  }

  /** For the events that a type's contract no longer has: those that are unread, and the writes that delete them all. */
  static async removedFrom(store: Store, actor: ActorShape): Promise<{ losses: Loss[]; deletions: StoreWrite[] }> {
    const [losses, deletions]: [Loss[], StoreWrite[][]] = [[], []];
    for await (const { key, value } of entriesOf(store, ['actors', 'events', actor.name])) {
      const [name, { first, end }] = [key.at(-1) as string, decoded<Head>(value)];
      if (Object.hasOwn(actor.events, name)) continue;
      if (first < end.parcel) losses.push({ name, description: `the unread events ${name}` });
      deletions.push([{ key }], deletionsOf(['actors', 'event', actor.name, name], first, end.parcel));
    }
    return { losses, deletions: deletions.flat() };
  }

  get isWanted(): boolean {
    for (const position of this.#consumers.values()) if (position) return true;
    return false;
  }

  get consumers(): string[] {
    return [...this.#consumers.keys()];
  }

  /** A consumer that is new, or has missed events, starts from now. Gives the error for one that cannot just go on. */
  join(consumer: string): GpuActorsError | undefined {
    const known = this.#consumers.get(consumer);
    if (known) return undefined;
    if (known === undefined && this.#consumers.size >= MAX_CONSUMERS) {
      const lapsed = [...this.#consumers].find(([, position]) => !position);
      if (!lapsed)
        return new GpuActorsError(
          'LIMIT_EXCEEDED',
          `An event may have ${MAX_CONSUMERS} named consumers. Use one of their names.`,
        );
      this.#consumers.delete(lapsed[0]);
    }
    this.#pack();
    this.#consumers.set(consumer, this.#end);
    this.#hasChanged = true;
    return known === null ? this.#missed(consumer) : undefined;
  }

  forget(consumer: string): void {
    if (this.#consumers.delete(consumer)) this.#hasChanged = true;
  }

  /** It never moves a consumer back, since in a cluster an acknowledgement can arrive after later ones. */
  acknowledge(consumer: string, position: Position): void {
    const known = this.#consumers.get(consumer);
    if (!known || position.parcel <= known.parcel) return;
    this.#consumers.set(consumer, position);
    this.#hasChanged = true;
  }

  /** Keeps those of the letters that are its own. */
  append({ recordTypes: subjects, stride }: RecordFormat, letters: Uint8Array<ArrayBuffer>): void {
    const tag = subjects.indexOf(this.subject);
    if (tag < 0 || !this.isWanted) return;
    const [source, words] = [new Uint32Array(letters.buffer), this.subject.outboxBytes / 4];
    const own = new Uint32Array((letters.length / stride) * words);
    let filled = 0;
    for (let at = 0; at < source.length; at += stride / 4) {
      if (source[at] !== tag) continue;
      for (let word = 1; word < words; word++) own[filled + word] = source[at + word];
      filled += words;
    }
    if (filled > 0) this.#unpacked.push(new Uint8Array(own.buffer, 0, 4 * filled));
  }

  /** A consumer's next durable events, as letters of the present layout with a tag of 0. */
  async read(consumer: string): Promise<{ letters: Uint8Array<ArrayBuffer>[]; end: Position } | undefined> {
    const position = this.#consumers.get(consumer);
    if (!position) throw this.join(consumer)!;
    const limit = Math.min(PARCELS_AT_ONCE, this.#durable - position.parcel);
    if (limit <= 0) return undefined;
    const prefix = keyOf('event', this.subject);
    const entries = await this.#store.range(prefix, { after: [...prefix, position.parcel - 1], limit });
    if (this.#consumers.get(consumer) !== position) return this.read(consumer);
    if (entries.length < limit || entries.at(-1)!.key.at(-1) !== position.parcel + limit - 1)
      throw damaged(`some events of ${this.#label} are missing`);
    const parcels = entries.map(({ value }) => decoded<Parcel>(value));
    return { letters: parcels.map((parcel) => this.#lettersOf(parcel)), end: parcels.at(-1)!.end };
  }

  /** `onDurable` is for when the writes have been committed. */
  seal(): { writes: StoreWrite[]; onDurable(): void } {
    this.#pack();
    const end = this.#end;
    const onDurable = (): void => void (this.#durable = end.parcel);
    if (!this.#hasChanged) return { writes: [], onDurable };
    let first = end.parcel;
    for (const [consumer, position] of this.#consumers) {
      if (position && end.bytes - position.bytes > this.#keptBytes) this.#consumers.set(consumer, null);
      else if (position) first = Math.min(first, position.parcel);
    }
    const writes = [
      ...this.#writes,
      ...deletionsOf(keyOf('event', this.subject), this.#first, first),
      writeOf(keyOf('events', this.subject), { first, end, consumers: [...this.#consumers] } satisfies Head),
    ];
    [this.#first, this.#writes, this.#hasChanged] = [first, [], false];
    return { writes, onDurable };
  }

  get #layout(): Omit<Parcel, 'end' | 'letters'> {
    const { type, name, outboxBytes: stride, outboxArgsOffset: fieldsOffset } = this.subject;
    return {
      key: type.actor.key,
      fields: type.actor.events[name],
      stride,
      keyOffset: type.outboxKeyOffset,
      fieldsOffset,
    };
  }

  get #label(): string {
    return `${this.subject.type.actor.name}.${this.subject.name}`;
  }

  #pack(): void {
    const all = Buffer.concat(this.#unpacked.splice(0));
    const most = this.subject.outboxBytes * Math.ceil(PARCEL_BYTES / this.subject.outboxBytes);
    for (let at = 0; at < all.length; at += most) {
      const [letters, { parcel, bytes }] = [all.subarray(at, at + most), this.#end];
      const end = (this.#end = { parcel: parcel + 1, bytes: bytes + letters.length + PARCEL_OVERHEAD_BYTES });
      this.#writes.push(writeOf([...keyOf('event', this.subject), parcel], { ...this.#layout, end, letters }));
      this.#hasChanged = true;
    }
  }

  #isCurrent({ key, fields }: Parcel): boolean {
    return isSameShape(key, this.#layout.key) && isSameShape(fields, this.#layout.fields);
  }

  #lettersOf(old: Parcel, mayRound?: MayRound): Uint8Array<ArrayBuffer> {
    const now = this.#layout;
    if (this.#isCurrent(old)) return new Uint8Array(old.letters);
    const convertKey = converterOf(old.key, now.key, `A key of ${this.#label}`);
    const convertFields = converterOf(old.fields, now.fields, this.#label, mayRound);
    const letters = new Uint8Array((old.letters.length / old.stride) * now.stride);
    const [target, source] = [viewOf(letters), viewOf(old.letters)];
    for (let to = 0, from = 0; to < letters.length; to += now.stride, from += old.stride) {
      convertKey(target, to + now.keyOffset, source, from + old.keyOffset);
      convertFields(target, to + now.fieldsOffset, source, from + old.fieldsOffset);
    }
    return letters;
  }

  #missed(consumer: string): GpuActorsError {
    return new GpuActorsError(
      'EVENTS_MISSED',
      `The consumer ${JSON.stringify(consumer)} of ${this.#label} fell over ${this.#keptBytes} bytes behind, and its ` +
        'events were dropped. Subscribe again to get those from now on.',
    );
  }
}

const keyOf = (kind: 'event' | 'events', { type, name }: RecordType): StoreKey => [
  'actors',
  kind,
  type.actor.name,
  name,
];
