import { array, createCatalog, f64, GpuActorsError, kernel } from 'gpu-actors';
import { kernelGrains, StreamGrain } from 'gpu-actors/grains';
import { expect, test, vi } from 'vitest';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { gate, host, hostOn, seeded, settle } from '../grains/support.js';
import { ALL_DEVICES } from '../support/devices.js';
import { start } from '../support/silo.js';
import { catalog, failure, rowsOf, upTo } from './kernels.js';

const GRAINS = kernelGrains({ catalog });
const DOUBLING = { kernel: 'scale', input: 'in', output: 'out', constants: { factor: 2 } };

/** An array that fills with what is published. */
function listen(silo, name, options = {}) {
  const items = [];
  silo.stream(name).subscribe((item) => void items.push(item), options);
  return items;
}

test.each(ALL_DEVICES)('on %s, stop drains every item in order, and failures go their own way', async (device) => {
  const silo = await start({ actors: GRAINS, device });
  const [results, failures] = [listen(silo, 'out'), listen(silo, 'bad')];
  const grain = silo.get(StreamGrain, 'g');
  await grain.start({
    kernel: 'narrow',
    input: 'in',
    output: 'out',
    errors: 'bad',
    batchSize: 4,
    maxLatencyMs: 60_000,
  });
  await silo.stream('in').publishAll(rowsOf('n', [...upTo(5), 256, ...upTo(9, 5)]));
  const stats = await grain.stop();
  await silo.stream('in').publish({ n: 1 }).then(settle);
  expect(results).toEqual(rowsOf('byte', upTo(9)));
  expect(failures).toMatchObject([{ item: { n: 256 }, error: { code: 'VALUE_OUT_OF_RANGE' } }]);
  expect(stats).toMatchObject({ status: 'stopped', processed: 9, failed: 1, batches: 3 });
  expect(stats.latencyMs.max).toBeGreaterThanOrEqual(stats.latencyMs.p50);
  expect(stats.latencyMs.p50).toBeGreaterThan(0);
});

test('a batch that is not full goes after half the latency', async () => {
  const { silo, clock } = await host(GRAINS);
  const results = listen(silo, 'out');
  await silo.get(StreamGrain, 'g').start({ ...DOUBLING, maxLatencyMs: 100 });
  await silo.stream('in').publish({ x: 1 });
  await clock.advance(49);
  expect(results).toEqual([]);
  await clock.advance(1);
  await vi.waitFor(() => expect(results).toEqual([{ y: 2 }]), 60_000);
});

test('a slow consumer holds the producer back, and loses nothing', async () => {
  const silo = await start({ actors: GRAINS, device: 'cpu' });
  const results = silo.stream('out').batches({ bufferBytes: 1000 });
  await silo.get(StreamGrain, 'g').start(DOUBLING);
  const [size, count] = [10_000, 60];
  let published = 0;
  const producing = (async () => {
    for (; published < count; published++)
      await silo.stream('in').publishAll(rowsOf('x', upTo((published + 1) * size, published * size)));
  })();
  let [next, mostAhead] = [0, 0];
  for await (const batch of results) {
    expect([batch[0].y, batch.at(-1).y]).toEqual([2 * next, 2 * (next + batch.length - 1)]);
    mostAhead = Math.max(mostAhead, published * size - next);
    if ((next += batch.length) === size * count) break;
    await settle();
  }
  await producing;
  expect(mostAhead).toBeLessThan((size * count) / 2);
});

test('a failing device stalls it, and it goes on with no item lost', async () => {
  const { silo, clock } = await host(GRAINS);
  const results = listen(silo, 'out');
  const grain = silo.get(StreamGrain, 'g');
  await grain.start({ ...DOUBLING, batchSize: 2 });
  const broken = vi.spyOn(silo.device, 'run').mockRejectedValue(new GpuActorsError('OUT_OF_MEMORY', 'No room.'));
  await silo.stream('in').publishAll(rowsOf('x', [1, 2]));
  await vi.waitFor(async () => expect(await grain.stats()).toMatchObject({ status: 'stalled', failed: 0 }), 60_000);
  broken.mockRestore();
  await clock.advance(1000);
  await vi.waitFor(() => expect(results).toEqual(rowsOf('y', [2, 4])), 60_000);
});

test.each([1, 2, 3, 4])(
  'it resumes by itself after crashes, and no item is lost or out of order: seed %i',
  async (seed) => {
    const [disk, random, seen] = [new MemoryStore(), seeded(seed), []];
    let published = 0;
    for (let life = 0; life < 6; life++) {
      const { silo, clock, crash } = await hostOn(disk, GRAINS);
      silo
        .stream('out')
        .subscribe(({ y }) => void seen.push(y / 2), { consumer: 'test' })
        .done.catch(() => {});
      if (life === 0) await silo.get(StreamGrain, 'g').start({ ...DOUBLING, batchSize: 3 });
      await clock.advance(1000);
      for (let i = random(4); i >= 0; i--)
        await silo.stream('in').publishAll(rowsOf('x', upTo((published += 5), published - 5)));
      for (let turns = random(12); turns > 0; turns--) await new Promise(setImmediate);
      if (life < 5) await crash();
      else await silo.get(StreamGrain, 'g').stop();
    }
    await vi.waitFor(() => expect([...new Set(seen)]).toEqual(upTo(published)), 60_000);
  },
);

test.each(['its silo stops', 'it halts'])('no result is written twice if %s while it publishes', async (way) => {
  const disk = new MemoryStore();
  const first = await hostOn(disk, GRAINS);
  await first.silo.stream('out').items({ consumer: 'test' }).return();
  await first.silo.get(StreamGrain, 'g').start({ ...DOUBLING, batchSize: 1 });
  const [publishing, stored] = [gate(), gate()];
  first.store.fault = (writes) =>
    writes.some(({ key }) => key.join() === 'stream,chunk,out,0') && (publishing.open(), stored);
  await first.silo.stream('in').publish({ x: 1 });
  await publishing;
  const halted = way === 'it halts' && first.silo.get(StreamGrain, 'g').stop({ drain: false, keepPosition: true });
  const ended = halted || first.silo.stop();
  await settle().then(stored.open);
  await ended.then(() => first.silo.stop());

  const { silo } = await hostOn(disk, GRAINS);
  const results = listen(silo, 'out', { consumer: 'test' });
  await silo.get(StreamGrain, 'g').start({ ...DOUBLING, batchSize: 1 });
  await silo.stream('in').publish({ x: 2 });
  await silo.get(StreamGrain, 'g').stop();
  await vi.waitFor(() => expect(results).toEqual(rowsOf('y', [2, 4])));
});

test('keepPosition keeps the items that come while it is stopped', async () => {
  const silo = await start({ actors: GRAINS, device: 'cpu' });
  const [results, grain] = [listen(silo, 'out'), silo.get(StreamGrain, 'g')];
  await grain.start(DOUBLING);
  await grain.stop({ keepPosition: true });
  await silo.stream('in').publish({ x: 5 });
  await grain.start({ ...DOUBLING, constants: { factor: 3 } });
  await grain.stop().then(settle);
  expect(results).toEqual([{ y: 15 }]);
});

test('wrong settings are refused, and change nothing', async () => {
  const grain = (await start({ actors: GRAINS, device: 'cpu' })).get(StreamGrain, 'g');
  for (const [change, code, message] of [
    [{ kernel: 'none' }, 'UNKNOWN_KERNEL', /none/],
    [{ output: 'in' }, 'INVALID_ARGUMENT', /its own input/],
    [{ output: undefined }, 'INVALID_ARGUMENT', /kernel, input, output/],
    [{ constants: {} }, 'INVALID_ARGUMENT', /factor is missing/],
    [{ latency: 1 }, 'INVALID_ARGUMENT', /no option 'latency'/],
  ])
    await expect(grain.start({ ...DOUBLING, ...change })).rejects.toMatchObject(failure(code, message));
  expect(await grain.stats()).toMatchObject({ status: 'stopped' });
  await grain.start(DOUBLING).then(() => grain.start(DOUBLING));
  await expect(grain.start({ ...DOUBLING, batchSize: 1 })).rejects.toThrow(/running with other settings/);
});

test.each([
  ['gained a constant', 'scale', { factor: 2, shift: 1 }, /shift is missing/],
  ['been renamed', 'affine', { factor: 2, shift: 1 }, /scale/],
])('after its kernel has %s it stalls, and keeps the items for new settings', async (_, name, constants, cause) => {
  const disk = new MemoryStore();
  const before = await hostOn(disk, GRAINS);
  await before.silo.get(StreamGrain, 'g').start(DOUBLING);
  await before.crash();

  const changed = createCatalog();
  const parameters = { factor: f64, shift: f64, x: array(f64), y: array(f64) };
  const affine = kernel(parameters, (i, { factor, shift, x, y }) => void (y[i] = x[i] * factor + shift));
  changed.register(name, affine, { inputs: ['x'], outputs: ['y'], elementwise: true });
  const { silo } = await hostOn(disk, kernelGrains({ catalog: changed }));
  const [results, grain] = [listen(silo, 'out'), silo.get(StreamGrain, 'g')];
  await silo.stream('in').publishAll(rowsOf('x', [1, 2]));
  await expect(grain.stop()).rejects.toThrow(cause);
  expect(await grain.stop({ drain: false, keepPosition: true })).toMatchObject({ status: 'stopped', failed: 0 });
  await grain.start({ ...DOUBLING, kernel: name, constants });
  await grain.stop().then(settle);
  expect(results).toEqual(rowsOf('y', [3, 5]));
});
