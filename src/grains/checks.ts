// Checks of what users pass to grains, and the errors that several parts share.

import { CALL_RULES, expiryError } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { FLAG, OBJECT, requireOptions, type Rule } from '../base/options.js';
import { actorShapeOf, isActorType } from '../schema/actor.js';
import { Grain, type GrainCallOptions, type GrainClass, type Schedule } from './types.js';

/** These limits keep every store key short enough. The longest is that of a grain's subscription to a stream. */
export const MAX_NAME_BYTES = 200;
export const MAX_GRAIN_KEY_BYTES = 800;

/** Checks a name that goes into a store key. A lone surrogate has no UTF-8, so two such names could share a record. */
export function requireName(value: unknown, what: string, maxBytes = MAX_NAME_BYTES, mayBeEmpty = false): string {
  if (typeof value !== 'string' || (value === '' && !mayBeEmpty) || /\p{Surrogate}/u.test(value))
    throw invalidArgument(`${what} is ${describe(value)}. Pass a string of well-formed text.`);
  if (value.length > maxBytes || Buffer.byteLength(value) > maxBytes)
    throw new GpuActorsError('LIMIT_EXCEEDED', `${what} is over ${maxBytes} bytes of UTF-8. Use a shorter one.`);
  return value;
}

export function requireKey(key: unknown, typeId: string): string {
  if (typeof key === 'string') return requireName(key, `The key of a ${typeId}`, MAX_GRAIN_KEY_BYTES, true);
  throw invalidArgument(`The key of a ${typeId} is ${describe(key)}. Pass a string or a finite number.`);
}

export const TRANSACTION_RULES = { ...CALL_RULES, request: OBJECT };
const GRAIN_CALL_RULES = { ...TRANSACTION_RULES, detached: FLAG };

/** Checks the options of a call or a transaction, and throws if its signal has fired already. */
export function requireCallOptions(given: unknown, label: string, rules: object = GRAIN_CALL_RULES): GrainCallOptions {
  const options = requireOptions<GrainCallOptions>(given, label, rules as typeof GRAIN_CALL_RULES);
  if (options.signal?.aborted) throw expiryError(label, { aborted: options.signal.reason }, false);
  return options;
}

export function requireGrainClass(type: unknown): GrainClass {
  if (isActorType(type))
    throw invalidArgument(
      `${actorShapeOf(type).name} is a type of actor, and not a grain class. Call it through the silo: actors take no part in a transaction.`,
    );
  if (typeof type !== 'function' || !(type.prototype instanceof Grain))
    throw invalidArgument(`${describe(type)} is not a grain class. Pass a class that extends Grain.`);
  if (typeof (type as GrainClass).id !== 'string' || (type as GrainClass).id === '')
    throw new GpuActorsError(
      'INVALID_SCHEMA',
      `The grain class ${type.name} has no id. Add: static readonly id = '${type.name}'.`,
    );
  return type as GrainClass;
}

const atLeast = (least: number): Rule => [
  (value) => Number.isFinite(value) && Number(value) >= least,
  `a finite number of milliseconds, from ${least}`,
];

export function requireSchedule(schedule: unknown, what: string): { delayMs: number; periodMs: number | undefined } {
  const rules = { delayMs: atLeast(0), periodMs: atLeast(1) };
  const { periodMs, delayMs = periodMs } = requireOptions<Schedule>(schedule, what, rules);
  if (delayMs === undefined) throw invalidArgument(`${what} has no schedule. Pass delayMs, periodMs or both.`);
  return { delayMs, periodMs };
}

/** The error for a failed commit. A store's own errors say what became of the write, and any other leaves it unknown. */
export const commitError = (what: string, cause: unknown): GpuActorsError =>
  cause instanceof GpuActorsError
    ? cause
    : new GpuActorsError(
        'OUTCOME_UNKNOWN',
        `The store failed during ${what}, which may have taken effect. Check before you repeat it.`,
        { cause },
      );

export const notTransactional = (what: string): Error =>
  invalidArgument(`${what} could not be rolled back, so a transaction cannot use it. Use it once that has committed.`);
