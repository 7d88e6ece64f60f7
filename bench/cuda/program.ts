import { execFile, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { findGpu } from '../../src/device/cuda/discover.js';
import { Unavailable, type Setting } from '../row.js';

export interface CudaProgram {
  /** Its source is `bench/programs/NAME.cu`. */
  readonly name: string;
  readonly flags: readonly string[];
  /** What its input file holds, one after another. */
  readonly input: readonly NodeJS.ArrayBufferView[];
  args(inputFile: string, outputFile: string): (string | number)[];
}

/** Builds a program with nvcc and starts it. For each line that it reads, it runs a round and prints the seconds. */
export async function startProgram({ name, flags, input, args }: CudaProgram, { programs, defer }: Setting) {
  const program = await compile(join(programs, name), ['-O3', '-arch=native', ...flags]);
  const folder = await mkdtemp(join(tmpdir(), 'gpu-actors-bench-'));
  defer(() => rm(folder, { recursive: true }));
  const [inputFile, outputFile] = [join(folder, 'input'), join(folder, 'output')];
  await writeFile(inputFile, input);

  const child = spawn(program, args(inputFile, outputFile).map(String), { stdio: ['pipe', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  defer(() => {
    child.stdin.end();
    return closed;
  });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  async function nextLine(): Promise<string> {
    const { done, value } = await lines.next();
    if (!done) return value;
    const [status, signal] = await closed;
    throw new Error(`The hand-written CUDA ended early, with ${signal ?? `status ${status}`}.`);
  }

  // It says when it is ready, so that its start-up overlaps no round.
  await nextLine();
  return {
    async seconds(): Promise<number> {
      child.stdin.write('\n');
      return Number(await nextLine());
    },
    output: (): ArrayBuffer => new Uint8Array(readFileSync(outputFile)).buffer,
  };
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
