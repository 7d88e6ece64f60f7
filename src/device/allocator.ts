// How to allocate memory, or create a queue, without ever making the event loop wait for a driver.
import type { Backend } from './backend.js';
import { hasCode } from './checks.js';

/** More than one, since an attempt may itself free memory before it fails, as when it replaces buffers in turn. */
const MAX_RECLAIMS = 4;

/** Host memory of this size is pinned or cleared in the background: that takes a millisecond or more. */
export const MIN_BACKGROUND_BYTES = 16 * 2 ** 20;

export const isOutOfMemory = (error: unknown): boolean => hasCode(error, 'OUT_OF_MEMORY');

/**
 * Runs `attempt`, which allocates synchronously, at a moment when the driver is free. If it throws `OUT_OF_MEMORY` while
 * freed memory is still on its way back to the driver, it is run again after that, so it must be safe to repeat.
 * Await the result: it is a promise only if there was something to wait for.
 *
 * @example
 * const memory = await allocateWhenReady(backend, () => backend.allocate(byteLength));
 */
export function allocateWhenReady<T>(
  backend: Pick<Backend, 'whenCallable' | 'reclaim'>,
  attempt: () => T,
  reclaimsLeft = MAX_RECLAIMS,
): T | Promise<T> {
  let waiting = backend.whenCallable?.();
  if (!waiting) {
    try {
      return attempt();
    } catch (error) {
      waiting = reclaimsLeft-- > 0 && isOutOfMemory(error) ? backend.reclaim?.() : undefined;
      if (!waiting) throw error;
    }
  }
  return waiting.then(() => allocateWhenReady(backend, attempt, reclaimsLeft));
}
