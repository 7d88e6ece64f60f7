// A key that is a `uuid`, a `oneOf` or a struct is packed into words that behave as a text's do: equal keys have equal
// words, the order of the words is that of the keys, and no word is 1, which a key table puts in place of 0. So tables,
// sorts and storage need to know only integers and words.

import type { KeyShape, OneOfShape, ScalarShape, Shape, TextShape, UuidShape } from './shape.js';
import { integerBounds, STORAGE } from './storage.js';
import { textWords } from './text.js';
import { UUID_WORDS } from './uuid.js';

/** Set in each word that is not of a text. The 31 bits below it hold the fields, end to end. */
export const KEY_MARK = 2 ** 31;

/** A run of bits that is copied between a unit, where it starts at `shift`, and a word of the key, where it starts at `at`. */
export interface KeyPiece {
  readonly shift: number;
  readonly mask: number;
  readonly word: number;
  readonly at: number;
}

/** Up to 32 bits of a field, as an unsigned number. */
export interface KeyUnit {
  /** The sign bit, if it has one. It is inverted in the key, so that negative numbers come first. */
  readonly flip: number;
  readonly pieces: readonly KeyPiece[];
}

export interface KeyField {
  readonly path: readonly string[];
  readonly shape: ScalarShape | TextShape | OneOfShape | UuidShape;
  readonly unitBits: number;
  /** In the order that they have in the field's memory. */
  readonly units: readonly KeyUnit[];
}

export interface KeyLayout {
  /** In the order declared, which is that of the leaves of the key's type. */
  readonly fields: readonly KeyField[];
  /** For each word, `KEY_MARK` or 0. */
  readonly marks: readonly number[];
}

const layouts = new WeakMap<KeyShape, KeyLayout>();

export function keyLayoutOf(key: KeyShape): KeyLayout {
  if (!layouts.has(key)) layouts.set(key, layOut(key));
  return layouts.get(key)!;
}

function layOut(key: KeyShape): KeyLayout {
  const marks: number[] = [];
  let freeBits = 0;

  function textWord(): KeyUnit {
    freeBits = 0;
    return { flip: 0, pieces: [{ shift: 0, mask: 2 ** 32 - 1, word: marks.push(0) - 1, at: 0 }] };
  }

  function unit(bits: number, isSigned = false): KeyUnit {
    const pieces: KeyPiece[] = [];
    for (let shift = bits; shift > 0;) {
      if (freeBits === 0) marks.push(KEY_MARK);
      const taken = Math.min(shift, (freeBits ||= 31));
      pieces.push({ shift: (shift -= taken), mask: 2 ** taken - 1, word: marks.length - 1, at: (freeBits -= taken) });
    }
    return { flip: isSigned ? 2 ** (bits - 1) : 0, pieces };
  }

  function unitsOf(shape: KeyField['shape']): Pick<KeyField, 'unitBits' | 'units'> {
    if (shape.kind === 'text') return { unitBits: 32, units: Array.from({ length: textWords(shape) }, textWord) };
    if (shape.kind === 'uuid') return { unitBits: 32, units: Array.from({ length: UUID_WORDS }, () => unit(32)) };
    if (shape.kind === 'oneOf') return { unitBits: 8, units: [unit(8)] };
    const { bytes } = STORAGE[shape.storage];
    const unitBits = Math.min(32, 8 * bytes);
    const highest = unit(unitBits, integerBounds(shape.storage)!.min < 0);
    return { unitBits, units: bytes === 8 ? [unit(32), highest] : [highest] };
  }

  const fieldsOf = (shape: Shape, path: string[]): KeyField[] =>
    shape.kind === 'struct'
      ? Object.entries(shape.fields).flatMap(([name, field]) => fieldsOf(field, [...path, name]))
      : [{ path, shape: shape as KeyField['shape'], ...unitsOf(shape as KeyField['shape']) }];
  return { fields: fieldsOf(key.of, []), marks };
}
