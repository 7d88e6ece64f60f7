// The lists, maps and sets of a handler that is called as a function. They are Node's own, and check and copy what is put in them.

import { invalidArgument } from '../base/errors.js';
import { failedAt } from '../base/run-failure.js';
import { maxOf } from './collections.js';
import { badNewLength, outsideArray, overMax } from './problems.js';
import type { CollectionShape, ListShape, Shape } from './shape.js';

/** Checks and copies a key or an element, and gives what the collection keeps of it. `onWrite` hears of changes to its parts. */
type Admit = (shape: Shape, given: unknown, what: string, onWrite?: () => void) => unknown;

/** One change to a collection. The first two are a list's, and a `change` is to a part of what is or was a key's value. */
export type Edit =
  | { readonly kind: 'resize'; readonly start: number; readonly from: number; readonly to: number }
  | { readonly kind: 'store'; readonly index: number; readonly element: unknown }
  | { readonly kind: 'put' | 'change' | 'delete'; readonly key: unknown }
  | { readonly kind: 'clear' };

const editLogs = new WeakMap<object, Edit[]>();

/** Gives a new list, to which a collection adds its changes from now on. */
export function logEdits(place: object): readonly Edit[] {
  const log: Edit[] = [];
  editLogs.set(place, log);
  return log;
}

export function requireRoom(shape: CollectionShape, size: number, what: string): void {
  if (size > maxOf(shape)) throw failedAt(what, overMax(size, shape));
}

/** Makes a checked collection from one that `stored` gave. */
export function collectionPlaceOf(shape: CollectionShape, value: unknown, what: string, admit: Admit): object {
  if (shape.kind === 'list') return listPlaceOf(shape, value as unknown[], what, admit);
  const place = shape.kind === 'map' ? new Map<unknown, unknown>() : new Set<unknown>();
  const inherited = Object.getPrototypeOf(place) as typeof place;
  const note = (edit: Edit): unknown => editLogs.get(place)?.push(edit);
  function put(given: unknown, element?: unknown): object {
    const key = admit((shape as Exclude<CollectionShape, ListShape>).key, given, `A key of ${what}`);
    if (!place.has(key)) requireRoom(shape, place.size + 1, what);
    if (shape.kind === 'set') Set.prototype.add.call(place, key);
    else
      Map.prototype.set.call(
        place,
        key,
        admit(shape.of, element, `${what}[…]`, () => note({ kind: 'change', key })),
      );
    note({ kind: 'put', key });
    return place;
  }
  function remove(key: unknown): boolean {
    if (place.has(key)) note({ kind: 'delete', key });
    return inherited.delete.call(place, key);
  }
  function clear(): void {
    note({ kind: 'clear' });
    inherited.clear.call(place);
  }
  for (const [key, element] of (value as typeof place).entries()) put(key, element);
  // They are not enumerable, so the collection still compares and prints as a plain one.
  return Object.defineProperties(place, {
    [shape.kind === 'map' ? 'set' : 'add']: { value: put },
    delete: { value: remove },
    clear: { value: clear },
  });
}

function listPlaceOf(shape: ListShape, given: unknown[], what: string, admit: Admit): object {
  /** The index last read. An element that is changed is most often still there, which saves a search. */
  let lastRead = 0;
  function admitted(item: unknown): unknown {
    const element = admit(shape.of, item, `${what}[…]`, () => {
      if (!editLogs.has(place)) return;
      const index = elements[lastRead] === element ? lastRead : elements.indexOf(element);
      if (index >= 0) noteStores(index, 1);
    });
    return element;
  }
  const elements = given.map(admitted);

  function noteStores(start: number, count: number): void {
    const log = editLogs.get(place);
    for (let index = start; log && index < start + count; index++)
      log.push({ kind: 'store', index, element: elements[index] });
  }
  function noteResize(start: number, from: number, to: number): void {
    editLogs.get(place)?.push({ kind: 'resize', start, from, to });
    noteStores(start, to);
  }
  function splice(...args: unknown[]): unknown[] {
    const [{ length }, first] = [elements, Math.trunc(args[0] as number) || 0];
    const checked = [...args.slice(0, 2), ...args.slice(2).map(admitted)] as [number, number];
    if (args.length > 2 && length + args.length - 2 > maxOf(shape))
      requireRoom(shape, elements.toSpliced(...checked).length, what);
    const removed = elements.splice(...checked);
    noteResize(
      first < 0 ? Math.max(length + first, 0) : Math.min(first, length),
      removed.length,
      Math.max(args.length - 2, 0),
    );
    return removed;
  }
  function reordered(): unknown[] {
    noteStores(0, elements.length);
    return place;
  }
  // These move elements without copying them, so that a reference to one follows it.
  const methods: Record<string | symbol, unknown> = {
    splice,
    push: (...items: unknown[]) => (splice(elements.length, 0, ...items), elements.length),
    unshift: (...items: unknown[]) => (splice(0, 0, ...items), elements.length),
    pop: () => splice(-1, 1)[0],
    shift: () => (elements.length > 0 && noteResize(0, 1, 0), elements.shift()),
    reverse: () => (elements.reverse(), reordered()),
    sort: (compare?: (a: unknown, b: unknown) => number) => (elements.sort(compare), reordered()),
  };
  const place: unknown[] = new Proxy(elements, {
    get(_, key) {
      if (Object.hasOwn(methods, key)) return methods[key];
      if (typeof key === 'string' && Number(key) >= 0) lastRead = Number(key);
      return Reflect.get(elements, key);
    },
    set(_, key, item) {
      if (key === 'length') splice(checkIndex(item as number, elements.length + 1, badNewLength));
      else if (key === String(elements.length)) splice(elements.length, 0, item);
      else {
        elements[checkIndex(Number(key), elements.length, outsideArray)] = admitted(item);
        noteStores(Number(key), 1);
      }
      return true;
    },
    deleteProperty() {
      throw invalidArgument(`${what} cannot have holes. Use splice() to remove an element.`);
    },
  });
  function checkIndex(index: number, end: number, problemOf: typeof outsideArray): number {
    if (Number.isInteger(index) && index >= 0 && index < end) return index;
    throw failedAt(what, problemOf(index, elements.length, what));
  }
  return place;
}
