// Lists, maps and sets on the host: their limits, their place in a state, and their entries.

import { types } from 'node:util';
import { strideOf } from './layout.js';
import { defineShape, isCollection, mapFields, structShape } from './shape.js';
import type { CollectionShape, StructShape } from './shape.js';
import { columnClass, storageOf } from './storage.js';

export const MAX_ELEMENTS = 2 ** 24;
export const MAX_COLLECTION_BYTES = 2 ** 30;

/** The most elements that a collection may have. */
export const maxOf = (shape: CollectionShape): number =>
  shape.max ?? Math.min(MAX_ELEMENTS, Math.floor(MAX_COLLECTION_BYTES / strideOf(shape)));

const WORD = defineShape({ kind: 'scalar', storage: 'u32' });

/** What a slot has of a collection. It is all zeros if that has no memory. */
export interface Header {
  /** Where its memory starts in the heap, in units. */
  block: number;
  /** How many entries that has room for. */
  capacity: number;
  /** A list is a ring, whose first element is here. In a map or a set, the entries end here, deleted ones included. */
  edge: number;
  length: number;
}
export const HEADER_SHAPE = structShape({ block: WORD, capacity: WORD, edge: WORD, length: WORD }, 'header');

const splits = new WeakMap<StructShape, ReturnType<typeof split>>();

function split(state: StructShape) {
  const fields = Object.entries(state.fields);
  const collections = fields.filter((field): field is [string, CollectionShape] => isCollection(field[1]));
  const structOf = (entries: typeof fields): StructShape =>
    collections.length === 0 ? state : structShape(Object.fromEntries(entries), 'state');
  return {
    collections,
    /** The other fields. */
    fixed: structOf(fields.filter(([, field]) => !isCollection(field))),
    /** All the fields as a slot has them, with a header for each collection. */
    inSlot: structOf(mapFields(state, (field) => (isCollection(field) ? HEADER_SHAPE : field))),
  };
}

/** Tells the collections of a state, or of some of its fields, from the rest. */
export function splitState(state: StructShape): Readonly<ReturnType<typeof split>> {
  if (!splits.has(state)) splits.set(state, split(state));
  return splits.get(state)!;
}

export interface Entry {
  readonly key?: unknown;
  readonly value?: unknown;
}

/** A copy of a collection's entries. It has no object for each, since those would take many times the collection's memory. */
export interface Entries {
  readonly length: number;
  /** Empty for a list. */
  readonly keys: readonly unknown[];
  /** Empty for a set. */
  readonly values: readonly unknown[];
}

const NONE: readonly unknown[] = [];

/** The entries of a user's value, or nothing if it is not that kind of collection. An array serves for each kind. */
export function entriesOf(shape: CollectionShape, given: unknown): Entries | undefined {
  const isArray = Array.isArray(given) || storageOf(given) !== undefined;
  if (shape.kind === 'list') {
    const values = isArray && Array.from(given as unknown[]);
    return values ? { length: values.length, keys: NONE, values } : undefined;
  }
  // Two spellings of one uuid are one key.
  const keyOf = (key: unknown): unknown =>
    shape.key.kind === 'uuid' && typeof key === 'string' ? key.toLowerCase() : key;
  const source = shape.kind === 'set' ? (isArray ? new Set(given as unknown[]) : given) : mapOfPairs(given, keyOf);
  if (!(shape.kind === 'set' ? types.isSet(source) : types.isMap(source))) return undefined;
  const collection = source as Set<unknown> | Map<unknown, unknown>;
  const [keys, values] = [[...collection.keys()], shape.kind === 'set' ? NONE : [...collection.values()]];
  if (keys.every((key) => Object.is(key, keyOf(key)))) return { length: keys.length, keys, values };
  const merged = new Map<unknown, unknown>();
  keys.forEach((key, i) => merged.set(keyOf(key), values[i]));
  return { length: merged.size, keys: [...merged.keys()], values: values === NONE ? NONE : [...merged.values()] };
}

/** An array of pairs as a Map. Anything else is left as it is. */
function mapOfPairs(given: unknown, keyOf: (key: unknown) => unknown): unknown {
  const arePairs = Array.isArray(given) && Array.from(given).every((pair) => Array.isArray(pair) && pair.length === 2);
  return arePairs ? new Map(given.map(([key, value]) => [keyOf(key), value])) : given;
}

/** Makes the value that users get. A list of numbers or bigints is a typed array. */
export function collectionOf(shape: CollectionShape, length: number, entryAt: (index: number) => Entry): object {
  if (shape.kind === 'list') {
    const { of } = shape;
    const list = new (of.kind === 'scalar' && of.storage !== 'bool' ? columnClass(of.storage) : Array)(length);
    for (let i = 0; i < length; i++) list[i] = entryAt(i).value;
    return list;
  }
  const collection = shape.kind === 'set' ? new Set<unknown>() : new Map<unknown, unknown>();
  for (let i = 0; i < length; i++) {
    const { key, value } = entryAt(i);
    if (collection instanceof Set) collection.add(key);
    else collection.set(key, value);
  }
  return collection;
}
