import { f64, Grain, u32 } from 'gpu-actors';
import { kernelHost, persistentKernel } from 'gpu-actors/pipeline';
import { expect, test, vi } from 'vitest';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { collectGarbage, hostOn, settle } from '../grains/support.js';
import { ALL_DEVICES } from '../support/devices.js';
import { drain, start } from '../support/silo.js';
import { failure, rowsOf, upTo } from './kernels.js';

const sum = persistentKernel(
  'sum',
  { state: { total: f64, steps: u32 }, input: { x: f64 }, output: f64 },
  ({ state }, { x }) => {
    state.total += x;
    if (x < 0) throw new Error('negative');
    return state.total;
  },
  { init: ({ state }) => void (state.total = 100) },
);
const xs = (...values) => rowsOf('x', values);

test.each(ALL_DEVICES)('on %s, instances keep their own state from batch to batch', async (device) => {
  const host = kernelHost(await start({ actors: [sum], device }));
  const [first, second] = [await host.create(sum), await host.create(sum)];
  const results = first.results();
  const submitted = Promise.all([first.submit(xs(1, 2)), second.submit(xs(50)), first.submit(xs(-1, 4))]);
  expect(await submitted).toMatchObject([
    { batch: 0, values: [101, 103], errors: [] },
    { batch: 0, values: [150] },
    { batch: 1, values: [undefined, 107], errors: [{ index: 0, error: { reason: 'negative' } }] },
  ]);
  const health = { batches: 2, pendingBatches: 0, lastError: { code: 'HANDLER_THREW' } };
  expect(first.health()).toMatchObject({ ...health, status: 'running', memoryBytes: 12 });
  expect(host.list().map(({ id }) => id)).toEqual(['sum/1', 'sum/2']);

  void first.submit(xs(3));
  await first.destroy();
  expect((await drain(results)).map(({ values }) => values.at(-1))).toEqual([103, 107, 110]);
  expect([first.health().status, host.list()]).toEqual(['destroyed', [second]]);
  await expect(first.submit([])).rejects.toMatchObject(failure('USE_AFTER_RELEASE'));
  expect((await (await host.create(sum)).submit(xs(1))).values).toEqual([101]);
});

test("it uses the silo's ring, and claims no other", async () => {
  const silo = await start({ actors: [sum], device: 'cuda' });
  const [claims, many] = [vi.spyOn(silo.backend, 'claimResidency'), vi.spyOn(silo, 'many')];
  await (await kernelHost(silo).create(sum)).submit(xs(1, 2));
  expect([claims.mock.calls, many.mock.calls]).toEqual([[], []]);
  expect(silo.backend.claimResidency(() => {})).toBeUndefined();
});

test.each(['reads on', 'leaves', 'is destroyed'])(
  'a reader that is behind holds submit up until it %s',
  async (way) => {
    const running = await kernelHost(await start({ actors: [sum], device: 'cpu' })).create(sum);
    const results = running.results();
    const all = Promise.all(upTo(40).map(() => running.submit(xs(1))));
    await settle();
    expect(running.health()).toMatchObject({ batches: 40, pendingBatches: expect.toSatisfy((count) => count > 10) });
    if (way === 'leaves') await results.return();
    if (way === 'is destroyed') await running.destroy();
    if (way !== 'leaves') for (const batch of upTo(40)) expect((await results.next()).value.batch).toBe(batch);
    expect(await all).toHaveLength(40);
  },
);

test('a reader that is dropped holds nothing up', async () => {
  const running = await kernelHost(await start({ actors: [sum], device: 'cpu' })).create(sum);
  (() => void running.results())();
  await collectGarbage();
  await Promise.all(upTo(40).map(() => running.submit(xs(1), { timeoutMs: 5000 })));
  expect(running.health().pendingBatches).toBe(0);
});

test("an instance that a grain creates shares no state with the silo's own", async () => {
  class Maker extends Grain {
    static id = 'Maker';
    async add() {
      return (await (await kernelHost(this.context.silo).create(sum)).submit(xs(50))).values;
    }
  }
  const silo = await start({ actors: [sum, Maker], device: 'cpu' });
  const running = await kernelHost(silo).create(sum);
  await running.submit(xs(1));
  expect([await silo.get(Maker, 1).add(), (await running.submit(xs(1))).values]).toEqual([[150], [102]]);
});

test('an instance starts fresh on a durable silo that crashed', async () => {
  const disk = new MemoryStore();
  for (let life = 0; life < 2; life++) {
    const { silo, crash } = await hostOn(disk, [sum]);
    expect((await (await kernelHost(silo).create(sum)).submit(xs(1))).values).toEqual([101]);
    await crash();
  }
});

test('it says what is wrong', async () => {
  const silo = await start({ actors: [sum], device: 'cpu' });
  const running = await kernelHost(silo).create(sum);
  await expect(running.submit({ x: 1 })).rejects.toThrow(/Submit an array/);
  await expect(running.submit(new Array(2 ** 20 + 1))).rejects.toMatchObject(failure('LIMIT_EXCEEDED'));
  await expect(kernelHost(silo).create({})).rejects.toThrow(/Pass a persistentKernel/);
  const other = kernelHost(await start({ actors: [], device: 'cpu' }));
  await expect(other.create(sum)).rejects.toMatchObject(failure('UNKNOWN_ACTOR'));
  await silo.stop();
  await running.submit(xs(1));
  expect(running.health()).toMatchObject({ status: 'failed', lastError: { code: 'STOPPED' } });
  await running.destroy();
});

test('a slow reader holds a submit only until its deadline, its signal or the end of the silo', async () => {
  const silo = await start({ actors: [sum], device: 'cpu' });
  const running = await kernelHost(silo).create(sum);
  const [reader, controller] = [running.results(), new AbortController()];
  const held = upTo(40).map(() => running.submit(xs(1)));
  const aborted = running.submit(xs(1), { signal: controller.signal });
  await vi.waitFor(() => expect(running.health().batches).toBe(41), 60_000);
  controller.abort();
  expect((await aborted).values).toEqual([141]);
  expect((await running.submit([], { timeoutMs: 1 })).batch).toBe(41);
  await Promise.all([silo.stop(), ...held]);
  expect(running.health()).toMatchObject({ status: 'failed', lastError: { code: 'STOPPED' } });
  expect((await drain(reader)).map(({ batch }) => batch)).toEqual(upTo(42));
});
