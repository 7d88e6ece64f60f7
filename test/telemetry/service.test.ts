import { SpanKind } from '@opentelemetry/api';
import { array, kernel, openDevice, u32 } from 'gpu-actors';
import { hashToken } from 'gpu-actors/service';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { startServiceWith } from '../../src/start-service.js';
import { captureTrace } from '../../src/telemetry/trace-context.js';
import { buildPrograms } from '../service/build.js';
import { expectFailuresCounted, expectLossCounted, FAILING } from './failures.js';
import {
  eventually,
  get,
  keptLog,
  Log,
  logs,
  Relay,
  scrape,
  scrapeCounted,
  shownOn,
  SHOWN_LOG,
  start,
  TOKEN,
} from './fixtures.js';
import { useSdk } from './sdk.js';

const { spans, paths, inSpan, collect } = useSdk();
const increment = kernel({ xs: array(u32) }, (i, { xs }) => xs[i]++);
const tenants = [{ name: 'research', tokenHash: hashToken(TOKEN), quota: { memoryBytes: 2 ** 30 } }];
const { logger, entries } = keptLog();
let programs, service;

const serve = (options) =>
  startServiceWith({ tenants, device: 'cpu', port: 0, ...options }, { program: programs.tenant });

const remotely = ({ url }) => ({ device: url, token: TOKEN, metrics: { port: 0 }, dashboard: { port: 0 } });
const SLOWLY = { timeout: 60_000, interval: 250 };

beforeAll(async () => {
  programs = await buildPrograms();
  service = await serve({ logger, dashboard: { port: 0 }, metrics: { port: 0 }, openTelemetry: true });
});
afterAll(async () => {
  await service?.stop({ timeoutMs: 0 });
  programs?.remove();
});

test("a tenant's usage reaches Prometheus, OpenTelemetry, the dashboard and the log", async () => {
  const device = await openDevice(service.url, { token: TOKEN });
  onTestFinished(() => device.close());
  const xs = await device.allocate(u32, 1 << 18);
  await expect(device.run(increment, xs.length + 1, { xs })).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
  await eventually(async () => {
    const [{ requests, memoryBytes }, samples] = [service.usage().research, await scrape(service)];
    expect(memoryBytes).toBeGreaterThanOrEqual(1 << 20);
    expect(samples).toMatchObject({
      'tenant_requests_total{tenant="research"}': requests,
      'tenant_requests_failed_total{tenant="research"}': 1,
      tenant_request_duration_seconds_count: requests,
      'tenant_memory_bytes{tenant="research"}': memoryBytes,
      'tenant_memory_limit_bytes{tenant="research"}': 2 ** 30,
      'tenant_devices{tenant="research"}': 1,
    });
  });
  expect((await collect())['tenant.requests.failed']).toMatchObject([{ attributes: { tenant: 'research' }, value: 1 }]);
  const { title, tables, lookupTypes } = JSON.parse((await get(`${service.dashboardUrl}api/snapshot`)).body);
  expect([title, lookupTypes, tables[0].rows[0][0]]).toEqual(['GPU service', [], 'research']);
  expect(entries.at(-1)).toMatchObject({ tenant: 'research', tenantPid: service.usage().research.pid });
});

test("a client's trace goes on in the service, from a silo, a device and plain HTTP", async () => {
  const silo = await start({ device: service.url, token: TOKEN, openTelemetry: { traceRatio: 0 } });
  const pass = () => silo.get(Relay, 1).pass({ hops: 0, fails: 0 });
  // The batch is opened by a call that is in no trace.
  await Promise.all([pass(), inSpan('silo', pass)]);
  await pass();
  await inSpan('device', () => silo.device.usage());
  await inSpan('http', async () => {
    const headers = { authorization: `Bearer ${TOKEN}`, ...captureTrace() };
    await (await fetch(`${service.url}/v1/run`, { method: 'POST', headers, body: '{}' })).text();
  });
  await eventually(() =>
    expect(paths()).toEqual([
      ...['device', 'device > service.usage', 'http', 'http > service.run'],
      ...['silo', 'silo > Relay.pass', 'silo > Relay.pass > service.calls'],
    ]),
  );
  expect(spans().find(({ name }) => name === 'service.run')).toMatchObject({
    kind: SpanKind.SERVER,
    attributes: { tenant: 'research', 'error.type': expect.any(String) },
  });
});

test('a silo on a remote device has metrics and a dashboard, and keeps its dead letters for its reader', async () => {
  const silo = await start({ device: service.url, token: TOKEN, metrics: { port: 0 }, dashboard: { port: 0 } });
  await silo.get(Relay, 1).pass({ hops: 1, fails: 1 });
  await silo.many(Relay, Uint32Array.of(5, 6)).pass({ hops: 0, fails: Uint32Array.of(0, 1) });
  await silo.all(Relay).pass({ hops: 0, fails: 0 });
  expect(await scrapeCounted(silo)).toMatchObject({
    'calls_total{type="Relay",method="pass"}': 5,
    'calls_failed_total{type="Relay",method="pass"}': 1,
    'live{type="Relay"}': 2,
    'dead_letters_total{type="Relay",method="pass"}': 1,
  });
  expect(JSON.parse((await get(`${silo.dashboardUrl}api/state?type=Relay&key=5`)).body).state).toBe('{ seen: 2 }');
  const { value } = await silo.deadLetters()[Symbol.asyncIterator]().next();
  expect(value).toMatchObject({ actor: 'Relay', key: 2 });
});

test('a silo on a remote device counts every failure by type, and is sent only the start of a collection', async () => {
  const silo = await start({ ...remotely(service), actors: [...FAILING, logs] });
  await expectFailuresCounted(silo);
  await silo.get(Log, 1).fill();
  expect(JSON.parse((await get(`${silo.dashboardUrl}api/state?type=Log&key=1`)).body).state).toMatch(SHOWN_LOG);
  expect((await silo.preview(Log, 1, 2)).state.lines).toEqual(Float64Array.of(0, 1));
});

test('a silo says when its service is frozen, and when it is gone', async () => {
  const own = await serve();
  onTestFinished(() => own.stop({ timeoutMs: 0 }));
  const silo = await start(remotely(own));
  const problems = async () => (await shownOn(silo)).problems;
  expect(await problems()).toEqual([]);
  const { pid } = own.usage().research;
  process.kill(pid, 'SIGSTOP');
  try {
    await vi.waitFor(async () => expect(await problems()).toEqual([expect.stringMatching(/does not answer/)]), SLOWLY);
  } finally {
    process.kill(pid, 'SIGCONT');
  }
  await eventually(async () => expect(await problems()).toEqual([]));
  await own.stop({ timeoutMs: 0 });
  await expectLossCounted(silo, /^The device is lost/);
});

test('its endpoints close with it, and one that cannot open takes the others with it', async () => {
  const first = await serve({ dashboard: { port: 0 } });
  await first.stop();
  const [port, dashboardPort, taken] = [first.url, first.dashboardUrl, service.url].map((url) =>
    Number(new URL(url).port),
  );
  const again = { port, dashboard: { port: dashboardPort } };
  await expect(serve({ ...again, metrics: { port: taken } })).rejects.toThrow(/metrics: cannot listen/);
  await (await serve(again)).stop();
});
