// The conformance suite's checks of programs and arithmetic.
import assert from 'node:assert/strict';
import { bytesOf } from '../../schema/storage.js';
import {
  affine,
  arithmetic,
  BIASES,
  calculate,
  echo,
  RESULTS_PER_PAIR,
  spaces,
  SPACES_LANES,
  tickets,
} from './kernels.js';
import { readBytes, readWords, type Checks } from './subject.js';

const EDGES = [0, -0, 1, -1, 0.1, 1 + 2 ** -30, -7.5, 33, 2 ** 31, -(2 ** 31), 2 ** 53, 5e-324, 1e300, -Infinity, NaN];

const upTo = (length: number): number[] => Array.from({ length }, (_, index) => index);

export const PROGRAM_CHECKS: Checks = {
  async 'arguments of every type reach the kernel'({ backend, queue, description }) {
    if (!description.capabilities.f64) return;
    const [floats, longs, long] = [backend.allocate(32), backend.allocate(8), -(2n ** 62n) - 1n];
    queue.launch(backend.load(echo()), 1, [floats.address, longs.address, -5, 2 ** 32 - 1, 0.1, long, Math.PI]);
    const expected = Float64Array.of(-5, 2 ** 32 - 1, Math.fround(0.1), Math.PI);
    assert.deepEqual(new Float64Array((await readBytes(queue, floats)).buffer), expected);
    assert.equal(new BigInt64Array((await readBytes(queue, longs)).buffer)[0], long);
  },

  async "arithmetic on edge values gives JavaScript's answers"({ backend, queue, description }) {
    if (!description.capabilities.f64) return;
    const { length } = EDGES;
    const [values, results] = [backend.allocate(length * 8), backend.allocate(length ** 2 * RESULTS_PER_PAIR * 8)];
    queue.write(values.address, bytesOf(Float64Array.from(EDGES)));
    queue.launch(backend.load(arithmetic(length)), length, [values.address, results.address]);
    const actual = [...new Float64Array((await readBytes(queue, results)).buffer)];
    for (const x of EDGES) {
      for (const y of EDGES) {
        const expected: number[] = [];
        calculate(expected, 0, x, y);
        assert.deepEqual({ x, y, results: actual.splice(0, RESULTS_PER_PAIR) }, { x, y, results: expected });
      }
    }
  },

  async 'a launch keeps its arguments, though the caller reuses the array'({ backend, queue }) {
    const [memory, program] = [backend.allocate(4), backend.load(affine())];
    const args = [memory.address, 10, 0];
    for (args[2] = 1; args[2] <= 3; args[2]++) {
      queue.launch(program, 1, args);
      queue.read(new Uint8Array(4), memory.address);
    }
    assert.deepEqual(await readWords(queue, memory), [123]);
  },

  async 'every lane of every group runs once'({ backend, queue }) {
    const program = backend.load(affine(4));
    for (const groups of [1, 2, 3, 4, 257]) {
      const memory = backend.allocate(groups * 16 + 4);
      queue.launch(program, groups, [memory.address, 1, 1]);
      assert.deepEqual(await readWords(queue, memory), [...upTo(groups * 4).fill(1), 0]);
    }
  },

  async 'groups have their own shared space, lanes their own local space, and all the same constants'(subject) {
    const { backend, queue } = subject;
    const groups = 20;
    const memory = backend.allocate(groups * SPACES_LANES * 4);
    queue.launch(backend.load(spaces()), groups, [memory.address]);
    const expected = upTo(groups * SPACES_LANES).map((index) => (index ^ (SPACES_LANES - 1)) + BIASES[index & 3]);
    assert.deepEqual(await readWords(queue, memory), expected);
  },

  async 'atomics give each lane a ticket of its own'({ backend, queue }) {
    const [counter, taken] = [backend.allocate(4), backend.allocate(3200 * 4)];
    queue.launch(backend.load(tickets()), 100, [counter.address, taken.address]);
    assert.deepEqual(
      (await readWords(queue, taken)).sort((a, b) => a - b),
      upTo(3200),
    );
  },

  async 'releasing a program leaves another of the same kernel loaded'({ backend, queue }) {
    const source = affine();
    const [memory, first, second] = [backend.allocate(4), backend.load(source), backend.load(source)];
    queue.launch(first, 1, [memory.address, 1, 4]);
    await queue.finished();
    first.release();
    first.release();
    queue.launch(second, 1, [memory.address, 10, 2]);
    assert.deepEqual(await readWords(queue, memory), [42]);
  },
};
