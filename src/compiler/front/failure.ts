// The ways in which a kernel can fail at run time. They outlive the translation, so none may capture its context.

import type { ErrorCode } from '../../base/errors.js';
import { failedCheck, type FailureText, type Problem } from '../../base/run-failure.js';
import type { Scalar } from '../ir/typed.js';
import { START_WORDS, type Recorded } from '../recorded.js';
import { excerptOf } from '../source/errors.js';
import type { Site } from '../source/locate.js';
import type { ProblemOf, Shown, Text } from './values.js';

/** A failure that the library's own code raises. */
export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
}

/** One place at which a kernel can fail, with what the host needs to make the error. */
export interface FailureSite {
  readonly code: ErrorCode;
  /** The code that its text names, if it names any. */
  readonly owner?: string;
  /** Absent if none of the user's code was running. */
  readonly source: Site | undefined;
  /** The values that `describe` takes, which are unknown unless it `hasValues`. */
  readonly recorded: readonly Recorded[];
  describe(values: unknown[], hasValues: boolean): FailureText;
}

export const fixedFailure = (text: FailureText, source: Site | undefined, owner?: string): FailureSite => ({
  code: text.code,
  owner,
  source,
  recorded: [],
  describe: () => text,
});

export const always =
  (problem: Problem): ProblemOf =>
  () =>
    problem;

export function checkFailure(owner: string, source: Site, problemOf: ProblemOf, shown: readonly Shown[]): FailureSite {
  const recorded = shown.map(recordedAs);
  const problemWith = (values: unknown[]): Problem => problemOf(...(values as never[]));
  return {
    code: problemWith(recorded.map((each) => (each.is === 'constant' ? each.value : 0))).code,
    owner,
    source,
    recorded,
    describe: (values) => failedCheck(owner, source.name ?? `\`${excerptOf(source)}\``, problemWith(values)),
  };
}

const isLong = (text: Text): boolean => text.shape.kind === 'text' && text.words.length > START_WORDS;

function recordedAs(value: Shown): Recorded {
  if (value.is === 'constant' || value.is === 'host') return { is: 'constant', value: value.value };
  if (value.is === 'temp') return { is: value.kind as 'number' | 'bigint' };
  return isLong(value) ? { is: 'start' } : { is: 'text', shape: value.shape };
}

/** What a check records. Its run-time values are all scalars, or else one text. */
export const operandsToRecord = (shown: readonly Shown[]): { scalars: Scalar[]; words: Scalar[] } => ({
  scalars: shown.filter((value): value is Scalar => value.is === 'temp'),
  words: shown.flatMap((value) =>
    value.is === 'text' ? value.words.slice(0, isLong(value) ? START_WORDS : undefined) : [],
  ),
});
