// Which shard a key belongs to. This is part of the stored format, and depends only on the key's value, so that a later
// version of a contract can have a wider type of key.

import { keyRecordOf } from '../../schema/codec.js';
import { keyLayoutOf, type KeyField } from '../../schema/key-layout.js';
import { layoutOf, unitCountOf } from '../../schema/layout.js';
import { nameAt, type KeyShape } from '../../schema/shape.js';
import { integerBounds, STORAGE } from '../../schema/storage.js';
import { UUID_WORDS } from '../../schema/uuid.js';

export const MAX_SHARDS = 256;

/** Gives a hash of the key that starts at an offset. */
export type KeyHasher = (view: DataView, offset: number) => number;

const SALT = 0x51ed270b;

function mix(word: number, hash: number): number {
  const salted = word ^ hash;
  const once = Math.imul(salted ^ (salted >>> 16), 0x7feb352d);
  const twice = Math.imul(once ^ (once >>> 15), 0x846ca68b);
  return twice ^ (twice >>> 16);
}

/** Unpacks the key and hashes each field, since the packed words depend on the fields' widths. */
function packedHasherOf(key: KeyShape): KeyHasher {
  const [{ record, packer }, words] = [keyRecordOf(key), new Uint32Array(unitCountOf(key))];
  const hashers = keyLayoutOf(key).fields.map(({ shape }) => hasherOf(shape));
  const offsets = layoutOf(key.of).leaves.map(({ offset }) => offset);
  return (view, offset) => {
    for (let i = 0; i < words.length; i++) words[i] = view.getUint32(offset + 4 * i, true);
    packer.unpack(words, 0, 1);
    let hash = SALT;
    for (let i = 0; i < hashers.length; i++) hash = mix(hashers[i](record, offsets[i]), Math.imul(hash, 31));
    return hash;
  };
}

export function hasherOf(key: KeyShape | KeyField['shape']): KeyHasher {
  if (key.kind === 'key') return packedHasherOf(key);
  if (key.kind === 'oneOf') {
    const hashes = Int32Array.from({ length: 256 }, (_, position) => hashOfText(nameAt(key, position)));
    return (view, offset) => hashes[view.getUint8(offset)];
  }
  if (key.kind === 'uuid') {
    return (view, offset) => {
      let hash = SALT;
      for (let i = 0; i < UUID_WORDS; i++) hash = mix(view.getInt32(offset + 4 * i, true), hash);
      return hash;
    };
  }
  if (key.kind === 'text') {
    const { bytes } = layoutOf(key);
    return (view, offset) => {
      let hash = SALT;
      for (let at = 0, word; at < bytes && (word = view.getUint32(offset + at, true)) !== 0; at += 4)
        hash = mix(word, hash);
      return hash;
    };
  }
  const { bytes } = STORAGE[key.storage];
  const isSigned = integerBounds(key.storage)!.min < 0;
  if (bytes === 8)
    return (view, offset) => mix(view.getInt32(offset, true), mix(view.getInt32(offset + 4, true), SALT));
  const [ofPositive, ofNegative] = [mix(0, SALT), mix(-1, SALT)];
  const hash = (value: number): number => mix(value, value < 0 ? ofNegative : ofPositive);
  if (bytes === 4) return (view, offset) => hash(isSigned ? view.getInt32(offset, true) : view.getUint32(offset, true));
  if (bytes === 2) return (view, offset) => hash(isSigned ? view.getInt16(offset, true) : view.getUint16(offset, true));
  return (view, offset) => hash(isSigned ? view.getInt8(offset) : view.getUint8(offset));
}

/** For a grain's key, or a stream's name. */
export function hashOfText(text: string): number {
  let hash = SALT;
  for (let i = 0; i < text.length; i++) hash = mix(text.charCodeAt(i), hash);
  return hash;
}

export const shardOf = (hash: number, shards: number): number => ((hash >>> 16) * shards) >>> 16;
