import { readdirSync, realpathSync } from 'node:fs';
import files from 'node:fs/promises';
import { expect, test } from 'vitest';
import { openLmdbStore } from '../../src/storage/lmdb/lmdb-store.js';
import { spyOnBuiltin } from '../support/builtins.js';
import { temporaryFolder } from '../support/folder.js';

const mounted = { type: 0, mounts: '' };
const { readFile } = files;
spyOnBuiltin(files, 'statfs').mockImplementation(async () => ({ type: mounted.type }));
spyOnBuiltin(files, 'readFile').mockImplementation((path, ...rest) =>
  path === '/proc/self/mounts' ? mounted.mounts : readFile(path, ...rest),
);

const FUSE = 0x65735546;
function folderOn(type, name) {
  const folder = realpathSync(temporaryFolder());
  const mounts = `/dev/vda / ext4 rw 0 0\nhost:/ ${folder} ${name} rw 0 0\nhost:/ ${folder}x fuse.sshfs rw 0 0\n`;
  Object.assign(mounted, { type, mounts });
  return folder;
}

test.each([
  ['NFS', 0x6969, 'nfs4'],
  ['SMB', 0xff534d42 | 0, 'cifs'],
  ['sshfs', FUSE, 'fuse.sshfs'],
])('a folder on %s is refused, and left empty', async (title, type, name) => {
  const folder = folderOn(type, name);
  const message = expect.stringMatching(`is on ${title}, .*local disk`);
  await expect(openLmdbStore(folder)).rejects.toMatchObject({ code: 'STORAGE_ERROR', message });
  expect(readdirSync(folder)).toEqual([]);
});

test.each([
  [0xef53, 'ext4'],
  [FUSE, 'fuse.fuse-overlayfs'],
])('a folder on a local file system (%i, %s) opens', async (type, name) => {
  const folder = folderOn(type, name);
  await (await openLmdbStore(folder)).close();
  expect(readdirSync(folder)).toContain('data.mdb');
});
