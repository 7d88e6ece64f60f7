import { MAX_TEXT_BYTES, wordsOf } from '../../../schema/text.js';
import { makeArray } from '../cell.js';
import { eachPresent } from '../choice.js';
import type { Context } from '../context.js';
import { wordsWithin } from '../text.js';
import { describeValue, typeOf, UNDEFINED, type Builtin, type Host, type Text } from '../values.js';

const words: Builtin = (context: Context, [value = UNDEFINED]) =>
  eachPresent(context, value, (form) => {
    const list = typeOf(form) === 'string' ? wordsWithin(form as Text | Host, MAX_TEXT_BYTES) : undefined;
    if (!list) context.error(`This needs text, but gets ${describeValue(form)}.`, 'Pass a value of a text type.');
    return makeArray(context, list);
  });

export const textBuiltins = (): [unknown, Builtin][] => [[wordsOf, words]];
