// The conformance suite's checks of queues and their order.
import assert from 'node:assert/strict';
import { uniform } from '../../schema/random.js';
import { bytesOf } from '../../schema/storage.js';
import { affine } from './kernels.js';
import { readWords, type Checks } from './subject.js';

export const QUEUE_CHECKS: Checks = {
  async 'a long run of launches keeps its order'({ backend, queue }) {
    const [memory, program] = [backend.allocate(5 * 4), backend.load(affine())];
    const expected = new Int32Array(5);
    for (let term = 0; term < 500; term++) {
      const groups = 1 + (term % 5);
      queue.launch(program, groups, [memory.address, 3, term]);
      for (let index = 0; index < groups; index++) expected[index] = expected[index] * 3 + term;
    }
    assert.deepEqual(await readWords(queue, memory), [...expected]);
  },

  async 'work on queues that markers link runs as if on one'({ backend, queue }) {
    const program = backend.load(affine());
    const queues = [queue, backend.createQueue(), backend.createQueue()];
    for (let trial = 0; trial < 40; trial++) {
      let draws = 0n;
      const below = (limit: number): number => Math.floor(uniform(1n, trial, draws++) * limit);
      const memory = backend.allocate(32);
      const { address } = memory;
      const model = new Int32Array(8);
      const [reads, expected]: Int32Array[][] = [[], []];
      let on = queue;
      const steps: ((count: number, value: number) => void)[] = [
        (count, value) => {
          on.launch(program, count * 2, [address, 3, value]);
          for (let index = 0; index < count * 2; index++) model[index] = model[index] * 3 + value;
        },
        (count, value) => {
          on.write(address + count, Uint8Array.of(value));
          bytesOf(model)[count] = value;
        },
        (count, value) => {
          on.fill(address, value, count);
          bytesOf(model).fill(value, 0, count);
        },
        (count) => {
          on.copy(address + 16, address, count * 4);
          model.copyWithin(4, 0, count);
        },
        () => {
          reads.push(new Int32Array(8));
          on.read(bytesOf(reads.at(-1)!), address);
          expected.push(model.slice());
        },
      ];
      for (let left = 5 + below(25); left > 0; left--) {
        const next = queues[below(queues.length)];
        if (next !== on) next.waitFor(on.mark());
        on = next;
        steps[below(steps.length)](1 + below(4), below(256));
      }
      assert.deepEqual(await readWords(on, memory), [...model]);
      await Promise.all(queues.map((each) => each.finished()));
      assert.deepEqual(reads, expected);
      memory.free();
    }
  },

  async 'several callers can wait for one queue, and an idle queue has finished'({ backend, queue }) {
    await queue.finished();
    const [host, program] = [backend.allocateHost(4), backend.load(affine())];
    const waits = [1, 2, 3].map(async (launches) => {
      queue.launch(program, 1, [host.address, 1, 1]);
      await queue.finished();
      assert.ok(host.bytes[0] >= launches, `Only ${host.bytes[0]} of ${launches} launches had run.`);
    });
    await Promise.all(waits);
    queue.close();
  },

  async 'timed work, where it can be timed, runs once and takes some time'({ backend, queue }) {
    if (!queue.time) return;
    const [memory, program] = [backend.allocate(64 * 4), backend.load(affine(4))];
    const elapsedMs = queue.time(() => queue.launch(program, 16, [memory.address, 1, 1]));
    assert.deepEqual(await readWords(queue, memory), Array(64).fill(1));
    assert.ok(Number.isFinite(elapsedMs()) && elapsedMs() >= 0, `It took ${elapsedMs()} ms.`);
  },
};
