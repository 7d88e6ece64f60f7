import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { openCpu } from '../../src/device/cpu/backend.js';
import { openCuda } from '../../src/device/cuda/backend.js';
import { bytesOf } from '../../src/schema/storage.js';
import { affine, at, atomic, barrier, forEachLane, i32, kernel, load, op, parameter } from '../wasm/build.js';
import { phase, register, store } from '../wasm/build.js';

const BACKENDS = [
  ['cpu with one thread', () => openCpu({ threads: 1 })],
  ['cpu with three threads', () => openCpu({ threads: 3 })],
  ['cuda', () => openCuda(0)],
];

const pattern = (length) => Uint8Array.from({ length }, (_, index) => (index * 31) % 251);
const expectSameBytes = (actual, expected) => expect(Buffer.compare(actual, expected)).toBe(0);

describe.each(BACKENDS)('%s', (_, open) => {
  let backend, queue;
  beforeEach(async () => {
    backend = await open();
    queue = backend.createQueue();
  });
  afterEach(() => backend.close());

  async function readBack(memory, ArrayClass = Int32Array, from = queue) {
    const array = new ArrayClass(memory.byteLength / ArrayClass.BYTES_PER_ELEMENT);
    from.read(bytesOf(array), memory.address);
    await from.finished();
    return array;
  }

  test('it says what it is', () => {
    expect(backend.info).toEqual({ backend: expect.stringMatching(/^(cpu|cuda)$/), name: expect.stringMatching(/\S/) });
  });

  test('memory is aligned, apart and zeroed, also when it is reused', async () => {
    for (let round = 0; round < 2; round++) {
      const blocks = [1, 64, 65, 5000].map((byteLength) => backend.allocate(byteLength));
      for (const block of blocks) {
        expect(block.address % 64).toBe(0);
        expectSameBytes(await readBack(block, Uint8Array), new Uint8Array(block.byteLength));
        queue.fill(block.address, 0xff, block.byteLength);
      }
      await queue.finished();
      for (const block of blocks) block.free();
    }
  });

  test('allocated bytes are counted, and freeing twice does nothing', () => {
    const before = backend.allocatedBytes;
    const [first, second] = [backend.allocate(1024), backend.allocate(4096)];
    backend.allocateHost(64);
    expect(backend.allocatedBytes - before).toBe(5120);
    first.free();
    first.free();
    expect(backend.allocatedBytes - before).toBe(4096);
    second.free();
    expect(backend.allocatedBytes).toBe(before);
  });

  test('an allocation that cannot fit fails and leaves the device usable', async () => {
    expect(() => backend.allocate(2 ** 48)).toThrow(expect.objectContaining({ code: 'OUT_OF_MEMORY' }));
    expect([...(await readBack(backend.allocate(4)))]).toEqual([0]);
  });

  test('empty allocations, copies and launches do nothing', async () => {
    const memory = backend.allocate(4);
    expect([backend.allocate(0).byteLength, backend.allocateHost(0).bytes.length]).toEqual([0, 0]);
    queue.write(memory.address, new Uint8Array(0));
    queue.read(new Uint8Array(0), memory.address);
    queue.copy(memory.address, memory.address, 0);
    queue.fill(memory.address, 1, 0);
    queue.launch(backend.load(affine()), 0, [memory.address, 1, 1]);
    expect([...(await readBack(memory))]).toEqual([0]);
  });

  test('host memory is zeroed, and both the host and kernels address it', async () => {
    const used = backend.allocateHost(16);
    used.bytes.fill(9);
    used.free();
    const host = backend.allocateHost(16);
    expect([host.address % 64, ...host.bytes]).toEqual(Array(17).fill(0));
    const words = new Int32Array(host.bytes.buffer, host.bytes.byteOffset, 4);
    words.set([1, 2, 3, 4]);
    queue.launch(backend.load(affine()), 4, [host.address, 10, 1]);
    await queue.finished();
    expect([...words]).toEqual([11, 21, 31, 41]);
  });

  test('a view of freed host memory cannot harm device memory', async () => {
    const host = backend.allocateHost(4096);
    host.free();
    const memory = backend.allocate(4096);
    host.bytes.fill(0xff);
    expectSameBytes(await readBack(memory, Uint8Array), new Uint8Array(4096));
  });

  test.each([1, 255, 256, 4097, 3_000_001])('%i bytes go in, across and out at any alignment', async (length) => {
    const source = pattern(length + 3).subarray(3);
    const [first, second] = [backend.allocate(length + 1), backend.allocate(length + 2)];
    const host = backend.allocateHost(length + 5).bytes.subarray(5);
    queue.write(first.address + 1, source);
    queue.read(host, first.address + 1);
    queue.fill(first.address, 7, length + 1);
    queue.write(first.address, host);
    queue.copy(second.address + 1, first.address, length);
    expectSameBytes(await readBack(second, Uint8Array), Buffer.concat([Buffer.of(0), source, Buffer.of(0)]));
    expect((await readBack(first, Uint8Array)).at(-1)).toBe(7);
  });

  test('arguments of every type reach the kernel', async () => {
    const types = ['i32', 'i32', 'f32', 'i64', 'f64'];
    const values = types.map(register);
    const body = values.map((value, index) => [
      parameter(value, index + 1),
      store(at(0, value.type, i32(index * 8)), value),
    ]);
    const memory = backend.allocate(40);
    const program = backend.load(kernel(['pointer', ...types], [phase(...body)]));
    queue.launch(program, 1, [memory.address, -5, 2 ** 32 - 1, 0.1, -(2n ** 62n) - 1n, Math.PI]);
    const out = new DataView((await readBack(memory)).buffer);
    expect([out.getInt32(0, true), out.getUint32(8, true), out.getFloat32(16, true)]).toEqual([
      -5,
      2 ** 32 - 1,
      Math.fround(0.1),
    ]);
    expect([out.getBigInt64(24, true), out.getFloat64(32, true)]).toEqual([-(2n ** 62n) - 1n, Math.PI]);
  });

  test('a launch keeps its arguments, though the caller reuses the array', async () => {
    const [memory, program] = [backend.allocate(4), backend.load(affine())];
    const args = [memory.address, 10, 0];
    for (args[2] = 1; args[2] <= 3; args[2]++) {
      queue.launch(program, 1, args);
      queue.read(new Uint8Array(4), memory.address);
    }
    expect([...(await readBack(memory))]).toEqual([123]);
  });

  test('every lane of every group runs once', async () => {
    const program = backend.load(affine({ groupSize: 4 }));
    for (const groups of [1, 2, 3, 4, 257]) {
      const memory = backend.allocate(groups * 16 + 4);
      queue.launch(program, groups, [memory.address, 1, 1]);
      expect([...(await readBack(memory))]).toEqual([...Array(groups * 4).fill(1), 0]);
    }
  });

  test('groups have their own shared space, lanes their own local space, and all the same constants', async () => {
    const [SIZE, GROUPS] = [32, 20];
    const [first, lane, offset, value] = Array.from({ length: 4 }, () => register('i32'));
    const [mine, mirror, seen, bias] = Array.from({ length: 4 }, () => register('i32'));
    const body = [
      op(first, 'group'),
      op(first, 'mul', first, i32(SIZE * 4)),
      phase(
        op(lane, 'lane'),
        op(offset, 'shl', lane, i32(2)),
        op(value, 'add', first, offset),
        store(at('local', 'i32', offset), value),
        load(value, at('local', 'i32', offset)),
        store(at('shared', 'i32', offset), value),
      ),
      barrier,
      phase(
        op(mine, 'lane'),
        op(mine, 'shl', mine, i32(2)),
        op(mirror, 'sub', i32(SIZE * 4 - 4), mine),
        load(seen, at('shared', 'i32', mirror)),
        load(bias, at('constant', 'u8', i32(1))),
        op(seen, 'add', seen, bias),
        op(mine, 'add', mine, first),
        store(at(0, 'i32', mine), seen),
      ),
    ];
    const spaces = { groupSize: SIZE, sharedBytes: SIZE * 4, localBytes: SIZE * 4, constants: Uint8Array.of(0, 3) };
    const memory = backend.allocate(GROUPS * SIZE * 4);
    queue.launch(backend.load(kernel(['pointer'], body, spaces)), GROUPS, [memory.address]);
    expect(await readBack(memory)).toEqual(
      Int32Array.from({ length: GROUPS * SIZE }, (_, i) => (i ^ (SIZE - 1)) * 4 + 3),
    );
  });

  test('atomics give each lane a ticket of its own', async () => {
    const ticket = register('i32');
    const body = (_, offset) => [atomic(ticket, 'add', at(0, 'i32'), i32(1)), store(at(1, 'i32', offset), ticket)];
    const [counter, tickets] = [backend.allocate(4), backend.allocate(3200 * 4)];
    const program = backend.load(forEachLane(['pointer', 'pointer'], body, { groupSize: 32 }));
    queue.launch(program, 100, [counter.address, tickets.address]);
    expect((await readBack(tickets)).sort()).toEqual(Int32Array.from({ length: 3200 }, (_, index) => index));
  });

  test('a long run of launches keeps its order', async () => {
    const [memory, program] = [backend.allocate(5 * 4), backend.load(affine())];
    const expected = new Int32Array(5);
    for (let term = 0; term < 500; term++) {
      const groups = 1 + (term % 5);
      queue.launch(program, groups, [memory.address, 3, term]);
      for (let index = 0; index < groups; index++) expected[index] = expected[index] * 3 + term;
    }
    expect(await readBack(memory)).toEqual(expected);
  });

  test('work on queues that markers link runs as if on one', async () => {
    const program = backend.load(affine());
    const queues = [queue, backend.createQueue(), backend.createQueue()];
    const step = fc.record({
      kind: fc.constantFrom('launch', 'write', 'fill', 'copy', 'read'),
      on: fc.constantFrom(0, 1, 2),
      count: fc.integer({ min: 1, max: 4 }),
      value: fc.nat(255),
    });
    const property = fc.asyncProperty(fc.array(step, { minLength: 5, maxLength: 30 }), async (steps) => {
      const memory = backend.allocate(32);
      const { address } = memory;
      const model = new Int32Array(8);
      const [reads, expected] = [[], []];
      let last = queue;
      for (const { kind, on, count, value } of steps) {
        if (queues[on] !== last) queues[on].waitFor(last.mark());
        last = queues[on];
        if (kind === 'launch') {
          last.launch(program, count * 2, [address, 3, value]);
          for (let index = 0; index < count * 2; index++) model[index] = model[index] * 3 + value;
        } else if (kind === 'write') {
          last.write(address + count, Uint8Array.of(value));
          bytesOf(model)[count] = value;
        } else if (kind === 'fill') {
          last.fill(address, value, count);
          bytesOf(model).fill(value, 0, count);
        } else if (kind === 'copy') {
          last.copy(address + 16, address, count * 4);
          model.copyWithin(4, 0, count);
        } else {
          reads.push(new Int32Array(8));
          last.read(bytesOf(reads.at(-1)), address);
          expected.push(model.slice());
        }
      }
      expect(await readBack(memory, Int32Array, last)).toEqual(model);
      await Promise.all(queues.map((each) => each.finished()));
      expect(reads).toEqual(expected);
      memory.free();
    });
    await fc.assert(property, { seed: 1, numRuns: 50 });
  });

  test('several callers can wait for one queue, and an idle queue has finished', async () => {
    await queue.finished();
    const [host, program] = [backend.allocateHost(4), backend.load(affine())];
    const waits = [1, 2, 3].map(async (launches) => {
      queue.launch(program, 1, [host.address, 1, 1]);
      await queue.finished();
      expect(host.bytes[0]).toBeGreaterThanOrEqual(launches);
    });
    await Promise.all(waits);
    queue.close();
  });

  test('releasing a program leaves another of the same kernel loaded', async () => {
    const source = affine();
    const [memory, first, second] = [backend.allocate(4), backend.load(source), backend.load(source)];
    queue.launch(first, 1, [memory.address, 1, 4]);
    await queue.finished();
    first.release();
    first.release();
    queue.launch(second, 1, [memory.address, 10, 2]);
    expect([...(await readBack(memory))]).toEqual([42]);
  });

  test('after closing, letting go of things does nothing and allocating is an error', async () => {
    const [memory, host, program] = [backend.allocate(4), backend.allocateHost(4), backend.load(affine())];
    await backend.close();
    memory.free();
    host.free();
    program.release();
    queue.close();
    expect(() => backend.allocate(4)).toThrow(expect.objectContaining({ name: 'GpuActorsError' }));
  });
});
