import { decoderOf, encode } from '../../schema/codec.js';
import { EMPTY_WORD } from '../code/slot.js';
import type { TypePlan } from '../plan.js';

/** Reads packed keys at the given offsets, and gives them as a table stores them, end to end. */
export function storedKeys(type: TypePlan, bytes: ArrayBufferView, offsets: ArrayLike<number>): Uint32Array {
  const { key } = type.actor;
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  const narrow = key.kind === 'scalar' ? NARROW_READERS[key.storage] : undefined;
  const blank = key.kind === 'scalar' ? 0 : EMPTY_WORD;
  const words = type.keyWords;
  const keys = new Uint32Array(offsets.length * words);
  for (let i = 0; i < offsets.length; i++) {
    for (let word = 0; word < words; word++) {
      keys[i * words + word] = narrow ? narrow(view, offsets[i]) : view.getUint32(offsets[i] + 4 * word, true) || blank;
    }
  }
  return keys;
}

/** One key, as a table stores it. */
export const storedKey = (type: TypePlan, key: unknown): Uint32Array =>
  storedKeys(type, encode(type.actor.key, key, 'The key'), [0]);

/** The key that a table stores as the first of these words. */
export function keyStoredAs({ actor: { key }, keyWords }: TypePlan, stored: Uint32Array): unknown {
  const words = stored.slice(0, keyWords).map((word) => (key.kind !== 'scalar' && word === EMPTY_WORD ? 0 : word));
  return decoderOf(key)(new DataView(words.buffer), 0);
}

const NARROW_READERS: Partial<Record<string, (view: DataView, offset: number) => number>> = {
  i8: (view, offset) => view.getInt8(offset),
  u8: (view, offset) => view.getUint8(offset),
  i16: (view, offset) => view.getInt16(offset, true),
  u16: (view, offset) => view.getUint16(offset, true),
};
