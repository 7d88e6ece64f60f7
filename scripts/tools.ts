import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { isRecentEnough, OLDEST_SERVER } from '../src/cluster/nats/server-version.js';
import { findNvrtc } from '../src/device/cuda/find-nvrtc.js';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** A program or a library that some tests need. It is known by the path of one of its files. */
export interface Tool {
  readonly name: string;
  /** The environment variable that holds its path. */
  readonly variable: string;
  /** What is left out without it. */
  readonly neededBy: string;
  /** Where its file can be, under the folder that it is installed into. */
  readonly files: readonly string[];
  /** Its file, if the machine has it already. */
  findOnSystem(): string | undefined;
  /** Whether a file that was found will do. One that will not is passed over. */
  isUsable?(path: string): boolean;
  /** How a person gets it. */
  readonly remedy: string;
  readonly condaPackages?: readonly string[];
  /** The Debian package. It is only unpacked, so it must work in any folder, by default without its dependencies. */
  readonly debianPackage?: string;
  /** A later release to take that package from on Debian 12, whose own is too old. */
  readonly debianRelease?: string;
  /** The dependencies that the machine lacks are unpacked beside it, and its user has to point it at them. */
  readonly withDependencies?: boolean;
}

const executable = (program: string): string => (process.platform === 'win32' ? `${program}.exe` : program);

const findIn = (folders: readonly string[], file: string): string | undefined =>
  folders.map((folder) => join(folder, file)).find(existsSync);

export const findOnPath = (program: string): string | undefined =>
  findIn((process.env.PATH ?? '').split(delimiter).filter(Boolean), executable(program));

export const TOOLS = {
  ptxas: {
    name: 'ptxas',
    variable: 'GPU_ACTORS_PTXAS',
    neededBy:
      'test/compiler/emit/ptx/ptxas.test.ts, and the assembly of every module that the simulated CUDA driver loads',
    files: ['bin', 'usr/bin'].map((folder) => join(folder, executable('ptxas'))),
    findOnSystem: () => findOnPath('ptxas'),
    remedy: 'Put it on PATH',
    condaPackages: ['cuda-nvcc-tools'],
    // In Debian's non-free section and Ubuntu's multiverse.
    debianPackage: 'nvidia-cuda-toolkit',
  },
  nvdisasm: {
    name: 'nvdisasm',
    variable: 'GPU_ACTORS_NVDISASM',
    neededBy: 'the counts of machine instructions in test/bench/counts',
    files: ['bin', 'usr/bin'].map((folder) => join(folder, executable('nvdisasm'))),
    findOnSystem: () => findOnPath('nvdisasm'),
    remedy: 'Put it on PATH',
    condaPackages: ['cuda-nvdisasm=13'],
    debianPackage: 'nvidia-cuda-toolkit',
  },
  pocl: {
    name: 'pocl',
    variable: 'GPU_ACTORS_POCL',
    neededBy: 'test/device/opencl, and every other suite "on opencl"',
    files: ['etc/OpenCL/vendors/pocl.icd'],
    findOnSystem: () => findIn(['/etc/OpenCL/vendors'], 'pocl.icd'),
    // That package looks for its compiler under /usr, so it cannot just be unpacked.
    remedy: "Install Debian's pocl-opencl-icd, which has pocl.icd",
    condaPackages: ['pocl-cpu=7.1', 'ocl-icd'],
  },
  intel: {
    name: 'intel-opencl',
    variable: 'GPU_ACTORS_INTEL_OPENCL',
    neededBy: "test/device/opencl/executors on Intel's CPU runtime",
    files: ['lib/intel-ocl-cpu/libintelocl.so'],
    findOnSystem: () => findIn(['/opt/intel/oneapi/compiler/latest/lib'], 'libintelocl.so'),
    remedy: "Install Intel's CPU runtime for OpenCL, which has libintelocl.so",
    condaPackages: ['intel-opencl-rt=2026'],
  },
  oclgrind: {
    name: 'oclgrind',
    variable: 'GPU_ACTORS_OCLGRIND',
    neededBy: 'test/device/opencl/executors on Oclgrind',
    files: ['usr/lib/oclgrind/liboclgrind-rt.so'],
    findOnSystem: () => findIn(['/usr/lib/oclgrind', '/usr/local/lib'], 'liboclgrind-rt.so'),
    remedy: "Install Debian's oclgrind, which has liboclgrind-rt.so",
    debianPackage: 'oclgrind',
    withDependencies: true,
  },
  nvrtc: {
    name: 'nvrtc',
    variable: 'GPU_ACTORS_NVRTC',
    neededBy: 'the tests of CUDA C in test/device/native',
    files: ['lib/libnvrtc.so.13'],
    findOnSystem: findNvrtc,
    remedy: "Install NVIDIA's CUDA toolkit, which has libnvrtc",
    condaPackages: ['cuda-nvrtc=13'],
  },
  cudaHeaders: {
    name: 'cuda-headers',
    variable: 'GPU_ACTORS_CUFILE_HEADER',
    neededBy: 'test/device/cuda/bindings.test.ts',
    files: ['targets/x86_64-linux/include/cufile.h'],
    findOnSystem: () => findIn(['/usr/local/cuda/include'], 'cufile.h'),
    remedy: "Install NVIDIA's CUDA toolkit, which has cufile.h beside cuda.h and nvml.h",
    condaPackages: ['libcufile-dev', 'cuda-cudart-dev_linux-64=13', 'cuda-nvml-dev=13'],
  },
  cxx: {
    name: 'g++',
    variable: 'GPU_ACTORS_CXX',
    neededBy: 'test/device/cuda/bindings.test.ts',
    files: ['bin/g++'],
    findOnSystem: () => findOnPath('g++'),
    remedy: 'Put it on PATH',
    condaPackages: ['gxx'],
  },
  nats: {
    name: 'nats',
    variable: 'GPU_ACTORS_NATS_SERVER',
    neededBy: 'the tests of clusters',
    files: ['usr/sbin/nats-server'],
    findOnSystem: () => findOnPath('nats-server'),
    isUsable: (path) =>
      isRecentEnough(/v(\d\S*)/.exec(spawnSync(path, ['--version'], { encoding: 'utf8' }).stdout ?? '')?.[1] ?? '0'),
    remedy: `Put nats-server ${OLDEST_SERVER} or later on PATH`,
    debianPackage: 'nats-server',
    debianRelease: 'trixie',
  },
  chromium: {
    name: 'chromium',
    variable: 'GPU_ACTORS_CHROMIUM',
    neededBy: 'test/dashboard/page.test.ts',
    files: ['usr/lib/chromium/chromium-headless-shell'],
    findOnSystem: () => ['chromium', 'chromium-browser', 'google-chrome'].map(findOnPath).find(Boolean),
    remedy: 'Put Chromium or Chrome on PATH',
    debianPackage: 'chromium-headless-shell',
    withDependencies: true,
  },
} satisfies Record<string, Tool>;

/** The folder that a tool is installed into. */
export const prefixOf = (tool: Tool): string => join(ROOT, '.tools', tool.name);

const usable = (tool: Tool, path: string | undefined): string | undefined =>
  path !== undefined && (tool.isUsable?.(path) ?? true) ? path : undefined;

export const findInstalled = (tool: Tool): string | undefined =>
  usable(tool, tool.files.map((file) => join(prefixOf(tool), file)).find(existsSync));

export const findTool = (tool: Tool): string | undefined =>
  process.env[tool.variable] || findInstalled(tool) || usable(tool, tool.findOnSystem());
