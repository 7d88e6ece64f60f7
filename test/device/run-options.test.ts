import { array, f32, groupKernel, kernel, openDevice, u32 } from 'gpu-actors';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { walkInstructions } from '../../src/compiler/ir/machine.js';
import { defineKernel, definitionOf } from '../../src/device/kernel-definition.js';
import { DEVICES, localTest } from '../support/devices.js';
import { openShowing } from '../support/open.js';

const error = (code, pattern) => expect.objectContaining({ code, message: expect.stringMatching(pattern) });
const fails = (promise, code, pattern) => expect(promise).rejects.toEqual(error(code, pattern));

const XS = { xs: array(u32) };
const bump = kernel(XS, (i, { xs }) => xs[i]++, { name: 'Bump' });
const add = kernel({ a: array(f32), b: array(f32), sum: array(f32) }, (i, { a, b, sum }) => (sum[i] = a[i] + b[i]));

function spin(xs) {
  xs[0] = 7;
  for (;;);
}
const ENDLESS = {
  'a lane': kernel(XS, (_, { xs }) => spin(xs)),
  'an unchecked lane': kernel(XS, (_, { xs }) => spin(xs), { unchecked: true }),
  'one lane of a phase': groupKernel(
    XS,
    (group, { xs }) => {
      for (;;) group.each((lane) => lane === 1 && spin(xs));
    },
    { groupSize: 2 },
  ),
  'a group between phases': groupKernel(
    XS,
    (group, { xs }) => {
      while (xs[1] === 0) group.each((lane) => lane === 0 && (xs[0] = 7));
    },
    { groupSize: 2 },
  ),
};

describe.each(DEVICES)('runs on %s', (name) => {
  let backend, device, queue;
  beforeAll(async () => void ({ backend, device, queue } = await openShowing(name)));
  afterEach(() => vi.restoreAllMocks());
  afterAll(() => device.close());

  test.each(Object.entries(ENDLESS))('stop %s at the time limit, and go on working', async (_, endless) => {
    const xs = new Uint32Array(2);
    await fails(device.run(endless, 1, { xs }, { timeoutMs: 5 }), 'TIMEOUT', /limit of 5 ms/);
    await device.run(bump, 2, { xs }, { timeoutMs: 60_000 });
    expect([...xs]).toEqual([1, 1]);
  });

  localTest('stop at a signal, whether they are running, waiting or not yet asked for', async () => {
    using xs = await device.allocate(u32, 2, { kind: 'pinned' });
    const [first, second] = [new AbortController(), new AbortController()];
    const running = device.run(ENDLESS['a lane'], 1, { xs }, { signal: first.signal });
    const waiting = device.run(bump, 2, { xs }, { signal: second.signal });
    await vi.waitUntil(() => xs.view()[0] === 7, { timeout: 20_000, interval: 2 });
    second.abort();
    await fails(waiting, 'ABORTED', /before it began/);
    first.abort('enough');
    await expect(running).rejects.toMatchObject({ code: 'ABORTED', cause: 'enough' });
    await fails(device.run(bump, 2, { xs }, { signal: first.signal }), 'ABORTED', /before it began/);
    expect([...(await xs.read())]).toEqual([7, 0]);
  });

  test('keep their checks and their captured values in every variant', async () => {
    let step = 1;
    const stepping = kernel(XS, (i, { xs }) => (xs[i] += step));
    const xs = new Uint32Array(5);
    await device.run(stepping, 5, { xs });
    step = 100;
    await device.run(stepping, 5, { xs }, { groupSize: 2, timeoutMs: 60_000 });
    await fails(device.run(stepping, 7, { xs }, { groupSize: 2, timeoutMs: 60_000 }), 'INDEX_OUT_OF_RANGE', /index 5/);
    expect([...xs]).toEqual([2, 2, 2, 2, 2]);
  });

  test('refuse bad options', async () => {
    const args = { xs: new Uint32Array(2) };
    for (const options of [null, { timeout: 1 }, { timeoutMs: -1 }, { signal: {} }, { groupSize: 0 }]) {
      await fails(
        device.run(bump, 1, args, options),
        'INVALID_ARGUMENT',
        /options are null|timeoutMs|signal|groupSize/,
      );
    }
    await fails(device.run(bump, 1, args, { groupSize: 1025 }), 'LIMIT_EXCEEDED', /groupSize/);
    const pairs = ENDLESS['one lane of a phase'];
    await fails(device.run(pairs, 1, args, { groupSize: 4 }), 'INVALID_ARGUMENT', /groups of 2 lanes/);
  });

  test('are timed by the device', async () => {
    const xs = new Uint32Array(300);
    const elapsedMs = await device.time(bump, 300, { xs });
    expect([elapsedMs >= 0, xs[299], await device.time(bump, 0, { xs })]).toEqual([true, 1, 0]);
    await fails(device.time(bump, 301, { xs }), 'INDEX_OUT_OF_RANGE', /index 300/);
  });

  localTest('on device arrays allocate and copy nothing, share their waits, and fail alone', async () => {
    using xs = await device.allocate(u32, 2);
    await device.run(bump, 2, { xs });
    const spies = [
      ...['allocate', 'allocateHost', 'load'].map((method) => vi.spyOn(backend, method)),
      ...['write', 'read', 'fill'].map((method) => vi.spyOn(queue, method)),
    ];
    const finished = vi.spyOn(queue, 'finished');
    await Promise.all(Array.from({ length: 100 }, () => device.run(bump, 2, { xs })));
    for (const spy of spies) expect(spy).not.toHaveBeenCalled();
    expect(finished).toHaveBeenCalledTimes(2);

    const [before, bad, read, after] = await Promise.allSettled([
      device.run(bump, 1, { xs }),
      device.run(bump, 3, { xs }),
      xs.read(),
      device.run(bump, 2, { xs }),
    ]);
    expect([before.status, bad.reason.code, after.status]).toEqual(['fulfilled', 'INDEX_OUT_OF_RANGE', 'fulfilled']);
    expect([...read.value]).toEqual([103, 102]);
  });

  localTest('with host arrays share their waits too, as far as memory allows', async () => {
    const runAll = async () => {
      const arrays = Array.from({ length: 20 }, (_, i) => new Uint32Array(1024).fill(i));
      await Promise.all(arrays.map((xs) => device.run(bump, 1, { xs })));
      expect(arrays.map((xs) => xs[0])).toEqual(arrays.map((_, i) => i + 1));
    };
    const finished = vi.spyOn(queue, 'finished');
    await runAll();
    expect(finished.mock.calls.length).toBeLessThan(5);
    const { limitBytes } = await device.pool.stats();
    await device.pool.configure({ limitBytes: 10_000 });
    await runAll();
    await device.pool.configure({ limitBytes });
  });

  localTest('read constant and texture memory, and refuse to write it', async () => {
    using a = await device.upload(Float32Array.of(1, 2), { kind: 'constant' });
    using b = await device.upload(Float32Array.of(10, 20), { kind: 'texture' });
    const load = vi.spyOn(backend, 'load');
    const sum = new Float32Array(2);
    await device.run(add, 2, { a, b, sum });
    expect([...sum]).toEqual([11, 22]);
    expect(load.mock.calls[0][0].readOnly).toEqual({ 0: 'constant', 2: 'texture' });
    await fails(device.run(add, 2, { a: sum, b: sum, sum: b }), 'INVALID_ARGUMENT', /args\.sum is in texture memory/);
  });
});

test('a definition can load late, and hand its work to another', async () => {
  const inner = definitionOf(bump);
  const { name, parameters } = inner;
  const late = defineKernel(XS, { name, parameters, writes: () => true, load: async (...args) => inner.load(...args) });
  await using device = await openDevice('cpu');
  const xs = new Uint32Array(2);
  await device.run(late, 2, { xs });
  expect([...xs]).toEqual([1, 1]);
});

test('a lane whose loops are sure to be short does not look for a stop in them', () => {
  const hostLoadsWith = (steps) => {
    const counting = kernel(XS, (i, { xs }) => {
      for (let step = 0; step < steps; step++) xs[i] ^= step;
    });
    let loads = 0;
    walkInstructions(definitionOf(counting).routine(true).machine.body, ({ kind, visibility }) => {
      loads += Number(kind === 'load' && visibility === 'host');
    });
    return loads;
  };
  expect([hostLoadsWith(1000), hostLoadsWith(100_000)]).toEqual([1, 2]);
});

test('a kernel that cannot be stopped reads no stop word', () => {
  const loadsFromHost = (stoppable) => {
    let found = false;
    walkInstructions(definitionOf(ENDLESS['a lane']).routine(stoppable).machine.body, ({ kind, visibility }) => {
      found ||= kind === 'load' && visibility === 'host';
    });
    return found;
  };
  expect([loadsFromHost(false), loadsFromHost(true)]).toEqual([false, true]);
});
