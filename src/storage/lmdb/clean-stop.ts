// Tells whether a data file has the very bytes that a clean stop left, which is quicker than checking its every page.

import { open, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { DATA_FILE } from './folder.js';

const STAMP_FILE = 'stopped';
/** A larger file gets no stamp, since reading it would hold up a stop. */
export const MAX_STAMPED_BYTES = 256 << 20;

/** The data file's size and CRC-32, or nothing if it is too large. */
async function stampOf(folder: string): Promise<string | undefined> {
  await using file = await open(join(folder, DATA_FILE));
  const { size } = await file.stat();
  if (size > MAX_STAMPED_BYTES) return undefined;
  const buffer = Buffer.allocUnsafe(1 << 20);
  let checksum = 0;
  for (let bytes; (bytes = (await file.read(buffer)).bytesRead) > 0;)
    checksum = crc32(buffer.subarray(0, bytes), checksum);
  return `${size} ${checksum}\n`;
}

/** It never rejects, even on a full disk: without a stamp, the next start only checks the whole file. */
export const recordCleanStop = (folder: string): Promise<unknown> =>
  stampOf(folder)
    .then((stamp) => writeFile(join(folder, STAMP_FILE), stamp ?? ''))
    .catch(() => {});

export async function isAsStopped(folder: string): Promise<boolean> {
  const stamp = await readFile(join(folder, STAMP_FILE), 'latin1').catch(() => '');
  return stamp !== '' && stamp === (await stampOf(folder));
}
