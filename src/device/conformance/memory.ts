// The conformance suite's checks of memory.
import assert from 'node:assert/strict';
import type { HostMemory } from '../backend.js';
import { affine } from './kernels.js';
import { assertSameBytes, pattern, readBytes, readWords, wordsOf, type Checks, type Subject } from './subject.js';

async function checkAddressedByBoth({ backend, queue }: Subject, allocate: () => HostMemory): Promise<void> {
  const used = allocate();
  used.bytes.fill(9);
  used.free();
  const memory = allocate();
  assert.equal(memory.address % 64, 0);
  assertSameBytes(memory.bytes, new Uint8Array(16));
  wordsOf(memory.bytes).set([1, 2, 3, 4]);
  queue.launch(backend.load(affine()), 4, [memory.address, 10, 1]);
  await queue.finished();
  assert.deepEqual([...wordsOf(memory.bytes)], [11, 21, 31, 41]);

  const device = backend.allocate(16);
  queue.copy(device.address, memory.address, 16);
  queue.fill(memory.address, 0, 16);
  queue.copy(memory.address + 4, device.address, 8);
  assert.deepEqual(await readWords(queue, memory), [0, 11, 21, 0]);
}

const transferCheck =
  (length: number) =>
  async ({ backend, queue }: Subject): Promise<void> => {
    const source = pattern(length + 3).subarray(3);
    const [first, second] = [backend.allocate(length + 1), backend.allocate(length + 2)];
    const host = backend.allocateHost(length + 5).bytes.subarray(5);
    queue.write(first.address + 1, source);
    queue.read(host, first.address + 1);
    queue.fill(first.address, 7, length + 1);
    queue.write(first.address, host);
    queue.copy(second.address + 1, first.address, length);
    assertSameBytes(await readBytes(queue, second), Buffer.concat([Buffer.of(0), source, Buffer.of(0)]));
    assert.equal((await readBytes(queue, first)).at(-1), 7);
  };

export const MEMORY_CHECKS: Checks = {
  async 'memory is aligned, apart and zeroed, also when it is reused'({ backend, queue }) {
    for (let round = 0; round < 2; round++) {
      const blocks = [1, 64, 65, 5000].map((byteLength) => backend.allocate(byteLength));
      for (const block of blocks) {
        assert.equal(block.address % 64, 0);
        assertSameBytes(await readBytes(queue, block), new Uint8Array(block.byteLength));
        queue.fill(block.address, 0xff, block.byteLength);
      }
      await queue.finished();
      for (const block of blocks) block.free();
    }
  },

  'allocated bytes are counted, and freeing twice does nothing'({ backend }) {
    const before = backend.allocatedBytes;
    const [first, second] = [backend.allocate(1000), backend.allocate(4096)];
    backend.allocateHost(64);
    assert.deepEqual([first.byteLength, backend.allocatedBytes - before], [1000, 5096]);
    first.free();
    first.free();
    assert.equal(backend.allocatedBytes - before, 4096);
    second.free();
    assert.equal(backend.allocatedBytes, before);
  },

  async 'an allocation that cannot fit fails and leaves the device usable'({ backend, queue }) {
    assert.throws(() => backend.allocate(2 ** 48), { name: 'GpuActorsError', code: 'OUT_OF_MEMORY' });
    assert.deepEqual(await readWords(queue, backend.allocate(4)), [0]);
  },

  async 'empty allocations, copies and launches do nothing'({ backend, queue }) {
    const memory = backend.allocate(4);
    assert.deepEqual([backend.allocate(0).byteLength, backend.allocateHost(0).bytes.length], [0, 0]);
    queue.write(memory.address, new Uint8Array(0));
    queue.read(new Uint8Array(0), memory.address);
    queue.copy(memory.address, memory.address, 0);
    queue.fill(memory.address, 1, 0);
    queue.launch(backend.load(affine()), 0, [memory.address, 1, 1]);
    assert.deepEqual(await readWords(queue, memory), [0]);
  },

  'host memory is zeroed, and the host, kernels and copies all address it': (subject) =>
    checkAddressedByBoth(subject, () => subject.backend.allocateHost(16)),

  async 'shared memory, if it is listed, works as host memory does'(subject) {
    const { backend, description } = subject;
    if (!description.capabilities.memoryKinds.includes('shared')) return;
    assert.ok(backend.allocateShared, 'It lists shared memory, but has no allocateShared.');
    await checkAddressedByBoth(subject, () => backend.allocateShared!(16));
  },

  async 'a view of freed host memory cannot harm device memory'({ backend, queue }) {
    const host = backend.allocateHost(4096);
    host.free();
    const memory = backend.allocate(4096);
    host.bytes.fill(0xff);
    assertSameBytes(await readBytes(queue, memory), new Uint8Array(4096));
  },

  ...Object.fromEntries(
    [1, 255, 256, 4097, 3_000_001].map((length) => [
      `${length} bytes go in, across and out at any alignment`,
      transferCheck(length),
    ]),
  ),

  async 'a copy from a peer either arrives or is declined'({ backend, queue, openAgain }) {
    const peer = await openAgain();
    const [source, target, peerQueue] = [peer.allocate(100), backend.allocate(100), peer.createQueue()];
    peerQueue.write(source.address, pattern(100));
    await peerQueue.finished();
    const copied = queue.copyFromPeer?.(target.address, peer, source.address, 100);
    assertSameBytes(await readBytes(queue, target), copied ? pattern(100) : new Uint8Array(100));
  },
};
