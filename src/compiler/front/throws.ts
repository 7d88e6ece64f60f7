// Compiles `throw`.

import { types } from 'node:util';
import { threw, type FailureText } from '../../base/run-failure.js';
import type { Variable } from '../ir/typed.js';
import { sizeOfAll } from '../recorded.js';
import { stubContentsOf } from '../source/portable/stubs.js';
import { failWith } from './attempts.js';
import { ERRORS } from './builtins/errors.js';
import { eachPresent } from './choice.js';
import type { Context } from './context.js';
import { getProperty } from './members.js';
import { classNameOf, recordAll, type Sink } from './record.js';
import { isText } from './templates.js';
import { formsOf, isNullish, isScalar, lengthOf, ownKeys, typeOf, UNDEFINED } from './values.js';
import type { Definite, Value } from './values.js';

/** Enough for the longest text, and as much again. */
const MAX_WORDS = 512;

/** What is known of a thrown error when compiling. */
interface Known {
  readonly owner: string;
  readonly className: string;
  /** Makes the error on the host, from its message and the values of its fields. */
  readonly rebuild?: (message: string, values: unknown[]) => unknown;
}

export function throwValue(context: Context, thrown: Value): void {
  if (!context.mode.checked) context.error('Unchecked code cannot throw.', 'Return early, or turn the checks on.');
  eachPresent(context, thrown, (error) => {
    const hasFields =
      !isScalar(error) && !isNullish(error) && !isText(error) && typeOf(error) === 'object' && !lengthOf(error);
    return eachPresent(context, hasFields ? getProperty(context, error, 'message') : error, (message) => {
      if (!isText(message)) context.error('This throws something with no message.', "Write throw new Error('…').");
      return failThrowing(context, message, hasFields ? error : undefined);
    });
  });
}

function failThrowing(context: Context, message: Definite, error: Definite | undefined): never {
  const { ir, site, mode } = context;
  const words: Variable[] = [];
  const wordAt = (at: number): Variable => (words[at] ??= ir.variable('number'));
  const sink: Sink = { put: (at, word) => ir.set(wordAt(at), word) };
  const name =
    error?.is === 'host' || (error?.is === 'object' && error.errorName)
      ? getProperty(context, error, 'name')
      : UNDEFINED;
  const text = recordAll(context, [message, formsOf(name).every(isText) ? name : UNDEFINED], sink);
  if (sizeOfAll(text) > MAX_WORDS)
    context.error(`The values in this message take over ${4 * MAX_WORDS} bytes.`, 'Put fewer texts in it.');

  const own = error?.is === 'object' ? error.errorClass : undefined;
  const names = own ? ownKeys(error!)! : [];
  const values = names.map((each) => getProperty(context, error!, each));
  const fields = recordAll(context, values, sink, sizeOfAll(text));
  const isWhole = own && !own.hasCause && !sink.isPartial && sizeOfAll([...text, ...fields]) <= MAX_WORDS;
  const recorded = isWhole ? [...text, ...fields] : text;
  const known: Known = {
    owner: mode.owner,
    className: name === UNDEFINED ? '' : classNameOf(context, error!),
    rebuild: isWhole ? rebuilding(own.type, names) : error?.is === 'host' ? itself(error.value) : undefined,
  };
  return failWith(
    context,
    { code: 'HANDLER_THREW', owner: mode.owner, source: site, recorded, describe: describing(known) },
    Array.from({ length: sizeOfAll(recorded) }, (_, at) => ir.get(wordAt(at))),
  );
}

const isBuiltin = (name: unknown): boolean => ERRORS.some((type) => type.name === name);

const describing =
  ({ owner, className, rebuild }: Known) =>
  ([message, name, ...fields]: unknown[], hasValues: boolean): FailureText => {
    const [reason, errorName] = [String(message), isBuiltin(name) ? className || name : name];
    return threw(owner, {
      reason,
      errorName: typeof errorName === 'string' && errorName !== 'Error' ? errorName : undefined,
      cause: hasValues && !isBuiltin(className) ? rebuild?.(reason, fields) : undefined,
    });
  };

/** The constructor has run on the device, so it does not run again here. A class from another process has no instances. */
const rebuilding = (type: object, names: readonly string[]): Known['rebuild'] =>
  stubContentsOf(type)
    ? undefined
    : (message, values) => {
        const field = (value: unknown) => ({ value, writable: true, enumerable: true, configurable: true });
        const error = Reflect.construct(Error, [message], type as ErrorConstructor);
        return Object.defineProperties(error, Object.fromEntries(names.map((name, i) => [name, field(values[i])])));
      };

const itself = (error: unknown): Known['rebuild'] => (types.isNativeError(error) ? () => error : undefined);
