import { array, f32, f64, kernel, nativeKernel, validateKernel } from 'gpu-actors';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { parseLog } from '../../../src/device/native/diagnostics.js';
import { expectAllClosed, withCode } from '../../support/cuda/fixtures.js';
import { resetSimulator, simulator } from '../../support/cuda/index.js';
import { ALL_DEVICES, ON_REAL_GPU } from '../../support/devices.js';
import { ptxas } from '../../support/ptxas.js';
import { CUDA, nvrtc, OPENCL, PTX, SAXPY } from './sources.js';

afterEach(() => {
  resetSimulator();
  vi.unstubAllEnvs();
});

const validate = (sources, params = SAXPY, options = {}) =>
  validateKernel(nativeKernel(params, { entry: 'saxpy', ...sources }), options);
const saying = (text) => expect.stringContaining(text);

describe.skipIf(!nvrtc)('CUDA C, with no GPU', () => {
  test('errors and warnings have lines and columns', async () => {
    resetSimulator({ devices: 0 });
    const unused = CUDA.replace('unsigned i', 'int spare; unsigned i');
    const warning = { severity: 'warning', file: 'saxpy.cu', line: 3, column: 7, message: saying('"spare"') };
    expect(await validate({ cuda: unused })).toEqual([warning]);
    expect(await validate({ cuda: unused.replace('a * x', 'b * x') })).toEqual([
      { severity: 'error', file: 'saxpy.cu', line: 4, column: 22, message: 'identifier "b" is undefined' },
      warning,
    ]);
  });

  test('a wrong signature, a missing entry and a missing function are errors', async () => {
    const error = { severity: 'error', file: 'saxpy.cu' };
    expect(await validate({ cuda: CUDA }, { ...SAXPY, y: array(f64) })).toEqual([
      { ...error, line: 2, message: saying('Parameter 4') },
    ]);
    expect(await validate({ cuda: '' })).toContainEqual({ ...error, message: saying('"saxpy" is undefined') });
    expect(await validate({ cuda: '__device__ void absent(); __global__ void saxpy() { absent(); }' }, {})).toEqual([
      { ...error, message: saying('Unresolved extern') },
    ]);
  });
});

test.skipIf(!ptxas)('PTX is checked by the driver, and nothing runs or stays open', async () => {
  expect(await validate({ ptx: PTX }, SAXPY, { device: 'cuda' })).toEqual([]);
  expect(await validate({ ptx: PTX.replace('mad.lo', 'mud.lo') })).toContainEqual({
    severity: 'error',
    file: 'saxpy.ptx',
    line: 13,
    message: saying('mud'),
  });
  expect(simulator.launches).toBe(0);
  if (!ON_REAL_GPU) await expectAllClosed();
});

test.skipIf(!ALL_DEVICES.includes('opencl'))('OpenCL C is checked by the device', async () => {
  expect(await validate({ opencl: OPENCL })).toEqual([]);
  expect(await validate({ opencl: OPENCL.replace('a * x', 'b * x') })).toEqual([
    { severity: 'error', file: 'saxpy.cl', line: 4, column: 22, message: saying("'b'") },
  ]);
});

test.skipIf(ON_REAL_GPU)('a source that cannot be compiled here gets a warning', async () => {
  resetSimulator({ devices: 0 });
  vi.stubEnv('GPU_ACTORS_NVRTC', 'absent');
  expect(await validate({ cuda: CUDA, ptx: PTX })).toEqual([
    { severity: 'warning', file: 'saxpy.cu', message: saying('needs NVRTC') },
    { severity: 'warning', file: 'saxpy.ptx', message: saying('sees no GPU') },
  ]);
  expect(await validate({ ptx: PTX }, {})).toMatchObject([{ severity: 'error', line: 5 }]);
  expect(await validate({ ptx: { file: 'absent.ptx' } })).toMatchObject([
    { severity: 'error', message: saying('cannot be read') },
  ]);
  await expect(validate({ ptx: PTX }, SAXPY, { device: 'cuda' })).rejects.toThrow(withCode('DEVICE_NOT_FOUND'));
});

test('TypeScript is checked, as a kernel or as a fallback', async () => {
  const body = (i, { y }) => {
    y[i] = Date.now();
  };
  const errors = [
    {
      severity: 'error',
      file: saying('validate.test.ts'),
      line: expect.any(Number),
      column: expect.any(Number),
      message: saying('only on the host'),
    },
  ];
  expect(await validateKernel(kernel({ y: array(f32) }, body))).toEqual(errors);
  expect(await validate({ ptx: PTX, fallback: body })).toEqual(errors);
  expect(await validateKernel(kernel({ y: array(f32) }, (i, { y }) => void (y[i] = 1)))).toEqual([]);
  await expect(validateKernel({})).rejects.toThrow(withCode('INVALID_ARGUMENT'));
});

test.each([
  [
    "<kernel>:3:9: error: use of 'b'\n  b = 1;\n  ^",
    { severity: 'error', file: 'k.cl', line: 3, column: 9, message: "use of 'b'" },
  ],
  [
    "C:\\a b\\h.h:1:2: fatal error: 'x.h' file not found",
    { severity: 'error', file: 'C:\\a b\\h.h', line: 1, column: 2, message: "'x.h' file not found" },
  ],
  [
    'warning: /tmp/pocl/tempfile_a1.cl:2:5: unused',
    { severity: 'warning', file: 'k.cl', line: 2, column: 5, message: 'unused' },
  ],
  [
    'C:\\x (86)\\h.h(4): catastrophic error: gone',
    { severity: 'error', file: 'C:\\x (86)\\h.h', line: 4, message: 'gone' },
  ],
  ['ptxas application ptx input, line 21; error   : bad', { severity: 'error', file: 'k.cl', message: 'bad' }],
])('a log is read: %s', (log, diagnostic) => {
  expect(parseLog(log, 'k.cl', false)).toEqual([diagnostic]);
});
