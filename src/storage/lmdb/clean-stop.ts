// Tells whether a data file is as a clean stop left it, so that a start need not read all of it to trust it.

import { readFile, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { DATA_FILE } from './folder.js';

const STAMP_FILE = 'stopped';

/** Any write, truncation, copy or restore of the file changes one of these. */
async function stampOf(folder: string): Promise<string> {
  const { ino, size, mtimeNs, ctimeNs } = await stat(join(folder, DATA_FILE), { bigint: true });
  return `${ino} ${size} ${mtimeNs} ${ctimeNs}\n`;
}

/** It never rejects: without a stamp, the next start only checks the whole file. */
export async function recordCleanStop(folder: string): Promise<void> {
  try {
    const { atime, mtimeMs } = await stat(join(folder, DATA_FILE));
    // File times are coarse, so a write that came very soon would otherwise leave them as they are.
    await utimes(join(folder, DATA_FILE), atime, (mtimeMs - 1) / 1000);
    await writeFile(join(folder, STAMP_FILE), await stampOf(folder));
  } catch {
    // The disk may be full, or the file another user's.
  }
}

export const isAsStopped = async (folder: string): Promise<boolean> =>
  (await readFile(join(folder, STAMP_FILE), 'latin1').catch(() => '')) === (await stampOf(folder));
