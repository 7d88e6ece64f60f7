// The compiler turns each of these into one instruction. The bodies serve where the same code runs in Node.

import { shareFunctions } from '../../base/copies.js';

const scratch = new DataView(new ArrayBuffer(8));

/** The sign, the exponent and the top 20 bits of the fraction, as a signed 32-bit integer. */
export function highWord(x: number): number {
  scratch.setFloat64(0, x);
  return scratch.getInt32(0);
}

/** The low 32 bits of the fraction, as an unsigned integer. */
export function lowWord(x: number): number {
  scratch.setFloat64(0, x);
  return scratch.getUint32(4);
}

// The built-in kernels use these, and may be given another copy's device.
shareFunctions({ highWord, lowWord });

/** The double with these two words, each taken modulo 2³². */
export function fromWords(high: number, low: number): number {
  scratch.setInt32(0, high);
  scratch.setInt32(4, low);
  return scratch.getFloat64(0);
}
