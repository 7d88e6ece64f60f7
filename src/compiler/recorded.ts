// A value that device code has recorded for the host, as for a failure's message: what is known of it when compiling,
// and how to read the rest from the words that the device wrote.

import { inspect } from 'node:util';
import { decoderOf } from '../schema/codec.js';
import { unitCountOf } from '../schema/layout.js';
import type { KeyShape, StringShape } from '../schema/shape.js';
import { unpackText } from '../schema/text.js';

export type Recorded =
  | { readonly is: 'constant'; readonly value: unknown }
  | { readonly is: 'number' | 'bigint' }
  | { readonly is: 'text'; readonly shape: StringShape | KeyShape }
  /** The first `START_WORDS` of a longer text. */
  | { readonly is: 'start' };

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
    case 'number':
    case 'bigint':
      return SCALAR_WORDS;
    case 'text':
      return unitCountOf(recorded.shape);
    case 'start':
      return START_WORDS;
  }
}

export const sizeOfAll = (list: readonly Recorded[]): number => list.reduce((sum, each) => sum + sizeOf(each), 0);

/** Reads values that lie one after another. With no `words`, those that are not constants are unknown. */
export function readAll(list: readonly Recorded[], words: Uint32Array | undefined, at = 0): unknown[] {
  return list.map((each) => read(each, words, (at += sizeOf(each)) - sizeOf(each)));
}

function read(recorded: Recorded, words: Uint32Array | undefined, at: number): unknown {
  if (recorded.is === 'constant') return recorded.value;
  if (!words) return UNKNOWN;
  const view = new DataView(words.buffer, words.byteOffset + 4 * at);
  switch (recorded.is) {
    case 'number': {
      const [bare, addend] = [numberIn(view, NUMBER_FORMS[words[at] % 2 ** ADDEND_SHIFT]), words[at] >> ADDEND_SHIFT];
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
  }
}

function numberIn(view: DataView, form: (typeof NUMBER_FORMS)[number]): number {
  if (form === 'i32') return view.getInt32(4, true);
  if (form === 'u32') return view.getUint32(4, true);
  if (form === 'i64') return Number(view.getBigInt64(4, true));
  if (form === 'u64') return Number(view.getBigUint64(4, true));
  return form === 'f32' ? view.getFloat32(4, true) : view.getFloat64(4, true);
}
