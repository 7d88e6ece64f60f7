import { beforeEach, describe, expect, test } from 'vitest';
import { emitPtx } from '../../../../src/compiler/emit/ptx.js';
import { assemble, ptxas, runPtxas } from '../../../support/ptxas.js';
import { at, int, kernel, load, phase, register, store } from './kernels.js';

describe('ptxas', () => {
  beforeEach(({ skip }) => skip(!ptxas, 'ptxas is not installed'));

  test('a module that it refuses throws its message, every time', () => {
    const ptx = emitPtx(kernel([])).replace('ret;', 'frobnicate;');
    expect(() => assemble(ptx)).toThrow(/error.*frobnicate/);
    expect(() => assemble(ptx)).toThrow(/error.*frobnicate/);
  });

  test('a kernel with many live values gets no more registers than its group can have', () => {
    const values = Array.from({ length: 100 }, () => register('i32'));
    const body = phase(
      ...values.map((value, index) => load(value, at(0, 'i32', int(4 * index)), 'host')),
      ...values.map((value, index) => store(at(0, 'i32', int(4 * index)), value, 'host')),
    );
    const registersPerLane = (groupSize) =>
      Number(/Used (\d+) registers/.exec(runPtxas(ptxas, emitPtx(kernel([body], { groupSize })), ['-v']))[1]);
    expect(registersPerLane(32)).toBeGreaterThan(64);
    expect(registersPerLane(1024)).toBeLessThanOrEqual(65_536 / 1024);
  });
});
