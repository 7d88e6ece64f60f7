import { crc32 } from 'node:zlib';
import { damaged } from '../errors.js';
import { decodeKey } from '../keys.js';

/** The CRC-32 of a key and then its value. An empty value is left out, since Node's `crc32` may give 0 for one. */
export const checksumOf = (key: Uint8Array, value: Uint8Array): number =>
  value.length > 0 ? crc32(value, crc32(key)) : crc32(key);

export function requireIntact(key: Uint8Array, value: Uint8Array, checksum: number | undefined): void {
  if (checksum !== checksumOf(key, value))
    throw damaged(`the value of ${JSON.stringify(decodeKey(key))} does not match its checksum`);
}
