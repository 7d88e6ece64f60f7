import { readFileSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { actor, GpuActorsError, openBroker, u32 } from 'gpu-actors';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { cachedReading } from '../../src/dashboard/cached-reading.js';
import { openBackend } from '../../src/device/open.js';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import { startObserved } from '../../src/start-silo.js';
import { startCore, stopCore } from '../../src/actors/direct/core.js';
import { checkSiloOptions } from '../../src/silo/options.js';
import { startWith } from '../../src/silo/start-direct.js';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { Histogram, quantileOf } from '../../src/telemetry/histogram.js';
import { SILO_METRICS, TENANT_METRICS } from '../../src/telemetry/metrics.js';
import { telemetryOf } from '../../src/telemetry/telemetry.js';
import { gate, ManualClock } from '../grains/support.js';
import { DEVICES } from '../support/devices.js';
import { expectFailuresCounted, expectLossCounted, FAILING } from './failures.js';
import { Cart, eventually, get, keptLog, Relay, relays, scrape, scrapeCounted, start } from './fixtures.js';

const metrics = { port: 0 };
const plain = { hops: 0, fails: 0 };

async function startOn(store, options) {
  const all = { actors: [relays, Cart], device: 'cpu', ...options };
  const silo = await startObserved(all, (telemetry) => startWith(all, { store, telemetry }));
  onTestFinished(() => silo.stop());
  return silo;
}

describe.each(DEVICES)('on %s', (device) => {
  test('calls, batches, rounds and dead letters are counted exactly, whichever lane runs them', async () => {
    const silo = await start({ device, metrics });
    const pass = (key, hops, fails = 0) => silo.get(Relay, key).pass({ hops, fails });
    await Promise.allSettled([pass(0, 0), pass(1, 0), pass(2, 0, 1)]);
    // The first chain ends on the device, and the host has to bury the end of the second.
    await pass(10, 4);
    await pass(20, 2, 1);
    await silo.many(Relay, Uint32Array.of(30, 40, 50)).pass({ hops: Uint32Array.of(0, 3, 3), fails: 1 });
    const samples = await scrapeCounted(silo);
    expect(samples).toMatchObject({
      'calls_total{type="Relay",method="pass"}': 8,
      'calls_failed_total{type="Relay",method="pass"}': 2,
      'batch_size_count{kind="single"}': 3,
      'batch_size_sum{kind="single"}': 5,
      'batch_size_bucket{kind="single",le="2"}': 2,
      'batch_size_sum{kind="bulk"}': 3,
      'call_duration_seconds_count{kind="single"}': 3,
      'call_duration_seconds_bucket{kind="bulk",le="+Inf"}': 1,
      rounds_total: 4 + 2 + 3,
      sends_total: 4 + 2 + 6,
      'dead_letters_total{type="Relay",method="pass"}': 3,
      'live{type="Relay"}': await silo.count(Relay),
      'state_memory_bytes{type="Relay",place="host"}': 0,
    });
    expect(samples['state_memory_bytes{type="Relay",place="device"}']).toBeGreaterThan(0);
    expect(samples.parks_total > 0).toBe(device === 'cuda');
  });
});

test('grains, their commits and calls that are given up are counted', async () => {
  const silo = await startOn(new MemoryStore(), { metrics });
  await Promise.allSettled([silo.get(Cart, 'a').add(1), silo.get(Cart, 'b').add(2), silo.get(Cart, 'b').fail()]);
  const aborting = new AbortController();
  const { signal } = aborting;
  const calls = [
    silo.get(Relay, 1, { signal }).pass(plain),
    silo.many(Relay, Uint32Array.of(1), { signal }).pass(plain),
  ];
  aborting.abort();
  await Promise.allSettled(calls);
  await silo.get(Relay, 1, { idempotencyKey: 'once' }).pass(plain);
  const samples = await scrape(silo);
  expect(samples).toMatchObject({
    'calls_total{type="Cart",method="add"}': 2,
    'calls_failed_total{type="Cart",method="add"}': 0,
    'calls_failed_total{type="Cart",method="fail"}': 1,
    'call_duration_seconds_count{kind="grain"}': 3,
    'live{type="Cart"}': 2,
    'calls_total{type="Relay",method="pass"}': 3,
    'calls_failed_total{type="Relay",method="pass"}': 2,
    'call_duration_seconds_count{kind="single"}': 2,
    'calls_expired_total{type="Relay",method="pass"}': 2,
  });
  expect(samples.commit_duration_seconds_count).toBeGreaterThanOrEqual(3);
});

test.each([{}, { shards: 2 }])(
  'with %j, every way for a call or a send to fail is counted once, by type',
  async (options) => {
    await expectFailuresCounted(await start({ actors: FAILING, metrics, dashboard: { port: 0 }, ...options }));
  },
);

test('a call that expires while it runs counts once, and one that meets a full queue counts as failed', async () => {
  class Busy extends Cart {
    static id = 'Busy';
    static options = { mailbox: 1 };
  }
  const store = new MemoryStore();
  const silo = await startOn(store, { metrics, actors: [relays, Busy] });
  const [aborting, disk] = [new AbortController(), gate()];
  const { signal } = aborting;
  const commit = vi.spyOn(store, 'commit').mockImplementationOnce(() => (aborting.abort(), disk));
  const calls = await Promise.allSettled([
    ...[1, 2, 3].map(() => silo.get(Busy, 'a', { signal }).hang()),
    silo.get(Relay, 1, { signal }).pass(plain),
    silo.many(Relay, Uint32Array.of(1, 2), { signal }).pass(plain),
  ]);
  disk.open();
  expect(commit).toHaveBeenCalled();
  expect(calls.map(({ reason }) => reason.code)).toEqual(expect.arrayContaining(['OVERLOADED', 'OUTCOME_UNKNOWN']));
  const samples = await scrapeCounted(silo);
  const countsOf = (labels) =>
    ['calls', 'calls_failed', 'calls_expired'].map((name) => samples[`${name}_total{${labels}}`]);
  expect(countsOf('type="Relay",method="pass"')).toEqual([3, 3, 3]);
  expect(countsOf('type="Busy",method="hang"')).toEqual([
    3,
    3,
    calls.filter(({ reason }) => reason.code !== 'OVERLOADED').length - 2,
  ]);
});

test('a lost device is reported, and its calls count as failed and are not timed', async () => {
  const silo = await start({ metrics, dashboard: { port: 0 } });
  const loss = new GpuActorsError('DEVICE_LOST', 'The driver has failed.');
  for (const name of ['runCalls', 'runBulk', 'runSends']) {
    const spy = vi.spyOn(ActorEngine.prototype, name).mockRejectedValue(loss);
    onTestFinished(() => spy.mockRestore());
  }
  await expectLossCounted(silo, /^The device is lost. The driver has failed.$/);
});

test('a commit that fails is counted and logged', async () => {
  const [store, { logger, entries }] = [new MemoryStore(), keptLog()];
  const silo = await startOn(store, { metrics, logger });
  vi.spyOn(store, 'commit').mockRejectedValueOnce(new Error('The disk is full.'));
  await expect(silo.get(Cart, 'a').add(1)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  const failing = await scrape(silo);
  expect(failing).toMatchObject({ 'healthy{of="storage"}': 0, 'healthy{of="device"}': 1 });
  await silo.get(Cart, 'a').add(1);
  expect(await scrape(silo)).toMatchObject({
    commits_failed_total: 1,
    commit_duration_seconds_count: failing.commit_duration_seconds_count + 1,
    'healthy{of="storage"}': 1,
  });
  expect(entries.slice(-2)).toMatchObject([
    { level: 50, err: { message: 'The disk is full.' } },
    { msg: 'Commits succeed again.' },
  ]);
});

test('actors that move to the host show in the memory and in the log', async () => {
  const { logger, entries } = keptLog();
  const silo = await start({ metrics, logger, limits: { deviceBytes: 4096 } });
  const keys = Uint32Array.from({ length: 2000 }, (_, i) => i);
  await silo.many(Relay, keys).pass(plain);
  const samples = await scrapeCounted(silo);
  expect(samples['live{type="Relay"}']).toBe(2000);
  expect(samples['state_memory_bytes{type="Relay",place="device"}']).toBeLessThanOrEqual(4096);
  expect(samples['state_memory_bytes{type="Relay",place="host"}']).toBeGreaterThan(4096);
  expect(entries.filter(({ level }) => level === 40)).toMatchObject([{ actor: 'Relay' }]);
});

test("a broker's fallback is counted", async () => {
  const silo = await start({ metrics });
  const broker = await openBroker({ devices: ['cuda'], fallback() {} });
  onTestFinished(() => broker.close());
  const before = (await scrape(silo))['fallbacks_total{of="job"}'];
  await broker.submit(async ({ info }) => info.backend === 'cpu' || broker.devices[0].allocate(u32, 2 ** 32 - 1));
  expect((await scrape(silo))['fallbacks_total{of="job"}']).toBe(before + 1);
});

test("a cluster's cores that share a telemetry add up, and one that stops takes only its memory away", async () => {
  const telemetry = await telemetryOf({ metrics, cluster: {} });
  const { backend } = await openBackend('cpu');
  onTestFinished(() => backend.close());
  const program = checkSiloOptions({ actors: [relays] });
  const cores = [await startCore(backend, program, { telemetry }), await startCore(backend, program, { telemetry })];
  for (const { engine, plan } of cores) {
    const args = [0, 0].map((value) => ({ parts: [Uint32Array.of(value)], perRow: false }));
    const call = { rows: 2, now: 0, keys: Uint32Array.of(1, 2), args, replies: [new Uint32Array(2)] };
    await engine.runBulk({ ...call, method: plan.methods.find(Boolean), signal: new AbortController().signal });
  }
  const [{ deviceBytes }] = telemetry.counters.stateMemory();
  await stopCore(cores[0]);
  expect(telemetry.counters.stateMemory()).toEqual([{ type: 'Relay', deviceBytes: deviceBytes / 2, hostBytes: 0 }]);
  expect(telemetry.counters.calls()).toEqual([{ type: 'Relay', method: 'pass', calls: 4, failed: 0, expired: 0 }]);
  await stopCore(cores[1]);
});

test("a type's name cannot break out of its label", async () => {
  const Odd = actor('a"b\\c\nd', { key: u32, state: {}, messages: {} });
  const silo = await start({ actors: [Odd.implement({})], metrics });
  expect((await get(silo.metricsUrl)).headers['content-type']).toBe('text/plain; version=0.0.4; charset=utf-8');
  await eventually(async () =>
    expect((await get(silo.metricsUrl)).body).toContain(
      '# TYPE gpu_actors_live gauge\ngpu_actors_live{type="a\\"b\\\\c\\nd"} 0\n',
    ),
  );
});

test('a quantile is found within its bucket', () => {
  const histogram = new Histogram(SILO_METRICS.batchSize);
  const quantile = (share) => quantileOf(histogram.bounds, histogram.counts, share);
  expect(quantile(0.5)).toBeUndefined();
  for (let value = 1; value <= 1000; value++) histogram.record(value);
  expect([0.1, 0.35, 0.99].map(quantile)).toEqual([100, 350, 990]);
});

test('readers share one reading, and take the last value while a silo is too busy to give the next', async () => {
  const read = vi
    .fn()
    .mockResolvedValueOnce(7)
    .mockReturnValue(new Promise(() => {}));
  const clock = new ManualClock();
  const reading = cachedReading(read, clock);
  expect(await Promise.all([reading(), reading()])).toMatchObject([{ value: 7 }, { value: 7 }]);
  await clock.advance(5000);
  const waiting = reading();
  await clock.advance(5000);
  expect([(await waiting).value, await reading()]).toEqual([7, { value: 7, ageMs: 10_000 }]);
  expect(read).toHaveBeenCalledTimes(2);
});

test('a count that waited behind one long batch is made again in a second, and one that is always slow rests', async () => {
  const clock = new ManualClock();
  let [waitMs, count, waiting] = [0, 0, undefined];
  const reading = cachedReading(async () => (await (waiting = clock.advance(waitMs)), ++count), clock);
  async function readAfter(gapMs, nextWaitMs) {
    await clock.advance(gapMs);
    waitMs = nextWaitMs;
    await Promise.all([reading(), waiting]);
    await setImmediate();
    return count;
  }
  for (const [i, nextWaitMs] of [0, 0, 0, 4000, 0, 500, 500, 500].entries())
    expect(await readAfter(1000, nextWaitMs)).toBe(i + 1);
  expect([await readAfter(24_000, 0), await readAfter(1000, 0)]).toEqual([8, 9]);
});

test('the manual lists every metric, and no other', () => {
  const manual = readFileSync(new URL('../../docs/operations.md', import.meta.url), 'utf8');
  const listed = Array.from(manual.matchAll(/^\| `([a-z_.]+)` +\| (counter|gauge|histogram)/gm), ([, name, kind]) => ({
    name: `gpu_actors.${name}`,
    kind,
  }));
  expect([...Object.values(SILO_METRICS), ...Object.values(TENANT_METRICS)]).toMatchObject(listed);
});
