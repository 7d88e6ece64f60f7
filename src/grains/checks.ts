import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { requireOptions, type Rule } from '../base/options.js';
import { Grain } from './grain.js';
import type { GrainClass, Schedule } from './types.js';

export * from '../base/options.js';

/** Together, with a grain's subscription to a stream as the worst case, these fit in a store's key. */
export const MAX_NAME_BYTES = 200;
export const MAX_GRAIN_KEY_BYTES = 800;

/** Half of a surrogate pair has no UTF-8, so two such names could share a record. */
export function requireName(value: unknown, what: string, maxBytes = MAX_NAME_BYTES, mayBeEmpty = false): string {
  if (typeof value !== 'string' || (value === '' && !mayBeEmpty) || /\p{Surrogate}/u.test(value))
    throw invalidArgument(`${what} is ${describe(value)}. Pass a string of well-formed text.`);
  if (value.length > maxBytes || Buffer.byteLength(value) > maxBytes)
    throw new GpuActorsError('LIMIT_EXCEEDED', `${what} is over ${maxBytes} bytes of UTF-8. Use a shorter one.`);
  return value;
}

export function requireGrainClass(type: unknown): GrainClass {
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

/** A store's own errors say what became of the write. Of any other, nothing is known. */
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
