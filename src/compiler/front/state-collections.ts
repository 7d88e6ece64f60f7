// The collections of a state, which can change: what that does to references, and assignments of a whole collection.

import { isAtom, isCollection, type CollectionShape, type StructShape } from '../../schema/shape.js';
import type { Operation } from '../backing.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { cellOf, freezeAsCopied } from './cell.js';
import { eachPresent } from './choice.js';
import { checkSize, collectionOn, collectionValue, partOfEntry } from './collection-values.js';
import type { Context } from './context.js';
import { storeValue } from './copy.js';
import { iterationOf } from './iteration.js';
import { eachIndex } from './iterators.js';
import { putEntry } from './keyed-methods.js';
import { moveToMemory } from './local-arrays.js';
import { getMember } from './members.js';
import type { Refusal } from './mode.js';
import { currentPosition, makeHolder, noteUse } from './references/holders.js';
import { keepOldValue } from './references/old-values.js';
import { collectionOf, describeValue, isNullish, lengthOf, UNDEFINED } from './values.js';
import type { Cell, Collection, CollectionEdits, Definite, LocalObject, Place, Value } from './values.js';

const CHANGES = new Set<Operation>(['beforeWrite', 'adopt', 'grow', 'drop', 'resizeRange', 'add', 'remove', 'clear']);

const STORED = {
  problem:
    'This array was assigned to a list, which has changed since. JavaScript would share it, where the device has a copy.',
  remedy: 'Read the list from the state instead.',
};

const MOVED = {
  problem:
    'This reference may be from before its list or map was sorted, cleared or cut, and the device cannot follow it there.',
  remedy: 'Read the element again afterwards, or keep a copy, as in { ...p }.',
};

const REPLACED = {
  problem:
    'This may be a list, a map or a set, or part of one, from before its field was assigned. The device does not keep the old one.',
  remedy: 'Read it from the state again, or keep a copy, as in [...items] or { ...p }.',
};

/** A draft of a state with its collections, given one that has their headers. */
export function withCollections(
  context: Context,
  draft: LocalObject,
  declared: StructShape,
  backingOf: (name: string) => LocalObject,
): LocalObject {
  const fields = new Map(draft.fields);
  for (const [name, shape] of Object.entries(declared.fields)) {
    if (!isCollection(shape)) continue;
    const { frozen } = draft;
    const backing = backingOf(name);
    const cell = frozen
      ? cellOf(context, collectionValue(context, collectionOn(context, shape, backing), { frozen }))
      : fieldCell(context, openCollection(context, shape, backing));
    fields.set(name, cell);
  }
  return { ...draft, fields, shape: declared };
}

/**
 * An assignment replaces a collection's entries in place, where JavaScript would leave the old ones to whatever still
 * refers to them. So each read of the field is a reference, which has the whole entry as its target and cannot be moved.
 */
function fieldCell(context: Context, collection: Collection): Cell {
  function read(): Value {
    const holder = makeHolder(context, context.ir.tick(), () => undefined);
    holder.targets.push(collection.entry);
    return collectionValue(context, collection, { noteUse: () => noteUse(context, holder) });
  }
  return { writes: 0, onlyValue: undefined, read, readTargets: read, write: collection.edits!.replace, redirect() {} };
}

function noteOverwrite(context: Context, target: Place, refusal: Refusal): void {
  const position = currentPosition(context);
  context.note({ is: 'assign', target, position, at: context.ir.tick(), moved: new Set(), refusal });
}

/** A collection that can change. With `entry`, references treat it as the collection that has that. */
function openCollection(context: Context, shape: CollectionShape, backing: LocalObject, entry?: Place): Collection {
  const backed = collectionOn(context, shape, backing);
  const holdsTargets = shape.kind !== 'set' && !isAtom(shape.of);
  const valueAt = (position: Scalar): Place => partOfEntry(collection, position, 'value');
  const edits: CollectionEdits = {
    listeners: [],
    write(position, value) {
      if (holdsTargets && !entry) keepOldValue(context, valueAt(position));
      storeValue(context, valueAt(position), value, 'assignment');
    },
    vacate: (position, relocate) => void (holdsTargets && keepOldValue(context, valueAt(position), relocate)),
    forgetReferences: () => void (holdsTargets && noteOverwrite(context, valueAt(ZERO.number), MOVED)),
    replace: (value) => void eachPresent(context, value, (source) => (replace(context, collection, source), UNDEFINED)),
  };
  const collection: Collection = {
    shape,
    entry: entry ?? backed.entry,
    edits,
    call(operation, ...args) {
      if (CHANGES.has(operation)) for (const listener of edits.listeners) listener();
      return backed.call(operation, ...args);
    },
  };
  return collection;
}

/** Builds the new entries apart, since the source may refer to the old ones. */
function replace(context: Context, collection: Collection, source: Definite): void {
  if (collectionOf(source) === collection) return (source as LocalObject).noteUse?.();
  const { shape, entry, call } = collection;
  const backing = call('another') as LocalObject;
  const fresh = openCollection(context, shape, backing, entry);
  if (shape.kind === 'list') fillList(context, fresh, requireTemporary(context, source), collection);
  else fillKeyed(context, fresh, source);
  call('adopt', backing);
  noteOverwrite(context, entry, REPLACED);
  if (shape.kind === 'list') refuseSharedUse(context, source as LocalObject, collection);
}

function requireTemporary(context: Context, source: Definite): LocalObject {
  const origin = 'origin' in source ? source.origin : undefined;
  if (origin && !(source.is === 'object' && source.memory)) moveToMemory(origin, 'indexing');
  const isOwn = source.is === 'object' && !source.untraceable && !source.collection?.edits;
  if (isOwn && source.memory && !context.ir.loopBetween(source.createdAt)) return source;
  if (!lengthOf(source)) context.error(`A list cannot be assigned ${describeValue(source)}.`, 'Assign an array.');
  return context.error(
    `Assigning ${describeValue(source)} to a list copies it on the device, where JavaScript would share it.`,
    'Assign a new array, as in [...items].',
  );
}

function fillList(context: Context, list: Collection, source: LocalObject, replaced: Collection): void {
  const values = iterationOf(context, source);
  const length = values.length();
  checkSize(context, list.shape, length);
  if (length.is === 'constant' && length.value === 0) return;
  list.call('grow', length, constant(false));
  eachIndex(context, { ...values, length: () => length, resizable: false }, (index) => {
    context.countStep();
    // Elements that only move within their list are no more shared than they were.
    storeValue(
      context,
      partOfEntry(list, index, 'value'),
      values.at(index),
      source.selectedFrom === replaced ? 'output' : 'assignment',
    );
  });
}

function fillKeyed(context: Context, collection: Collection, source: Definite): void {
  const { kind } = collection.shape;
  const made = source.is === 'object' ? source.newCollection : undefined;
  if (made?.kind !== kind) {
    context.error(
      `Assigning ${describeValue(source)} to a ${kind} copies it on the device, where JavaScript would share it.`,
      `Assign a new one, as in new ${kind === 'map' ? 'Map' : 'Set'}(entries).`,
    );
  }
  made.isAssigned = true;
  if (isNullish(made.source)) return;
  const values = iterationOf(context, made.source, 'This makes a collection of');
  eachIndex(context, values, (index) => {
    context.countStep();
    const item = values.at(index);
    const [key, value] = kind === 'set' ? [item, item] : [0, 1].map((i) => getMember(context, item, constant(i)));
    putEntry(context, collection, key, value);
  });
}

/** The array that a list was assigned can still be read, until the list changes. It cannot be changed or stored again. */
function refuseSharedUse(context: Context, source: LocalObject, { entry, edits }: Collection): void {
  const [{ ir }, memory] = [context, source.memory!];
  const [{ length }, assignedAt] = [memory, ir.tick()];
  let [readAt, isStale] = [-1, false];
  const refuse = (): never => context.error(STORED.problem, STORED.remedy);
  freezeAsCopied(context, source);
  context.note({ is: 'store', source, target: entry, outlivesLane: false, refuseForList: context.deferredError() });
  Object.assign(memory, { length: () => (isStale ? refuse() : ((readAt = ir.tick()), length())) });
  edits!.listeners.push(() => {
    isStale = true;
    if (ir.loopBetween(assignedAt, readAt)) refuse();
  });
}
