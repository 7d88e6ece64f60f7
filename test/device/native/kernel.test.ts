import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { array, bool, f32, f64, i32, nativeKernel, openDevice, struct, text, u32, u64 } from 'gpu-actors';
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { withCode } from '../../support/cuda/fixtures.js';
import { simulator } from '../../support/cuda/index.js';
import { ALL_DEVICES, ON_REAL_GPU } from '../../support/devices.js';
import { CUDA, nvrtc, OPENCL, PTX, SAXPY } from './sources.js';

const folder = mkdtempSync(join(tmpdir(), 'native-'));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

async function open(name) {
  const device = await openDevice(name);
  onTestFinished(() => device.close());
  return device;
}

async function saxpyOn(device, kernel, options) {
  const [x, y] = [Float32Array.of(1, 2, 3, 4, 5), Float32Array.of(10, 20, 30, 40, 50)];
  await device.run(kernel, 5, { n: 5, a: 2, x, y }, options);
  return [...y];
}
const SUMS = [12, 24, 36, 48, 60];
const declare = (options) => nativeKernel(SAXPY, { entry: 'saxpy', groupSize: 4, readOnly: ['x'], ...options });
/** It differs from the sources, to show which one ran. */
const fallback = (i, { y }) => void (y[i] = -1);
const FELL_BACK = Array(5).fill(-1);

const TARGETS = [
  { language: 'cuda', device: 'cuda', source: CUDA, isHere: nvrtc },
  { language: 'ptx', device: 'cuda', source: PTX, isHere: true },
  { language: 'opencl', device: 'opencl', source: OPENCL, isHere: ALL_DEVICES.includes('opencl') },
];

describe.each(TARGETS)('$language', ({ language, device: name, source, isHere }) => {
  test.skipIf(!isHere)('runs on host arrays and device arrays, in preference to the fallback', async () => {
    const [device, saxpy] = [await open(name), declare({ [language]: source, fallback })];
    expect(await saxpyOn(device, saxpy)).toEqual(SUMS);
    using x = await device.upload(Float32Array.of(1, 2), { kind: 'constant' });
    using y = await device.allocate(f32, 2);
    await Promise.all([1, 10].map((a) => device.run(saxpy, 2, { n: 2, a, x, y })));
    expect(await device.time(saxpy, 2, { n: 2, a: 100, x, y })).toBeGreaterThanOrEqual(0);
    expect([...(await y.read())]).toEqual([111, 222]);
    await expect(device.run(saxpy, 2, { n: 2, a: 1, x: y, y: x })).rejects.toThrow(
      withCode('INVALID_ARGUMENT', 'writes'),
    );
  });

  test
    .skipIf(!isHere)
    .each([
      ['too few parameters', { n: u32, a: f32, x: array(f32) }],
      ['a wider number', { ...SAXPY, a: f64 }],
      ['an integer for a float', { ...SAXPY, a: i32 }],
      ['a number for a pointer', { ...SAXPY, x: f32 }],
      ...(language === 'ptx' ? [] : [['other elements', { ...SAXPY, y: array(f64) }]]),
    ])('a signature with %s is refused, and the device goes on', async (_, params) => {
    const device = await open(name);
    const wrong = nativeKernel(params, { entry: 'saxpy', [language]: source });
    const valueOf = ({ of }) => (of ? new (of === f64 ? Float64Array : Float32Array)(1) : 1);
    const args = Object.fromEntries(Object.entries(params).map(([field, type]) => [field, valueOf(type)]));
    await expect(device.run(wrong, 1, args)).rejects.toThrow(withCode('COMPILE_ERROR', 'signature'));
    expect(await saxpyOn(device, declare({ [language]: source }))).toEqual(SUMS);
  });
});

const SHAPED = {
  points: array(struct({ x: i32, y: i32 })),
  size: struct({ width: u32, height: u32 }),
  tag: u64,
  out: array(u64, 1),
};
const shaped = (head, global, x, y) => `#include "scale.h"
  ${head} void place(${global} int *xs, ${global} int *ys, unsigned width, unsigned height, unsigned long tag, ${global} unsigned long *out) {
    unsigned x = ${x}, y = ${y};
    if (x < width) { xs[y * width + x] = x * SCALE; ys[y * width + x] = y + OFFSET; }
    *out = tag;
  }`;

test.for([
  ['cuda', shaped('__global__', '', 'blockIdx.x * blockDim.x + threadIdx.x', 'blockIdx.y * blockDim.y + threadIdx.y')],
  ['opencl', shaped('__kernel', '__global', 'get_global_id(0)', 'get_global_id(1)')],
])(
  '%s from a file runs in two dimensions, with structs, a define and a header beside it',
  async ([language, source], { skip }) => {
    skip(!TARGETS.find((target) => target.language === language).isHere);
    const file = join(folder, `place.${language}`);
    writeFileSync(file, `\ufeff${source}`);
    writeFileSync(join(folder, 'scale.h'), '#define SCALE 10');
    const code = { [language]: { file: pathToFileURL(file), entry: 'place' } };
    const place = nativeKernel(SHAPED, { entry: 'other', ...code, groupSize: [2, 2], defines: { OFFSET: 7 } });
    const [points, out] = [{ x: new Int32Array(6), y: new Int32Array(6) }, new BigUint64Array(1)];
    await (
      await open(language)
    ).run(place, [3, 2], { points, size: { width: 3, height: 2 }, tag: 2n ** 63n + 1n, out });
    expect([[...points.x], [...points.y], out[0]]).toEqual([
      [0, 10, 20, 0, 10, 20],
      [7, 7, 7, 8, 8, 8],
      2n ** 63n + 1n,
    ]);
  },
);

test('a device takes the first source that it can run, and then the fallback', async () => {
  vi.stubEnv('GPU_ACTORS_NVRTC', join(folder, 'absent'));
  const [cuda, cpu] = [await open('cuda'), await open('cpu')];
  const all = declare({ cuda: 'unread', ptx: PTX, opencl: 'unread', fallback });
  expect([await saxpyOn(cuda, all), await saxpyOn(cpu, all)]).toEqual([SUMS, FELL_BACK]);
  expect(await saxpyOn(cuda, declare({ cuda: CUDA, fallback }))).toEqual(FELL_BACK);
  await expect(saxpyOn(cuda, declare({ cuda: CUDA }))).rejects.toThrow(withCode('UNSUPPORTED', 'Install NVRTC'));
  await expect(saxpyOn(cpu, declare({ ptx: PTX, opencl: OPENCL }))).rejects.toThrow(
    withCode('UNSUPPORTED', 'saxpy is written in PTX and OpenCL C, which cpu'),
  );
});

test('a fallback may not write what is read-only', async () => {
  const writesY = declare({ ptx: PTX, fallback, readOnly: ['y'] });
  await expect(saxpyOn(await open('cpu'), writesY)).rejects.toThrow(withCode('COMPILE_ERROR', 'writes to y'));
});

test('a file that is missing or wrong is an error, with no fallback, and is read again by the next run', async () => {
  const [device, file] = [await open('cuda'), join(folder, 'later.ptx')];
  const saxpy = declare({ ptx: { file }, fallback });
  await expect(saxpyOn(device, saxpy)).rejects.toThrow(withCode('INVALID_ARGUMENT', file));
  await expect(saxpyOn(device, declare({ ptx: { file: folder } }))).rejects.toThrow('not a file');
  writeFileSync(file, '');
  await expect(saxpyOn(device, saxpy)).rejects.toThrow(withCode('COMPILE_ERROR', 'no entry saxpy'));
  writeFileSync(file, PTX);
  expect(await saxpyOn(device, saxpy)).toEqual(SUMS);
});

test('a signal keeps native code from starting, and a run cannot change its groups', async () => {
  const [device, saxpy] = [await open('cuda'), declare({ ptx: PTX })];
  await expect(saxpyOn(device, saxpy, { signal: AbortSignal.abort() })).rejects.toThrow(withCode('ABORTED'));
  await expect(saxpyOn(device, saxpy, { groupSize: 8 })).rejects.toThrow(withCode('INVALID_ARGUMENT', 'groups of 4'));
  expect(await saxpyOn(device, saxpy, { timeoutMs: 60_000, groupSize: 4 })).toEqual(SUMS);
});

test.skipIf(ON_REAL_GPU)(
  'native code that outlasts its time limit runs to its end, and nothing is copied back',
  async () => {
    const [device, saxpy] = [await open('cuda'), declare({ ptx: PTX })];
    using y = await device.allocate(f32, 1);
    const [x, host] = [Float32Array.of(3), Float32Array.of(0)];
    await saxpyOn(device, saxpy);
    // The device stands still from the launch until well after the limit.
    const [gpu] = simulator.devices;
    const launch = gpu.launch.bind(gpu);
    const stalled = vi.spyOn(gpu, 'launch').mockImplementation((...args) => {
      simulator.pause();
      void setImmediate()
        .then(() => setTimeout(20))
        .then(() => simulator.resume());
      return launch(...args);
    });
    onTestFinished(() => stalled.mockRestore());
    for (const target of [y, host]) {
      const run = device.run(saxpy, 1, { n: 1, a: 1, x, y: target }, { timeoutMs: 1 });
      await expect(run).rejects.toThrow(withCode('TIMEOUT'));
    }
    expect([(await y.read())[0], host[0]]).toEqual([3, 0]);
  },
);

test.each([
  [{ ptx: undefined }, 'no source'],
  [{ ptx: 7 }, 'ptx'],
  [{ ptx: { text: PTX, file: 'a.ptx' } }, 'source text, or { file }'],
  [{ ptx: { file: new URL('data:,') } }, 'file: URL'],
  [{ ptx: `${PTX}\0` }, 'zero byte'],
  [{ entry: undefined }, 'entry'],
  [{ entry: 'a\n#error' }, 'entry'],
  [{ defines: { 'A -G': 1 } }, "macro's name"],
  [{ defines: { A: '1\n#error' } }, 'one line'],
  [{ includePaths: 'folder' }, 'array of folders'],
  [{ optimisation: 4 }, 'from 0 to 3'],
  [{ dynamicSharedBytes: 2 ** 20 }, '49152'],
  [{ groupSize: [32, 64] }, '1024'],
  [{ groupSize: [1, 1, 128] }, 'along z'],
  [{ readOnly: ['a'] }, 'arrays: x, y'],
  [{ fallback: 'text' }, 'function'],
  [{ optimization: 1 }, "no option 'optimization'"],
])('bad options are refused when it is declared: %#', (options, message) => {
  expect(() => declare({ ptx: PTX, ...options })).toThrow(withCode(expect.any(String), message));
});

test.each([bool, text(8), array(text(8))])('a type that native code cannot take is refused: %#', (value) => {
  expect(() => nativeKernel({ value }, { entry: 'saxpy', ptx: PTX })).toThrow(
    withCode('INVALID_SCHEMA', 'params.value'),
  );
});
