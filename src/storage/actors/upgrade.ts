// Upgrades a type's stored actors to a new version: converts their records, and runs the type's `upgrade` on them.

import { describe } from '../../base/describe.js';
import type { LineWriter } from '../../engine/changes/line-writer.js';
import { fullRecords } from '../../engine/changes/full-records.js';
import {
  contentsOf,
  geometryOf,
  hasDraws,
  PAGE_WORDS,
  partsOf,
  RECORD_WORDS,
  type Geometry,
} from '../../engine/changes/record.js';
import { EMPTY_WORD } from '../../engine/code/slot.js';
import { earlinessOnHost } from '../../engine/code/timer-index.js';
import type { BulkRows, Engine } from '../../engine/engine.js';
import { headerIn, newHeader } from '../../engine/heap/host-blocks.js';
import { UNIT_BYTES } from '../../engine/heap/layout.js';
import type { Method, TypePlan } from '../../engine/plan.js';
import { Scratch } from '../../engine/scratch.js';
import { RecordMap } from '../../engine/store/record-map.js';
import { newPage, type Page } from '../../engine/store/record-pages.js';
import { storedKeys } from '../../engine/store/stored-keys.js';
import { decoderOf, encoderOf } from '../../schema/codec.js';
import { packCollections } from '../../schema/collection-column.js';
import { splitState } from '../../schema/collections.js';
import { rowBytesOf } from '../../schema/columns.js';
import { EXPIRY, timersOf, type ActorShape } from '../../schema/contract.js';
import { layoutOf, roundUp } from '../../schema/layout.js';
import { reviveState } from '../../schema/revive.js';
import type { StructShape } from '../../schema/shape.js';
import { bytesOf, viewOf, type TypedArray } from '../../schema/storage.js';
import { converterOf, entriesConverterOf, fitterOf, upgradeFailed, type MayRound } from './convert.js';
import { StoredCollections } from './stored-collections.js';

/** The version and the types with which a type's records were stored. */
export type Description = Pick<ActorShape, 'version' | 'key' | 'state' | 'timers'>;

/** Its `timers` include the expiry, and are left out if there are none. */
export function descriptionOf(actor: ActorShape): Description {
  const [{ version, key, state }, timers] = [actor, timersOf(actor)];
  return { version, key, state, ...(timers.length > 0 && { timers }) };
}

/** A description as it was read from a store, with a state that can be laid out. */
export const revived = (read: Description): Description => ({ ...read, state: reviveState(read.state) });

function* entriesIn({ entries, entryWords }: { entries: Uint32Array; entryWords: number }): Iterable<Uint32Array> {
  for (let at = 0; at < entries.length; at += entryWords) yield entries.subarray(at, at + entryWords);
}

/** Replays a log in host memory, so that only each actor's final state has to fit the new version. */
export async function replay(geometry: Geometry, records: AsyncIterable<Uint32Array>): Promise<RecordMap> {
  const { keyWords, stateWords, pages } = geometry;
  const actors = new RecordMap(keyWords + stateWords, 0, keyWords);
  const [blank, discarded] = [newPage(1, keyWords + stateWords), newPage(1, keyWords + stateWords)];
  for await (const record of records) {
    const [removed, present, changedPages] = partsOf(geometry, record);
    for (const entry of entriesIn(removed)) actors.take(entry, 0, discarded, 0);
    for (const entry of entriesIn(present)) {
      blank.records.set(entry.subarray(0, keyWords));
      if (!actors.has(entry, 0)) actors.add(blank, 0);
      const actor = actors.find(entry, 0)!;
      if (hasDraws(record)) actor.extras.set(entry.subarray(keyWords, keyWords + 2));
      if (pages === 0) actor.records.set(entry.subarray(entry.length - stateWords), keyWords);
    }
    for (const entry of entriesIn(changedPages)) {
      const rest = actors.find(entry, 0)!.records.subarray(keyWords + entry[keyWords] * PAGE_WORDS);
      rest.set(entry.subarray(keyWords + 1, keyWords + 1 + rest.length));
    }
  }
  return actors;
}

/** Each actor's state in its stored layout, by its converted key. It is what `upgrade` reads as `old`. */
export class OldStates {
  readonly #type: TypePlan;
  readonly #states: RecordMap;
  readonly #entry: Page;
  /** The entries of their collections, each padded to whole units. */
  readonly #entries: Uint8Array[] = [];
  #units = 0;

  constructor(before: Description, type: TypePlan) {
    const words = type.keyWords + geometryOf({ ...before, timers: [] }).stateWords;
    this.#type = type;
    this.#states = new RecordMap(words, 0, type.keyWords);
    this.#entry = newPage(1, words);
  }

  add(key: Uint32Array, state: Uint32Array): void {
    this.#entry.records.set(key);
    this.#entry.records.set(state, key.length);
    this.#states.add(this.#entry, 0);
  }

  /** Keeps a collection's entries, and gives the unit at which they start. */
  addEntries(entries: Uint8Array): number {
    const padded = new Uint8Array(roundUp(entries.length, UNIT_BYTES));
    padded.set(entries);
    this.#entries.push(padded);
    return (this.#units += padded.length / UNIT_BYTES) - padded.length / UNIT_BYTES;
  }

  get entries(): Uint8Array {
    return Buffer.concat(this.#entries);
  }

  /** The states of these keys, as a column with rows of `rowWords`. */
  columnFor(keys: TypedArray, rows: number, rowWords: number): Uint32Array {
    const [keyWords, keyBytes] = [this.#type.keyWords, keys.byteLength / rows];
    const offsets = new Float64Array(rows).map((_, row) => row * keyBytes);
    const [stored, column] = [storedKeys(this.#type, keys, offsets), new Uint32Array(rows * rowWords)];
    for (let row = 0; row < rows; row++)
      column.set(this.#states.find(stored, row * keyWords)!.records.subarray(keyWords), row * rowWords);
    return column;
  }
}

/** Gives the function that packs the state alone, from the words of a state with its timers. */
function stateReaderOf(stored: Description): (contents: Uint32Array) => Uint32Array {
  if (!stored.timers) return (contents) => contents;
  const [sources, targets] = [layoutOf(contentsOf(stored)).leaves, layoutOf(splitState(stored.state).inSlot).leaves];
  const state = new Uint32Array(geometryOf({ ...stored, timers: [] }).stateWords);
  return (contents) => {
    targets.forEach((leaf, i) => {
      const { offset } = sources[i];
      bytesOf(state).set(bytesOf(contents).subarray(offset, offset + rowBytesOf(leaf)), leaf.offset);
    });
    return state;
  };
}

interface Conversion {
  readonly dropped: readonly string[];
  /** Gets each actor's stored state. */
  readonly oldStates: OldStates | undefined;
  /** Actors that had no expiry get one that counts from this time. */
  readonly nowMs: number;
  /** Gets the converted collections. */
  readonly lines: LineWriter;
}

/** What an actor has besides its key, with its collections as they are declared. */
const declaredContentsOf = (stored: Description): StructShape => ({
  kind: 'struct',
  fields: { ...contentsOf(stored).fields, state: stored.state },
});

/** Gives the function that converts the contents of a replayed record. That gives the entries of each new collection. */
function contentsConverterOf(
  before: Description,
  type: TypePlan,
  collections: StoredCollections,
  dropped: readonly string[],
) {
  const [after, { name }, { keyWords }] = [descriptionOf(type.actor), type.actor, geometryOf(before)];
  const [decode, encode] = [decoderOf(contentsOf(before)), encoderOf(contentsOf(after), name)];
  const fit = fitterOf(declaredContentsOf(before), declaredContentsOf(after), name, ([, ...path]) =>
    dropped.includes(path.join('.')),
  );
  const sources = type.collections.map(({ name: field, shape }) => {
    const plan = collections.plans.find((each) => each.name === field);
    const mayRound: MayRound = (path) => dropped.includes([field, ...path].join('.'));
    return plan && { plan, convert: entriesConverterOf(plan.shape, shape, `${name}.state.${field}`, mayRound) };
  });
  type Contents = { state: Record<string, unknown> };
  return (target: DataView, to: number, records: Uint32Array, source: DataView, start: number): Uint8Array[] => {
    const old = decode(source, 4 * (start + keyWords)) as Contents;
    // Their entries are converted apart from the other fields.
    for (const plan of collections.plans) old.state[plan.name] = [];
    const fitted = fit(old) as Contents;
    const blocks = type.collections.map((plan, i) => {
      const entries =
        sources[i]?.convert(collections.entriesOf(sources[i].plan, records, start)) ??
        packCollections(plan.shape, [fitted.state[plan.name]], name).entries;
      fitted.state[plan.name] = headerIn(Uint32Array.from(newHeader(plan, 0, entries.length / plan.stride)), 0);
      return entries;
    });
    encode(target, to, fitted);
    return blocks;
  };
}

/** The records of an older version, or with other timers, as records of the present contract. */
export async function* converted(
  before: Description,
  type: TypePlan,
  records: () => AsyncIterable<Uint32Array>,
  { dropped, oldStates, nowMs, lines }: Conversion,
): AsyncIterable<Uint32Array> {
  const { name, key, ttlMs } = type.actor;
  const [contents, stateIn] = [contentsOf(descriptionOf(type.actor)), stateReaderOf(before)];
  const convertKey = converterOf(before.key, key, `A key of ${name}`);
  // The expiry is the last timer.
  const expiryOffset = ttlMs && !before.timers?.includes(EXPIRY) ? layoutOf(contents).leaves.at(-1)!.offset : undefined;
  const expiry = earlinessOnHost(Math.min(nowMs + (ttlMs ?? 0), Number.MAX_SAFE_INTEGER));
  const [old, now] = [geometryOf(before), type.tracking!];
  const [oldWords, actorWords] = [old, now].map(({ keyWords, stateWords }) => keyWords + stateWords);
  const actors = await replay(old, records());
  const collections = await StoredCollections.replay(before, actors, records);
  const convertContents = contentsConverterOf(before, type, collections, dropped);
  const atOnce = Math.ceil(RECORD_WORDS / Math.max(oldWords, actorWords));

  for (let first = 0; first < actors.count; first += atOnce) {
    const count = Math.min(atOnce, actors.count - first);
    const [page, words] = [newPage(count, oldWords), new Uint32Array(count * actorWords)];
    const [source, target, positions] = [viewOf(page.records), viewOf(words), [...Array(count).keys()]];
    actors.read(first, count, page);
    const blocks = positions.map((i) => {
      if (before.key.kind !== 'scalar') {
        for (let word = i * oldWords; word < i * oldWords + old.keyWords; word++)
          if (page.records[word] === EMPTY_WORD) page.records[word] = 0;
      }
      convertKey(target, 4 * i * actorWords, source, 4 * i * oldWords);
      const own = convertContents(target, 4 * (i * actorWords + now.keyWords), page.records, source, i * oldWords);
      if (expiryOffset !== undefined)
        target.setBigUint64(4 * (i * actorWords + now.keyWords) + expiryOffset, expiry, true);
      return own;
    });
    const offsets = positions.map((i) => 4 * i * actorWords);
    const keys = storedKeys(type, words, offsets);
    keys.forEach((word, i) => (words[Math.floor(i / now.keyWords) * actorWords + (i % now.keyWords)] = word));
    const keyOf = (i: number): Uint32Array => keys.subarray(i * now.keyWords, (i + 1) * now.keyWords);
    for (const plan of type.collections) for (const i of positions) lines.add(keyOf(i), plan, blocks[i][plan.id]);
    for (const i of oldStates ? positions : []) {
      for (const plan of collections.plans) {
        const entries = collections.entriesOf(plan, page.records, i * oldWords);
        page.records[collections.headerAt(plan, i * oldWords)] = oldStates!.addEntries(entries);
      }
      const state = stateIn(page.records.subarray(i * oldWords + old.keyWords, (i + 1) * oldWords));
      oldStates!.add(keyOf(i), state);
    }
    const draws = type.hasDrawn ? page.extras : undefined;
    yield* fullRecords(now, { words, actorWords, positions, draws, gapStart: 0, gapWords: now.keyWords, firstKey: 0 });
  }
}

/** Runs a type's `upgrade` on these keys, and throws unless every turn that it causes commits. One that reads `old` needs `oldStates`. */
export async function runUpgrade(
  engine: Engine,
  method: Method,
  keys: TypedArray,
  oldStates: OldStates | undefined,
  now: number,
): Promise<void> {
  const { key } = method.type.actor;
  const keyBytes = layoutOf(key).bytes;
  const rows = bytesOf(keys).length / keyBytes;
  if (rows === 0) return;
  const rowWords = layoutOf(method.message.args.fields.old).bytes / 4;
  const { buffer } = oldStates?.columnFor(keys, rows, rowWords) ?? new Uint32Array(rowWords);
  const args: BulkRows['args'][number][] = [
    { parts: [Float64Array.of(method.upgrades!.version!)], perRow: false },
    { parts: [new BigUint64Array(buffer)], perRow: Boolean(oldStates) },
  ];
  const { order } = await engine.open(method.type);
  using scratch = new Scratch(order.backend);
  if (method.upgrades!.hasCollections) {
    const entries = oldStates?.entries ?? new Uint8Array();
    const address = await scratch.reserve(entries.length + UNIT_BYTES);
    if (entries.length > 0) await order.run((queue) => queue.write(address, entries));
    args.push({ parts: [address], perRow: false });
  }
  const { errors, failedSends } = await Promise.resolve(
    engine.runBulk({ method, rows, now, keys, args, replies: [], signal: new AbortController().signal }),
  ).catch((cause: Error) => Promise.reject(upgradeFailed(`${method.label} was cut short. ${cause.message}`, cause)));
  if (errors.length > 0) {
    const { index, error } = errors.reduce((a, b) => (a.index < b.index ? a : b));
    const actor = describe(decoderOf(key)(viewOf(keys), index * keyBytes));
    throw upgradeFailed(`${method.label} failed for the actor ${actor}: ${error.message}`, error);
  }
  if (failedSends > 0)
    throw upgradeFailed(`${failedSends} of the messages that ${method.label} sent failed. Mend their handlers.`);
}
