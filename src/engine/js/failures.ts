// What V8 adds to the failures of turns: their stacks, and any that a dry run did not foresee.

import { types } from 'node:util';
import { describe } from '../../base/describe.js';
import { GpuActorsError, type ErrorCode } from '../../base/errors.js';
import { threw } from '../../base/run-failure.js';
import { fixedFailure, type Failure, type FailureSite } from '../../compiler/front/failure.js';
import { parseFunction } from '../../compiler/source/parse.js';
import type { Method } from '../plan.js';

const CHECKS: readonly ErrorCode[] = ['INDEX_OUT_OF_RANGE', 'VALUE_OUT_OF_RANGE', 'UNDEFINED_VALUE', 'LIMIT_EXCEEDED'];
const UNFORESEEN = 'Its compiled form does not fail, so see whether a value that it captures has changed.';

/** Past this many different ones in a kernel, an unforeseen failure has only its code. */
const MAX_UNFORESEEN = 1024;

/** The ways in which a handler can fail in V8 after its dry run has passed. */
export const unforeseenFailuresOf = (label: string): Failure[] =>
  [...CHECKS, 'HANDLER_THREW' as const].map((code) => ({ code, message: `${label} failed in V8. ${UNFORESEEN}` }));

/** The code of that one of them which this is. */
export function codeOf(thrown: unknown): ErrorCode {
  const code = thrown instanceof GpuActorsError ? thrown.code : undefined;
  // That is how a reply or a message that does not fit is refused.
  if (code === 'INVALID_ARGUMENT') return 'VALUE_OUT_OF_RANGE';
  return CHECKS.find((each) => each === code) ?? 'HANDLER_THREW';
}

function framesOf(thrown: unknown): string | undefined {
  if (!types.isNativeError(thrown)) return undefined;
  const { stack = '', message } = thrown;
  const start = stack.indexOf('\n    at ', stack.indexOf(message) + message.length);
  return start < 0 ? undefined : stack.slice(start);
}

/** The sites of one kernel's failures. */
export class KernelFailures {
  readonly #sites: FailureSite[];
  readonly #hasStack = new Set<number>();
  /** The numbers of the unforeseen ones, by their messages. */
  readonly #unforeseen = new Map<string, number>();

  constructor(sites: readonly FailureSite[]) {
    this.#sites = [...sites];
  }

  siteOf(failure: number): FailureSite {
    return this.#sites[failure - 1];
  }

  /** A site is one place in the code, reached by one chain of calls, so the stack of its first failure serves for all. */
  noteStack(failure: number, thrown: unknown): void {
    const site = this.siteOf(failure);
    // V8 has no budget, so whatever it met after that was another failure.
    if (this.#hasStack.has(failure) || site.code === 'STEP_BUDGET_EXCEEDED') return;
    const frames = framesOf(thrown);
    this.#hasStack.add(failure);
    this.#sites[failure - 1] = { ...site, describe: (...args) => ({ ...site.describe(...args), frames }) };
  }

  /** Gives the number to report in place of `failure`, whose site has only the code. */
  addUnforeseen(failure: number, { label, handler }: Method, cause: unknown): number {
    const reason = types.isNativeError(cause) ? cause.message : typeof cause === 'string' ? cause : describe(cause);
    const code = codeOf(cause);
    const text = code === 'HANDLER_THREW' ? threw(label, { reason }) : { code, message: `${label} failed: ${reason}` };
    const message = `${text.message} [${UNFORESEEN}]`;
    if (!this.#unforeseen.has(message) && this.#unforeseen.size < MAX_UNFORESEEN) {
      const source = parseFunction(handler.fn)!;
      const site = fixedFailure({ ...text, message, frames: framesOf(cause) }, { source, node: source.node }, label);
      this.#unforeseen.set(message, this.#sites.push(site));
    }
    return this.#unforeseen.get(message) ?? failure;
  }
}
