// Turns a user's CUDA C or PTX into an image that the driver can load.
import { GpuActorsError } from '../../base/errors.js';
import type { NativeSource } from '../backend.js';
import type { Handle } from '../c-library.js';
import { volumeOf } from '../extent.js';
import { sourceError } from '../native/signature.js';
import type { Context } from './context.js';
import { compileCuda } from './cuda-c.js';
import * as CU from './driver.js';
import { loadCode, type Image, type Module } from './module.js';
import { checkPtxEntry } from './ptx-entry.js';

const REFUSALS = [
  CU.ERROR_INVALID_IMAGE,
  CU.ERROR_NO_BINARY_FOR_GPU,
  CU.ERROR_INVALID_PTX,
  CU.ERROR_UNSUPPORTED_PTX_VERSION,
];

/** Compiles the source if it needs that, and checks its signature. */
export async function nativeImage(source: NativeSource, architecture: number): Promise<Image> {
  const { language, parameters, groupSize, dynamicSharedBytes = 0 } = source;
  if (language === 'opencl') {
    throw new GpuActorsError('UNSUPPORTED', "A CUDA device cannot run OpenCL C. Use device 'opencl'.");
  }
  if (language === 'ptx') checkPtxEntry(source);
  const { entry, ptx, cubin } =
    language === 'cuda'
      ? await compileCuda(source, architecture)
      : { entry: source.entry, ptx: source.text, cubin: undefined };
  return { entry, parameters, groupSize, dynamicSharedBytes, load: (context) => load(context, source, ptx, cubin) };
}

/**
 * Loads the cubin, or the PTX if that is refused. A driver takes a later NVRTC's cubins within a major version, but not
 * its PTX.
 */
async function load(context: Context, source: NativeSource, ptx: string, cubin?: Uint8Array): Promise<Handle> {
  const level = source.optimisation < 3 ? source.optimisation : undefined;
  let loaded = await loadCode(context, cubin ?? ptx, level);
  if (cubin && REFUSALS.includes(loaded.status)) loaded = await loadCode(context, ptx, level);
  const { status, handle, log } = loaded;
  if (status === CU.SUCCESS) return handle;
  if (!REFUSALS.includes(status)) throw context.api.failure('load a kernel', status, log);
  const remedy = status === CU.ERROR_UNSUPPORTED_PTX_VERSION ? ' Update the driver, or use an older toolkit.' : '';
  const refusal = `${source.fileName}: error: The driver refused it: ${context.api.describe(status)}.${remedy}`;
  throw sourceError(source, status === CU.ERROR_INVALID_PTX && log ? log : `${refusal}\n${log}`);
}

/** Throws unless the group fits the kernel, whose registers or launch bounds may allow fewer lanes than the device. */
export function requireGroupFits(module: Module, source: NativeSource): void {
  const lanes = volumeOf(source.groupSize);
  const limit = module.attribute(CU.FUNCTION_MAX_THREADS_PER_BLOCK);
  if (lanes <= limit) return;
  const problem = `${source.entry} can run in groups of at most ${limit} lanes, not ${lanes}. Give a smaller groupSize.`;
  throw sourceError(source, `${source.fileName}: error: ${problem}`);
}
