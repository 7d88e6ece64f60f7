import { GpuActorsError } from '../../base/errors.js';

/**
 * Rewords a silo's error for a lack of memory, whose remedy may be a limit that the service has set in the tenant's place.
 * Such a silo has no host memory and no storage. `isQuota` says that its `limits.deviceBytes` is the quota, and not lower.
 */
export function withTenantsRemedy(error: GpuActorsError, isQuota: boolean): GpuActorsError {
  const { code, reason, cause } = error;
  if (code !== 'OUT_OF_MEMORY') return error;
  const message = error.message
    .replace(' With storage, check that the disk has room.', '')
    .replace('The host cannot take the rest either: remove', 'Remove')
    .replace(/(limits\.deviceBytes and )?limits\.hostBytes/g, 'limits.deviceBytes')
    .replaceAll('limits.deviceBytes', (own) => (isQuota ? "the quota's memoryBytes" : own));
  const reworded = cause instanceof GpuActorsError && { cause: withTenantsRemedy(cause, isQuota) };
  return new GpuActorsError(code, message, { reason, ...reworded });
}
