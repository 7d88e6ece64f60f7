import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** An empty folder that goes with the test. */
export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'storage-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A folder's files by name, but for LMDB's table of readers. */
export const contentsOf = (folder) =>
  Object.fromEntries(
    readdirSync(folder)
      .filter((name) => name !== 'lock.mdb')
      .map((name) => [name, readFileSync(join(folder, name), 'base64')]),
  );
