import { execFile } from 'node:child_process';
import tls from 'node:tls';
import { promisify } from 'node:util';
import { actor, array, kernel, openDevice, startSilo, struct, text, u32 } from 'gpu-actors';
import { generate } from 'selfsigned';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Captures } from '../../src/compiler/source/closure.js';
import { toPortable } from '../../src/compiler/source/portable/export.js';
import { METHOD_WORD } from '../../src/engine/call-record.js';
import { outlinePlan } from '../../src/engine/plan.js';
import { analysePlan } from '../../src/engine/analysis.js';
import { behaviourOf } from '../../src/schema/actor.js';
import { portableActor } from '../../src/service/client/portable-actor.js';
import { TenantProcess } from '../../src/service/server/tenant-process.js';
import { codeOf, endless, eventually, increment, serve, serveOnce, unreliableLink, written } from './support.js';

const Link = actor('Link', {
  key: u32,
  state: { hits: u32 },
  messages: { pass: { args: { left: u32 } }, hits: { returns: u32, readonly: true } },
});
const links = Link.implement({
  pass({ key, state, send }, { left }) {
    state.hits++;
    if (left > 0) send(Link, (key + 1) % 10).pass({ left: left - 1 });
  },
  hits: ({ state }) => state.hits,
});

describe('one tenant', () => {
  let served;
  beforeAll(async () => void (served = await serve({ one: {} }, { graceMs: 1500 })));
  afterAll(() => served.stop());

  async function usage() {
    // A report is up to one heartbeat old.
    const { requests } = served.service.usage().one;
    await (await served.raw('one')).ask({ op: 'close' });
    await eventually(() => expect(served.service.usage().one.requests).toBeGreaterThan(requests));
    await new Promise((resolve) => setTimeout(resolve, 300));
    return served.service.usage().one;
  }

  test('launches go out without waiting for replies, and their data stays on the server', async () => {
    const link = await unreliableLink(served.url);
    const device = await served.open('one', link.url);
    const xs = await device.allocate(u32, 1 << 18);
    await device.run(increment, xs.length, { xs });
    const [release, before] = [link.holdReplies(), link.sentBytes];
    const runs = Array.from({ length: 50 }, () => device.run(increment, xs.length, { xs }));
    await eventually(() => expect(link.sentBytes - before).toBeGreaterThan(50 * 60));
    release();
    await Promise.all(runs);
    expect(link.sentBytes - before).toBeLessThan(50 * 200);
    expect([...(await xs.read(xs.length - 1))]).toEqual([51]);
  });

  test('a large transfer is sent as binary, in pieces, and whole', async () => {
    const link = await unreliableLink(served.url);
    const device = await served.open('one', link.url);
    const rows = 500_001;
    const n = new Uint32Array(rows).map((_, i) => i);
    const column = { n, name: Array.from(n, (i) => String(i % 999)) };
    await device.upload(n);
    expect(link.sentBytes).toBeLessThan(1.01 * n.byteLength);
    const xs = await device.allocate(struct({ n: u32, name: text(4) }), rows);
    await xs.write(column);
    const read = await xs.read();
    expect([read.n.every((value, i) => value === i), read.name.join() === column.name.join()]).toEqual([true, true]);
  });

  test('equal kernels are compiled once, whichever device sends them', async () => {
    const adding = (step) => kernel({ xs: array(u32) }, (i, { xs }) => (xs[i] += step));
    const [before, xs] = [await usage(), new Uint32Array(1)];
    for (const step of [3, 3, 40, 3]) await (await served.open('one')).run(adding(step), 1, { xs });
    expect([xs[0], (await usage()).compiledKernels - before.compiledKernels]).toEqual([49, 2]);
  });

  test('a call is one request, however many rounds it takes, and so is a burst of calls', async () => {
    const link = await unreliableLink(served.url);
    await using silo = await startSilo({ actors: [links], device: link.url, token: served.tokens.one });
    const before = await usage();
    await silo.get(Link, 0).pass({ left: 999 });
    const hits = await Promise.all(Array.from({ length: 10 }, (_, key) => silo.get(Link, key).hits()));
    expect(hits).toEqual(Array(10).fill(100));
    // One more is the request that `usage` makes.
    expect((await usage()).requests - before.requests).toBe(3);
  });

  test('queries run on the server, with what their functions capture', async () => {
    await using silo = await startSilo({ actors: [links], device: served.url, token: served.tokens.one });
    await silo.get(Link, 0).pass({ left: 12 });
    const [least, hits] = [2, ({ state }) => state.hits];
    const isBusy = ({ state }) => state.hits >= least;
    expect(await silo.scan(Link, isBusy, { limit: 2 })).toEqual({
      keys: Uint32Array.of(0, 1),
      state: { hits: Uint32Array.of(2, 2) },
    });
    const totals = [silo.count(Link, isBusy), silo.sum(Link, hits), silo.min(Link, hits), silo.max(Link, hits)];
    expect(await Promise.all(totals)).toEqual([3, 13, 1, 2]);
    expect((await silo.top(Link, 1, ({ key }) => key, { where: isBusy })).keys).toEqual(Uint32Array.of(2));
  });

  test('a lost connection rejects calls by name, and what was held is there once it is back', async () => {
    const link = await unreliableLink(served.url);
    const device = await served.open('one', link.url);
    const xs = await device.upload(Uint32Array.of(5, 0));
    const running = device.run(endless, 1, { xs }, { signal: new AbortController().signal });
    link.cut();
    expect(await codeOf(running)).toBe('CONNECTION_LOST');
    expect((await xs.read())[0]).toBe(5);
  });

  test('after the grace period it is gone, and the client says so', async () => {
    const link = await unreliableLink(served.url);
    const xs = await (await served.open('one', link.url)).allocate(u32, 1 << 20);
    await eventually(() => expect(served.service.usage().one.memoryBytes).toBeGreaterThan(0));
    link.isDown = true;
    link.cut();
    await eventually(() => expect(served.service.usage().one.openDevices).toBe(0));
    link.isDown = false;
    await eventually(async () => expect(await codeOf(xs.read())).toBe('DEVICE_LOST'));
  });

  test('a stop that runs out of time ends calls and readers as a local silo does', async () => {
    const link = await unreliableLink(served.url);
    const silo = await startSilo({ actors: [links], device: link.url, token: served.tokens.one });
    const reading = silo.deadLetters()[Symbol.asyncIterator]().next();
    link.holdReplies();
    const calls = [silo.get(Link, 0).pass({ left: 0 }), silo.all(Link).pass({ left: 0 }), silo.count(Link)];
    const [outcomes] = await Promise.all([Promise.allSettled(calls), silo.stop({ timeoutMs: 0 })]);
    expect(outcomes.map(({ reason }) => `${reason.code} ${reason.message}`)).toEqual([
      expect.stringMatching(/^OUTCOME_UNKNOWN Link.pass was cut off/),
      expect.stringMatching(/^OUTCOME_UNKNOWN Link.pass was cut off/),
      expect.stringMatching(/^STOPPED count.* changed nothing/),
    ]);
    expect(await reading).toEqual({ done: true, value: undefined });
  });

  test("a type's needs are held against the device that is served", async () => {
    const wanting = (device) => {
      const actors = [Link.implement({ pass() {}, hits: () => 0 }, { device })];
      return codeOf(startSilo({ actors, device: served.url, token: served.tokens.one }).then((silo) => silo.stop()));
    };
    for (const device of [{ kind: 'gpu' }, { backend: 'cuda' }, { memoryBytes: 2 ** 50 }])
      expect(await wanting(device)).toBe('DEVICE_NOT_FOUND');
    expect(await wanting({ kind: 'cpu', backend: 'cpu', memoryBytes: 1 })).toBe('no error');
  });

  test('a batch of single calls that would not fit in the heap is refused, and none of it runs', async () => {
    const client = await served.raw('one');
    const { plan } = analysePlan(outlinePlan([behaviourOf(links)]));
    await client.ask({ op: 'startSilo', actors: [portableActor(plan, plan.types[0], behaviourOf(links))] });
    const { id, recordBytes } = plan.methods.find((method) => method?.name === 'pass');
    const records = new Int32Array(((2 ** 21 + 1) * recordBytes) / 4);
    for (let at = 0; at < records.length; at += recordBytes / 4) records[at + METHOD_WORD] = id;
    expect((await client.ask({ op: 'calls', records })).error.code).toBe('OVERLOADED');
    expect(
      (await client.ask({ op: 'query', name: 'count', type: 0, code: toPortable([], new Captures()) })).value,
    ).toBe(0);
    await client.ask({ op: 'close' });
  });

  test('an address with no service, and a durable silo, are refused by name', async () => {
    const link = await unreliableLink(served.url);
    link.isDown = true;
    expect(await codeOf(served.open('one', link.url))).toBe('DEVICE_NOT_FOUND');
    expect(await codeOf(startSilo({ actors: [links], device: served.url, storage: 'data' }))).toBe('UNSUPPORTED');
  });
});

test('a first request is not lost to a service that is slow to let go of the socket', async () => {
  const { service, url, tokens, open } = await serveOnce({ one: {} });
  await open('one');
  const { connect } = TenantProcess.prototype;
  const stalling = vi.spyOn(TenantProcess.prototype, 'connect').mockImplementation(function (...args) {
    connect.apply(this, args);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  });
  onTestFinished(() => stalling.mockRestore());
  // The tenant's process is held up too, or it would read the request first.
  const client = `
    const [url, token, pid] = process.argv.slice(1);
    const socket = new (require('ws'))(url, { headers: { authorization: 'Bearer ' + token } });
    socket.once('message', () => {
      process.kill(pid, 'SIGSTOP');
      setTimeout(() => process.kill(pid, 'SIGCONT'), 600);
      socket.on('message', (text) => console.log(String(text))).send('{"id":1,"op":"close"}');
    });`;
  const args = ['-e', client, '--', `${url}/v1/connect`, tokens.one, service.usage().one.pid];
  expect((await promisify(execFile)(process.execPath, args)).stdout).toBe('{"id":1}\n');
});

test('a GPU is served as the CPU is', async () => {
  const { url, tokens } = await serveOnce({ one: {} }, { device: 'cuda' });
  await using silo = await startSilo({ actors: [links], device: url, token: tokens.one });
  await silo.get(Link, 0).pass({ left: 19 });
  const xs = Uint32Array.of(1, 2);
  await silo.device.run(increment, 2, { xs });
  expect([silo.device.info.kind, await silo.get(Link, 3).hits(), ...xs]).toEqual(['gpu', 2, 2, 3]);
});

test('TLS works, with a certificate that the client trusts and no other', async () => {
  const extensions = [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }];
  const { cert, private: key } = await generate(undefined, { keySize: 2048, algorithm: 'sha256', extensions });
  const { url, tokens } = await serveOnce({ one: {} }, { tls: { cert, key } });
  await expect(openDevice(url, { token: tokens.one })).rejects.toThrow(/self-signed certificate/);

  const { connect } = tls;
  const trusting = vi.spyOn(tls, 'connect').mockImplementation((options) => connect({ ...options, ca: cert }));
  onTestFinished(() => trusting.mockRestore());
  await using device = await openDevice(url, { token: tokens.one });
  const xs = await device.upload(new Uint32Array(1 << 20).fill(9));
  await device.run(increment, xs.length, { xs });
  expect([url.slice(0, 6), (await xs.read()).every((x) => x === 10)]).toEqual(['https:', true]);
});

test('stopping finishes the work that was sent, refuses more, and says that it is not ready', async () => {
  const { service, url, open } = await serveOnce({ one: {} });
  const device = await open('one');
  const [xs, stopping] = [await device.allocate(u32, 2), new AbortController()];
  const running = codeOf(device.run(endless, 1, { xs }, { signal: stopping.signal }));
  const queued = xs.read();
  await eventually(() => expect(service.usage().one.runningKernels).toBe(1));
  const stopped = service.stop();
  const statusOf = async (path) => (await fetch(url + path)).status;
  expect([await statusOf('/healthz'), await statusOf('/readyz')]).toEqual([200, 503]);
  expect(await codeOf(open('one'))).toBe('STOPPED');
  stopping.abort();
  expect([await running, (await queued).length]).toEqual(['ABORTED', 2]);
  await stopped;
  expect(await codeOf(xs.read())).toBe('STOPPED');
});

test('stopping lets a transfer that has begun, and a reply that is going out, finish', async () => {
  const { service, url, tokens, open } = await serveOnce({ one: {} });
  const device = await open('one');
  const [xs, large] = [await device.allocate(u32, 2), await device.allocate(u32, 1 << 23)];
  const args = { xs: { $: 'u32', values: new Array(2e6).fill(0) } };
  const body = JSON.stringify({ kernel: written('(i, { xs }) => { xs[i] = 4e9; }'), count: 2e6, args });
  const reply = await fetch(`${url}/v1/run`, {
    method: 'POST',
    headers: { authorization: `Bearer ${tokens.one}` },
    body,
  });

  const running = codeOf(device.run(endless, 1, { xs }, { timeoutMs: 1000 }));
  const writing = codeOf(large.write(new Uint32Array(large.length)));
  // Five requests come before the first piece of the write.
  await eventually(() => expect(service.usage().one.requests).toBeGreaterThan(5));
  const stopped = service.stop();
  expect([await running, await writing]).toEqual(['TIMEOUT', 'no error']);
  await eventually(() => expect(device.usage()).rejects.toThrow(/^(?!.*did not run this)/));
  expect((await reply.json()).written.xs.values).toHaveLength(2e6);
  await stopped;
});
