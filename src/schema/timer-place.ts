import { GpuActorsError } from '../base/errors.js';
import type { ReadonlyTimer, Timer } from './actor-types.js';
import { stored } from './place.js';
import type { Shape } from './shape.js';
import { timerTimeOf } from './timer-time.js';
import { f64 } from './types.js';

/** A timer for a handler that is called as a function. It only keeps its time, and tells `onSet` of each later one. */
export function timerPlaceOf(
  name: string,
  first: number | ReadonlyTimer | undefined,
  onSet?: (atMs: number) => void,
): Timer {
  function checked(atMs: number): number {
    if (Number.isNaN(stored(f64 as Shape, atMs, `The time of timers.${name}`)))
      throw new GpuActorsError('VALUE_OUT_OF_RANGE', `timers.${name} cannot be set to NaN. Pass milliseconds.`);
    return timerTimeOf(atMs);
  }
  let timeMs = first === undefined ? Infinity : checked(typeof first === 'object' ? first?.atMs : first);
  function set(atMs: number): void {
    timeMs = checked(atMs);
    onSet?.(timeMs);
  }
  return {
    get atMs() {
      return timeMs;
    },
    set,
    clear: () => set(Infinity),
  };
}
