// Values that Node prints as it would have printed those of device code.

import { inspect, type InspectOptions } from 'node:util';
import { columnClass, type Storage } from '../schema/storage.js';

/** A `Storage` stands for that typed array. */
export type CollectionKind = 'array' | 'map' | 'set' | Storage;

/** Prints as this text, with no quotes. */
export const printedAs = (text: string): object => ({ [inspect.custom]: () => text });

export function instanceOf(className: string, names: readonly string[], values: readonly unknown[]): object {
  const fields = Object.fromEntries(names.map((name, i) => [name, values[i]]));
  if (className === 'Object') return fields;
  const { prototype } = Object.defineProperty(class {}, 'name', { value: className });
  return Object.setPrototypeOf(fields, prototype) as object;
}

function wholeOf(kind: CollectionKind, elements: readonly unknown[]): object {
  if (kind === 'array') return elements;
  if (kind === 'map') return new Map(elements as [unknown, unknown][]);
  if (kind === 'set') return new Set(elements);
  return Object.assign(new (columnClass(kind))(elements.length), elements);
}

/** A collection of `length` that starts with these elements. If there are more, it prints how many. */
export function collectionOf(kind: CollectionKind, elements: readonly unknown[], length: number): object {
  const shown = elements.length;
  if (shown === length) return wholeOf(kind, elements);
  // Node lays it out with one more element, and the two counts are then put right.
  const longer = wholeOf(kind, [...elements, kind === 'map' ? [{}, {}] : kind === 'set' ? {} : elements[0]]);
  const print = (depth: number, options: InspectOptions): string =>
    inspect(longer, { ...options, depth, maxArrayLength: shown })
      .replace(/^(\w+)\(\d+\)/, `$1(${length})`)
      .replace(/1 more item(?=\s+[\]}]$)/, length - shown > 1 ? `${length - shown} more items` : '$&');
  return { [inspect.custom]: print };
}
