// Finds the GPU, and sets this process's environment so that those it starts find NVIDIA's programs and libraries.
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { explain, resultIn, runLimited } from '../../scripts/limited.js';
import { refuse } from '../../scripts/options.js';
import { runProgram } from '../isolate.js';
import type { Machine } from '../machine.js';
import type { Hardware } from './plan.js';

/** The first use of a GPU that has been idle starts its driver. */
const CUDA_LIMIT_MS = 60_000;
const OTHER_LIMIT_MS = 15_000;

const NO_OPENCL = "OpenCL lists no GPU. It needs a loader, such as ocl-icd-libopencl1, and NVIDIA's libnvidia-opencl.";

function append(variable: string, folders: readonly string[]): void {
  const all = [process.env[variable], ...folders.filter(existsSync)].filter(Boolean);
  if (all.length > 0) process.env[variable] = all.join(delimiter);
}

/** Adds this Node, the toolkit's usual place and the driver's in a container, after all that the environment names. */
export function extendSearchPaths(): void {
  append('PATH', [dirname(process.execPath), '/usr/local/cuda/bin', '/usr/local/nvidia/bin']);
  append('LD_LIBRARY_PATH', ['/usr/local/nvidia/lib64', '/usr/local/nvidia/lib']);
}

/** A machine with PyTorch may have NVRTC, cuBLAS and cuFile only as Python packages. */
async function pythonLibraryFolders(limitMs: number): Promise<string[]> {
  const script = 'import json, nvidia; print(json.dumps(list(nvidia.__path__)))';
  const ending = await runLimited([process.env.PYTHON || 'python3', '-c', script], { limitMs });
  const roots = ending.problem ? [] : resultIn<string[]>(ending);
  return roots.filter(existsSync).flatMap((root) => readdirSync(root).map((name) => join(root, name, 'lib')));
}

export const requireGpu = ({ gpu }: Pick<Machine, 'gpu'>): void => {
  if ('missing' in gpu) refuse(`This needs an NVIDIA GPU, and found none. --stand-in needs none.\n${gpu.missing}`);
};

/** Finds what CUDA and OpenCL offer, and ends the process if CUDA has no device. What the driver says of the machine goes to `folder`. */
export async function findHardware(programs: string, folder: string, stretch: number): Promise<Hardware> {
  const limitMs = stretch * OTHER_LIMIT_MS;
  const [cuda, openCl, smi, libraries] = await Promise.all([
    runProgram(programs, 'find-device', ['cuda'], { limitMs: stretch * CUDA_LIMIT_MS }),
    runProgram(programs, 'find-device', ['opencl'], { limitMs }),
    runLimited(['nvidia-smi', '--query'], { limitMs }),
    pythonLibraryFolders(limitMs),
  ]);
  if (cuda.problem) requireGpu({ gpu: { missing: `The search for one failed. ${explain(cuda)}` } });
  const machine = resultIn<Machine>(cuda);
  requireGpu(machine);
  append('LD_LIBRARY_PATH', libraries);
  writeFileSync(join(folder, 'nvidia-smi.txt'), smi.problem ? explain(smi) : smi.stdout);

  const openClVariables = openCl.problem ? {} : resultIn<Record<string, string>>(openCl);
  const lack = openCl.problem ? `The search for OpenCL's GPU failed. ${explain(openCl)}` : NO_OPENCL;
  const lacks = { opencl: openClVariables.GPU_ACTORS_TEST_OPENCL_GPU ? undefined : lack };
  return { machine, device: 'cuda', lacks, openClVariables };
}
