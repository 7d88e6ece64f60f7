import type { GpuActorsError } from '../base/errors.js';
import { runFailure } from '../base/run-failure.js';
import type { FailureSite } from './front/failure.js';
import { readAll, sizeOfAll } from './recorded.js';
import { placeOf } from './source/places.js';

/** A failure that has happened. It has no `words` if it needs none, or there was no room for them. */
export interface RunFailure {
  readonly site: FailureSite;
  readonly words?: Uint32Array;
}

export const lacksValues = ({ site, words }: RunFailure): boolean => !words && sizeOfAll(site.recorded) > 0;

/** `subject` is the actor or the lane that failed, and `label` the message that it was handling. */
export function errorOf(failure: RunFailure, subject: string | undefined, label?: string): GpuActorsError {
  const { site, words } = failure;
  const text = site.describe(readAll(site.recorded, words), !lacksValues(failure));
  const message = lacksValues(failure)
    ? `${text.message} [Too many failed at once to keep each one's values.]`
    : text.message;
  return runFailure(
    { ...text, message },
    { call: label === site.owner ? undefined : label, subject, place: site.source && placeOf(site.source) },
  );
}
