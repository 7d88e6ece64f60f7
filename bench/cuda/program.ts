import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findGpu } from '../../src/device/cuda/discover.js';
import { Unavailable, type Setting } from '../row.js';
import { startPeer, type PeerFiles } from './peer.js';

export interface CudaProgram extends PeerFiles {
  /** Its source is `bench/programs/NAME.cu`. */
  readonly name: string;
  readonly flags: readonly string[];
}

/** Builds a program with nvcc and starts it. */
export async function startProgram({ name, flags, ...files }: CudaProgram, setting: Setting) {
  const program = await compile(join(setting.programs, name), ['-O3', '-arch=native', ...flags]);
  return startPeer(program, files, setting);
}

/** CUB takes long to compile, so a program is kept until its source, the compiler or the GPU changes. */
async function compile(path: string, flags: string[]): Promise<string> {
  const nvcc = (...args: string[]) => promisify(execFile)(process.env.NVCC || 'nvcc', args);
  const version = await nvcc('--version').catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    throw new Unavailable(
      "The baseline needs nvcc, from NVIDIA's CUDA toolkit. Put it on PATH, or set NVCC to its path.",
    );
  });
  const source = `${path}.cu`;
  const inputs = [readFileSync(source, 'utf8'), version.stdout, flags, (await findGpu(0)).name];
  const stem = `${path}-${createHash('sha256').update(inputs.join()).digest('hex').slice(0, 16)}`;
  const program = `${stem}.exe`;
  if (!existsSync(program)) {
    await nvcc(source, ...flags, '-o', `${stem}-unfinished.exe`).catch((error: Error & { stderr?: string }) => {
      if (!/cublas_v2\.h|cannot find -lcublas/.test(error.stderr ?? '')) throw error;
      throw new Unavailable("The baseline needs nvcc to find cuBLAS. Install it with NVIDIA's CUDA toolkit.");
    });
    await rename(`${stem}-unfinished.exe`, program);
  }
  return program;
}
