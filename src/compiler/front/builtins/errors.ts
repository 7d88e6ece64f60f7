import { eachForm, makeObject } from '../cell.js';
import type { Builtin } from '../context.js';
import { concatenate } from '../operators.js';
import { isUndefined, typeOf, UNDEFINED } from '../values.js';

export const ERRORS = [Error, RangeError, TypeError, SyntaxError, ReferenceError, EvalError, URIError];

/** Builds an error as a local object, whose one field is its message. */
const makeError =
  (errorName: string): Builtin =>
  (context, [given = UNDEFINED]) => {
    const message = eachForm(context, given, (form) =>
      typeOf(form) === 'string' ? form : concatenate(context, isUndefined(form) ? [] : [form]),
    );
    return { ...makeObject(context, isUndefined(given) ? [] : [['message', message]]), errorName };
  };

export const errorBuiltins = (): [unknown, Builtin][] => ERRORS.map((type) => [type, makeError(type.name)]);
