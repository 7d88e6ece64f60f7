import { setImmediate, setTimeout } from 'node:timers/promises';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { openCpu } from '../../../src/device/cpu/backend.js';
import {
  affine,
  at,
  atomic,
  forEachLane,
  i32,
  kernel,
  load,
  op,
  phase,
  register,
} from '../../compiler/emit/wasm/build.js';
import { parameter, spinUntil, store } from '../../compiler/emit/wasm/build.js';

const THREADS = 3;
const code = (code, message = /./) => expect.objectContaining({ code, message: expect.stringMatching(message) });

let cpu, queue, workers;
const onWorker = (worker) => workers.push(worker);
beforeEach(() => {
  cpu = openCpu({ threads: THREADS });
  queue = cpu.createQueue();
  workers = [];
  process.on('worker', onWorker);
});
afterEach(async () => {
  await cpu.close();
  process.off('worker', onWorker);
});

function hostWords(length) {
  const { address, bytes } = cpu.allocateHost(length * 4);
  return [new Int32Array(bytes.buffer, bytes.byteOffset, length), address];
}

/** Launches groups that each count themselves in and then loop until `open` is called. */
function launchGate(groups, on = queue) {
  const [words, address] = hostWords(2);
  const body = phase(atomic(register('i32'), 'add', at(0, 'i32'), i32(1)), spinUntil(at(0, 'i32', i32(4)), i32(1)));
  on.launch(cpu.load(kernel(['pointer'], [body])), groups, [address]);
  const arrived = async () => {
    while (Atomics.load(words, 0) < groups) await setTimeout(1);
  };
  return { arrived, open: () => Atomics.store(words, 1, 1) };
}

test('the number of threads comes from the option, then the environment, then the machine', () => {
  onTestFinished(() => vi.unstubAllEnvs());
  vi.stubEnv('GPU_ACTORS_THREADS', '5');
  expect([openCpu({ threads: 2 }).threads, openCpu().threads]).toEqual([2, 5]);
  vi.stubEnv('GPU_ACTORS_THREADS', '');
  expect(openCpu().threads).toBeGreaterThanOrEqual(1);
  for (const bad of [0, -1, 1.5, NaN, 1e6, 'many', null]) {
    expect(() => openCpu({ threads: bad })).toThrow(code('INVALID_ARGUMENT', /^threads/));
    vi.stubEnv('GPU_ACTORS_THREADS', String(bad));
    expect(() => openCpu()).toThrow(code('INVALID_ARGUMENT', /GPU_ACTORS_THREADS/));
  }
});

test('workers start at the first queued launch, and not before', async () => {
  const [[words, address], program] = [hostWords(1), cpu.load(affine())];
  queue.fill(address, 1, 1);
  cpu.runHere(program, 1, [address, 10, 2]);
  expect(words[0]).toBe(12);
  await setImmediate();
  expect(workers).toHaveLength(0);
  queue.launch(program, 1, [address, 10, 3]);
  await queue.finished();
  expect([words[0], workers.length]).toEqual([123, THREADS]);
});

test('a launch of as many groups as threads runs them all at once, while the caller goes on working', async () => {
  const gate = launchGate(THREADS);
  const [[words, address], other] = [hostWords(2), cpu.createQueue()];
  queue.fill(address + 4, 9, 1);
  await gate.arrived();
  other.fill(address, 4, 1);
  cpu.runHere(cpu.load(affine()), 1, [address, 10, 2]);
  await other.finished();
  expect([...words]).toEqual([42, 0]);
  gate.open();
  await queue.finished();
  expect([...words]).toEqual([42, 9]);
});

test('each worker and the caller has scratch memory of its own', async () => {
  const [shared, local] = [register('i32'), register('i32')];
  const body = (index, offset) => [
    parameter(shared, 2),
    op(shared, 'add', shared, index),
    store(at('shared', 'i32'), shared),
    store(at('local', 'i32'), shared),
    atomic(register('i32'), 'add', at(0, 'i32'), i32(1)),
    spinUntil(at(0, 'i32'), i32(THREADS + 1)),
    load(shared, at('shared', 'i32')),
    load(local, at('local', 'i32')),
    op(local, 'add', local, shared),
    store(at(1, 'i32', offset), local),
  ];
  const program = cpu.load(forEachLane(['pointer', 'pointer', 'i32'], body, { sharedBytes: 4, localBytes: 4 }));
  const [[count, countAddress], [words, address]] = [hostWords(1), hostWords(THREADS + 1)];
  queue.launch(program, THREADS, [countAddress, address, 1]);
  while (Atomics.load(count, 0) < THREADS) await setTimeout(1);
  cpu.runHere(program, 1, [countAddress, address + THREADS * 4, 4]);
  await queue.finished();
  expect([...words]).toEqual([2, 4, 6, 8]);
});

test('workers use memory that was added after they started', async () => {
  const program = cpu.load(kernel(['pointer'], [phase(atomic(register('i32'), 'add', at(0, 'i32'), i32(1)))]));
  for (let round = 0; round < 20; round++) {
    const { address, byteLength } = cpu.allocate(2 ** 24);
    queue.launch(program, THREADS, [address + byteLength - 4]);
    await queue.finished();
    expect(cpu.view(address + byteLength - 4, 1)[0]).toBe(THREADS);
  }
});

test('a large fill lets the event loop run before it ends', async () => {
  const { address, bytes } = cpu.allocateHost(2 ** 28);
  queue.fill(address, 1, bytes.length);
  await setImmediate();
  expect([bytes[0], bytes.at(-1)]).toEqual([1, 0]);
  await queue.finished();
  expect(bytes.at(-1)).toBe(1);
});

test('a trap fails its queue and those that wait for it, and drops their work', async () => {
  const [[words, address], program, waiting] = [hostWords(1), cpu.load(affine()), cpu.createQueue()];
  queue.launch(program, 1, [2 ** 32 - 64, 1, 1]);
  queue.launch(program, 1, [address, 1, 1]);
  waiting.waitFor(queue.mark());
  waiting.fill(address, 1, 4);
  await expect(waiting.finished()).rejects.toThrow(code('DEVICE_ERROR', /out of bounds/));
  queue.launch(program, 1, [address, 1, 1]);
  await expect(queue.finished()).rejects.toThrow(code('DEVICE_ERROR', /out of bounds/));
  expect(() => cpu.runHere(program, 1, [2 ** 32 - 64, 1, 1])).toThrow(code('DEVICE_ERROR', /out of bounds/));

  const fresh = cpu.createQueue();
  fresh.launch(program, 1, [address, 1, 7]);
  await fresh.finished();
  expect(words[0]).toBe(7);
});

test('a worker that dies fails the launch, though the others still loop', async () => {
  await launchGate(THREADS).arrived();
  const [[, address], program] = [hostWords(1), cpu.load(affine())];
  for (let count = 0; count < 200; count++) queue.launch(program, 1, [address, 1, 1]);
  const failed = expect(queue.finished()).rejects.toThrow(code('DEVICE_ERROR', /exited/));
  await workers[1].terminate();
  await failed;
});

test('closing ends a kernel that still loops', async () => {
  await launchGate(2).arrived();
  const failed = expect(queue.finished()).rejects.toThrow(code('USE_AFTER_RELEASE', /closed/));
  await cpu.close();
  await failed;
  expect(workers.map((worker) => worker.threadId)).toEqual(Array(THREADS).fill(-1));
});

test('an array that is detached while borrowed fails its queue', async () => {
  const [gate, source] = [launchGate(1), new Uint8Array(1000)];
  queue.write(cpu.allocate(1000).address, source);
  structuredClone(source.buffer, { transfer: [source.buffer] });
  gate.open();
  await expect(queue.finished()).rejects.toThrow(code('DEVICE_ERROR', /detached/));
});

test('a released program finishes its queued launches, and then gives its memory back', async () => {
  const [gate, [words, address], value] = [launchGate(1), hostWords(1), register('i32')];
  const before = cpu.availableBytes;
  const body = phase(load(value, at('constant', 'u8')), store(at(0, 'i32'), value));
  const program = cpu.load(kernel(['pointer'], [body], { constants: Uint8Array.of(42) }));
  queue.launch(program, 1, [address]);
  program.release();
  expect(() => cpu.runHere(program, 1, [address])).toThrow(code('USE_AFTER_RELEASE'));
  expect(cpu.availableBytes).toBeLessThan(before);
  gate.open();
  await queue.finished();
  await setImmediate();
  expect([words[0], cpu.availableBytes]).toEqual([42, before]);
});

test('a bad launch is refused at once and leaves the queue usable', async () => {
  const [[words, address], program] = [hostWords(1), cpu.load(affine())];
  const bad = [
    [program, -1, [address, 1, 1]],
    [program, 2 ** 31, [address, 1, 1]],
    [program, 1, [address, 1]],
    [program, 1, [address, 1, 1n]],
    [openCpu().load(affine()), 1, [address, 1, 1]],
  ];
  for (const launch of bad) {
    expect(() => queue.launch(...launch)).toThrow(code('INVALID_ARGUMENT'));
    expect(() => cpu.runHere(...launch)).toThrow(code('INVALID_ARGUMENT'));
  }
  expect(() => queue.waitFor({})).toThrow(code('INVALID_ARGUMENT'));
  expect(() => cpu.load(kernel(Array(1025).fill('i32'), []))).toThrow(code('LIMIT_EXCEEDED'));
  queue.launch(program, 1, [address, 1, 1]);
  await queue.finished();
  expect(words[0]).toBe(1);
});
