import { copyFile, mkdtemp, rm, stat, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { invalidArgument } from '../../base/errors.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { checkFile } from '../../storage/lmdb/check-file.js';
import { DATA_FILE, holdsStore, lockFolder } from '../../storage/lmdb/folder.js';
import { LmdbStore } from '../../storage/lmdb/lmdb-store.js';
import type { Store } from '../../storage/store.js';

/** Checks every page and checksum of a folder, and opens it for reading. No silo can open it until it is closed. */
export async function openReadOnly(
  folder: string,
  remedyIfLocked = 'Stop it first, or look at it in its dashboard.',
): Promise<Store> {
  if (!(await stat(folder).catch(() => undefined))?.isDirectory() || !(await holdsStore(folder)))
    throw invalidArgument(`${folder} holds no stored state. Give the folder that a silo had as its storage.`);
  const [data, owned] = [join(folder, DATA_FILE), new Lifecycle()];
  return owned.closeOnError(async () => {
    owned.use(await lockFolder(folder, remedyIfLocked));
    checkFile(data);
    // Even a reader makes LMDB write its lock file, so it sees the data from another folder.
    const view = await mkdtemp(join(tmpdir(), 'gpu-actors-'));
    owned.defer(() => rm(view, { recursive: true, force: true }));
    // Windows lets few users make links.
    await symlink(data, join(view, DATA_FILE)).catch(() => copyFile(data, join(view, DATA_FILE)));
    return new LmdbStore(view, owned, { readOnly: true });
  });
}
