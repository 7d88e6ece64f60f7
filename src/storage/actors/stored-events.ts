// How the events that named consumers have yet to read are stored, and fitted to a later version of their type.

import type { RecordType } from '../../engine/plan.js';
import type { ActorShape } from '../../schema/contract.js';
import type { Shape } from '../../schema/shape.js';
import { viewOf } from '../../schema/storage.js';
import { decoded, readValue } from '../cbor.js';
import { deletionsOf, entriesOf } from '../ranges.js';
import type { Store, StoreKey, StoreWrite } from '../store.js';
import { converterOf, isSameShape, type MayRound } from './convert.js';
import { lossesOf, requireDropped, type Loss } from './losses.js';

/** A place between chunks: the number of the next, which format 1 calls `parcel`, and the size of all before it. */
export interface EventsPosition {
  readonly parcel: number;
  readonly bytes: number;
}

/** The stored chunks run from number `first` up to `end`. A consumer whose events were dropped has no position. */
export interface EventsHead {
  readonly first: number;
  readonly end: EventsPosition;
  readonly consumers: [name: string, position: EventsPosition | null][];
}

/** The types and offsets of an event record. */
interface EventLayout {
  readonly key: Shape;
  readonly fields: Shape;
  readonly stride: number;
  readonly keyOffset: number;
  readonly fieldsOffset: number;
}

/** Event records end to end, which format 1 calls `letters`, with the layout that they were written in. */
export interface EventsChunk extends EventLayout {
  readonly end: EventsPosition;
  readonly letters: Uint8Array;
}

/** The stored events of one name. */
export class StoredEvents {
  readonly label: string;
  readonly headKey: StoreKey;
  readonly chunkPrefix: StoreKey;
  /** The layout that the contract gives them now. */
  readonly layout: EventLayout;
  readonly #event: RecordType;

  constructor(event: RecordType) {
    const { type, name, outboxBytes: stride, outboxArgsOffset: fieldsOffset } = event;
    const { actor, outboxKeyOffset: keyOffset } = type;
    this.label = `${actor.name}.${name}`;
    this.headKey = ['actors', 'events', actor.name, name];
    this.chunkPrefix = ['actors', 'event', actor.name, name];
    this.layout = { key: actor.key, fields: actor.events[name], stride, keyOffset, fieldsOffset };
    this.#event = event;
  }

  /** Throws unless the unread events can be converted to the present layout, losing only what `dropped` names. */
  async requireFit(store: Store, dropped: readonly string[]): Promise<void> {
    const { type, name } = this.#event;
    const head = await readValue<EventsHead>(store, this.headKey);
    if (!head || head.first >= head.end.parcel) return;
    const chunkAt = (number: number) => readValue<EventsChunk>(store, [...this.chunkPrefix, number]);
    // If the oldest and the newest have the present layout, an earlier start checked those between.
    const ends = [await chunkAt(head.first), await chunkAt(head.end.parcel - 1)];
    if (ends.every((chunk) => !chunk || this.#isCurrent(chunk))) return;
    for await (const { value } of entriesOf(store, this.chunkPrefix)) {
      const chunk = decoded<EventsChunk>(value);
      const losses = lossesOf(chunk.fields, this.layout.fields, name);
      const unread = losses.map((loss) => ({ ...loss, description: `${loss.description} of unread events` }));
      requireDropped(type.actor.name, unread, dropped);
      this.recordsOf(chunk, (path) => dropped.includes([name, ...path].join('.')));
    }
  }

  /** A chunk's records in the present layout, in memory of their own. */
  recordsOf(old: EventsChunk, mayRound?: MayRound): Uint8Array<ArrayBuffer> {
    const now = this.layout;
    if (this.#isCurrent(old)) return new Uint8Array(old.letters);
    const convertKey = converterOf(old.key, now.key, `A key of ${this.label}`);
    const convertFields = converterOf(old.fields, now.fields, this.label, mayRound);
    const records = new Uint8Array((old.letters.length / old.stride) * now.stride);
    const [target, source] = [viewOf(records), viewOf(old.letters)];
    for (let to = 0, from = 0; to < records.length; to += now.stride, from += old.stride) {
      convertKey(target, to + now.keyOffset, source, from + old.keyOffset);
      convertFields(target, to + now.fieldsOffset, source, from + old.fieldsOffset);
    }
    return records;
  }

  #isCurrent({ key, fields }: EventLayout): boolean {
    return isSameShape(key, this.layout.key) && isSameShape(fields, this.layout.fields);
  }
}

/** Finds the stored events that a contract no longer declares: those that are unread, and the writes that delete them all. */
export async function removedEvents(
  store: Store,
  actor: ActorShape,
): Promise<{ losses: Loss[]; deletions: StoreWrite[] }> {
  const [losses, deletions]: [Loss[], StoreWrite[][]] = [[], []];
  for await (const { key, value } of entriesOf(store, ['actors', 'events', actor.name])) {
    const [name, { first, end }] = [key.at(-1) as string, decoded<EventsHead>(value)];
    if (Object.hasOwn(actor.events, name)) continue;
    if (first < end.parcel) losses.push({ name, description: `the unread events ${name}` });
    deletions.push([{ key }], deletionsOf(['actors', 'event', actor.name, name], first, end.parcel));
  }
  return { losses, deletions: deletions.flat() };
}
