// A `oneOf` or a `uuid` in registers. It stays as it is stored while it is only copied or compared with its own kind.
// Anything else is done on the text that it spells.

import { layoutOf } from '../../schema/layout.js';
import { defineShape, positionsOf } from '../../schema/shape.js';
import type { OneOfShape, TextShape } from '../../schema/shape.js';
import { utf8Length, wordsOf } from '../../schema/text.js';
import { NIL_UUID, packUuid, UUID_WORDS } from '../../schema/uuid.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { join } from './cell.js';
import type { Context } from './context.js';
import { TRUSTED } from './mode.js';
import { digitOf } from './prelude/text.js';
import { fromHost, type Text, type Value } from './values.js';

export type PlainText = Text & { readonly shape: TextShape };

const textShape = (maxBytes: number): TextShape => defineShape({ kind: 'text', maxBytes });
const UUID_TEXT = textShape(NIL_UUID.length);

/** The words of the value of a type that equals a string, if there is one. Those of a text have no padding. */
export function wordsAs(shape: Text['shape'], string: string): number[] | undefined {
  if (shape.kind === 'text') return utf8Length(string) <= shape.maxBytes ? wordsOf(string) : undefined;
  if (shape.kind === 'oneOf') return positionsOf(shape).has(string) ? [positionsOf(shape).get(string)!] : undefined;
  const words = new Uint32Array(UUID_WORDS);
  return string === string.toLowerCase() && packUuid(string, words) ? [...words] : undefined;
}

/** A `oneOf` as a choice between its names. */
export const namesOf = ({ shape, words }: Text): Value => ({
  is: 'choice',
  selector: words[0],
  options: (shape as OneOfShape).names.map(fromHost),
});

/** Compiles a call of a function from `prelude` that has no loop, and so nothing to check or count. */
export const onWords = (context: Context, fn: (...words: never[]) => unknown, ...words: Scalar[]): Scalar =>
  context.within({ mode: TRUSTED }, () => context.callPrelude(fn, words)) as Scalar;

/** The text that a value spells. */
export function plainText(context: Context, value: Text): PlainText {
  const { shape, words } = value;
  if (shape.kind === 'uuid') return spellUuid(context, words);
  if (shape.kind !== 'oneOf') return value as PlainText;
  const longest = textShape(Math.max(...shape.names.map(utf8Length)));
  const spell = (name: string): Text => {
    const spelt = wordsOf(name);
    return {
      is: 'text',
      shape: longest,
      words: Array.from({ length: layoutOf(longest).bytes / 4 }, (_, i) => constant(spelt[i] ?? 0)),
    };
  };
  return join(context, (arrive) =>
    context.ir.dispatch(words[0], shape.names.length, (position) => arrive(spell(shape.names[position]))),
  ) as PlainText;
}

function spellUuid(context: Context, stored: readonly Scalar[]): PlainText {
  const { ir } = context;
  const words = Array<Scalar>(NIL_UUID.length / 4).fill(ZERO.number);
  let digits = 0;
  [...NIL_UUID].forEach((character, at) => {
    const byte =
      character === '-'
        ? constant(character.charCodeAt(0) + 1)
        : onWords(context, digitOf, stored[digits >> 3], constant(28 - 4 * (digits++ & 7)));
    words[at >> 2] = ir.op('or', [words[at >> 2], ir.op('shl', [byte, constant(24 - 8 * (at & 3))])]);
  });
  return { is: 'text', shape: UUID_TEXT, words: words.map((word) => ir.op('ushr', [word, ZERO.number])) };
}
