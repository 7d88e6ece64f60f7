// A store's folder: its lock, and the file that says what it holds.

import { closeSync, constants, openSync } from 'node:fs';
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { loadAddOn } from '../../base/add-ons.js';
import { GpuActorsError } from '../../base/errors.js';
import { damaged, incompatible } from '../errors.js';
import { FIRST_FORMAT, FORMAT_VERSION } from '../store.js';
import { requireLocal } from './file-systems.js';

export const DATA_FILE = 'data.mdb';
const FORMAT_FILE = 'format';
const FORMAT_TEXT = `gpu-actors ${FIRST_FORMAT}\n`;
/** The format file's name until the data file is whole, so that a start that was killed can be told from damage. */
const DRAFT_FILE = 'format.new';
/** What a folder may hold and still count as empty. */
const IGNORED = /^(lost\+found|silo\.lock|\.(DS_Store|gitignore|gitkeep|keep))$/;

const [LOCK_EXCLUSIVE, LOCK_NO_WAIT] = [2, 4];
/** libuv's flag for a file that no one else can open on Windows. */
const UNSHARED = 0x1000_0000;

/** Makes the folder if need be, and takes a lock that the system drops when the process ends. */
export async function lockFolder(folder: string, remedy: string): Promise<{ close(): void }> {
  const created = await mkdir(folder, { recursive: true }).catch((cause: NodeJS.ErrnoException) => {
    if (cause.code !== 'EEXIST' && cause.code !== 'ENOTDIR') throw cause;
    const message = `${folder} is a file, or is inside one. Give the path of a folder, which need not exist yet.`;
    throw new GpuActorsError('STORAGE_ERROR', message, { cause });
  });
  for (let path = folder; created && path !== dirname(created); path = dirname(path)) await sync(dirname(path));
  await requireLocal(folder);
  const file = process.platform === 'win32' ? openUnshared(join(folder, 'silo.lock')) : openLocked(folder);
  if (file !== undefined) return { close: () => closeSync(file) };
  throw new GpuActorsError('STORAGE_LOCKED', `A silo is already using ${folder}. ${remedy}`);
}

function openLocked(folder: string): number | undefined {
  const koffi = loadAddOn<typeof import('koffi')>('koffi');
  const flock = koffi.load(null).func('int flock(int, int)');
  const file = openSync(folder, 'r');
  if (flock(file, LOCK_EXCLUSIVE | LOCK_NO_WAIT) === 0) return file;
  const errno = koffi.errno();
  closeSync(file);
  if (errno === koffi.os.errno.EAGAIN) return undefined;
  throw new Error(`its file system refused a lock, with error ${errno}`);
}

function openUnshared(path: string): number | undefined {
  try {
    return openSync(path, constants.O_CREAT | constants.O_RDWR | UNSHARED);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EBUSY') return undefined;
    throw error;
  }
}

const namesIn = async (folder: string): Promise<string[]> =>
  (await readdir(folder)).filter((name) => !IGNORED.test(name));

/** Gives whether a folder holds a store. It throws, and changes nothing, if it holds anything else. */
export async function holdsStore(folder: string): Promise<boolean> {
  const names = await namesIn(folder);
  if (names.length === 0 || (names.includes(DRAFT_FILE) && !names.includes(FORMAT_FILE))) return false;
  const text = names.includes(FORMAT_FILE) ? await readFile(join(folder, FORMAT_FILE), 'latin1') : '';
  const version = Number(/^gpu-actors (\d+)\r?\n$/.exec(text)?.[1]);
  if (!version) {
    throw incompatible(
      `${folder} holds other files, or its file "${FORMAT_FILE}" is damaged. Check the path: a new store needs an empty folder, and a damaged one its backup.`,
    );
  }
  if (version > FORMAT_VERSION) {
    throw incompatible(
      `${folder} has format ${version}, and this release reads up to ${FORMAT_VERSION}. Use a newer release of gpu-actors.`,
    );
  }
  if (!names.includes(DATA_FILE)) throw damaged(`${join(folder, DATA_FILE)} is missing`);
  return true;
}

/** Marks the folder as a store once `createData` has made the data file. */
export async function createStore(folder: string, createData: () => Promise<void>): Promise<void> {
  await using draft = await open(join(folder, DRAFT_FILE), 'w');
  await draft.writeFile(FORMAT_TEXT);
  await draft.sync();
  await sync(folder);
  await rm(join(folder, DATA_FILE), { force: true });
  await createData();
  await sync(join(folder, DATA_FILE));
  await rename(join(folder, DRAFT_FILE), join(folder, FORMAT_FILE));
  await sync(folder);
}

/**
 * Makes a store in an empty folder, once `copyData` has filled the data file. It has no draft, which would open as an empty
 * store: what a killed process leaves here is refused.
 */
export async function createCopy(folder: string, copyData: () => Promise<void>): Promise<void> {
  if ((await namesIn(folder)).length > 0)
    throw incompatible(`${folder} holds other files. Back up to a new or empty folder.`);
  try {
    await copyData();
    await sync(folder);
    await writeFile(join(folder, FORMAT_FILE), FORMAT_TEXT, { flush: true });
    await sync(folder);
  } catch (error) {
    for (const name of [FORMAT_FILE, DATA_FILE, 'lock.mdb']) await rm(join(folder, name), { force: true });
    throw error;
  }
}

async function sync(path: string): Promise<void> {
  // Windows syncs neither a folder nor a file that is open for reading, and journals names by itself.
  if (process.platform === 'win32') return;
  await using file = await open(path, 'r');
  await file.sync();
}
