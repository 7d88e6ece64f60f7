// Text that is joined from run-time values. A device never builds it: it keeps the parts, for the host to join if the
// text is thrown or logged.

import { constant } from '../ir/typed.js';
import { cellOf } from './cell.js';
import { eachPresent } from './choice.js';
import type { Context } from './context.js';
import { toConstantCount } from './scalars.js';
import { describeValue, formsOf, fromHost, isNullish, isScalar, native, typeOf, UNDEFINED } from './values.js';
import type { Definite, Host, Template, Value } from './values.js';

const MAX_BUILT_TEXT = 1 << 16;
const MAX_DIGITS = 100;

export const isText = (value: Definite): boolean => value.is === 'template' || typeOf(value) === 'string';

const isKnown = (part: Value): part is Host =>
  part.is === 'constant' || (part.is === 'host' && (isText(part) || isNullish(part)));

/** Joins constants, as for a field's name. */
export function concatenate(context: Context, parts: readonly Value[]): Host {
  const joined = joinText(context, parts);
  return joined.is === 'template' ? joined.refuse() : joined;
}

/** Joins values as a template literal does. */
export function joinText(context: Context, parts: readonly Value[]): Host | Template {
  if (!parts.every(isKnown)) return makeTemplate(context, parts);
  const texts = parts.map((part) => String(part.value));
  if (texts.reduce((length, text) => length + text.length, 0) > MAX_BUILT_TEXT) {
    context.error(`This builds text of over ${MAX_BUILT_TEXT} characters.`, 'Build it outside the function.');
  }
  return { is: 'host', value: texts.join('') };
}

function makeTemplate(context: Context, parts: readonly Value[], digits?: number): Template {
  for (const form of parts.flatMap(formsOf)) {
    if (isScalar(form) || isNullish(form) || isText(form)) continue;
    context.error(
      `Device code cannot build text from ${describeValue(form)}.`,
      'Put in its fields or elements one by one. console.log also takes it whole, as another argument.',
    );
  }
  const reportError = context.deferredError();
  return {
    is: 'template',
    createdAt: context.ir.tick(),
    parts: parts.map((part) => cellOf(context, part)),
    digits,
    mayBeEmpty: !parts.some(
      (part) =>
        isScalar(part) || (part.is === 'host' && part.value !== '') || (part.is === 'template' && !part.mayBeEmpty),
    ),
    refuse: () =>
      reportError(
        'Device code cannot build text at run time, other than to throw it or to log it.',
        'Use fixed text, or work this out on the host and pass it as another argument.',
      ),
  };
}

/** A scalar's `toFixed` or `toString`. Returns undefined for any other member. */
export function scalarMember(context: Context, name: string): Value | undefined {
  if (name !== 'toFixed' && name !== 'toString') return undefined;
  return native(([given = constant(name === 'toFixed' ? 0 : 10)], self = UNDEFINED) =>
    eachPresent(context, self, (value) => {
      const count = toConstantCount(context, given, `The argument of ${name}`);
      if (name === 'toString' && count === 10 && isScalar(value)) return joinText(context, [value]);
      if (name === 'toString' || count > MAX_DIGITS || typeOf(value) !== 'number')
        context.error(
          `Device code has no ${name}(${count}) of ${describeValue(value)}.`,
          'Put the value itself in a template.',
        );
      return value.is === 'constant'
        ? fromHost(Number(value.value).toFixed(count))
        : makeTemplate(context, [value], count);
    }),
  );
}
