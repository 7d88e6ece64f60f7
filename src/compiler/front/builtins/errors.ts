import { eachForm, makeObject } from '../cell.js';
import type { Builtin, Builtins, Context } from '../context.js';
import { isText, joinText } from '../templates.js';
import { isUndefined, UNDEFINED, type Value } from '../values.js';

export const ERRORS = [Error, RangeError, TypeError, SyntaxError, ReferenceError, EvalError, URIError];

/** The fields of an error that is made with this message. */
export function errorFields(context: Context, given: Value = UNDEFINED): [string, Value][] {
  if (isUndefined(given)) return [];
  return [
    [
      'message',
      eachForm(context, given, (form) => (isText(form) ? form : joinText(context, isUndefined(form) ? [] : [form]))),
    ],
  ];
}

/** Builds an error as a local object, whose one field is its message. */
const makeError =
  (errorName: string): Builtin =>
  (context, [message]) => ({ ...makeObject(context, errorFields(context, message)), errorName });

export const errorBuiltins = (): Builtins => ERRORS.map((type) => [type, makeError(type.name)]);

/** An error's constructor often gives it the prototype that it has already. */
const setPrototypeOf: Builtin = (context: Context, [target, prototype]) => {
  const type = target?.is === 'object' && target.errorClass?.type;
  if (type && prototype?.is === 'host' && prototype.value === context.captures.read(type, 'prototype')) return target;
  context.error(
    "Device code cannot change an object's prototype.",
    'Leave this out: an instance has that of its class.',
  );
};

/** What the constructors of errors call. */
export const errorHelpers = (): Builtins => [
  [Error.captureStackTrace, () => UNDEFINED],
  [Object.setPrototypeOf, setPrototypeOf],
];
