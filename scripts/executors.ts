// The OpenCL drivers that run on a CPU, and the environment variables that make a process use one of them.
import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { findTool, ROOT, TOOLS } from './tools.js';

type Variables = Record<string, string>;

/** Each driver's variables, from the path of its tool's file. */
const VARIABLES = {
  pocl: (icd: string): Variables => ({
    ...loaderIn(join(dirname(icd), '../../../lib')),
    OCL_ICD_VENDORS: icd,
    // Otherwise it builds a kernel again for each shape of launch.
    POCL_WORK_GROUP_SPECIALIZATION: '0',
    POCL_CACHE_DIR: process.env.POCL_CACHE_DIR ?? join(ROOT, '.cache', 'pocl'),
  }),
  intel: (driver: string): Variables => ({
    ...loaderIn(join(dirname(driver), '..')),
    ...searching(dirname(driver), join(dirname(driver), '..')),
    OCL_ICD_VENDORS: driver,
  }),
  /** Oclgrind prints each race, invalid access, divergent barrier and refused call on stderr, and goes on. */
  oclgrind: (runtime: string): Variables => ({
    ...searching(join(dirname(runtime), '..', `${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}-linux-gnu`)),
    GPU_ACTORS_OPENCL_LIBRARY: runtime,
    OCLGRIND_CHECK_API: '1',
    OCLGRIND_DATA_RACES: '1',
    // Two lanes that write the same value to one place race too.
    OCLGRIND_UNIFORM_WRITES: '1',
    // Its optimiser makes some instructions that it cannot run, such as llvm.abs.
    OCLGRIND_BUILD_OPTIONS: '-cl-opt-disable',
  }),
};

export type Executor = keyof typeof VARIABLES;
export const EXECUTORS = Object.keys(VARIABLES) as Executor[];

/**
 * The variables that make an executor a process's only OpenCL device, or nothing if it is not installed. A process has
 * to start with them, since the dynamic linker reads `LD_LIBRARY_PATH` only then.
 */
export function variablesFor(executor: Executor): Variables | undefined {
  const path = findTool(TOOLS[executor]);
  return path === undefined ? undefined : VARIABLES[executor](path);
}

/** conda-forge installs an OpenCL loader beside a driver. Without one, the system's is used. */
function loaderIn(folder: string): Variables {
  const loader = join(folder, 'libOpenCL.so.1');
  return { GPU_ACTORS_OPENCL_LIBRARY: existsSync(loader) ? loader : '' };
}

const searching = (...folders: string[]): Variables => ({
  LD_LIBRARY_PATH: [...folders, process.env.LD_LIBRARY_PATH].filter(Boolean).join(delimiter),
});
