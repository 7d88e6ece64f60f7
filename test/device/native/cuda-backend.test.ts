import { ChildProcess } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { compileCuda } from '../../../src/device/cuda/cuda-c.js';
import { findNvrtc } from '../../../src/device/cuda/find-nvrtc.js';
import { open, startResident, withCode, wordsOf } from '../../support/cuda/fixtures.js';
import { resetSimulator, simulator } from '../../support/cuda/index.js';
import { ON_REAL_GPU } from '../../support/devices.js';
import { CUDA, nvrtc, PTX } from './sources.js';

beforeEach(() => void resetSimulator());
afterEach(() => vi.unstubAllEnvs());

const source = (language, text, rest = {}) => ({
  language,
  text,
  fileName: `test.${language}`,
  entry: 'saxpy',
  parameters: ['i32', 'f32', 'pointer', 'pointer'],
  groupSize: [4, 1, 1],
  defines: {},
  includePaths: [],
  optimisation: 3,
  ...rest,
});

function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'native test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Runs a kernel that takes one array of integers, and gives the array. */
async function fill(text, length, groups, rest) {
  const backend = await open();
  const program = await backend.loadNative(source('cuda', text, { entry: 'fill', parameters: ['pointer'], ...rest }));
  const [queue, memory] = [backend.createQueue(), backend.allocateHost(4 * length)];
  queue.launchNative(program, groups, [memory.address]);
  await queue.finished();
  return [...wordsOf(memory)];
}

describe('PTX', () => {
  test.each([
    [{ parameters: ['i32', 'f32', 'pointer'] }, 'test.ptx:5: error: saxpy has 4 parameters, but the signature has 3'],
    [{ parameters: ['f32', 'f32', 'pointer', 'pointer'] }, 'Parameter 1 of saxpy is .u32, but the signature has f32'],
    [{ parameters: ['i32', 'f64', 'pointer', 'pointer'] }, 'Parameter 2 of saxpy is .f32'],
    [{ parameters: ['pointer', 'f32', 'pointer', 'pointer'] }, 'Parameter 1'],
    [{ parameters: ['i32', 'f32', 'i32', 'pointer'] }, 'Parameter 3'],
    [{ text: PTX.replace('.u32 n', '.align 4 .b32 n[2]') }, 'Parameter 1 of saxpy is .param .align 4 .b32 n[2]'],
    [{ entry: 'axpy' }, 'There is no entry axpy. The entries are: saxpy.'],
    [{ text: PTX.replace('y) {', 'y) .maxntid 2 {') }, 'groups of at most 2 lanes, not 4'],
  ])('is refused where it does not match: %#', async (changes, message) => {
    const backend = await open();
    await expect(backend.loadNative(source('ptx', PTX, changes))).rejects.toThrow(withCode('COMPILE_ERROR', message));
    await backend.reclaim();
    expect(simulator.live.modules).toBe(0);
  });

  test('parks a resident kernel to load, and checks the extent and arguments of a launch', async () => {
    const backend = await open();
    backend.claimResidency((await startResident(backend)).stop);
    const [program, queue] = [await backend.loadNative(source('ptx', PTX)), backend.createQueue()];
    expect(() => queue.launchNative(program, [1, 65536, 1], [0, 0, 0, 0])).toThrow(
      withCode('INVALID_ARGUMENT', 'along y'),
    );
    expect(() => queue.launchNative(program, [1, 1, 1], [0])).toThrow(withCode('INVALID_ARGUMENT', 'takes 4'));
    queue.launchNative(program, [1, 1, 0], [1, 0, 0, 0]);
    await queue.finished();
  });
});

describe.skipIf(!nvrtc)('CUDA C', () => {
  test('a template in a namespace runs in three dimensions, with defines and a lower optimisation level', async () => {
    const text = `namespace demo { template<int Step> __global__ void fill(int *out) {
      int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
      int z = blockIdx.z * blockDim.z + threadIdx.z;
      out[(z * 6 + y) * 2 + x] = PLACE(x + Step * y) + BASE * z;
    } }`;
    const options = {
      entry: 'demo::fill<10>',
      groupSize: [1, 2, 2],
      defines: { BASE: '(50 + 50)', 'PLACE(v)': 'v' },
      optimisation: 1,
    };
    const expected = Array.from({ length: 48 }, (_, i) => (i % 2) + 10 * ((i >> 1) % 6) + 100 * Math.floor(i / 12));
    expect(await fill(text, 48, [2, 3, 2], options)).toEqual(expected);
  });

  test('lanes cooperate through dynamic shared memory', async () => {
    const text = `extern "C" __global__ void fill(int *out) {
      extern __shared__ int tile[];
      tile[threadIdx.x] = threadIdx.x;
      __syncthreads();
      out[threadIdx.x] = tile[3 - threadIdx.x];
    }`;
    expect(await fill(text, 4, [1, 1, 1], { dynamicSharedBytes: 16 })).toEqual([3, 2, 1, 0]);
  });

  test('a header is found on the include path, and read again when it changes', async () => {
    const folder = temporaryFolder();
    const text = '#include <value.h>\n__global__ void fill(int *out) { *out = VALUE; }';
    for (const value of [1, 2]) {
      writeFileSync(join(folder, 'value.h'), `#define VALUE ${value}`);
      expect(await fill(text, 1, [1, 1, 1], { includePaths: [folder], groupSize: [1, 1, 1] })).toEqual([value]);
    }
  });

  test('the same source and options compile once', async () => {
    using compilers = vi.spyOn(ChildProcess.prototype, 'spawn');
    const withDefine = (value) => compileCuda(source('cuda', CUDA, { defines: { ONCE: value } }), 90);
    await Promise.all(['1', '1', '2'].map(withDefine));
    expect(compilers).toHaveBeenCalledTimes(2);
  });

  test.skipIf(ON_REAL_GPU)(
    'the driver gets a cubin first, and PTX alone for a GPU that NVRTC does not know',
    async () => {
      await (await open()).loadNative(source('cuda', CUDA));
      expect(simulator.refusedCubins.map((cubin) => Buffer.from(cubin).toString('latin1', 1, 4))).toEqual(['ELF']);
      const later = await compileCuda(source('cuda', CUDA), 990);
      expect([later.cubin, later.ptx.includes('.entry')]).toEqual([undefined, true]);
      await expect(compileCuda(source('cuda', CUDA), 20)).rejects.toThrow('no longer compiles for sm_20');
    },
  );

  test('each kind of parameter is compared with the signature', async () => {
    const text = `enum Mode { A }; struct Pair { float a, b; }; typedef const volatile unsigned char Byte;
      __global__ void saxpy(double *, size_t, int *, Pair, float **, short, float, float *const __restrict__,
                            Mode, Pair *, void *, Byte *, long long) {}`;
    const declared = [
      'f32[]',
      'u8[]',
      'u64',
      'i64',
      'f32[]',
      'i32',
      'i32',
      'i32[]',
      'i32',
      'f32[]',
      'u8[]',
      'u8[]',
      'u64',
    ];
    const parameters = declared.map((type) => (type.endsWith('[]') ? 'pointer' : type.replace('u', 'i')));
    const signature = declared.map((type, index) => ({ name: `p${index + 1}`, storage: type.replace('[]', '') }));
    const error = await compileCuda(source('cuda', text, { parameters, signature })).catch((error) => error);
    expect(error.message.match(/(?<=Parameter )\d+/g).map(Number)).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
    expect(error.message).toContain('is a pointer to 64-bit floats, but the signature has p1: array(f32)');
  });

  test('deep templates, which overflow a small stack, compile', async () => {
    const text = `template<int N> struct Sum { enum { value = Sum<N - 1>::value + N }; };
      template<> struct Sum<0> { enum { value = 0 }; };
      __global__ void fill(int *out) { *out = ${'('.repeat(200)}Sum<150>::value${')'.repeat(200)}; }`;
    expect(await fill(text, 1, [1, 1, 1], { groupSize: [1, 1, 1] })).toEqual([11325]);
  });
});

test('NVRTC is looked for under CUDA_HOME, and one that is missing or broken is named', async () => {
  const broken = join(temporaryFolder(), 'libnvrtc.so.12');
  writeFileSync(broken, '');
  vi.stubEnv('GPU_ACTORS_NVRTC', broken);
  await expect(compileCuda(source('cuda', CUDA))).rejects.toThrow(withCode('COMPILE_ERROR', broken));
  vi.stubEnv('GPU_ACTORS_NVRTC', `${broken}.absent`);
  await expect(compileCuda(source('cuda', CUDA))).rejects.toThrow(withCode('UNSUPPORTED', 'GPU_ACTORS_NVRTC'));

  const home = temporaryFolder();
  mkdirSync(join(home, 'lib64'));
  writeFileSync(join(home, 'lib64', 'libnvrtc.so.12'), '');
  vi.stubEnv('GPU_ACTORS_NVRTC', '').stubEnv('CUDA_HOME', home);
  expect(findNvrtc()).toBe(join(home, 'lib64', 'libnvrtc.so.12'));
});
