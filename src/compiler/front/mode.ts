// The rules under which code is compiled, which differ between users' code and the library's own.

import type { Captures } from '../source/closure.js';
import type { Inputs } from '../source/inputs.js';

/** The rules under which a function is compiled. A helper takes those of its caller. */
export interface Mode {
  /** Whether indices and stores are checked and loops are counted. The library's own code needs neither. */
  readonly checked: boolean;
  /** `fastMath`: f32 data may be computed in f32. */
  readonly fast: boolean;
  /** `unchecked`: 32-bit arithmetic and stores wrap. */
  readonly wraps: boolean;
  /** Whether small local arrays get registers, and the loops that index them are unrolled to that end. */
  readonly unrolls?: boolean;
  /** Whether an array of numbers in memory stands for a typed array, as in a kernel, or a plain one, as in a handler. */
  readonly typedArrays?: boolean;
  readonly isQuery?: boolean;
  /** The code's name in a failure's message, as in "Sensor.observe". */
  readonly owner: string;
  /** The captured values to use, where several kernels must see the same ones. */
  readonly captures?: Captures;
  /** If present, captured numbers and bigints are loaded from memory, and this lists them. */
  readonly inputs?: Inputs;
}

export const TRUSTED: Mode = { checked: false, fast: false, wraps: false, owner: 'The library' };

export const isUsers = (mode: Mode): boolean => mode.checked || mode.wraps;

/** The two sentences of a compile error. */
export interface Refusal {
  readonly problem: string;
  readonly remedy: string;
}
