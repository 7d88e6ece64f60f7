// The remedies for a value of the wrong kind, which most often comes of a misspelt name or a misplaced parameter.

import { isScalar, isUndefined, ownKeys, typeOf, type Definite } from './values.js';

const MAX_LISTED = 20;

export const listed = (names: readonly string[]): string =>
  names.slice(0, MAX_LISTED).join(', ') + (names.length > MAX_LISTED ? ', …' : '');

/** For an object that lacks a field, and has these. */
export function spellingRemedy(names: readonly string[]): string {
  if (names.length === 0) return 'The object has no fields at all. Declare this one first.';
  const remedy = `Check the spelling. The fields are: ${listed(names)}.`;
  // A turn has these, and so has the actor that a query sees.
  if (!['key', 'state', 'timers', 'tables'].every((name) => names.includes(name))) return remedy;
  return `${remedy} Write the parameters as in ({ state }${names.includes('send') ? ', { amount }' : ''}).`;
}

/** For a value that is `undefined`. It gives nothing for any other. */
export function undefinedRemedy(value: Definite): string | undefined {
  if (value.is !== 'host' || !isUndefined(value)) return undefined;
  if (value.remedy) return value.remedy;
  return value.cause
    ? 'Check the spelling, and that it is defined before the code is compiled.'
    : 'Look for an argument or a `return` that is left out. A handler has two parameters, and a send returns nothing.';
}

/** For something else where a number, a boolean or a string belongs. */
export function valueRemedy(value: Definite, otherwise: string): string {
  if (typeOf(value) === 'function') return 'Call it, with ().';
  const names = value.is === 'host' ? undefined : ownKeys(value);
  return names?.length ? `Use one of its fields: ${listed(names)}.` : (undefinedRemedy(value) ?? otherwise);
}

/** For a call of something that is no function. */
export function callRemedy(value: Definite): string {
  if (isScalar(value) || typeOf(value) === 'string') return 'It is no function, so leave out the ().';
  const names = ownKeys(value);
  return names?.length ? `Use one of its members: ${listed(names)}.` : (undefinedRemedy(value) ?? 'Call a function.');
}
