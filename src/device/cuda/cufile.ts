// Reads files into device memory through cuFile.
import { constants, open } from 'node:fs/promises';
import { GpuActorsError } from '../../base/errors.js';
import type { DeviceFile } from '../backend.js';
import type { Out } from '../c-library.js';
import type { Context } from './context.js';
import { CU_FILE, cuFileBindings, NVFS_WORDS, PROPERTIES_BYTES, type CuFileCalls } from './cufile-bindings.js';
import type { Thread } from '../library-thread.js';

const CAUSES: Readonly<Record<number, string>> = {
  1: 'the file system gave an error',
  [CU_FILE.DRIVER_NOT_INITIALIZED]: 'the nvidia-fs module is not loaded',
  [CU_FILE.PLATFORM_NOT_SUPPORTED]: 'it does not support this machine',
  [CU_FILE.IO_NOT_SUPPORTED]: 'it does not support this file system',
  [CU_FILE.DEVICE_NOT_SUPPORTED]: 'it does not support this GPU',
  [CU_FILE.CUDA_DRIVER_ERROR]: "NVIDIA's driver gave an error",
  [CU_FILE.IO_DISABLED]: 'cufile.json rules this file out',
};

/** How long cuFile may take to start, since the device's launches are held meanwhile. */
const MAX_START_MS = 30_000;

interface Library {
  readonly thread: Thread<CuFileCalls>;
  readonly isDirect: boolean;
}

/** cuFile for each context. A failure to start is kept too, since each try pauses the device. */
const libraries = new WeakMap<Context, Promise<Library>>();

/** Registers an open file with cuFile, or rejects with `UNSUPPORTED` and the cause. */
export async function openCuFile(context: Context, descriptor: number): Promise<DeviceFile> {
  // Without that file, cuFile 1.17 spins for ever as it starts.
  if (!context.api.driver.listsKernelModules()) throw unsupported('cuFile needs Linux, with /proc/modules.');
  if (!libraries.has(context)) libraries.set(context, start(context));
  const { thread, isDirect } = await libraries.get(context)!;

  // Only a descriptor that bypasses the page cache is read directly. This path names the same file even if it has moved.
  const file = await open(`/proc/self/fd/${descriptor}`, constants.O_RDONLY | constants.O_DIRECT).catch(
    (cause: NodeJS.ErrnoException) => {
      throw unsupported(`cuFile needs the file opened with O_DIRECT, which failed (${cause.code}).`, cause);
    },
  );
  const handle: Out = [0];
  try {
    const description = { type: CU_FILE.HANDLE_TYPE_OPAQUE_FD, handle: file.fd, fs_ops: 0 } as const;
    check('open the file', (await thread.cuFileHandleRegister(handle, description)).err);
  } catch (error) {
    await file.close();
    throw error;
  }
  return {
    isDirect,
    // The memory is not registered, which pays only if it is read into many times. cuFile has buffers on the GPU for that.
    async read(address, offset, byteLength, position) {
      const count = await thread.cuFileRead(handle[0], address, byteLength, position, offset);
      if (count < 0) check('read the file', -count);
      return count;
    },
    close: () => thread.cuFileHandleDeregister(handle[0]).finally(() => file.close()),
  };
}

/** Starts cuFile on a thread of its own, since a read takes as long as the disk does and must not hold up loads. */
async function start(context: Context): Promise<Library> {
  const { api } = context;
  const thread = api.driver.startThread<CuFileCalls>(cuFileBindings());
  const status = await thread.cuCtxSetCurrent(context.handle).catch((error: Error) => {
    const remedy = "Install NVIDIA's libcufile, or set GPU_ACTORS_CUFILE to its path.";
    throw unsupported(`cuFile could not be loaded (${(error.cause as Error).message}). ${remedy}`, error);
  });
  api.check('select the device', status);
  // It makes driver calls of its own as it starts, some of which may wait for running kernels.
  const { err } = await context.whenIdle(() => openWithinLimit(thread));
  if (err !== CU_FILE.DRIVER_ALREADY_OPEN) check('start', err);

  const words = new Uint32Array(new SharedArrayBuffer(PROPERTIES_BYTES));
  check('start', (await thread.cuFileDriverGetProperties(words)).err);
  const hasModule = words[NVFS_WORDS.major_version] + words[NVFS_WORDS.minor_version] > 0;
  const hasPeerToPeer = (words[NVFS_WORDS.dstatusflags] & (1 << CU_FILE.NVME_P2P_SUPPORTED)) !== 0;
  return { thread, isDirect: hasModule || hasPeerToPeer };
}

function openWithinLimit(thread: Library['thread']): ReturnType<Library['thread']['cuFileDriverOpen']> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      thread.unref();
      reject(unsupported(`cuFile did not start within ${MAX_START_MS / 1000} s: see cufile.log.`));
    }, MAX_START_MS);
    const opening = thread.cuFileDriverOpen().finally(() => clearTimeout(timer));
    opening.then(resolve, reject);
  });
}

function check(action: string, status: number): void {
  if (status === CU_FILE.SUCCESS) return;
  throw unsupported(`cuFile could not ${action}: ${CAUSES[status] ?? 'see cufile.log'} (cuFile error ${status}).`);
}

const unsupported = (message: string, cause?: Error) => new GpuActorsError('UNSUPPORTED', message, cause && { cause });
