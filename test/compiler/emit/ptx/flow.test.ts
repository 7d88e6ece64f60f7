import { expect, test } from 'vitest';
import { at, block, compile, int, jump, kernel, load, loop, op, phase, register, run, store, when } from './kernels.js';

const word = (index) => at(0, 'i32', int(4 * index));
const branchesIn = (machine) => compile(machine).match(/@!?%p\d+ bra/g).length;

test('paths that set a number go straight to where a test of it would send them', () => {
  const [input, failure, copy] = [register('i32'), register('i32'), register('i32')];
  const [isOne, isTwo, isFine] = [register('bool'), register('bool'), register('bool')];
  const fail = (number) => [op('move', failure, int(number)), jump(0)];
  const machine = kernel([
    phase(
      load(input, word(0)),
      block(
        0,
        ...[op('eq', isOne, input, int(1)), when(isOne, fail(10))],
        ...[op('eq', isTwo, input, int(2)), when(isTwo, fail(20))],
        op('move', failure, int(0)),
      ),
      ...[op('move', copy, failure), op('eq', isFine, copy, int(0))],
      when(isFine, [store(word(0), int(-1))], [store(word(0), copy)]),
    ),
  ]);
  expect(branchesIn(machine)).toBe(2);
  expect([0, 1, 2].map((value) => run(machine, [Int32Array.of(value)])[0])).toEqual([-1, 10, 20]);
});

test('what holds before a loop is not taken to hold in it', () => {
  const [count, isLast] = [register('i32'), register('bool')];
  const step = [op('eq', isLast, count, int(3)), when(isLast, [jump(0)]), op('add', count, count, int(1)), jump(1)];
  const machine = kernel([phase(op('move', count, int(0)), block(0, loop(1, ...step)), store(word(0), count))]);
  expect(run(machine, [new Int32Array(1)])[0]).toBe(3);
});
