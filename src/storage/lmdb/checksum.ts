import { crc32 } from 'node:zlib';
import { damaged } from '../errors.js';
import { decodeKey } from '../keys.js';

/** It covers the key too, so that a value under another's key is damage. Node gives 0 for an array with no memory. */
export const checksumOf = (key: Uint8Array, value: Uint8Array): number =>
  value.length > 0 ? crc32(value, crc32(key)) : crc32(key);

export function requireIntact(key: Uint8Array, value: Uint8Array, checksum: number | undefined): void {
  if (checksum !== checksumOf(key, value))
    throw damaged(`the value of ${JSON.stringify(decodeKey(key))} does not match its checksum`);
}
