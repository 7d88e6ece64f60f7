import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { bytesOf } from '../../../src/schema/storage.js';
import { HAS_OPENCL } from '../../support/opencl.js';
import { failure, openBackend } from './fixtures.js';

const TEXT = `typedef uint Count;
__kernel void put(__global int *out, Count count, float x) { out[get_global_id(0)] = VALUE + count + x; }
__kernel void shares(__local int *scratch) {}
__attribute__((reqd_work_group_size(2, 1, 1))) __kernel void pairs() {}`;

const sourceOf = (changes) => ({
  language: 'opencl',
  text: TEXT,
  fileName: 'a "b".cl',
  entry: 'put',
  parameters: ['pointer', 'i32', 'f32'],
  groupSize: [1, 1, 1],
  defines: { VALUE: '(sizeof("a b") * 10)' },
  includePaths: [],
  optimisation: 3,
  ...changes,
});

async function put(source, offset = 0) {
  const { backend, queue } = await openBackend();
  const [memory, words] = [backend.allocate(8192), new Int32Array(3)];
  queue.launchNative(await backend.loadNative(source), [2, 1, 1], [memory.address + offset, 1, 2]);
  queue.read(bytesOf(words), memory.address + offset);
  await queue.finished();
  return [...words];
}

describe.skipIf(!HAS_OPENCL)('OpenCL C on opencl', () => {
  test('takes defines as they are, and aligned parts of a block', async () => {
    expect(await put(sourceOf({}))).toEqual([43, 43, 0]);
    expect(await put(sourceOf({}), 4096)).toEqual([43, 43, 0]);
    await expect(put(sourceOf({}), 4)).rejects.toThrow(failure('INVALID_ARGUMENT', /start at multiples of/));
  });

  test('reads its headers afresh, from a folder with a space in its name', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'open cl-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const source = sourceOf({ text: `#include "value.h"\n${TEXT}`, defines: {}, includePaths: [folder] });
    for (const value of [10, 20]) {
      writeFileSync(join(folder, 'value.h'), `#define VALUE ${value}\n`);
      expect(await put(source)).toEqual([value + 3, value + 3, 0]);
    }
  });

  test.each([
    [{ defines: { OTHER: '1', MORE: '2' } }, 'COMPILE_ERROR', /a "b"\.cl:2:\d+.*VALUE/],
    [{ entry: 'missing' }, 'COMPILE_ERROR', /no __kernel function named missing/],
    [{ parameters: ['pointer', 'i32'] }, 'COMPILE_ERROR', /has 3 parameters, but the signature has 2/],
    [{ parameters: ['i64', 'i32', 'f32'] }, 'COMPILE_ERROR', /Parameter 1 of put is int\*/],
    [{ parameters: ['pointer', 'i32', 'i32'] }, 'COMPILE_ERROR', /Parameter 3 of put is float/],
    [{ parameters: ['pointer', 'i64', 'f32'] }, 'COMPILE_ERROR', /Parameter 2 of put is (Count|uint)/],
    [{ signature: [{ name: 'out', storage: 'f32' }] }, 'COMPILE_ERROR', /int\*, but the signature has out: array\(f32/],
    [{ entry: 'shares', parameters: ['pointer'] }, 'COMPILE_ERROR', /is __local int\*/],
    [{ entry: 'pairs', parameters: [] }, 'COMPILE_ERROR', /requires groups of 2 × 1 × 1/],
    [{ groupSize: [1024, 1024, 1] }, 'LIMIT_EXCEEDED', /groups of at most \d+ lanes/],
    [{ defines: { VALUE: '1\n#error' } }, 'INVALID_ARGUMENT', /one line/],
    [{ includePaths: ['a" -w "'] }, 'INVALID_ARGUMENT', /holds a quote/],
    [{ language: 'ptx' }, 'UNSUPPORTED', /Give it OpenCL C/],
  ])('refuses %j', async (changes, code, pattern) => {
    const { backend } = await openBackend();
    await expect(backend.loadNative(sourceOf(changes))).rejects.toThrow(failure(code, pattern));
  });
});
