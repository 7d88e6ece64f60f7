import type { Captures } from '../source/closure.js';

/** The rules under which a function is compiled. A helper takes those of its caller. */
export interface Mode {
  /** Users' code is checked and its loops are counted. The library's own code answers for its indices itself. */
  readonly checked: boolean;
  readonly fast: boolean;
  readonly wraps: boolean;
  /** Whether small local arrays get registers, and the loops that index them are unrolled to that end. */
  readonly unrolls?: boolean;
  /** What to call the code in a failure's message, as in "Sensor.observe". */
  readonly owner: string;
  /** What the code captures, where that has to be the same in several kernels. */
  readonly captures?: Captures;
}

export const TRUSTED: Mode = { checked: false, fast: false, wraps: false, owner: 'The library' };

export const isUsers = (mode: Mode): boolean => mode.checked || mode.wraps;

export interface Refusal {
  readonly problem: string;
  readonly remedy: string;
}
