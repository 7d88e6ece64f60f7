import { randomFillSync } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test, vi, onTestFinished } from 'vitest';
import { openCuda } from '../../../src/device/cuda/backend.js';
import { built, open, startResident, withCode, wordsOf } from '../../support/cuda/fixtures.js';
import { resetSimulator } from '../../support/cuda/index.js';
import { addKernel, echoKernel } from '../../support/cuda/kernels.js';
import { ON_REAL_GPU } from '../../support/devices.js';

const MIB = 2 ** 20;
const noise = (byteLength) => randomFillSync(new Uint8Array(byteLength));
const same = (a, b) => Buffer.compare(a, b) === 0;
const turn = () => new Promise(setImmediate);

test('arguments of every type reach the kernel as they were at the call', async () => {
  const backend = await open();
  const [queue, program, out] = [backend.createQueue(), backend.load(echoKernel()), backend.allocateHost(64)];
  queue.launch(program, 1, [out.address, 2 ** 32 - 2, -(2n ** 62n) - 1n, 0.1, -0]);
  queue.write(backend.allocate(MIB).address, noise(MIB));
  const args = [out.address + 32, -7, 5n, -1.5, Math.PI];
  queue.launch(program, 1, args);
  args.fill(0);
  program.release();
  backend.load(addKernel());
  await queue.finished();

  const bytes = Buffer.from(out.bytes);
  const echoed = (at) => [
    bytes.readInt32LE(at),
    bytes.readBigInt64LE(at + 8),
    bytes.readFloatLE(at + 16),
    bytes.readDoubleLE(at + 24),
  ];
  expect(echoed(0)).toEqual([-2, -(2n ** 62n) - 1n, Math.fround(0.1), -0]);
  expect(echoed(32)).toEqual([-7, 5n, -1.5, Math.PI]);
});

test.each([1, 64, 65537, MIB, 9 * MIB + 3])('%i ordinary bytes go there and back', async (byteLength) => {
  const backend = await open();
  const [queue, memory] = [backend.createQueue(), backend.allocate(byteLength)];
  const [source, target] = [noise(byteLength + 1).subarray(1), new Uint8Array(byteLength + 2)];
  queue.write(memory.address, source);
  queue.read(target.subarray(1, -1), memory.address);
  await queue.finished();
  expect(same(target.subarray(1, -1), source)).toBe(true);
  expect([target[0], target.at(-1)]).toEqual([0, 0]);
});

test('any mix of work on linked queues gives what running it in order gives', async () => {
  const SIZE = 2 * MIB + 256;
  const pattern = noise(SIZE + 8);
  const step = fc.record({
    kind: fc.constantFrom('write', 'read', 'copy', 'fill', 'add', 'yield'),
    queue: fc.nat(2),
    host: fc.nat(2),
    device: fc.nat(1),
    offset: fc.nat(255),
    length: fc.oneof(fc.nat(300), fc.integer({ min: MIB / 2, max: 2 * MIB })),
  });
  const property = fc.asyncProperty(fc.nat(), fc.array(step, { minLength: 25, maxLength: 40 }), async (seed, steps) => {
    resetSimulator({ seed });
    const backend = await openCuda(0);
    const program = backend.load(addKernel());
    const queues = [0, 1, 2].map(() => backend.createQueue());
    const addresses = [0, 1].map(() => backend.allocate(SIZE).address);
    const hosts = [new Uint8Array(SIZE), new Uint8Array(SIZE), backend.allocateHost(SIZE).bytes];
    hosts.forEach((host, index) => host.set(pattern.subarray(index, index + SIZE)));
    const expectedHosts = hosts.map((host) => host.slice());
    const expectedDevice = addresses.map(() => new Uint8Array(SIZE));

    let last = queues[0];
    for (const { kind, queue: index, host, device, offset, length } of steps) {
      const queue = queues[index];
      if (queue !== last) queue.waitFor(last.mark());
      last = queue;
      const part = (bytes) => bytes.subarray(offset, offset + length);
      const [address, model] = [addresses[device] + offset, part(expectedDevice[device])];
      if (kind === 'write') {
        queue.write(address, part(hosts[host]));
        model.set(part(expectedHosts[host]));
      } else if (kind === 'read') {
        queue.read(part(hosts[host]), address);
        part(expectedHosts[host]).set(model);
      } else if (kind === 'copy') {
        queue.copy(address, addresses[1 - device], length);
        model.set(expectedDevice[1 - device].subarray(0, length));
      } else if (kind === 'fill') {
        queue.fill(address, offset, length);
        model.fill(offset);
      } else if (kind === 'add') {
        queue.launch(program, 64, [addresses[device], offset]);
        const words = new Int32Array(expectedDevice[device].buffer, 0, 64);
        words.set(words.map((word) => word + offset));
      } else await turn();
    }
    const finalDevice = addresses.map(() => new Uint8Array(SIZE));
    finalDevice.forEach((bytes, index) => last.read(bytes, addresses[index]));
    await last.finished();
    const expected = [...expectedHosts, ...expectedDevice];
    expect([...hosts, ...finalDevice].map((bytes, index) => same(bytes, expected[index]))).not.toContain(false);
    await backend.close();
  });
  await fc.assert(property, { seed: 1, numRuns: 15, endOnFailure: true });
});

test('a bulk call in many chunks runs on three queues over two buffers', async () => {
  const [CHUNKS, WORDS, ADDED] = [30, 100_000, 50];
  const backend = await open();
  const [copyIn, compute, copyOut] = [0, 1, 2].map(() => backend.createQueue());
  const program = backend.load(addKernel());
  const buffers = [0, 1].map(() => backend.allocate(4 * WORDS).address);
  const input = new Int32Array(noise(4 * CHUNKS * WORDS).buffer);
  const output = new Int32Array(input.length);
  const emptied = [];
  for (let chunk = 0; chunk < CHUNKS; chunk++) {
    const part = (words) => new Uint8Array(words.buffer, 4 * chunk * WORDS, 4 * WORDS);
    if (chunk >= 2) copyIn.waitFor(emptied[chunk - 2]);
    copyIn.write(buffers[chunk % 2], part(input));
    compute.waitFor(copyIn.mark());
    compute.launch(program, ADDED, [buffers[chunk % 2], 1]);
    copyOut.waitFor(compute.mark());
    copyOut.read(part(output), buffers[chunk % 2]);
    emptied.push(copyOut.mark());
  }
  await copyOut.finished();
  const expected = input.map((word, index) => (index % WORDS < ADDED ? word + 1 : word));
  expect(same(new Uint8Array(output.buffer), new Uint8Array(expected.buffer))).toBe(true);
  expect([copyIn, compute, copyOut].map((queue) => queue.isIdle())).toEqual([true, true, true]);
});

test('finished ignores later work, and a stuck queue holds up no other', async () => {
  const backend = await open();
  const [stuck, free, memory] = [backend.createQueue(), backend.createQueue(), backend.allocate(16 * MIB)];
  const resident = await startResident(backend);
  const earlier = stuck.finished();
  stuck.waitFor(resident.queue.mark());
  stuck.write(memory.address, new Uint8Array(8 * MIB));
  free.write(memory.address + 8 * MIB, new Uint8Array(8 * MIB));
  await Promise.all([earlier, free.finished()]);
  expect([stuck.isIdle(), free.isIdle()]).toEqual([false, true]);
  resident.stop();
  await stuck.finished();
  expect(stuck.isIdle()).toBe(true);
});

test('a loop of awaited calls lets timers run', async () => {
  const backend = await open();
  const [queue, memory] = [backend.createQueue(), backend.allocate(4)];
  let [hasFired, calls] = [false, 0];
  setTimeout(() => (hasFired = true), 5);
  while (!hasFired && calls++ < 1e6) {
    queue.fill(memory.address, 0, 4);
    await queue.finished();
  }
  expect(hasFired).toBe(true);
});

test('a long wait is polled from a timer, and an idle backend schedules nothing', async () => {
  const resident = await startResident(await open());
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setImmediate', 'clearImmediate'] });
  let nowMs = performance.now();
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => (nowMs += 0.5));
  onTestFinished(() => (clock.mockRestore(), void vi.useRealTimers()));
  // A spy would put the fake back after the file, when all spies are restored.
  const timers = (globalThis.setTimeout = Object.assign(vi.fn(setTimeout), { clock: setTimeout.clock }));
  let isFinished = false;
  const finished = resident.queue.finished().then(() => (isFinished = true));
  for (let elapsedMs = 0; elapsedMs < 50; elapsedMs++) vi.advanceTimersByTime(1);
  expect(timers.mock.calls.length).toBeGreaterThan(10);
  resident.stop();
  while (!isFinished) await vi.advanceTimersByTimeAsync(1);
  await finished;
  expect(vi.getTimerCount()).toBe(0);
});

test('a bad launch is refused at once, and leaves the queue usable', async () => {
  const backend = await open();
  const [queue, program, words] = [backend.createQueue(), backend.load(addKernel()), backend.allocateHost(4)];
  expect(() => queue.launch(program, 1, [words.address])).toThrow(withCode('INVALID_ARGUMENT', '2 arguments'));
  expect(() => queue.launch(program, 1, [words.address, 1n])).toThrow(withCode('INVALID_ARGUMENT', 'pointer, i32'));
  expect(() => queue.launch(program, -1, [words.address, 1])).toThrow(withCode('INVALID_ARGUMENT', 'groups'));
  queue.launch(program, 0, [words.address, 1]);
  queue.launch(program, 1, [words.address, 2]);
  program.release();
  expect(() => queue.launch(program, 1, [words.address, 1])).toThrow(withCode('USE_AFTER_RELEASE'));
  await queue.finished();
  expect(wordsOf(words)[0]).toBe(2);
  queue.close();
  await expect(queue.finished()).rejects.toThrow(withCode('USE_AFTER_RELEASE'));
});

test('an array that is detached while borrowed fails its queue and those that wait for it', async () => {
  const backend = await open();
  const [first, second, words] = [backend.createQueue(), backend.createQueue(), backend.allocateHost(4)];
  const source = new Uint8Array(MIB);
  first.write(backend.allocate(MIB).address, source);
  second.waitFor(first.mark());
  second.fill(words.address, 1, 4);
  structuredClone(source.buffer, { transfer: [source.buffer] });
  await expect(second.finished()).rejects.toThrow(withCode('DEVICE_ERROR', 'detached'));
  await expect(first.finished()).rejects.toThrow(withCode('DEVICE_ERROR', 'detached'));
  expect(wordsOf(words)[0]).toBe(0);
});

describe.skipIf(ON_REAL_GPU)('on the simulated driver', () => {
  test('launches and pinned copies go straight to the driver, from any backend on the device', async () => {
    const simulator = resetSimulator();
    const [owner, backend] = [await open(), await open()];
    const [pinned, memory] = [owner.allocateHost(16), backend.allocate(4)];
    const [queue, program] = [backend.createQueue(), await built(backend, addKernel())];
    simulator.pause();
    queue.launch(program, 1, [memory.address, 0]);
    queue.write(memory.address, pinned.bytes.subarray(4, 8));
    queue.launch(program, 1, [memory.address, 2]);
    queue.read(pinned.bytes.subarray(12), memory.address);
    wordsOf(pinned)[1] = 40;
    simulator.step(10_000);
    expect([...wordsOf(pinned)]).toEqual([0, 40, 0, 42]);
    expect([simulator.launches, simulator.live.registrations]).toEqual([2, 1]);
  });

  test('events are used again', async () => {
    const simulator = resetSimulator();
    const backend = await open();
    const [first, second] = [backend.createQueue(), backend.createQueue()];
    for (let round = 0; round < 200; round++) {
      first.write(backend.allocate(4).address, new Uint8Array(4));
      second.waitFor(first.mark());
      await second.finished();
    }
    expect(simulator.live.events).toBeLessThan(10);
  });

  test('a failure drops the later work, and is reported once the earlier work has run', async () => {
    const simulator = resetSimulator();
    const backend = await open();
    const [queue, { address, bytes }] = [backend.createQueue(), backend.allocateHost(3)];
    simulator.pause();
    const earlier = queue.finished();
    queue.fill(address, 1, 1);
    simulator.failNextCall(1);
    queue.fill(address + 1, 2, 1);
    queue.fill(address + 2, 3, 1);
    const later = queue.finished().catch((error) => [error, ...bytes]);
    await turn();
    simulator.resume();
    await earlier;
    expect(await later).toEqual([withCode('DEVICE_ERROR', 'invalid argument'), 1, 0, 0]);
    await backend.createQueue().finished();
  });
});
