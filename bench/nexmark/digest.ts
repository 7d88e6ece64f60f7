import { countOf, rowOf, type Results } from '../../examples/nexmark/results.js';

const number = new Float64Array(1);
const words = new Int32Array(number.buffer);

function mix(hash: number, word: number): number {
  hash = Math.imul(hash ^ word, 0x85ebca6b);
  return Math.imul(hash ^ (hash >>> 15), 0xc2b2ae35) ^ (hash >>> 13);
}

/** The order of an object's fields does not count. That of an array's elements does, since their indices are their names. */
function hashOf(value: unknown): number {
  let hash = 1;
  if (typeof value === 'number') {
    number[0] = value;
    return mix(mix(hash, words[0]), words[1]);
  }
  if (typeof value === 'string') {
    for (let at = 0; at < value.length; at++) hash = mix(hash, value.charCodeAt(at));
    return hash;
  }
  for (const name in value as object) hash = (hash + mix(mix(2, hashOf(name)), hashOf((value as never)[name]))) | 0;
  return mix(3, hash);
}

/** Sums up every field of every row, in a way that depends neither on their order nor on whether they came as columns. */
export class Digest {
  rows = 0;
  hash = 0;

  readonly add = (results: Results): void => {
    const count = countOf(results);
    for (let row = 0; row < count; row++) this.hash = (this.hash + hashOf(rowOf(results, row))) | 0;
    this.rows += count;
  };
}
