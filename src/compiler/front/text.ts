// Text in registers: converting a string to a text type, and comparing two.

import { describe } from '../../base/describe.js';
import { unitCountOf } from '../../schema/layout.js';
import { doesNotFit } from '../../schema/problems.js';
import { isSameType, typeName, type OneOfShape, type StringShape, type UuidShape } from '../../schema/shape.js';
import { MAX_TEXT_BYTES, utf8Length, wordsOf } from '../../schema/text.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { eachPresent } from './choice.js';
import type { Context } from './context.js';
import { findKey } from './key-search.js';
import { orderOfWords } from './prelude/text.js';
import { compare, wrap } from './scalars.js';
import { onWords, plainText, wordsAs } from './strings.js';
import { valueRemedy } from './remedies.js';
import { describeValue, fromHost, typeOf, type Definite, type Host, type Text, type Value } from './values.js';

export const emptyText = (shape: Text['shape']): Text => ({
  is: 'text',
  shape,
  words: Array<Scalar>(unitCountOf(shape)).fill(ZERO.number),
});

/** The words of a text or of a constant string, which gets no padding. Undefined if the string is over `maxBytes`. */
export function wordsWithin(value: Text | Host, maxBytes: number): readonly Scalar[] | undefined {
  if (value.is === 'text') return value.words;
  const string = value.value as string;
  return utf8Length(string) <= maxBytes ? wordsOf(string).map(constant) : undefined;
}

/** Compares a text with another, or with a constant string. */
export function textEquals(context: Context, text: Text, other: Text | Host): Scalar {
  if (other.is === 'text' && !isSameType(text.shape, other.shape))
    [text, other] = [plainText(context, text), plainText(context, other)];
  const words = other.is === 'text' ? other.words : wordsAs(text.shape, other.value as string)?.map(constant);
  if (!words) return constant(false);
  // Nothing follows a word of padding, so one word past the shorter side decides.
  const length = Math.min(Math.min(text.words.length, words.length) + 1, Math.max(text.words.length, words.length));
  return context.ir.all(
    ...Array.from({ length }, (_, i) => compare(context, 'eq', text.words[i] ?? ZERO.number, words[i] ?? ZERO.number)),
  );
}

/** The words of a text or of a constant string that is ordered or searched. */
export const operandWords = (context: Context, value: Text | Host): readonly Scalar[] =>
  wordsWithin(value.is === 'text' ? plainText(context, value) : value, MAX_TEXT_BYTES) ??
  context.error(
    `The string ${describe((value as Host).value)} is not text that a device can order or search.`,
    `Keep it within ${MAX_TEXT_BYTES} bytes of UTF-8, and leave out any lone surrogate.`,
  );

/** A number that is negative, zero or positive as one text is before, equal to or after another in UTF-16. */
export function textOrder(context: Context, a: Text | Host, b: Text | Host): Scalar {
  if (a.is === 'host' && b.is === 'host') {
    return constant(a.value === b.value ? 0 : String(a.value) < String(b.value) ? -1 : 1);
  }
  const { ir } = context;
  const areUuids = [a, b].every((side) => side.is === 'text' && side.shape.kind === 'uuid');
  const sides = [a, b].map((side) => (areUuids ? (side as Text).words : operandWords(context, side)));
  const deciding = sides.map(() => ir.variable('number'));
  ir.block((end) => {
    for (let i = 0; i <= Math.min(sides[0].length, sides[1].length); i++) {
      const [left, right] = sides.map((words) => words[i] ?? ZERO.number);
      ir.set(deciding[0], left);
      ir.set(deciding[1], right);
      ir.branch(ir.not(compare(context, 'eq', left, right)), () => ir.jump(end));
    }
  });
  const words = deciding.map((word) => ir.get(word));
  return areUuids ? ir.op('sub', words) : onWords(context, orderOfWords, ...words);
}

/** The value as it is after being stored as `shape`, which checks that it fits. */
export function toText(context: Context, value: Value, shape: StringShape): Text {
  return eachPresent(context, value, (form) => {
    const words = fittingWords(context, form, shape);
    const empty = emptyText(shape);
    return { ...empty, words: empty.words.map((zero, i) => words[i] ?? zero) };
  }) as Text;
}

function fittingWords(context: Context, given: Definite, shape: StringShape): readonly Scalar[] {
  if (typeOf(given) !== 'string') {
    context.error(
      `${typeName(shape)} holds a string, but this is ${describeValue(given)}.`,
      valueRemedy(given, 'Give it a string.'),
    );
  }
  if (given.is === 'text' && isSameType(given.shape, shape)) return given.words;
  if (shape.kind !== 'text') return convertedWords(context, given as Text | Host, shape);
  const { maxBytes } = shape;
  const value = given.is === 'text' ? plainText(context, given) : (given as Host);
  const capacity = `${typeName(shape)}, which holds ${maxBytes} bytes of UTF-8`;
  const words = wordsWithin(value, maxBytes);
  if (!words) {
    context.error(
      `The string ${describe((value as Host).value)} can never fit ${capacity}.`,
      'Shorten it or use a longer type, and leave out any lone surrogate.',
    );
  }
  if (context.mode.checked && value.is === 'text' && value.shape.maxBytes > maxBytes) {
    const excess = context.ir.op('shl', [words[maxBytes >> 2], constant(8 * (maxBytes & 3))]);
    const fits = compare(context, 'eq', excess, ZERO.number);
    context.checkValues(fits, doesNotFit, given as Text, fromHost(shape));
  }
  return words;
}

/** The words of a string that is not yet of the type. */
function convertedWords(context: Context, value: Text | Host, shape: OneOfShape | UuidShape): readonly Scalar[] {
  const remedy = shape.kind === 'uuid' ? 'Write it in lower case, with its dashes.' : 'Use one of those names.';
  if (value.is === 'host') {
    const words = wordsAs(shape, value.value as string);
    return (
      words?.map(constant) ?? context.error(`The string ${describe(value.value)} is not ${typeName(shape)}.`, remedy)
    );
  }
  if (shape.kind === 'uuid')
    context.error(`Device code cannot make a uuid from ${typeName(value.shape)}.`, 'Declare that value as uuid too.');
  const position = findKey(context, shape.names, value);
  const isName = compare(context, 'le', ZERO.number, position);
  context.checkValues(isName, doesNotFit, value, fromHost(shape));
  return [wrap(context, position, 8, false)];
}
