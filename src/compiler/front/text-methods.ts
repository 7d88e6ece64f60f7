// The length and the methods of text. Both sides of a search are well formed, so their bytes match just where their
// UTF-16 units do.

import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { nativeNameOf } from '../source/ordinary.js';
import { eachPresent } from './choice.js';
import type { Context } from './context.js';
import { localArray } from './local-arrays.js';
import { elementPlace, storeScalar } from './places.js';
import { beginsWith, bytesIn, occursBetween, unitsIn } from './prelude/text.js';
import { onWords } from './strings.js';
import { operandWords } from './text.js';
import { TEXT_REMEDY } from './unsupported.js';
import { describeValue, isUndefined, native, typeOf, UNDEFINED } from './values.js';
import type { Definite, Host, Place, Text, Value } from './values.js';

type Words = readonly Scalar[];

const sumOver = (context: Context, words: Words, count: (word: number) => number): Scalar =>
  words.reduce((sum, word) => context.ir.op('add', [sum, onWords(context, count, word)]), ZERO.number);

/** Copies words to local memory, where a loop can index them. */
function inMemory(context: Context, words: Words): Place {
  const array = localArray(context, 'u32', constant(words.length));
  words.forEach((word, i) => storeScalar(context, elementPlace(context, array, constant(i)), word));
  return array;
}

function occurs(context: Context, text: Words, search: Words, onlyAtEnd: boolean): Value {
  const last = context.ir.op('sub', [sumOver(context, text, bytesIn), sumOver(context, search, bytesIn)]);
  const arrays = [text, search].map((words) => inMemory(context, [...words, ZERO.number]));
  return context.callPrelude(occursBetween, [...arrays, onlyAtEnd ? last : ZERO.number, last]);
}

const SEARCHES = {
  startsWith: (context, text, search) =>
    context.ir.all(
      constant(true),
      ...search.map((word, i) => onWords(context, beginsWith, text[i] ?? ZERO.number, word)),
    ),
  endsWith: (context, text, search) => occurs(context, text, search, true),
  includes: (context, text, search) => occurs(context, text, search, false),
} satisfies Record<string, (context: Context, text: Words, search: Words) => Value>;

const isSearch = (name: string): name is keyof typeof SEARCHES => Object.hasOwn(SEARCHES, name);

/** Reads a member of a text or of a constant string. Returns undefined for one that only the host can give. */
export function textMember(context: Context, text: Text | Host, name: string): Value | undefined {
  if (isSearch(name)) return searchMethod(context, name);
  if (text.is === 'host') return undefined;
  if (name === 'length') return sumOver(context, operandWords(context, text), unitsIn);
  context.error(`Text has no .${name} on the device.`, TEXT_REMEDY);
}

function searchMethod(context: Context, name: keyof typeof SEARCHES): Value {
  if (nativeNameOf(''[name]) !== name) {
    context.error(`Text's .${name} is not the built-in one.`, 'Remove the patch of String.prototype.');
  }
  const asText = (value: Definite): Text | Host =>
    typeOf(value) === 'string'
      ? (value as Text | Host)
      : context.error(`.${name} needs text, but gets ${describeValue(value)}.`, 'Use it on text, and pass it text.');

  return native(([wanted = UNDEFINED, position = UNDEFINED], self = UNDEFINED) => {
    if (!isUndefined(position)) context.error(`.${name} takes no position on the device.`, TEXT_REMEDY);
    return eachPresent(context, self, (receiver) =>
      eachPresent(context, wanted, (argument) => {
        const [text, search] = [asText(receiver), asText(argument)];
        if (text.is === 'host' && search.is === 'host') return constant(String(text.value)[name](String(search.value)));
        return SEARCHES[name](context, operandWords(context, text), operandWords(context, search));
      }),
    );
  });
}
