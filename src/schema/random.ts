import { createHash } from 'node:crypto';
import { encode } from './codec.js';
import type { Shape } from './shape.js';
import { wordsOf } from './text.js';

// The random numbers of a turn. `uniform` runs on the device as well as on the host.

/** The SplitMix64 finaliser: a bijection on 64 bits in which every input bit affects every output bit. */
function scramble(value: bigint): bigint {
  const first = BigInt.asUintN(64, (value ^ (value >> 30n)) * 0xbf58476d1ce4e5b9n);
  const second = BigInt.asUintN(64, (first ^ (first >> 27n)) * 0x94d049bb133111ebn);
  return second ^ (second >> 31n);
}

/** On the device a packed key is a string whose words are the packed ones. The host gives those words. */
type StreamKey = number | bigint | string | Uint32Array;

export const streamKeyOf = (shape: Shape, key: unknown): StreamKey =>
  shape.kind === 'key' ? new Uint32Array(encode(shape, key, 'The key').buffer) : (key as StreamKey);

function streamOf(typeSeed: bigint, key: StreamKey): bigint {
  if (typeof key === 'number' || typeof key === 'bigint') return scramble(typeSeed ^ BigInt.asUintN(64, BigInt(key)));
  let stream = typeSeed;
  for (const word of typeof key === 'string' ? wordsOf(key) : key) {
    // Only the device has words of padding, so they must not affect the result.
    if (word !== 0) stream = scramble(stream ^ BigInt(word));
  }
  return stream;
}

/** Draw number `draws` of one actor, in [0, 1). It keeps no state, so order and placement cannot affect it. */
export function uniform(typeSeed: bigint, key: StreamKey, draws: bigint): number {
  const stream = streamOf(typeSeed, key);
  return Number(scramble(BigInt.asUintN(64, stream + (draws + 1n) * 0x9e3779b97f4a7c15n)) >> 11n) * 2 ** -53;
}

export const typeSeedOf = (siloSeed: number, typeName: string): bigint =>
  createHash('sha256').update(`${siloSeed}:${typeName}`).digest().readBigUInt64LE();
