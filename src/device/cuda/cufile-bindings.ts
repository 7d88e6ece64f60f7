// The part of cuFile, the library of GPUDirect Storage, that reads files. Names are those of `cufile.h`.
import type { Bindings, Handle, Out } from '../c-library.js';
import { findInToolkit } from './toolkit.js';

const FILE_NAME = 'libcufile.so.0';

/** `err` is cuFile's own status, and `cu_err` the driver's. */
export interface CuFileError {
  readonly err: number;
  readonly cu_err: number;
}

export interface CuFileCalls {
  cuFileDriverOpen(): CuFileError;
  cuFileDriverGetProperties(properties: Uint32Array): CuFileError;
  cuFileHandleRegister(file: Out, description: { type: number; handle: number; fs_ops: 0 }): CuFileError;
  cuFileHandleDeregister(file: Handle): void;
  /** Gives the bytes read, or −1 for an error of the file system, or a status negated. */
  cuFileRead(file: Handle, address: number, byteLength: number, position: number, offset: number): number;
}

export const cuFileBindings = (): Bindings => ({
  library: process.env.GPU_ACTORS_CUFILE || (findInToolkit([FILE_NAME]) ?? FILE_NAME),
  structs: {
    CUfileError_t: { err: 'int', cu_err: 'int' },
    // `handle` is a union of a pointer and, in its low half, a file descriptor.
    CUfileDescr_t: { type: 'int', handle: 'uintptr_t', fs_ops: 'uintptr_t' },
  },
  prototypes: {
    cuFileDriverOpen: 'CUfileError_t cuFileDriverOpen()',
    cuFileDriverGetProperties: 'CUfileError_t cuFileDriverGetProperties(void *)',
    cuFileHandleRegister: 'CUfileError_t cuFileHandleRegister(_Out_ uintptr_t *, CUfileDescr_t *)',
    cuFileHandleDeregister: 'void cuFileHandleDeregister(uintptr_t)',
    cuFileRead: 'int64_t cuFileRead(uintptr_t, uintptr_t, size_t, int64_t, int64_t)',
  } satisfies Record<keyof CuFileCalls, string>,
});

export const CU_FILE = {
  SUCCESS: 0,
  DRIVER_NOT_INITIALIZED: 5001,
  PLATFORM_NOT_SUPPORTED: 5007,
  IO_NOT_SUPPORTED: 5008,
  DEVICE_NOT_SUPPORTED: 5009,
  CUDA_DRIVER_ERROR: 5011,
  DRIVER_ALREADY_OPEN: 5026,
  IO_DISABLED: 5034,
  HANDLE_TYPE_OPAQUE_FD: 1,
  /** A bit of `dstatusflags`: NVMe drives reach the GPU without the nvidia-fs module. */
  NVME_P2P_SUPPORTED: 11,
} as const;

/** Room for `CUfileDrvProps_t`, which grows from release to release, and where fields of its `nvfs` are, in words. */
export const PROPERTIES_BYTES = 1024;
export const NVFS_WORDS = { major_version: 0, minor_version: 1, dstatusflags: 6 } as const;
