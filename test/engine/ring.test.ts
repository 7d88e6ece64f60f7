import { setImmediate } from 'node:timers/promises';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { actor, array, GpuActorsError, kernel, openDevice, u32 } from 'gpu-actors';
import { Ring } from '../../src/engine/gpu/ring.js';
import { Counter, counters, expectRejection, upTo } from '../actors/fixtures.js';
import { resetSimulator, simulator } from '../support/cuda/index.js';
import { ON_REAL_GPU } from '../support/devices.js';
import { start } from '../support/silo.js';

const ONE = { amount: 1 };
const startCounters = (gpu = {}) => start({ actors: [counters], device: 'cuda' }, { gpu });

/** Counts from `first` with that many calls at once, each of which has to run once and in its place. */
async function expectCount(counter, first, calls = 1) {
  expect(await Promise.all(upTo(calls, () => counter.add(ONE)))).toEqual(upTo(calls, (i) => first + i));
}

async function until(condition) {
  while (!condition()) await setImmediate();
}

test('the ring wraps around, and is numbered afresh', async () => {
  const silo = await startCounters({ maxBurst: 2, lastSequence: 20 });
  using renumber = vi.spyOn(Ring.prototype, 'renumber');
  for (let batch = 0; batch < 20; batch++) await expectCount(silo.get(Counter, 1), 1 + 3 * batch, 3);
  expect(renumber.mock.calls.length).toBeGreaterThanOrEqual(2);
});

test('a batch may be many times as long as the ring', async () => {
  const silo = await startCounters({ maxBurst: 4 });
  const replies = await Promise.all(upTo(100, (i) => silo.get(Counter, i % 3).add(ONE)));
  expect(replies).toEqual(upTo(100, (i) => 1 + Math.floor(i / 3)));
});

describe.skipIf(ON_REAL_GPU)('on the simulated driver', () => {
  beforeEach(() => void resetSimulator());

  /** With the device's clock stopped, only the host can make the kernel park. */
  async function startResident(gpu) {
    const silo = await startCounters(gpu);
    simulator.settings.nanosecondsPerInstruction = 0;
    const counter = silo.get(Counter, 1);
    await expectCount(counter, 1);
    return { silo, counter };
  }

  async function launchesDuring(work) {
    const before = simulator.launches;
    await work();
    return simulator.launches - before;
  }

  const countTo = (counter, first, last) => async () => {
    for (let next = first; next <= last; next++) await expectCount(counter, next);
  };

  test('a resident kernel takes calls with no launch', async () => {
    const { counter } = await startResident();
    expect(await launchesDuring(countTo(counter, 2, 20))).toBe(0);
  });

  test('a resident kernel runs small rounds and hands over events with no launch', async () => {
    const Relay = actor('Relay', {
      key: u32,
      state: {},
      messages: { pass: { args: { hops: u32 } } },
      events: { passed: { hops: u32 } },
    });
    const relays = Relay.implement({
      pass({ send, emit, key }, { hops }) {
        emit.passed({ hops });
        if (hops > 0) send(Relay, key + 1).pass({ hops: hops - 1 });
      },
    });
    const silo = await start({ actors: [relays], device: 'cuda' });
    simulator.settings.nanosecondsPerInstruction = 0;
    const events = silo.events(Relay, 'passed');
    async function relay(hops) {
      await silo.get(Relay, 0).pass({ hops });
      expect([...(await events.next()).value.keys]).toEqual(upTo(hops + 1));
    }
    await relay(0);
    for (const hops of [0, 1, 50]) expect(await launchesDuring(() => relay(hops))).toBe(0);
  });

  test('a full ring takes no more until the kernel has answered', async () => {
    const { counter } = await startResident({ maxBurst: 2 });
    using write = vi.spyOn(Ring.prototype, 'write');
    simulator.pause();
    const counting = expectCount(counter, 2, 30);
    for (let turn = 0; turn < 20; turn++) await setImmediate();
    expect(write).toHaveBeenCalledTimes(write.mock.contexts[0].layout.entries);
    simulator.resume();
    await counting;
  });

  test('a call that is published at any point around the decision to park runs once', async () => {
    const silo = await startCounters({ idleNs: 50_000 });
    const counter = silo.get(Counter, 1);
    // The kernel moves in step with the host's polling, so that each round starts just after a reply.
    const { keepServing } = Ring.prototype;
    let isPaced = false;
    using serving = vi.spyOn(Ring.prototype, 'keepServing');
    serving.mockImplementation(function () {
      keepServing.call(this);
      if (isPaced) simulator.step(100);
    });
    using publish = vi.spyOn(Ring.prototype, 'write');
    const seen = new Set();
    for (let delay = 0, count = 1; !seen.has('parked before'); delay += 250, count += 2) {
      simulator.pause();
      isPaced = true;
      await expectCount(counter, count);
      isPaced = false;
      simulator.step(delay);

      const [wasRunning, launches] = [simulator.isBusy, simulator.launches];
      publish.mockClear();
      const second = expectCount(counter, count + 1);
      await until(() => publish.mock.calls.length > 0);
      const knewParked = simulator.launches > launches;
      simulator.resume();
      await second;
      if (!wasRunning) seen.add('parked before');
      else if (!knewParked) seen.add(simulator.launches === launches ? 'taken' : 'parked beside it');
      await until(() => !simulator.isBusy);
    }
    expect(seen).toEqual(new Set(['taken', 'parked beside it', 'parked before']));
  });

  test('the kernel parks when it is idle, and the next call launches it', async () => {
    const silo = await startCounters({ lifetimeNs: 2 ** 32 - 1 });
    const counter = silo.get(Counter, 1);
    await expectCount(counter, 1);
    expect(simulator.isBusy).toBe(true);
    simulator.step(2e6 / simulator.settings.nanosecondsPerInstruction);
    expect(simulator.isBusy).toBe(false);
    expect(await launchesDuring(countTo(counter, 2, 2))).toBe(1);
  });

  test('the kernel stays while calls keep coming, and parks soon after a rare one', async () => {
    const silo = await startCounters({ idleNs: 0.2e6, maxIdleNs: 3.2e6 });
    const counter = silo.get(Counter, 1);
    const nanosecondsPerInstruction = (simulator.settings.nanosecondsPerInstruction = 4);
    let [skippedMs, count] = [0, 0];
    // The host's own time would add the simulator's to each gap.
    const { noteBatch } = Ring.prototype;
    using noting = vi.spyOn(Ring.prototype, 'noteBatch');
    noting.mockImplementation(function () {
      noteBatch.call(this, skippedMs);
    });
    async function launchesAfter(gapMs) {
      simulator.step((1e6 * gapMs) / nanosecondsPerInstruction);
      skippedMs += gapMs;
      return launchesDuring(countTo(counter, ++count, count));
    }
    const launches = [];
    for (const gapMs of [5, 1, 1, 1, 1, 1, 1, 5, 0.5]) launches.push(await launchesAfter(gapMs));
    expect(launches).toEqual([1, 1, 1, 1, 0, 0, 0, 1, 1]);
  });

  test('the kernel parks at the end of its lifetime, however busy it is', async () => {
    const silo = await startCounters({ maxBurst: 2, idleNs: 2 ** 32 - 1, lifetimeNs: 5e6 });
    expect(await launchesDuring(() => expectCount(silo.get(Counter, 1), 1, 100))).toBeGreaterThan(2);
  });

  test('the kernel parks before bulk work, and stays parked', async () => {
    const { silo, counter } = await startResident();
    for (const total of [2, 4]) {
      expect((await silo.many(Counter, Uint32Array.of(1)).add(ONE)).values[0]).toBe(total);
      expect(simulator.isBusy).toBe(false);
      expect(await launchesDuring(countTo(counter, total + 1, total + 1))).toBe(1);
    }
  });

  test('the kernel parks for another user of the GPU to load a module and to free memory', async () => {
    const { counter } = await startResident({ maxBurst: 2 });
    const { allocations, modules } = simulator.live;
    const counting = expectCount(counter, 2, 40);
    const device = await openDevice('cuda');
    const squares = new Uint32Array(4);
    await device.run(
      kernel({ out: array(u32) }, (i, { out }) => void (out[i] = i * i)),
      4,
      { out: squares },
    );
    expect([...squares]).toEqual([0, 1, 4, 9]);
    await device.close();
    await counting;

    // Releases wait for a moment at which the device is idle.
    simulator.settings.nanosecondsPerInstruction = 25;
    await vi.waitUntil(() => simulator.live.allocations === allocations, { timeout: 60_000 });
    expect(simulator.live.modules).toBe(modules);
    await expectCount(counter, 42);
  });

  test('the kernel parks for frees that another user needs in order to allocate', async () => {
    const { counter } = await startResident();
    await using device = await openDevice('cuda');
    simulator.settings.memoryLimitBytes = simulator.devices[0].memory.allocatedBytes + 6000;
    (await device.allocate(u32, 1000))[Symbol.dispose]();
    // Of another size, or the pool would hand out the same block.
    await device.allocate(u32, 1200);
    expect(await launchesDuring(countTo(counter, 2, 2))).toBe(1);
  });

  test('a second silo uses launches, and the first stays resident', async () => {
    const { counter } = await startResident();
    const second = (await startCounters()).get(Counter, 1);
    await expectCount(counter, 2);
    for (let count = 1; count <= 3; count++) {
      expect(await launchesDuring(countTo(second, count, count))).toBe(1);
      simulator.step(100_000);
    }
    expect(await launchesDuring(countTo(counter, 3, 5))).toBe(0);
  });

  test('where the host never sees a kernel running, the probe falls back to launches', async () => {
    resetSimulator({ nanosecondsPerInstruction: 500 }).pause();
    const timer = setInterval(() => simulator.step(Infinity), 1);
    const silo = await startCounters().finally(() => clearInterval(timer));
    simulator.resume();
    simulator.settings.nanosecondsPerInstruction = 0;
    await expectCount(silo.get(Counter, 1), 1);
    simulator.step(100_000);
    expect(simulator.isBusy).toBe(false);
    await expectCount(silo.get(Counter, 1), 2, 300);
  });

  test('calls in the ring that have all been given up are not run to the last', async () => {
    const { silo, counter } = await startResident();
    const controller = new AbortController();
    simulator.pause();
    using write = vi.spyOn(Ring.prototype, 'write');
    const calls = upTo(50, () => silo.get(Counter, 1, { signal: controller.signal }).toil({ steps: 5000 }));
    await until(() => write.mock.calls.length === 50);
    controller.abort();
    await Promise.all(calls.map((call) => expectRejection(call, 'OUTCOME_UNKNOWN')));
    simulator.resume();
    expect(await counter.read()).toBe(2);
    expect(await Promise.all(upTo(3, () => counter.toil({ steps: 5000 })))).toEqual([3, 4, 5]);
  });

  test('a bulk call that is given up stops in the middle of a launch', async () => {
    const silo = await startCounters();
    const keys = new Uint32Array(200).fill(1);
    const launches = simulator.launches + 2 * (await launchesDuring(() => silo.many(Counter, keys).toil({ steps: 0 })));
    const controller = new AbortController();
    const call = silo.many(Counter, keys, { signal: controller.signal }).toil({ steps: 5000 });
    await until(() => simulator.launches === launches);
    simulator.step(200_000);
    controller.abort();
    await expectRejection(call, 'OUTCOME_UNKNOWN');
    const turns = (await silo.get(Counter, 1).read()) - keys.length;
    expect(turns).toBeGreaterThan(0);
    expect(turns).toBeLessThan(20);
  });

  test('a launch that the driver refuses fails its calls, and later ones run', async () => {
    const silo = await startCounters();
    const counter = silo.get(Counter, 1);
    await expectCount(counter, 1);
    await until(() => !simulator.isBusy);
    simulator.failNextCall(2);
    await expectRejection(counter.add(ONE), 'OUT_OF_MEMORY');
    await expectCount(counter, 2, 3);
  });

  test('a launch that the driver refuses halfway through a batch leaves it partly applied', async () => {
    const silo = await startCounters({ maxBurst: 2, lifetimeNs: 5e6 });
    const counter = silo.get(Counter, 1);
    const calls = upTo(100, () => expectRejection(counter.add(ONE), 'PARTLY_APPLIED'));
    const { launches } = simulator;
    await until(() => simulator.launches > launches + 1);
    using serving = vi.spyOn(Ring.prototype, 'keepServing');
    serving.mockImplementationOnce(() => {
      throw new GpuActorsError('OUT_OF_MEMORY', 'No room for a launch.');
    });
    await Promise.all(calls);
    expect(await counter.read()).toBeGreaterThan(0);
  });

  test.each(['single', 'bulk'])('a fault in a %s call rejects it and all that follow', async (kind) => {
    const { silo, counter } = await startResident();
    const single = () => counter.add(ONE);
    const bulk = () => silo.many(Counter, Uint32Array.of(1, 2)).add(ONE);
    await bulk();
    const { launches } = simulator;
    const calls = [{ single, bulk }[kind](), bulk(), single()].map((call) =>
      expectRejection(call, 'DEVICE_LOST', /illegal memory access/),
    );
    await until(() => simulator.launches > launches);
    simulator.injectFault();
    await Promise.all(calls);
    await expectRejection(single(), 'DEVICE_LOST');
    await silo.stop();
  });

  test('a silo gives everything back to the driver when it stops, or fails to start', async () => {
    const nothing = simulator.live;
    const { silo } = await startResident();
    await silo.many(Counter, silo.column(u32, 2)).read();
    await silo.stop();
    expect(simulator.live).toEqual(nothing);
    simulator.settings.memoryLimitBytes = 66_000;
    await expectRejection(startCounters(), 'OUT_OF_MEMORY');
    expect(simulator.live).toEqual(nothing);
  });
});
