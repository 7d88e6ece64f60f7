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
import { Unavailable, type Setting, type Trial } from '../row.js';
import { checkerOf, type Workload } from '../workload.js';

const NVCC_FLAGS = ['-O3', '-fmad=false', '-arch=native'];

/** Runs hand-written.cu as a child process, which keeps its actors between rounds and times each round itself. */
export async function startHandWritten(
  workload: Workload,
  runsBy: 'lane' | 'warp',
  { programs, defer }: Setting,
): Promise<Trial> {
  const { actors, keys, values } = workload;
  const program = await compile(programs);
  const folder = await mkdtemp(join(tmpdir(), 'gpu-actors-bench-'));
  defer(() => rm(folder, { recursive: true }));
  const [inputFile, repliesFile] = [join(folder, 'input'), join(folder, 'replies')];
  await writeFile(inputFile, [new Uint8Array(keys.buffer), new Uint8Array(values.buffer)]);

  const args = [String(actors), String(keys.length), inputFile, repliesFile, runsBy];
  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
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
    async run() {
      child.stdin.write('\n');
      return keys.length / Number(await nextLine()) / 1e6;
    },
    check: checkerOf(
      'The baseline',
      workload,
      () => new Float32Array(new Uint8Array(readFileSync(repliesFile)).buffer),
    ),
  };
}

/** CUB takes long to compile, so the program is kept until its source, the compiler or the GPU changes. */
async function compile(programs: string): Promise<string> {
  const nvcc = (...args: string[]) => promisify(execFile)(process.env.NVCC || 'nvcc', args);
  const version = await nvcc('--version').catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    throw new Unavailable(
      "The baseline needs nvcc, from NVIDIA's CUDA toolkit. Put it on PATH, or set NVCC to its path.",
    );
  });
  const source = join(programs, 'hand-written.cu');
  const inputs = [readFileSync(source, 'utf8'), version.stdout, NVCC_FLAGS, (await findGpu(0)).name];
  const stem = join(programs, `hand-written-${createHash('sha256').update(inputs.join()).digest('hex').slice(0, 16)}`);
  const program = `${stem}.exe`;
  if (!existsSync(program)) {
    await nvcc(...NVCC_FLAGS, source, '-o', `${stem}-unfinished.exe`);
    await rename(`${stem}-unfinished.exe`, program);
  }
  return program;
}
