import { READ_LENGTH } from './aligner.js';

let seed = 3;
const below = (count: number): number => Math.floor(((seed = (seed * 48_271) % 0x7fff_ffff) / 0x7fff_ffff) * count);

export const randomBases = (length: number): string => Array.from({ length }, () => 'ACGT'[below(4)]).join('');

/** A piece of the reference, in which one base may be wrong, missing or extra. `end` is where it came from. */
export function sampleRead(reference: string): { read: string; end: number } {
  const length = READ_LENGTH - 1;
  const start = below(reference.length - length + 1);
  const [piece, at] = [reference.slice(start, start + length), below(length)];
  return { read: piece.slice(0, at) + randomBases(below(2)) + piece.slice(at + below(2)), end: start + length };
}
