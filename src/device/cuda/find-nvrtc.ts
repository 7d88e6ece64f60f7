import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const IS_WINDOWS = process.platform === 'win32';

/** Newest first. 11.2 is the first that lists its architectures. */
const FILE_NAMES = IS_WINDOWS
  ? ['nvrtc64_130_0.dll', 'nvrtc64_120_0.dll', 'nvrtc64_112_0.dll']
  : ['libnvrtc.so.13', 'libnvrtc.so.12', 'libnvrtc.so.11.2'];
const TOOLKIT_FOLDERS = IS_WINDOWS ? ['bin/x64', 'bin', 'Library/bin'] : ['lib64', 'lib'];
const SYSTEM_FOLDERS = IS_WINDOWS
  ? []
  : [
      '/usr/local/cuda/lib64',
      '/opt/cuda/lib64',
      '/usr/lib/x86_64-linux-gnu',
      '/usr/lib/aarch64-linux-gnu',
      '/usr/lib64',
    ];

export const NVRTC_MISSING =
  "CUDA C needs NVRTC, from NVIDIA's toolkit, and none was found. " +
  `Install it, or set GPU_ACTORS_NVRTC to the path of a file such as ${FILE_NAMES[0]}.`;

/** The path of NVIDIA's run-time compiler. It loads nothing. */
export function findNvrtc(): string | undefined {
  const { GPU_ACTORS_NVRTC, CUDA_HOME, CUDA_PATH, CONDA_PREFIX, PATH, LD_LIBRARY_PATH } = process.env;
  if (GPU_ACTORS_NVRTC) return existsSync(GPU_ACTORS_NVRTC) ? GPU_ACTORS_NVRTC : undefined;
  const folders = [
    ...[CUDA_HOME, CUDA_PATH, CONDA_PREFIX].flatMap((root) =>
      root ? TOOLKIT_FOLDERS.map((sub) => join(root, sub)) : [],
    ),
    ...((IS_WINDOWS ? PATH : LD_LIBRARY_PATH) ?? '').split(delimiter).filter(Boolean),
    ...SYSTEM_FOLDERS,
  ];
  return folders.flatMap((folder) => FILE_NAMES.map((name) => join(folder, name))).find(existsSync);
}
