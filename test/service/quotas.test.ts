import { actor, array, startSilo, u32, u8 } from 'gpu-actors';
import { createQuotas, startService } from 'gpu-actors/service';
import { describe, expect, test } from 'vitest';
import { every } from '../../src/base/clock.js';
import { Meter } from '../../src/service/quota/meter.js';
import { DEFAULT_QUOTA } from '../../src/service/quota/quota.js';
import { Shares } from '../../src/service/quota/shares.js';
import { ManualClock } from '../grains/support.js';
import { codeOf, endless, eventually, increment, serveOnce } from './support.js';

describe('in this process', () => {
  test('memory, request size, run time and open devices are limited, and can be changed', async () => {
    const account = createQuotas().add({ memoryBytes: 1 << 20, requestBytes: 100, runTimeMs: 20, openDevices: 1 });
    await using device = await account.openDevice('cpu');
    const xs = await device.allocate(u32, 2);
    const attempts = () =>
      Promise.all([device.allocate(u8, 2 << 20), device.run(increment, 1, { xs: new Uint32Array(26) })].map(codeOf));
    expect(await attempts()).toEqual(['OUT_OF_MEMORY', 'QUOTA_EXCEEDED']);
    expect(await codeOf(account.openDevice('cpu'))).toBe('QUOTA_EXCEEDED');
    expect(await codeOf(device.run(endless, 1, { xs }))).toBe('TIMEOUT');
    account.configure({ memoryBytes: 8 << 20, requestBytes: 104, runTimeMs: 60_000 });
    expect(await attempts()).toEqual(['no error', 'no error']);
    expect(account.usage()).toMatchObject({ openDevices: 1, requests: 3, refusedRequests: 1 });
    await device.close();
    expect(account.usage()).toMatchObject({ memoryBytes: 0, openDevices: 0, runningKernels: 0 });
  });

  test('a kernel past the concurrent limit waits, and keeps its place before later reads', async () => {
    const account = createQuotas().add({ concurrentKernels: 1 });
    await using first = await account.openDevice('cpu');
    await using second = await account.openDevice('cpu');
    const [xs, ys, stopping] = [await first.allocate(u32, 2), await second.allocate(u32, 1), new AbortController()];
    const running = codeOf(first.run(endless, 1, { xs }, { signal: stopping.signal }));
    const later = Promise.all([second.run(increment, 1, { xs: ys }), ys.read()]);
    await eventually(() => expect(account.usage()).toMatchObject({ runningKernels: 1, waitingKernels: 1 }));
    stopping.abort();
    expect([await running, (await later)[1][0]]).toEqual(['ABORTED', 1]);
  });

  test.each([[{ priority: 101 }], [{ memoryBytes: -1 }], [{ runTimeMs: '5' }], [{ memory: 1 }]])(
    '%o is no quota',
    (quota) => expect(() => createQuotas().add(quota)).toThrow(expect.objectContaining({ code: 'INVALID_ARGUMENT' })),
  );
});

describe('on a clock that the test moves', () => {
  test("a second's requests may come at once, and then they come at the rate", () => {
    const clock = new ManualClock();
    const meter = new Meter({ ...DEFAULT_QUOTA, requestsPerSecond: 100 }, () => 1, clock);
    const admitted = () => Array.from({ length: 500 }, () => meter.admit(1)).filter((refusal) => !refusal).length;
    expect([0, 250, 60_000].map((ms) => ((clock.nowMs += ms), admitted()))).toEqual([100, 25, 100]);
  });

  /** Each tenant runs kernels of 5 ms for ever. Gives the part of the time for which each was running. */
  async function contend(...priorities) {
    const clock = new ManualClock();
    const shares = new Shares(clock);
    let latest = new Map();
    const meters = priorities.map((priority) => {
      const meter = new Meter({ ...DEFAULT_QUOTA, priority }, () => latest.get(meter) ?? 1, clock);
      const again = async () => (await meter.enter(), clock.after(5, () => (meter.leave(), again())));
      again();
      return meter;
    });
    every(clock, 100, () => (latest = shares.update(meters)));
    await clock.advance(20_000);
    return meters.map((meter) => Math.round(meter.usage().busyMs / 2000) / 10);
  }

  test('busy tenants run in proportion to their priorities, and none is starved', async () => {
    expect(await contend(10, 5, 1)).toEqual([1, 0.5, 0.1]);
  });

  test('a tenant gives way to no one of its own priority', async () => {
    expect(await contend(1, 1)).toEqual([1, 1]);
  });
});

test("a service's quotas change while it runs, and a tenant whose rights change is cut off", async () => {
  const { service, url, tokens, open, change } = await serveOnce({ one: { quota: { memoryBytes: 1 << 20 } } });
  const device = await open('one');
  expect(await codeOf(device.allocate(u8, 2 << 20))).toBe('OUT_OF_MEMORY');
  change({ one: { quota: { memoryBytes: 8 << 20 } } });
  const xs = await eventually(() => device.allocate(u8, 2 << 20));

  change({ one: { quota: { requestsPerSecond: 1 } } });
  await eventually(async () => expect(await codeOf(xs.read(0, 1))).toBe('QUOTA_EXCEEDED'));
  await eventually(() => expect(service.usage().one.refusedRequests).toBeGreaterThan(0));
  const response = await fetch(`${url}/v1/usage`, { headers: { authorization: `Bearer ${tokens.one}` } });
  expect(await response.json()).toMatchObject({ quota: { requestsPerSecond: 1 }, usage: { openDevices: 1 } });

  change({ one: { trusted: true } });
  await eventually(async () => expect(await codeOf(xs.read(0, 1))).toBe('UNAUTHORIZED'));
});

test.each([
  ['a token in place of its hash', [{ name: 'a', tokenHash: 'secret-secret-secret' }], /never a token/],
  ['a field named token', [{ name: 'a', token: 'secret-secret-secret' }], /has no option 'token'/],
  ['a name with a line break', [{ name: 'a\nsecret' }], /no usable name/],
  ['one token twice', ['a', 'b'].map((name) => ({ name, tokenHash: `sha256:${'0'.repeat(64)}` })), /another's/],
])('tenants with %s are refused, with no secret in the message', async (_, tenants, pattern) => {
  const { message } = await startService({ tenants, port: 0 }).catch((error) => error);
  expect(message).toMatch(pattern);
  expect(message).not.toContain('secret');
});

test.each([
  [{ log() {} }, /has no option 'log'/],
  [{ port: 'socket' }, /port is 'socket'/],
  [{ host: '' }, /host is ''/],
  [{ graceMs: 99 }, /graceMs is 99/],
  [{ tls: { key: 'secret' } }, /both a cert and a key/],
  [{ tls: { cert: 'secret', key: 'secret' } }, /certificate or key cannot be used/],
])('a service with %o is refused', async (options, pattern) => {
  const { code, message } = await startService({ tenants: [], device: 'cpu', port: 0, ...options }).catch(
    (error) => error,
  );
  expect([code, message]).toEqual(['INVALID_ARGUMENT', expect.stringMatching(pattern)]);
  expect(message).not.toContain('secret');
});

test('a lower time limit spares the kernel that is running', async () => {
  const { service, open, change } = await serveOnce({ one: { quota: { runTimeMs: 100_000 } } });
  const [device, stopping] = [await open('one'), new AbortController()];
  const running = codeOf(device.run(endless, 1, { xs: await device.allocate(u32, 2) }, { signal: stopping.signal }));
  await eventually(() => expect(service.usage().one.runningKernels).toBe(1));
  change({ one: { quota: { runTimeMs: 1 } } });
  await new Promise((resolve) => setTimeout(resolve, 500));
  stopping.abort();
  expect(await running).toBe('ABORTED');
});

test("a patch's row numbers travel as four bytes each, and not as JSON", async () => {
  const { url, tokens } = await serveOnce({ one: { quota: { requestBytes: 12_000 } } });
  const Chart = actor('Chart', {
    key: u32,
    state: {},
    tables: { marks: array(u8, 200_000) },
    messages: { mark: { returns: u32 } },
  });
  const charts = Chart.implement({ mark: ({ key, tables }) => tables.marks[key] });
  await using silo = await startSilo({ actors: [charts], device: url, token: tokens.one });
  const rows = Uint32Array.from({ length: 2000 }, (_, i) => 100_000 + i);
  await silo.patchTable(Chart, 'marks', rows, new Uint8Array(rows.length).fill(7));
  expect(await silo.get(Chart, 101_999).mark()).toBe(7);
});

test('the size limit holds for the replies to queries', async () => {
  const { url, tokens } = await serveOnce({ one: { quota: { requestBytes: 50_000 } } });
  const Cell = actor('Cell', { key: u32, state: { n: u32 }, messages: { bump: {} } });
  const cells = Cell.implement({ bump: ({ state }) => void state.n++ });
  await using silo = await startSilo({ actors: [cells], device: url, token: tokens.one });
  await silo
    .many(
      Cell,
      Uint32Array.from({ length: 10_000 }, (_, i) => i),
    )
    .bump();
  expect(await codeOf(silo.scan(Cell))).toBe('QUOTA_EXCEEDED');
  expect((await silo.scan(Cell, undefined, { limit: 10 })).keys).toHaveLength(10);
});
