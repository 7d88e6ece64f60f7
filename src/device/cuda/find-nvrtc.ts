import { existsSync } from 'node:fs';
import { findInToolkit } from './toolkit.js';

const IS_WINDOWS = process.platform === 'win32';

/** NVRTC's file names, newest first. 11.2 is the first that lists its architectures. */
const FILE_NAMES = IS_WINDOWS
  ? ['nvrtc64_130_0.dll', 'nvrtc64_120_0.dll', 'nvrtc64_112_0.dll']
  : ['libnvrtc.so.13', 'libnvrtc.so.12', 'libnvrtc.so.11.2'];

export const NVRTC_MISSING =
  "CUDA C needs NVRTC, from NVIDIA's toolkit, and none was found. " +
  `Install it, or set GPU_ACTORS_NVRTC to the path of a file such as ${FILE_NAMES[0]}.`;

/** The path of NVIDIA's run-time compiler. It loads nothing. */
export function findNvrtc(): string | undefined {
  const { GPU_ACTORS_NVRTC } = process.env;
  if (GPU_ACTORS_NVRTC) return existsSync(GPU_ACTORS_NVRTC) ? GPU_ACTORS_NVRTC : undefined;
  return findInToolkit(FILE_NAMES);
}
