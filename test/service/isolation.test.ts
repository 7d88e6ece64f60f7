import { once } from 'node:events';
import { connect } from 'node:net';
import { actor, array, kernel, nativeKernel, openDevice, startSilo, u32, u8 } from 'gpu-actors';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { Handle } from '../../src/service/protocol/encode.js';
import { codeOf, eventually, increment, keepCounting, serve, written } from './support.js';

const [GRACE_MS, MEMORY_BYTES] = [2000, 256 << 20];
const TENANTS = {
  rogue: { quota: { memoryBytes: MEMORY_BYTES, requestBytes: 8 << 20 } },
  neighbour: {},
};

let served, finishCounting;
beforeAll(async () => void (served = await serve(TENANTS, { graceMs: GRACE_MS, headersMs: 400 })));
afterAll(() => served.stop());

// Whatever the first tenant does, the second goes on getting right answers from the same process.
beforeEach(async () => void (finishCounting = await keepCounting(await served.open('neighbour'))));
afterEach(async () => {
  await finishCounting();
  expect(served.service.usage().neighbour.restarts).toBe(0);
  for (const token of Object.values(served.tokens)) expect(served.lines.join('\n')).not.toContain(token);
});

const rogue = () => served.service.usage().rogue;

async function expectWorking() {
  const xs = Uint32Array.of(1);
  await (await served.open('rogue')).run(increment, 1, { xs });
  expect(xs[0]).toBe(2);
}

test('what code logs goes to its own session alone', async () => {
  const [own, sameTenant, other] = await Promise.all(['rogue', 'rogue', 'neighbour'].map((name) => served.raw(name)));
  const kernel = written('(i, { xs }) => console.warn("secret", xs[i])', [['console', { node: 1 }]], {
    kind: 'builtin',
    name: 'console',
  });
  // The others have devices too.
  for (const client of [sameTenant, other]) await client.ask({ op: 'pool', method: 'stats' });
  expect(await own.ask({ op: 'run', kernel, count: 1, args: { xs: Uint32Array.of(7) } })).toEqual({
    level: 'warn',
    line: 'secret 7',
  });
  for (const client of [sameTenant, other]) expect(await client.ask({ op: 'usage' })).toHaveProperty('value');
  expect(served.lines.join()).not.toContain('secret');
});

describe('tokens', () => {
  test.each([
    ['a wrong one', () => 'not-the-right-token'],
    ['a part of one', () => served.tokens.rogue.slice(0, -1)],
    ['an empty one', () => ''],
  ])('%s is refused, and not repeated', async (_, tokenOf) => {
    const error = await openDevice(served.url, { token: tokenOf() }).catch((thrown) => thrown);
    expect(error.code).toBe('UNAUTHORIZED');
    expect(error.message).not.toMatch(/not-the-right|[\w-]{40}/);
  });

  test.each([
    ['GET', '/v1/usage'],
    ['POST', '/v1/run'],
  ])('%s %s needs one, in its header', async (method, path) => {
    const response = await fetch(`${served.url}${path}?token=${served.tokens.rogue}`, { method });
    expect([response.status, (await response.json()).error.code]).toEqual([401, 'UNAUTHORIZED']);
  });

  test('a connection without one is not upgraded', () =>
    expect(served.raw('rogue', { authorization: '' })).rejects.toThrow('401'));

  test('one in a URL is refused, and not repeated', async () => {
    const error = await openDevice(`${served.url}/?token=${served.tokens.rogue}`).catch((thrown) => thrown);
    expect([error.code, error.message.includes(served.tokens.rogue)]).toEqual(['INVALID_ARGUMENT', false]);
  });
});

test("another's handles and sessions mean nothing", async () => {
  const [owner, thief] = [await served.raw('neighbour'), await served.raw('rogue')];
  await owner.ask({ op: 'allocate', handle: 1, type: 'u32', length: 2 });
  await owner.ask({ op: 'write', handle: 1, data: Uint32Array.of(4, 2) });
  await owner.ask({ op: 'define', handle: 1, kernel: written('(i, { xs }) => xs[i]++') });
  for (const request of [
    { op: 'read', handle: 1, offset: 0, count: 2 },
    { op: 'write', handle: 1, data: Uint32Array.of(0, 0) },
    { op: 'run', kernel: written('(i, { xs }) => xs[i]++'), count: 2, args: { xs: new Handle(1) } },
    { op: 'run', kernel: 1, count: 1, args: { xs: new Uint32Array(1) } },
  ])
    expect((await thief.ask(request)).error.code).toBe('USE_AFTER_RELEASE');
  await thief.ask({ op: 'free', handle: 1 });
  expect((await served.raw('rogue', { 'gpu-actors-resume': owner.greeting.session })).end.code).toBe('DEVICE_LOST');
  expect((await owner.ask({ op: 'read', handle: 1, offset: 0, count: 2 })).piece).toEqual(Uint32Array.of(4, 2));
});

test('wild indices fail, and touch nothing', async () => {
  const device = await served.open('rogue');
  const poke = kernel({ at: u32, xs: array(u32) }, (i, { at, xs }) => (xs[at - 8] = 1));
  const arrays = await Promise.all([0, 1, 2].map(() => device.allocate(u32, 4)));
  for (const at of [0, 7, 12, 2 ** 30 + 8, 2 ** 32 - 1])
    expect(await codeOf(device.run(poke, 1, { at, xs: arrays[1] }))).toBe('INDEX_OUT_OF_RANGE');
  for (const xs of arrays) expect(await xs.read()).toEqual(new Uint32Array(4));

  const client = await served.raw('rogue');
  await client.ask({ op: 'allocate', handle: 1, type: 'u32', length: 4 });
  for (const offset of [-1, 4, 2 ** 32, 0.5, '0', NaN]) {
    for (const request of [
      { op: 'read', count: 1 },
      { op: 'write', data: Uint32Array.of(1) },
    ])
      expect((await client.ask({ ...request, handle: 1, offset })).error.code).toMatch(
        /INVALID_ARGUMENT|OUT_OF_BOUNDS/,
      );
  }
});

test('only a trusted tenant may turn checks off or send native code, and none may reach the host', async () => {
  const [device, client] = [await served.open('rogue'), await served.raw('rogue')];
  const unchecked = kernel({ xs: array(u32) }, (i, { xs }) => xs[i]++, { unchecked: true });
  expect(await codeOf(device.run(unchecked, 1, { xs: new Uint32Array(1) }))).toBe('FORBIDDEN');
  const native = nativeKernel({ xs: array(u32) }, { ptx: '.entry f() {}', entry: 'f' });
  expect(await codeOf(device.run(native, 1, { xs: new Uint32Array(1) }))).toBe('UNSUPPORTED');
  for (const [sent, code] of [
    [{ params: {}, native: { ptx: '.entry f() {}', entry: 'f' } }, 'FORBIDDEN'],
    [written('(i, { xs }) => (xs[i] = process.pid)'), 'COMPILE_ERROR'],
    [written('() => f(() => 1)', [['f', { node: 1 }]], { kind: 'builtin', name: 'compileTime' }), 'INVALID_ARGUMENT'],
  ])
    expect((await client.ask({ op: 'define', handle: 1, kernel: sent })).error.code).toBe(code);
});

test('an endless loop in a handler fails its turn', async () => {
  const Spinner = actor('Spinner', { key: u32, state: { n: u32 }, messages: { spin: {} } });
  const spinners = Spinner.implement({
    spin({ state }) {
      while (state.n !== 7) state.n ^= 1;
    },
  });
  await using silo = await startSilo({ actors: [spinners], device: served.url, token: served.tokens.rogue });
  expect(await codeOf(silo.get(Spinner, 1).spin())).toBe('STEP_BUDGET_EXCEEDED');
});

test('oversized and deeply nested programs are refused', async () => {
  const client = await served.raw('rogue');
  const doubling = Array.from({ length: 40 }, (_, i) => ({
    kind: 'function',
    source: i < 39 ? '(x) => f(x) + f(x + 1)' : '(x) => x',
    scope: i < 39 ? [['f', { node: i + 2 }]] : [],
  }));
  const floats = { kind: 'builtin', name: 'Float64Array' };
  const deepType = Array.from({ length: 50 }).reduce((of) => ({ kind: 'array', of, length: 1 }), 'u32');
  for (const [sent, code] of [
    [written('() => f()', [['f', { node: 0 }]]), 'COMPILE_ERROR'],
    [written(`() => 1${' '.repeat(2 ** 20)}`), 'LIMIT_EXCEEDED'],
    [written(`() => ${'('.repeat(1e5)}1${')'.repeat(1e5)}`), 'LIMIT_EXCEEDED'],
    [written(`(i, { xs }) => (xs[i] = ${'i + '.repeat(1e5)}1)`), 'LIMIT_EXCEEDED'],
    [written('(i, { xs }) => (xs[i] = f(xs[i]))', [['f', { node: 1 }]], ...doubling), 'LIMIT_EXCEEDED'],
    [written('(i, { xs }) => (xs[i] = new F(2 ** 30)[i])', [['F', { node: 1 }]], floats), 'COMPILE_ERROR'],
    [{ ...written('() => {}'), params: { xs: deepType } }, 'LIMIT_EXCEEDED'],
    [written('() => {}', [], { kind: 'typed', data: new Uint8Array(9 << 20) }), 'QUOTA_EXCEEDED'],
  ])
    expect((await client.ask({ op: 'define', handle: 1, kernel: sent })).error).toMatchObject({ code });
  client.socket.send(`{"id":1,"op":"run","args":${'['.repeat(1e5)}${']'.repeat(1e5)}}`);
  expect((await client.next()).error.code).toBe('PROTOCOL_ERROR');
  client.socket.send(' '.repeat(17 << 20));
  await once(client.socket, 'close');
  await expectWorking();
});

test('fresh memory holds no leftovers, of this tenant or of another', async () => {
  const count = kernel({ xs: array(u8), found: array(u32) }, (i, { xs, found }) => {
    if (xs[i] !== 0) Atomics.add(found, 0, 1);
  });
  for (const name of ['neighbour', 'rogue', 'rogue']) {
    await using device = await served.open(name);
    for (const length of [100, 100, 1 << 16, 1 << 16, 3 << 20, 3 << 20]) {
      using xs = await device.allocate(u8, length);
      const found = new Uint32Array(1);
      await device.run(count, length, { xs, found });
      expect([found[0], (await xs.read()).indexOf(0xa5)]).toEqual([0, -1]);
      await xs.write(new Uint8Array(length).fill(0xa5));
    }
  }
});

test('memory past the quota is refused, over all of its devices', async () => {
  const [first, second] = [await served.open('rogue'), await served.open('rogue')];
  await first.allocate(u8, (5 * MEMORY_BYTES) / 8);
  await expect(second.allocate(u8, MEMORY_BYTES / 2)).rejects.toMatchObject({
    code: 'OUT_OF_MEMORY',
    message: expect.stringContaining('memoryBytes'),
  });
  await first.close();
  expect((await second.allocate(u8, MEMORY_BYTES / 2)).length).toBe(MEMORY_BYTES / 2);
});

test('a process that crashes is replaced, and its clients are told', async () => {
  const xs = await (await served.open('rogue')).allocate(u32, 1);
  process.kill(rogue().pid, 'SIGKILL');
  await eventually(() => expect(xs.read()).rejects.toThrow(/process crashed \(SIGKILL\)/));
  await expectWorking();
});

describe('a client', () => {
  test('that vanishes has its memory freed after the grace period', async () => {
    const client = await served.raw('rogue');
    await client.ask({ op: 'allocate', handle: 1, type: 'u8', length: 100 << 20 });
    await eventually(() => expect(rogue().memoryBytes).toBeGreaterThanOrEqual(100 << 20));
    // It says nothing more, not even that it has gone.
    client.stream.pause();
    await eventually(() => expect(rogue()).toMatchObject({ memoryBytes: 0, openDevices: 0 }));
  });

  test('that does not read its replies holds up only itself, and is dropped', async () => {
    const [client, { restarts }] = [await served.raw('rogue'), rogue()];
    await client.ask({ op: 'allocate', handle: 1, type: 'u8', length: 100 << 20 });
    await eventually(() => expect(rogue().memoryBytes).toBeGreaterThanOrEqual(100 << 20));
    client.stream.pause();
    for (let i = 0; i < 1000; i++) client.send({ op: 'read', handle: 1, offset: 0, count: 100 << 20 });
    await expectWorking();
    await eventually(() => expect(rogue().memoryBytes).toBeLessThan(100 << 20));
    expect(rogue().restarts).toBe(restarts);
  });

  test('that never finishes its request is cut off', async () => {
    const socket = connect(Number(new URL(served.url).port), '127.0.0.1');
    socket.write('GET /v1/connect HTTP/1.1\r\nHost: gpu\r\n');
    expect(String((await socket.toArray())[0])).toContain('408');
  });

  test.each([['not JSON'], ['[]'], ['{"op":"open"}'], ['{"id":1,"parts":[-1]}'], [Buffer.from('bytes')]])(
    'that sends %s loses its session',
    async (message) => {
      const client = await served.raw('rogue');
      client.socket.send(message);
      expect((await client.next()).end.code).toBe('PROTOCOL_ERROR');
    },
  );
});
