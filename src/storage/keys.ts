// Keys as bytes that sort in the keys' own order: see docs/storage-format.md.

import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { MAX_KEY_BYTES, type StoreKey } from './store.js';

const [NUMBER, TEXT] = [1, 2];
const MAX_PARTS = 64;
const LONE_SURROGATE = /\p{Surrogate}/u;

const bytesIn = (part: string | number): number => (typeof part === 'number' ? 9 : Buffer.byteLength(part));

/** Bytes that sort as the key does, and that start with those of its prefixes. */
export function encodeKey(key: StoreKey): Buffer {
  const size = key.reduce((sum: number, part) => sum + bytesIn(part), 0);
  if (size > MAX_KEY_BYTES || key.length > MAX_PARTS) {
    throw new GpuActorsError(
      'LIMIT_EXCEEDED',
      `A stored key may have ${MAX_PARTS} parts and ${MAX_KEY_BYTES} bytes. Use shorter names and keys.`,
    );
  }
  const bytes = Buffer.allocUnsafe(size + 2 * key.length);
  let at = 0;
  for (const part of key) {
    if (typeof part === 'number' ? Number.isNaN(part) : LONE_SURROGATE.test(part))
      throw invalidArgument('A stored key cannot hold NaN or a lone surrogate. Use another.');
    bytes[at++] = typeof part === 'number' ? NUMBER : TEXT;
    if (typeof part === 'number') {
      bytes.writeDoubleBE(part + 0, at);
      flip(bytes, at, part < 0);
      at += 8;
    } else {
      // UTF-8 has no byte 255, so adding one to each leaves zero free to end the text.
      for (const end = at + bytes.write(part, at); at < end; at++) bytes[at]++;
      bytes[at++] = 0;
    }
  }
  return bytes.subarray(0, at);
}

export function decodeKey(encoded: Uint8Array): StoreKey {
  const bytes = Buffer.from(encoded);
  const key: (string | number)[] = [];
  for (let at = 0; at < bytes.length;) {
    if (bytes[at++] === NUMBER && at + 8 <= bytes.length) {
      flip(bytes, at, bytes[at] < 0x80);
      key.push(bytes.readDoubleBE(at));
      at += 8;
    } else {
      const start = at;
      for (; bytes[at]; at++) bytes[at]--;
      key.push(bytes.toString('utf8', start, at++));
    }
  }
  return key;
}

/** Turns a big-endian double into bytes that sort by value, and back. */
function flip(bytes: Buffer, at: number, negative: boolean): void {
  if (negative) for (let i = 0; i < 8; i++) bytes[at + i] ^= 0xff;
  else bytes[at] ^= 0x80;
}

/** The encoded keys of a range lie from `start` up to `end`, which is not among them. */
export function boundsOf(prefix: StoreKey, after?: StoreKey): { start: Buffer; end: Buffer } {
  const extended = (key: StoreKey, byte: number): Buffer => Buffer.concat([encodeKey(key), Uint8Array.of(byte)]);
  const first = prefix.length > 0 ? encodeKey(prefix) : Buffer.of(0);
  const next = after && extended(after, 0);
  return { start: next && next.compare(first) > 0 ? next : first, end: extended(prefix, 0xff) };
}

/** As `encodeKey`, but it refuses the empty key, which is only a prefix. */
export function entryKey(key: StoreKey): Buffer {
  if (key.length === 0) throw invalidArgument('A stored key has no parts. Give it one.');
  return encodeKey(key);
}
