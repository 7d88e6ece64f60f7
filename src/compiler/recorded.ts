// A value that device code has recorded for the host, for a failure or a logged line: what is known of it when
// compiling, and how to read the rest from the words that the device wrote.

import { inspect } from 'node:util';
import { decoderOf } from '../schema/codec.js';
import { unitCountOf } from '../schema/layout.js';
import type { KeyShape, StringShape } from '../schema/shape.js';
import { unpackText } from '../schema/text.js';
import { collectionOf, instanceOf, printedAs, type CollectionKind } from './printable.js';

export type Recorded =
  | { readonly is: 'constant'; readonly value: unknown }
  | { readonly is: 'number' | 'bigint' | 'boolean' }
  | { readonly is: 'text'; readonly shape: StringShape | KeyShape }
  /** The first `START_WORDS` of a longer text. */
  | { readonly is: 'start' }
  /** Its parts as one string. With `digits`, it is one number's `toFixed`. */
  | { readonly is: 'template'; readonly parts: readonly Recorded[]; readonly digits?: number }
  /** A word that says which option follows. */
  | { readonly is: 'choice'; readonly options: readonly Recorded[] }
  | { readonly is: 'object'; readonly className: string; readonly names: string[]; readonly parts: readonly Recorded[] }
  /** The first of `length` elements, each of its own form. */
  | {
      readonly is: 'listed';
      readonly kind: CollectionKind;
      readonly length: number;
      readonly parts: readonly Recorded[];
    }
  /** A word for the length, and then room for the first `most` elements. */
  | { readonly is: 'repeated'; readonly kind: CollectionKind; readonly most: number; readonly element: Recorded };

/** A number is its form and then the bits of its register, so that recording it needs no arithmetic. A bigint is its sign and its bits. */
export const SCALAR_WORDS = 3;
export const NUMBER_FORMS = ['i32', 'u32', 'i64', 'u64', 'f32', 'f64'] as const;
/** Above the form is a constant to add to an integer. */
export const ADDEND_SHIFT = 3;
/** The last of these only shows whether the text goes on. */
export const START_WORDS = 6;

/** Stands for a value that there was no room to record. */
const UNKNOWN = { toString: () => '?', [inspect.custom]: () => '?' };

export function sizeOf(recorded: Recorded): number {
  switch (recorded.is) {
    case 'constant':
      return 0;
    case 'boolean':
      return 1;
    case 'number':
    case 'bigint':
      return SCALAR_WORDS;
    case 'text':
      return unitCountOf(recorded.shape);
    case 'start':
      return START_WORDS;
    case 'choice':
      return 1 + Math.max(...recorded.options.map(sizeOf));
    case 'repeated':
      return 1 + recorded.most * sizeOf(recorded.element);
    default:
      return sizeOfAll(recorded.parts);
  }
}

export const sizeOfAll = (list: readonly Recorded[]): number => list.reduce((sum, each) => sum + sizeOf(each), 0);

/** Reads values that lie one after another. With no `words`, those that are not constants are unknown. */
export function readAll(list: readonly Recorded[], words: Uint32Array | undefined, at = 0): unknown[] {
  return list.map((each) => {
    const value = read(each, words, at);
    at += sizeOf(each);
    return value;
  });
}

function read(recorded: Recorded, words: Uint32Array | undefined, at: number): unknown {
  switch (recorded.is) {
    case 'constant':
      return recorded.value;
    case 'template': {
      const parts = readAll(recorded.parts, words, at);
      return words && recorded.digits !== undefined
        ? (parts[0] as number).toFixed(recorded.digits)
        : parts.map(String).join('');
    }
    case 'object':
      return instanceOf(recorded.className, recorded.names, readAll(recorded.parts, words, at));
    case 'listed':
      return collectionOf(recorded.kind, readAll(recorded.parts, words, at), recorded.length);
  }
  if (!words) return UNKNOWN;
  const view = new DataView(words.buffer, words.byteOffset + 4 * at);
  switch (recorded.is) {
    case 'boolean':
      return words[at] !== 0;
    case 'number': {
      const form = NUMBER_FORMS[words[at] % 2 ** ADDEND_SHIFT];
      if (form === 'u64' && view.getBigInt64(4, true) === -1n) return printedAs('over 2⁶⁴');
      const bare = numberIn(view, form);
      const addend = words[at] >> ADDEND_SHIFT;
      return addend === 0 ? bare : bare + addend;
    }
    case 'bigint':
      return view.getBigUint64(4, true) - (words[at] ? 2n ** 64n : 0n);
    case 'text':
      return decoderOf(recorded.shape)(view, 0);
    case 'start': {
      const start = unpackText(words, at, START_WORDS - 1);
      return words[at + START_WORDS - 1] === 0 ? start : start.replace(/\ufffd?$/, '…');
    }
    case 'choice':
      return read(recorded.options[words[at]], words, at + 1);
    case 'repeated': {
      const elements = Array<Recorded>(Math.min(words[at], recorded.most)).fill(recorded.element);
      return collectionOf(recorded.kind, readAll(elements, words, at + 1), words[at]);
    }
  }
}

function numberIn(view: DataView, form: (typeof NUMBER_FORMS)[number]): number {
  if (form === 'i32') return view.getInt32(4, true);
  if (form === 'u32') return view.getUint32(4, true);
  if (form === 'i64') return Number(view.getBigInt64(4, true));
  if (form === 'u64') return Number(view.getBigUint64(4, true));
  return form === 'f32' ? view.getFloat32(4, true) : view.getFloat64(4, true);
}
