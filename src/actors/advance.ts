import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';

/** Moves a manual clock on, and fires the timers that fall due. */
export interface Advance {
  readonly op: 'advance';
  readonly toMs: number;
}

export function checkAdvance(toMs: unknown): Advance {
  if (typeof toMs === 'number' && Math.abs(toMs) <= Number.MAX_SAFE_INTEGER)
    return { op: 'advance', toMs: Math.floor(toMs) };
  throw invalidArgument(
    `advance() got ${describe(toMs)}. Pass the time to reach, as a number of milliseconds up to Number.MAX_SAFE_INTEGER.`,
  );
}

export const realClockError = (): GpuActorsError =>
  new GpuActorsError(
    'UNSUPPORTED',
    "advance() moves a manual clock, and this silo has the real one. Start it with clock: 'manual'.",
  );
