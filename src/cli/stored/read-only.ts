import { copyFile, mkdtemp, rm, stat, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { open, type RootDatabase } from 'lmdb';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { boundsOf, decodeKey, entryKey } from '../../storage/keys.js';
import { checkFile } from '../../storage/lmdb/check-file.js';
import { DATA_FILE, holdsStore, lockFolder } from '../../storage/lmdb/folder.js';
import type { Store } from '../../storage/store.js';

type Database = RootDatabase<Uint8Array, Uint8Array>;

/** Checks every page and checksum of a folder, and lends its entries to `read`. No silo can open it meanwhile. */
export async function readFolder<T>(folder: string, read: (store: Store) => Promise<T>): Promise<T> {
  if (!(await stat(folder).catch(() => undefined))?.isDirectory() || !(await holdsStore(folder)))
    throw invalidArgument(`${folder} holds no stored state. Give the folder that a silo had as its storage.`);
  using _lock = await lockFolder(folder).catch((error: GpuActorsError) => {
    if (error.code !== 'STORAGE_LOCKED') throw error;
    throw new GpuActorsError(error.code, `A silo is using ${folder}. Stop it first, or look at it in its dashboard.`);
  });
  const data = join(folder, DATA_FILE);
  checkFile(data);

  // Even a reader makes LMDB write its lock file, so it sees the data from another folder.
  const path = await mkdtemp(join(tmpdir(), 'gpu-actors-'));
  try {
    // Windows lets few users make links.
    await symlink(data, join(path, DATA_FILE)).catch(() => copyFile(data, join(path, DATA_FILE)));
    const options = {
      noSubdir: false,
      readOnly: true,
      encoding: 'binary',
      keyEncoding: 'binary',
      useVersions: true,
    } as const;
    const database: Database = open({ path, ...options });
    return await read(storeOf(database)).finally(() => database.close());
  } finally {
    await rm(path, { recursive: true, force: true });
  }
}

/** Values are copied to memory of their own, which any typed array can view. */
const storeOf = (database: Database): Store => ({
  async get(key) {
    const value = database.get(entryKey(key));
    return value && new Uint8Array(value);
  },
  async range(prefix, { after, limit } = {}) {
    return Array.from(database.getRange({ ...boundsOf(prefix, after), limit }), ({ key, value }) => ({
      key: decodeKey(key),
      value: new Uint8Array(value),
    }));
  },
  commit: () => Promise.reject(invalidArgument('The folder was opened for reading. Start a silo to change it.')),
  async close() {},
});
