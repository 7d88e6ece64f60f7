import type { GpuActorsError } from '../base/errors.js';
import { keySubject } from '../base/run-failure.js';
import { errorOf, lacksValues, type RunFailure } from '../compiler/failure-error.js';
import type { FailureSite } from '../compiler/front/failure.js';
import { getOrAdd } from '../compiler/maps.js';
import { decoderOf } from '../schema/codec.js';
import { KEPT_FAILURES } from './code/reporter.js';
import type { Method } from './plan.js';
import { reused } from './reuse.js';

/** The error of one turn, whose key is at an offset of some records. */
export function turnError(
  failure: RunFailure,
  { type, label }: Method,
  records: DataView,
  offset: number,
): GpuActorsError {
  const key = reused([type, turnError], () => decoderOf(type.actor.key))(records, offset);
  return errorOf(failure, keySubject(key), label);
}

/**
 * Makes the errors of a bulk call, or of a batch's dead letters. There may be millions, so only the first have an error
 * each, and the rest share one for each place that they failed at. A message that was built to be thrown is kept for longer.
 */
export class TurnErrors {
  #own = 0;
  readonly #shared = new Map<FailureSite, Map<string, GpuActorsError>>();

  #isWorthItsOwn(failure: RunFailure): boolean {
    const isBuilt = failure.words && failure.site.code === 'HANDLER_THREW';
    return this.#own < (isBuilt ? KEPT_FAILURES.throws : KEPT_FAILURES.checks) && !lacksValues(failure);
  }

  of(failure: RunFailure, method: Method, records: DataView, keyOffset: number): GpuActorsError {
    if (this.#isWorthItsOwn(failure) && keyOffset < records.byteLength)
      return (this.#own++, turnError(failure, method, records, keyOffset));
    const { site } = failure;
    const byLabel = getOrAdd(this.#shared, site, () => new Map<string, GpuActorsError>());
    return getOrAdd(byLabel, method.label, () => errorOf({ site }, undefined, method.label));
  }
}
