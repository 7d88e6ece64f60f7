// The errors for a request that runs past its tenant's time limit.

import { GpuActorsError } from '../../base/errors.js';

export const hungError = (): GpuActorsError =>
  new GpuActorsError(
    'DEVICE_LOST',
    "This call ran past the tenant's time limit and could not be stopped, so the service ended the tenant's process " +
      'and freed all that it held. Open the device again, and make the call shorter.',
  );

/** Rewords a silo's error for an aborted call, when it was the time limit that aborted it. */
export function overrunError(error: GpuActorsError, limitMs: number): GpuActorsError {
  const event = `This call ran past the quota's runTimeMs of ${limitMs}`;
  const remedy = 'put less work in each call, or ask for a larger quota';
  if (error.code === 'ABORTED')
    return new GpuActorsError('TIMEOUT', `${event}, and changed nothing. Next time ${remedy}.`);
  if (error.code !== 'OUTCOME_UNKNOWN') return error;
  return new GpuActorsError(
    'OUTCOME_UNKNOWN',
    `${event}, so any part of it may have taken effect. Read the state, and ${remedy}.`,
    { cause: new GpuActorsError('TIMEOUT', `${event}.`) },
  );
}
