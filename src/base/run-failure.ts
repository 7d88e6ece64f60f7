// The errors for code that fails as it runs. Every device, and `testTurn`, words them through these functions.

import { inspect } from 'node:util';
import { GpuActorsError, type ErrorCode } from './errors.js';

/** A check that failed. */
export interface Problem {
  readonly code: ErrorCode;
  /** What is wrong, as a clause with the offending value and its bound. */
  readonly text: string;
  readonly remedy: string;
  /** Where, if it can say that better than the source does, as in "state.recent[8]". */
  readonly at?: string;
}

/** What a `throw` threw. */
export interface Thrown {
  readonly reason: string;
  /** The name of its class, unless that is `Error` itself. */
  readonly errorName?: string;
  /** The error, if it is of the user's own class and can be had in this process. */
  readonly cause?: unknown;
}

/** A failure before it is known whose it is. */
export interface FailureText extends Partial<Thrown> {
  readonly code: ErrorCode;
  readonly message: string;
  /** The lines of its stack after the message, if it happened in V8. */
  readonly frames?: string;
}

/** Whose a failure is, and where it happened. What is not known is left out. */
export interface Whereabouts {
  /** The message, as in "Account.deposit", if the failure's text does not start with it. */
  readonly call?: string;
  /** The actor or the lane, as in "key 7" or "index 3". */
  readonly subject?: string;
  /** As in "/app/account.ts:12:5". */
  readonly place?: string;
}

/** `owner` is the code's name, as in "Account.deposit", and `at` its source that failed, in backticks. */
export const failedCheck = (owner: string, at: string, problem: Problem): FailureText => ({
  code: problem.code,
  message: `${owner} failed at ${problem.at ?? at}: ${problem.text}. ${problem.remedy}`,
});

export const threw = (owner: string, thrown: Thrown): FailureText => ({
  ...thrown,
  code: 'HANDLER_THREW',
  message: `${owner} threw${thrown.errorName ? ` ${thrown.errorName}` : ''}: ${thrown.reason}`,
});

export const overBudget = (owner: string, steps: number): FailureText => ({
  code: 'STEP_BUDGET_EXCEEDED',
  message:
    `${owner} ran more than its budget of ${steps} loop iterations. ` +
    'End the loop sooner, or raise `stepBudget` in the options of implement().',
});

const WHOLE = { depth: null, breakLength: Infinity, compact: true };

export const keySubject = (key: unknown): string => `key ${inspect(key, WHOLE)}`;

/** The error for a check of a value at a path, as in `testTurn`. Its stack has the file and line. */
export const failedAt = (path: string, { code, at = path, text, remedy }: Problem): GpuActorsError =>
  new GpuActorsError(code, `${at}: ${text}. ${remedy}`);

export function runFailure(failure: FailureText, { call, subject, place }: Whereabouts): GpuActorsError {
  const { code, message, reason, errorName, cause, frames } = failure;
  const details = [call && `in ${call}`, subject, place].filter(Boolean).join(', ');
  const options = { reason, errorName, ...(cause !== undefined && { cause }) };
  const error = new GpuActorsError(code, details ? `${message} (${details})` : message, options);
  if (frames) error.stack = `${error.name}: ${error.message}${frames}`;
  return error;
}
