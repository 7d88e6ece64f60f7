// The lists, maps and sets that `testTurn` gives a handler. They are Node's own, and check and copy what is put in them.

import { invalidArgument } from '../base/errors.js';
import { failedAt } from '../base/run-failure.js';
import { maxOf } from './collections.js';
import { badNewLength, outsideArray, overMax } from './problems.js';
import type { CollectionShape, ListShape, Shape } from './shape.js';

/** Checks and copies a key or an element, and gives what the collection keeps of it. */
type Admit = (shape: Shape, given: unknown, what: string) => unknown;

export function requireRoom(shape: CollectionShape, size: number, what: string): void {
  if (size > maxOf(shape)) throw failedAt(what, overMax(size, shape));
}

/** Makes a checked collection from one that `stored` gave. */
export function collectionPlaceOf(shape: CollectionShape, value: unknown, what: string, admit: Admit): object {
  if (shape.kind === 'list') return listPlaceOf(shape, value as unknown[], what, admit);
  const place = shape.kind === 'map' ? new Map<unknown, unknown>() : new Set<unknown>();
  function put(given: unknown, element?: unknown): object {
    const key = admit((shape as Exclude<CollectionShape, ListShape>).key, given, `A key of ${what}`);
    if (!place.has(key)) requireRoom(shape, place.size + 1, what);
    if (shape.kind === 'set') return Set.prototype.add.call(place, key);
    return Map.prototype.set.call(place, key, admit(shape.of, element, `${what}[…]`));
  }
  for (const [key, element] of (value as typeof place).entries()) put(key, element);
  // It is not enumerable, so the collection still compares and prints as a plain one.
  return Object.defineProperty(place, shape.kind === 'map' ? 'set' : 'add', { value: put });
}

function listPlaceOf(shape: ListShape, given: unknown[], what: string, admit: Admit): object {
  const admitted = (item: unknown): unknown => admit(shape.of, item, `${what}[…]`);
  const elements = given.map(admitted);
  function splice(...args: unknown[]): unknown[] {
    const checked = [...args.slice(0, 2), ...args.slice(2).map(admitted)] as [number, number];
    if (args.length > 2 && elements.length + args.length - 2 > maxOf(shape))
      requireRoom(shape, elements.toSpliced(...checked).length, what);
    return elements.splice(...checked);
  }
  // These move elements without copying them, so that a reference to one follows it.
  const methods: Record<string | symbol, unknown> = {
    splice,
    push: (...items: unknown[]) => (splice(elements.length, 0, ...items), elements.length),
    unshift: (...items: unknown[]) => (splice(0, 0, ...items), elements.length),
    pop: () => elements.pop(),
    shift: () => elements.shift(),
    reverse: () => (elements.reverse(), place),
    sort: (compare?: (a: unknown, b: unknown) => number) => (elements.sort(compare), place),
  };
  const place: unknown[] = new Proxy(elements, {
    get: (_, key) => (Object.hasOwn(methods, key) ? methods[key] : Reflect.get(elements, key)),
    set(_, key, item) {
      if (key === 'length') elements.length = checkIndex(item as number, elements.length + 1, badNewLength);
      else if (key === String(elements.length)) splice(elements.length, 0, item);
      else elements[checkIndex(Number(key), elements.length, outsideArray)] = admitted(item);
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
