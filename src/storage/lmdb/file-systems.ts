import { readFile, realpath, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { GpuActorsError } from '../../base/errors.js';

/** The file systems that machines share, by Linux's numbers for them. On these a folder's lock holds on one machine only. */
const SHARED = new Map([
  [0x6969, 'NFS'],
  [0x517b, 'SMB'],
  [0xff534d42, 'SMB'],
  [0xfe534d42, 'SMB'],
  [0x00c36400, 'CephFS'],
  [0x5346414f, 'AFS'],
  [0x6b414653, 'AFS'],
  [0x73757245, 'Coda'],
  [0x0bd00bd0, 'Lustre'],
  [0x47504653, 'GPFS'],
  [0x19830326, 'BeeGFS'],
]);
/** FUSE has one number for all its file systems, so these are known by their names among the mounts. */
const FUSE = 0x65735546;
const SHARED_FUSE = /^fuse\.(sshfs|glusterfs|ceph(-fuse)?|s3fs|gcsfuse|rclone|juicefs|mfs|davfs|blobfuse2?)$/;

/** Throws if other machines could open the folder in spite of its lock. On Windows the server itself keeps them out. */
export async function requireLocal(folder: string): Promise<void> {
  const name = await sharedFileSystemOf(folder);
  if (!name) return;
  throw new GpuActorsError(
    'STORAGE_ERROR',
    `${folder} is on ${name}, where a lock cannot keep a second machine from writing to it too. ` +
      'Move the folder to a local disk or a block volume, or use a cluster.',
  );
}

async function sharedFileSystemOf(folder: string): Promise<string | undefined> {
  if (process.platform !== 'linux') return undefined;
  const type = (await statfs(folder)).type >>> 0;
  return type === FUSE ? SHARED_FUSE.exec(await mountTypeOf(folder))?.[1] : SHARED.get(type);
}

/** The type of the mount that the folder is on. Of several that hold it, the last one made hides the others. */
async function mountTypeOf(folder: string): Promise<string> {
  const [path, mounts] = await Promise.all([realpath(folder), readFile('/proc/self/mounts', 'utf8')]);
  const unescaped = (text = ''): string =>
    text.replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(parseInt(octal, 8)));
  const holding = mounts
    .split('\n')
    .map((line) => line.split(' '))
    .findLast(([, at]) => at && `${path}/`.startsWith(join(unescaped(at), '/')));
  return holding?.[2] ?? '';
}
