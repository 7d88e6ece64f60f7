import type { Fields } from '../../schema/types.js';
import type { DeviceName } from '../device-types.js';
import type { KernelBody, LaunchSize } from '../kernel-types.js';

/** Source text, or a file of it. `entry` is for a language whose kernel has a name of its own. */
export type NativeCode =
  | string
  | { readonly text: string; readonly file?: never; readonly entry?: string }
  | { readonly file: string | URL; readonly text?: never; readonly entry?: string };

export interface NativeKernelOptions<P extends Fields> {
  /** The kernel's name in the source. In CUDA C it may have a namespace and template arguments. */
  readonly entry: string;
  /** CUDA C, which needs NVRTC. */
  readonly cuda?: NativeCode;
  /** PTX, for a CUDA device that has no NVRTC or is given no CUDA C. */
  readonly ptx?: NativeCode;
  readonly opencl?: NativeCode;
  /** What a device runs if it can take none of the sources. */
  readonly fallback?: KernelBody<P>;
  /** The kernel's name in errors. The default is `entry`. */
  readonly name?: string;
  /** The lanes of a block or a work-group: at most 1,024. The default is 256. */
  readonly groupSize?: LaunchSize;
  /** The arrays that it does not write, which are not copied back. */
  readonly readOnly?: readonly (keyof P)[];
  /** The size of CUDA's `extern __shared__` array. */
  readonly dynamicSharedBytes?: number;
  readonly defines?: Readonly<Record<string, string | number>>;
  readonly includePaths?: readonly (string | URL)[];
  /** The default is 3. */
  readonly optimisation?: 0 | 1 | 2 | 3;
}

export interface ValidateOptions {
  /** The device to compile for, in the languages that it takes. */
  readonly device?: DeviceName;
}
