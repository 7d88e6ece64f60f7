import { createReadStream } from 'node:fs';
import { PassThrough, Readable, Writable } from 'node:stream';
import { pipeline as pipe } from 'node:stream/promises';
import fc from 'fast-check';
import { actor, f64, text } from 'gpu-actors';
import { pipeline } from 'gpu-actors/pipeline';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../src/base/clock.js';
import { DeviceColumn } from '../../src/device/device-array.js';
import { RemoteArray } from '../../src/service/client/remote-array.js';
import { gate, settle } from '../grains/support.js';
import { ALL_DEVICES, SERVICE } from '../support/devices.js';
import { start } from '../support/silo.js';
import { bump, failure, narrow, rowsOf, scale, total, upTo } from './kernels.js';

const Account = actor('Account', {
  key: text(8),
  state: { balance: f64 },
  messages: { add: { args: { amount: f64 }, returns: f64 } },
});
const accounts = Account.implement({
  add({ state }, { amount }) {
    if (amount < 0) throw new Error('negative');
    return (state.balance += amount);
  },
});

/** Numbers without end, and how many have been taken. */
function endless() {
  const source = {
    taken: 0,
    isClosed: false,
    async *[Symbol.asyncIterator]() {
      try {
        for (;;) yield source.taken++;
      } finally {
        source.isClosed = true;
      }
    },
  };
  return source;
}

describe('host stages', () => {
  test('give what the same steps on an array give, whatever their timing', () =>
    fc.assert(
      fc.asyncProperty(
        fc.array(fc.nat(20), { maxLength: 40 }),
        fc.integer({ min: 1, max: 5 }),
        async (inputs, size) => {
          const dawdle = async (n) => {
            for (let i = 0; i < n; i++) await null;
            return n + 1;
          };
          const tapped = [];
          const stages = pipeline()
            .parallel(size, (each) => each.transform(dawdle).filter(async (n) => n % 3 > 0))
            .tap((n) => tapped.push(n))
            .batch(size);
          const expected = inputs.map((n) => n + 1).filter((n) => n % 3 > 0);
          const batches = await stages.runAll(inputs);
          expect([batches.flat(), tapped]).toEqual([expected, expected]);
          expect(batches.slice(0, -1).every(({ length }) => length === size)).toBe(true);
          expect(await stages.flat().runAll(inputs)).toEqual(expected);
        },
      ),
      { seed: 1, numRuns: 200 },
    ));

  test('run on one input, and between Node streams', async () => {
    const halves = pipeline()
      .filter((n) => n % 2 === 0)
      .transform((n) => n / 2);
    expect([await halves.run(8), await halves.run(7)]).toEqual([4, undefined]);
    const written = [];
    const sink = new Writable({ objectMode: true, write: (n, _, done) => (written.push(n), done()) });
    await pipe(Readable.from(upTo(6)), (source) => halves.stream(source), sink);
    expect(written).toEqual([0, 1, 2]);
    await expect(pipeline().flat().run([1, 2])).rejects.toThrow(/gave 2 results/);
  });

  test('take no more input than their consumer asks for, and close it', async () => {
    const source = endless();
    const results = pipeline()
      .batch(10)
      .parallel(3, (each) => each.transform((batch) => batch[0]))
      .stream(source);
    expect((await results.next()).value).toBe(0);
    await settle();
    expect(source.taken).toBeLessThanOrEqual(40);
    await results.return().then(settle);
    expect(source.isClosed).toBe(true);
  });

  test('parallel keeps to its limit, and gives results while the source is quiet', async () => {
    const [source, gates] = [new PassThrough({ objectMode: true }), []];
    const wait = (n) => gates[gates.push(gate()) - 1].then(() => n);
    const results = pipeline()
      .parallel(2, (each) => each.transform(wait))
      .stream(source);
    const first = results.next();
    upTo(3).forEach((n) => source.write(n));
    await settle();
    expect(gates).toHaveLength(2);
    gates.toReversed().forEach(({ open }) => open());
    expect([(await first).value, (await results.next()).value]).toEqual([0, 1]);
    await results.return();
    expect(source.destroyed).toBe(true);
  });

  test('batch lets a short one go after waitMs', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    onTestFinished(() => void vi.useRealTimers());
    using _now = vi.spyOn(systemClock, 'monotonicMs').mockImplementation(() => performance.now());
    using _after = vi.spyOn(systemClock, 'after').mockImplementation((delayMs, action) => {
      const timer = setTimeout(action, delayMs);
      return () => clearTimeout(timer);
    });
    const [source, batches] = [new PassThrough({ objectMode: true }), []];
    const done = pipeline()
      .batch(3, { waitMs: 10 })
      .tap((batch) => batches.push(batch))
      .drain(source);
    upTo(4).forEach((n) => source.write(n));
    await settle()
      .then(() => vi.advanceTimersByTimeAsync(9))
      .then(settle);
    expect(batches).toEqual([[0, 1, 2]]);
    await vi.advanceTimersByTimeAsync(1).then(settle);
    expect(batches).toEqual([[0, 1, 2], [3]]);
    await (source.end(), done);
  });

  test('a failure ends the run after the results before it, and is counted', async () => {
    const [source, results] = [endless(), []];
    const check = (n) => (n === 5 ? Promise.reject(new RangeError('five')) : n);
    const stages = pipeline()
      .parallel(4, (each) => each.transform(check, { name: 'check' }))
      .batch(2)
      .tap((batch) => results.push(batch));
    await expect(stages.drain(source)).rejects.toThrow(RangeError);
    await settle();
    expect([results, source.isClosed]).toEqual([[[0, 1], [2, 3], [4]], true]);
    expect(stages.metrics()).toMatchObject([
      { kind: 'parallel', emitted: 5, failed: 1 },
      { name: 'check', kind: 'transform', failed: 1 },
      { kind: 'batch', received: 5, emitted: 3, failed: 0 },
      { kind: 'tap', received: 3, emitted: 3, busyMs: expect.any(Number) },
    ]);
  });

  test.each([
    ['a source that is quiet', () => [new PassThrough({ objectMode: true }), pipeline().batch(5)]],
    ['a source that never rests', () => [endless(), pipeline().filter(() => false)]],
    ['a stage that is stuck', () => [[1], pipeline().transform(() => new Promise(() => {}))]],
  ])('a signal ends a run with %s', async (_, make) => {
    const [[source, stages], controller] = [make(), new AbortController()];
    setImmediate(() => controller.abort('why'));
    await expect(stages.runAll(source, { signal: controller.signal })).rejects.toMatchObject({
      code: 'ABORTED',
      cause: 'why',
    });
  });

  test('refuse what is wrong, by name', async () => {
    expect(() => pipeline().batch(0)).toThrow(/batch\(\) got 0/);
    expect(() => pipeline().transform()).toThrow(/Pass a function/);
    expect(() => pipeline().parallel(2, () => {})).toThrow(/gave undefined/);
    expect(() => pipeline().kernel(bump)).toThrow(/needs a device/);
    expect(() => pipeline().message(Account, 'add')).toThrow(/needs a silo/);
    expect(() => pipeline('cpu')).toThrow(/Pass an open device/);
    await expect(pipeline().runAll(3)).rejects.toMatchObject(failure('INVALID_ARGUMENT', /The inputs are 3/));
    await expect(pipeline().flat().run(3)).rejects.toThrow(/flat got 3/);
  });
});

describe.each(ALL_DEVICES)('device stages on %s', (device) => {
  const open = async () => {
    const silo = await start({ actors: [accounts], device });
    const { prototype } = SERVICE ? RemoteArray : DeviceColumn;
    const [reads, writes] = ['read', 'write'].map((method) => vi.spyOn(prototype, method));
    onTestFinished(async () => {
      vi.restoreAllMocks();
      expect(await silo.device.pool.allocations()).toEqual([]);
    });
    return { silo, reads, writes };
  };
  const by = (factor) => ({ constants: { factor } });

  test('keep data on the device between them, and leave their input alone', async () => {
    const { silo, reads, writes } = await open();
    const stages = pipeline(silo.device)
      .kernel(scale, by(2))
      .kernel(bump)
      .kernel(scale, { ...by(10), from: { x: 'y' } });
    expect(await stages.run({ x: Float64Array.of(1, 2) })).toEqual({ y: Float64Array.of(30, 50) });
    expect([reads.mock.calls.length, writes.mock.calls.length]).toEqual([1, 0]);

    using y = await silo.device.upload(Float64Array.of(1));
    expect(await pipeline(silo).kernel(bump).kernel(bump).run({ y })).toEqual({ y: Float64Array.of(3) });
    expect(await y.read()).toEqual(Float64Array.of(1));
  });

  test('take rows through a kernel to actors, with fields kept', async () => {
    const { silo, reads } = await open();
    const failed = [];
    const stages = pipeline(silo)
      .batch(3)
      .kernel(scale, { ...by(2), keep: ['who'] })
      .message(Account, 'add', {
        from: { key: 'who', amount: 'y' },
        keep: ['who'],
        onError: (_, row) => failed.push(row),
      })
      .flat();
    const rows = [
      ['a', 1],
      ['b', 2],
      ['a', 3],
      ['b', -1],
      ['b', 5],
    ].map(([who, x]) => ({ who, x }));
    expect((await stages.runAll(rows)).map(Object.values)).toEqual([
      ['a', 2],
      ['b', 4],
      ['a', 8],
      ['b', 0],
      ['b', 14],
    ]);
    expect([failed, reads.mock.calls.length]).toEqual([[0], 2]);
  });

  test('fail by name, and free what they held', async () => {
    const { silo } = await open();
    const on = pipeline(silo);
    for (const [stages, input, code, message] of [
      [on.kernel(narrow), rowsOf('n', [1, 256]), 'VALUE_OUT_OF_RANGE', /narrow|byte/],
      [on.kernel(narrow), rowsOf('n', [1, 'x']), 'INVALID_ARGUMENT', /narrow, in the field n/],
      [on.kernel(scale, by(1)).kernel(scale, by(1)), rowsOf('x', [1]), 'INVALID_ARGUMENT', /got no 'x'/],
      [on.kernel(total), rowsOf('xs', [1]), 'INVALID_ARGUMENT', /not elementwise/],
      [on.kernel(bump), 5, 'INVALID_ARGUMENT', /got 5/],
      [on.message(Account, 'add'), [{ key: 'a', amount: -1 }], 'HANDLER_THREW', /negative/],
    ])
      await expect(stages.run(input)).rejects.toMatchObject(failure(code, message));
    expect(() => on.kernel(bump, { from: { z: 'y' } })).toThrow(/has no input 'z'/);
    expect(() => on.message(Account, 'take')).toThrow(/no message 'take'/);
  });
});

describe('a run that is aborted', () => {
  const soon = () => {
    const controller = new AbortController();
    setImmediate(() => controller.abort());
    return { signal: controller.signal };
  };
  const atOnce = () => ({ signal: AbortSignal.abort() });

  test.each([soon, atOnce])('closes a source that is idle: %o', async (options) => {
    const stream = (await start({ actors: [], device: 'cpu' })).stream('idle');
    const cancel = vi.fn();
    const items = stream.items({ consumer: 'c' });
    for (const open of [() => items, () => new ReadableStream({ cancel }), () => createReadStream('no such file')]) {
      await expect(pipeline().batch(2).drain(open(), options())).rejects.toHaveProperty('code');
    }
    await settle();
    expect(cancel).toHaveBeenCalledOnce();
    expect((await items.next()).done).toBe(true);
  });

  test('ends between slow items, and inside an endless one', async () => {
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    const forever = { [Symbol.iterator]: () => ({ next: () => ({ done: false, value: 1 }) }) };
    await expect(pipeline().tap(block).drain(upTo(60), soon())).rejects.toMatchObject(failure('ABORTED'));
    await expect(pipeline().flat().drain([forever], soon())).rejects.toMatchObject(failure('ABORTED'));
  });
});
