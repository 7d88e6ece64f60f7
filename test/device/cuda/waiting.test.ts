// Nothing that can wait for a kernel runs on the event loop. The simulated driver refuses whatever would block there.
import { actor, array, kernel, openDevice, startSilo, u32, u8 } from 'gpu-actors';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { openCuda } from '../../../src/device/cuda/backend.js';
import { built, open, startResident, turns, withCode, wordsOf } from '../../support/cuda/fixtures.js';
import { resetSimulator, simulator } from '../../support/cuda/index.js';
import { addKernel } from '../../support/cuda/kernels.js';
import { ON_REAL_GPU } from '../../support/devices.js';

const MIB = 2 ** 20;

beforeEach(() => void resetSimulator());

async function openGpu() {
  const device = await openDevice('cuda');
  onTestFinished(() => device.close());
  return device;
}

const endless = kernel({ flags: array(u32) }, (_, { flags }) => {
  flags[1] = 1;
  while (flags[0] === 0) flags[2]++;
});
const count = kernel({ total: array(u32) }, (_, { total }) => {
  total[0]++;
});

test('a kernel can be stopped while another is loaded behind it', async () => {
  const [first, second, controller] = [await openGpu(), await openGpu(), new AbortController()];
  const [flags, total] = [await first.allocate(u32, 3, { kind: 'pinned' }), new Uint32Array(1)];
  const view = flags.view();
  const running = first.run(endless, 1, { flags }, controller).catch((error) => error);
  await vi.waitUntil(() => view[1] === 1, { timeout: 60_000, interval: 1 });
  const counting = second.run(count, 1, { total });
  await turns(20);
  controller.abort();
  expect(await running).toEqual(withCode('ABORTED'));
  await counting;
  expect(total[0]).toBe(1);
});

test('a time limit holds while another kernel waits to be loaded', async () => {
  const [first, second] = [await openGpu(), await open()];
  const flags = await first.allocate(u32, 3, { kind: 'pinned' });
  const view = flags.view();
  const running = first.run(endless, 1, { flags }, { timeoutMs: 100 }).catch((error) => error);
  await Promise.race([running, vi.waitUntil(() => view[1] === 1, { timeout: 60_000, interval: 1 })]);
  await built(second, addKernel());
  expect(await running).toEqual(withCode('TIMEOUT'));
});

test('a load waits for a long kernel, and lets other launches and copies through meanwhile', async () => {
  const backend = await open();
  const [queue, words, program] = [backend.createQueue(), backend.allocateHost(4), await built(backend, addKernel())];
  const long = await startResident(backend);
  const onBuilt = vi.fn();
  const later = backend.load(addKernel()).built.then(onBuilt);
  await turns(2);
  queue.launch(program, 1, [words.address, 1]);
  queue.read(new Uint8Array(4), backend.allocate(4).address);
  await queue.finished();
  expect([wordsOf(words)[0], onBuilt.mock.calls.length]).toEqual([1, 0]);
  long.stop();
  await later;
});

test('loads and a resident kernel that is always launched again both get on', async () => {
  const backend = await open();
  const resident = await startResident(backend);
  backend.claimResidency(resident.stop);
  let [isLoading, launches] = [true, 0];
  const serving = (async () => {
    for (await resident.queue.finished(); isLoading; await resident.queue.finished()) {
      resident.start();
      launches++;
    }
  })();
  for (let load = 0; load < 5; load++) await built(backend, addKernel());
  isLoading = false;
  // The last launch may have been held back, so it needs telling again.
  resident.stop();
  await serving;
  expect(launches).toBeGreaterThanOrEqual(4);
});

test('a load parks the resident kernel, and a first launch, an allocation and a free do not', async () => {
  const [holder, other] = [await open(), await open()];
  const resident = await startResident(holder);
  const park = vi.fn(resident.stop);
  holder.claimResidency(park);
  const [program, needy] = await Promise.all(
    [0, 8192].map((localBytes) => built(other, { ...addKernel(), localBytes })),
  );
  await resident.queue.finished();

  resident.start();
  park.mockClear();
  const [queue, words] = [other.createQueue(), other.allocateHost(4)];
  for (const each of [program, needy]) queue.launch(each, 1, [words.address, 1]);
  other.allocate(4).free();
  other.allocateHost(4).free();
  await queue.finished();
  program.release();
  await turns(5);
  expect([wordsOf(words)[0], park.mock.calls.length, resident.queue.isIdle()]).toEqual([2, 0, false]);
});

test('copies within pinned memory wait their turn behind a kernel, and do not block', async () => {
  const backend = await open();
  const size = 2 * MIB + 5;
  const [first, second, third, fourth] = [0, 1, 2, 3].map(() => backend.allocateHost(size));
  const [source, target] = [new Uint8Array(size).map((_, at) => at % 251), new Uint8Array(size)];
  const { queue, stop } = await startResident(backend);
  queue.write(first.address, source);
  queue.copy(second.address, first.address, size);
  queue.write(third.address, second.bytes);
  queue.read(fourth.bytes, third.address);
  queue.read(target, fourth.address);
  await turns(5);
  expect([queue.isIdle(), first.bytes[1]]).toEqual([false, 0]);
  stop();
  await queue.finished();
  expect(Buffer.compare(target, source)).toBe(0);
});

test('more work than a stream has room for waits in the backlog', async () => {
  const backend = await open();
  const [words, program] = [backend.allocateHost(4), await built(backend, addKernel())];
  const { queue, stop } = await startResident(backend);
  for (let launch = 0; launch < 1500; launch++) queue.launch(program, 1, [words.address, 1]);
  await turns(5);
  expect(queue.isIdle()).toBe(false);
  stop();
  await queue.finished();
  expect(wordsOf(words)[0]).toBe(1500);
});

describe.skipIf(ON_REAL_GPU)('on the simulated driver', () => {
  test('while the driver compiles, queues leave it alone, and go on afterwards', async () => {
    const backend = await open();
    const [queue, words, program] = [backend.createQueue(), backend.allocateHost(4), await built(backend, addKernel())];
    const { address } = backend.allocate(4);
    const finishCompiling = simulator.pauseThreads();
    const next = backend.load(addKernel());
    await vi.waitUntil(() => simulator.devices[0].lockHolders > 0, { interval: 1 });
    queue.write(address, Uint8Array.of(4));
    queue.launch(program, 1, [address, 1]);
    queue.launch(next, 1, [address, 2]);
    queue.read(words.bytes, address);
    const finished = queue.finished();
    await turns(5);
    expect([queue.isIdle(), simulator.counts.launches, simulator.counts.copies]).toEqual([false, 0, 0]);
    finishCompiling();
    await finished;
    expect(wordsOf(words)[0]).toBe(7);
  });

  test("a run that can be stopped does not begin during another kernel's build, so it can be aborted at once", async () => {
    const [device, other, controller] = [await openGpu(), await open(), new AbortController()];
    const total = await device.allocate(u32, 1);
    await device.run(count, 1, { total }, controller);
    const finishCompiling = simulator.pauseThreads();
    onTestFinished(finishCompiling);
    other.load(addKernel());
    await vi.waitUntil(() => simulator.devices[0].lockHolders > 0, { interval: 1 });
    const aborted = device.run(count, 1, { total }, controller).catch((error) => error);
    const next = device.run(count, 1, { total }, { timeoutMs: 60_000 });
    await turns(5);
    controller.abort();
    expect(await Promise.race([aborted, turns(5)])).toEqual(withCode('ABORTED', 'changed nothing'));
    finishCompiling();
    await next;
    expect([...(await total.read())]).toEqual([2]);
  });

  /** Runs `work` while another backend loads one kernel after another, and gives its calls that could have blocked. */
  async function blockingCallsOf(work) {
    const other = await open();
    let isOver = false;
    const loading = (async () => {
      while (!isOver) (await built(other, addKernel())).release();
    })();
    await work().finally(() => (isOver = true));
    await loading;
    return simulator.callsBehindLock;
  }

  /** Starts `work` while the driver compiles, and gives its calls that could have blocked. */
  async function blockingCallsAtStartOf(work) {
    const [other, finishCompiling] = [await open(), simulator.pauseThreads()];
    other.load(addKernel());
    while (simulator.devices[0].lockHolders === 0) await turns(1);
    const working = work();
    await turns(5);
    finishCompiling();
    await working;
    return simulator.callsBehindLock;
  }

  test.each([
    ['a device array', (device) => device.allocate(u32, 4)],
    ['a pinned array', (device) => device.allocate(u32, 4, { kind: 'pinned' })],
    ['a large shared array', (device) => device.allocate(u8, 16 * MIB, { kind: 'shared' })],
    ['a first run', (device) => device.run(count, 1, { total: new Uint32Array(1) })],
  ])('%s is not allocated while the driver compiles', async (_, work) => {
    const device = await openGpu();
    expect(await blockingCallsAtStartOf(() => work(device))).toEqual([]);
  });

  test("a silo's memory is not allocated while the driver compiles", async () => {
    const Relay = actor('Relay', {
      key: u32,
      state: { hits: u32, padding: array(u32, 256) },
      messages: { pass: {}, hit: {} },
    });
    const relays = Relay.implement({
      pass: ({ key, send }) => send(Relay, key + 1).hit(),
      hit: ({ state }) => void state.hits++,
    });
    const keys = Uint32Array.from({ length: 70 }, (_, key) => key);
    const calls = await blockingCallsOf(async () => {
      await using silo = await startSilo({ actors: [relays], device: 'cuda' });
      // The first table has room for 48 keys.
      expect(await blockingCallsAtStartOf(() => silo.many(Relay, keys).pass())).toEqual([]);
      expect((await silo.all(Relay).hit()).keys).toHaveLength(71);
    });
    expect(calls).toEqual([]);
  });

  test('host memory is made while the driver compiles, and is pinned afterwards', async () => {
    const backend = await open();
    expect(await blockingCallsAtStartOf(() => backend.allocateHost(4).bytes.fill(1))).toEqual([]);
    await vi.waitUntil(() => simulator.live.registrations === 1, { interval: 1 });
  });

  test("a silo's column is made while the driver compiles, and is pinned afterwards", async () => {
    const Echo = actor('Echo', { key: u32, state: {}, messages: { echo: { returns: u32 } } });
    await using silo = await startSilo({ actors: [Echo.implement({ echo: ({ key }) => key })], device: 'cuda' });
    const before = simulator.live.registrations;
    let keys;
    expect(await blockingCallsAtStartOf(() => (keys = silo.column(u32, 3)).set([4, 5, 6]))).toEqual([]);
    await vi.waitUntil(() => simulator.live.registrations === before + 1, { interval: 1 });
    expect([...(await silo.many(Echo, keys).echo()).values]).toEqual([4, 5, 6]);
  });

  test('large host memory works at once, and is pinned on another thread while queues leave the driver alone', async () => {
    const backend = await open();
    const [queue, { address }] = [backend.createQueue(), backend.allocate(4)];
    const finishPinning = simulator.pauseThreads();
    onTestFinished(finishPinning);
    const { bytes } = backend.allocateHost(16 * MIB);
    expect(simulator.bytesPinnedDirectly).toBe(0);
    await vi.waitUntil(() => simulator.devices[0].lockHolders > 0, { interval: 1 });
    queue.write(address, bytes.fill(7, 0, 4).subarray(0, 4));
    queue.read(bytes.subarray(4, 8), address);
    await turns(5);
    finishPinning();
    await queue.finished();
    expect([...bytes.subarray(4, 9)]).toEqual([7, 7, 7, 7, 0]);
  });

  test.each([
    ['freed', () => {}],
    ['given to a kernel', (memory) => expect(memory.address).toBeGreaterThan(0)],
  ])('host memory that is %s while it is being pinned is unpinned once', async (_, use) => {
    const backend = await open();
    const finishPinning = simulator.pauseThreads();
    onTestFinished(finishPinning);
    const memory = backend.allocateHost(16 * MIB);
    await vi.waitUntil(() => simulator.devices[0].lockHolders > 0, { interval: 1 });
    use(memory);
    memory.free();
    finishPinning();
    await backend.close();
    await backend.reclaim();
    expect(simulator.live.registrations).toBe(0);
  });

  test('a large pinned array keeps queues away from the driver while it is pinned', async () => {
    const [device, other] = [await openGpu(), await open()];
    const [queue, { address }] = [other.createQueue(), other.allocateHost(4)];
    const program = await built(other, addKernel());
    const finishPinning = simulator.pauseThreads();
    onTestFinished(finishPinning);
    const allocating = device.allocate(u8, 16 * MIB, { kind: 'pinned' });
    await vi.waitUntil(() => simulator.devices[0].lockHolders > 0, { interval: 1 });
    queue.launch(program, 1, [address, 1]);
    expect(simulator.launches).toBe(0);
    finishPinning();
    await Promise.all([allocating, queue.finished()]);
  });

  test('streams are not destroyed while the driver compiles or frees', async () => {
    const backend = await open();
    const queue = backend.createQueue();
    queue.fill(backend.allocate(4).address, 1, 4);
    await queue.finished();
    const finishCompiling = simulator.pauseThreads();
    backend.load(addKernel());
    await vi.waitUntil(() => simulator.devices[0].lockHolders > 0, { interval: 1 });
    const closing = backend.close();
    finishCompiling();
    await closing;
    expect([simulator.callsBehindLock, simulator.live.streams, simulator.live.events]).toEqual([[], 0, 0]);
  });

  test('any number of allocations can wait for their zeros behind a kernel', async () => {
    resetSimulator({ fillsWaitForKernels: true });
    const backend = await open();
    const [{ stop }, queue, ends] = [await startResident(backend), backend.createQueue(), Uint8Array.of(1, 1)];
    const blocks = Array.from({ length: 600 }, () => backend.allocate(1));
    queue.read(ends.subarray(0, 1), blocks[0].address);
    queue.read(ends.subarray(1), blocks.at(-1).address);
    stop();
    await queue.finished();
    expect([...ends]).toEqual([0, 0]);
  });

  test("a copy from another GPU waits while that one's driver compiles", async () => {
    resetSimulator({ devices: 2 });
    const [backend, peer] = [await open(0), await open(1)];
    const [queue, target, source] = [backend.createQueue(), backend.allocate(4), peer.allocate(4)];
    const copy = () => queue.copyFromPeer(target.address, peer, source.address, 4);
    await (copy(), queue.finished());
    const finishCompiling = simulator.pauseThreads();
    onTestFinished(finishCompiling);
    peer.load(addKernel());
    await vi.waitUntil(() => simulator.devices[1].lockHolders > 0, { interval: 1 });
    copy();
    expect(simulator.counts.copies).toBe(1);
    finishCompiling();
    await queue.finished();
    expect(simulator.counts.copies).toBe(2);
  });

  test.each([
    ['staging buffer', { maxRegistrations: 3 }, (backend) => backend.allocateHost(4), () => new Uint8Array(4)],
    [
      'bounce buffer',
      { memoryLimitBytes: MIB },
      (backend) => backend.allocate(MIB),
      ({ bytes }) => bytes.subarray(0, 4),
    ],
  ])("a queue's %s awaits the free that makes room for it", async (_, limits, allocate, sourceOf) => {
    resetSimulator(limits);
    const backend = await open();
    const [queue, target, taken] = [backend.createQueue(), backend.allocateHost(8), allocate(backend)];
    const long = await startResident(backend);
    taken.free();
    simulator.pause();
    queue.write(target.address + 4, sourceOf(target).fill(3));
    simulator.resume();
    await turns(5);
    long.stop();
    await queue.finished();
    expect(target.bytes[7]).toBe(3);
  });

  test('a program that is released before its turn is never compiled', async () => {
    const backend = await open();
    simulator.failNextLoad('it was compiled');
    const program = backend.load(addKernel());
    program.release();
    await program.built;
    expect([program.error, simulator.takeJitLog()]).toEqual([undefined, 'it was compiled']);
  });

  test('a backend that closes during a load gives the module back', async () => {
    const backend = await open();
    const finishCompiling = simulator.pauseThreads();
    backend.load(addKernel());
    await vi.waitUntil(() => simulator.devices[0].lockHolders > 0, { interval: 1 });
    const closing = backend.close();
    finishCompiling();
    await closing;
    expect(simulator.live.modules).toBe(0);
  });

  test('an array that needs freed memory waits for the kernel that holds the free up', async () => {
    resetSimulator({ memoryLimitBytes: MIB });
    const device = await openGpu();
    const first = await device.allocate(u8, 0.75 * MIB);
    const long = await startResident(await open());
    first[Symbol.dispose]();
    simulator.pause();
    const second = device.allocate(u8, 0.9375 * MIB);
    simulator.resume();
    await turns(5);
    long.stop();
    expect((await second).length).toBe(0.9375 * MIB);
  });

  test("so does a run's copy of a host array", async () => {
    resetSimulator({ memoryLimitBytes: MIB });
    const [device, total] = [await openGpu(), new Uint32Array((0.9375 * MIB) / 4)];
    await device.run(count, 1, { total: new Uint32Array(1) });
    const first = await device.allocate(u8, 0.75 * MIB);
    const long = await startResident(await open());
    first[Symbol.dispose]();
    simulator.pause();
    const running = device.run(count, 1, { total });
    await turns(1);
    simulator.resume();
    await turns(5);
    long.stop();
    await running;
    expect(total[0]).toBe(1);
  });

  test('an array that needs freed memory awaits the build that holds the free up', async () => {
    resetSimulator({ memoryLimitBytes: MIB });
    const [device, other] = [await openGpu(), await open()];
    const first = await device.allocate(u8, 0.75 * MIB);
    const finishCompiling = simulator.pauseThreads();
    onTestFinished(finishCompiling);
    other.load(addKernel());
    await vi.waitUntil(() => simulator.devices[0].lockHolders > 0, { interval: 1 });
    first[Symbol.dispose]();
    const second = device.allocate(u8, 0.9375 * MIB);
    await turns(5);
    finishCompiling();
    expect((await second).length).toBe(0.9375 * MIB);
  });

  test('a large pinned array is pinned on another thread, within the limit of its pool', async () => {
    const device = await openGpu();
    await device.pool.configure({ limitBytes: 20 * MIB });
    const [first, second] = [0, 1].map(() => device.allocate(u8, 16 * MIB, { kind: 'pinned' }));
    await expect(second).rejects.toThrow(withCode('OUT_OF_MEMORY', 'the pool is limited'));
    expect([(await first).view().length, simulator.bytesPinnedDirectly]).toEqual([16 * MIB, 0]);
  });

  test('a large shared array is cleared over several turns', async () => {
    const device = await openGpu();
    const onAllocated = vi.fn((shared) => shared.view());
    const allocating = device.allocate(u8, 16 * MIB, { kind: 'shared' }).then(onAllocated);
    await turns(5);
    expect(onAllocated).not.toHaveBeenCalled();
    expect(Buffer.compare(await allocating, new Uint8Array(16 * MIB))).toBe(0);
  });

  test('the context is made once, and is given back only on request', async () => {
    for (const backend of await Promise.all([openCuda(0), openCuda(0)])) await backend.close();
    const [last, other] = [await openCuda(0), await openCuda(0)];
    await other.close({ releasesDriver: true });
    expect([simulator.contextsCreated, simulator.devices[0].retained]).toEqual([1, 1]);
    await last.close({ releasesDriver: true });
    expect(simulator.devices[0].retained).toBe(0);
    await built(await open(), addKernel());
    expect([simulator.contextsCreated, simulator.live.modules]).toEqual([2, 1]);
  });

  test('a wait after a launch records no event', async () => {
    const backend = await open();
    const [queue, words, program] = [backend.createQueue(), backend.allocateHost(4), await built(backend, addKernel())];
    for (let round = 0; round < 300; round++) {
      queue.launch(program, 1, [words.address, 1]);
      await Promise.all([queue.finished(), queue.finished()]);
    }
    expect([wordsOf(words)[0], simulator.live.events]).toEqual([300, 0]);
  });

  test('a kernel that meets the watchdog says so, with a remedy', async () => {
    resetSimulator({ watchdogNs: 100_000 });
    const { queue } = await startResident(await open());
    await expect(queue.finished()).rejects.toMatchObject({
      code: 'DEVICE_LOST',
      message: expect.stringMatching(/watchdog.*CUDA_ERROR_LAUNCH_TIMEOUT.*splitting its work/),
    });
  });
});
