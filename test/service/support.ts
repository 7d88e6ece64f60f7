import { on, once } from 'node:events';
import { connect, createServer } from 'node:net';
import { array, kernel, openDevice, u32 } from 'gpu-actors';
import { createToken, hashToken } from 'gpu-actors/service';
import { expect, inject, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { decodeHead } from '../../src/service/protocol/decode.js';
import { encodeFrame } from '../../src/service/protocol/encode.js';
import { FrameReader, sendFrame } from '../../src/service/protocol/frames.js';
import { startServiceWith } from '../../src/start-service.js';

export const increment = kernel({ xs: array(u32) }, (i, { xs }) => xs[i]++);
export const endless = kernel({ xs: array(u32) }, (i, { xs }) => {
  while (xs[0] !== 7) xs[1] ^= 1;
});

export const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });
export const codeOf = (promise) =>
  promise.then(
    () => 'no error',
    ({ code }) => code,
  );

/** Starts a service on loopback for the tenants `{ name: { trusted, quota } }`. */
export async function serve(settings, { hangMs, headersMs, ...options } = {}) {
  const lines = [];
  const keep = (fields, message) => lines.push(`${message} ${JSON.stringify(fields)}`);
  const logger = { debug: keep, info: keep, warn: keep, error: keep };
  const tokens = Object.fromEntries(Object.keys(settings).map((name) => [name, createToken()]));
  const tenantsOf = (all) =>
    Object.entries(all).map(([name, own]) => ({ name, tokenHash: hashToken(tokens[name]), ...own }));
  const service = await startServiceWith(
    { tenants: tenantsOf(settings), device: 'cpu', port: 0, logger, ...options },
    { program: new URL(inject('programs').tenant), hangMs, headersMs },
  );
  return {
    service,
    url: service.url,
    tokens,
    lines,
    change: (all) => service.setTenants(tenantsOf(all)),
    open: (name, url = service.url) => closedWithTest(openDevice(url, { token: tokens[name] })),
    raw: (name, headers) => rawClient(service.url, { authorization: `Bearer ${tokens[name]}`, ...headers }),
    stop: () => service.stop({ timeoutMs: 0 }),
  };
}

/** The same, for one test. */
export async function serveOnce(...args) {
  const served = await serve(...args);
  onTestFinished(served.stop);
  return served;
}

async function closedWithTest(opening) {
  const device = await opening;
  onTestFinished(() => device.close());
  return device;
}

/** The smallest request that defines a kernel. */
export const written = (source, scope = [], ...nodes) => ({
  params: { xs: { kind: 'array', of: 'u32' } },
  body: { functions: [{ node: 0 }], nodes: [{ kind: 'function', source, scope }, ...nodes] },
});

/** Speaks the protocol with none of the client's checks. */
async function rawClient(url, headers) {
  const socket = new WebSocket(`${url}/v1/connect`, { headers });
  onTestFinished(() => socket.terminate());
  const [messages, reader] = [on(socket, 'message'), new FrameReader()];
  const [{ socket: stream }] = await once(socket, 'upgrade');
  let id = 0;
  async function next() {
    let frame;
    while (!frame) frame = reader.read(...(await messages.next()).value);
    return decodeHead(frame);
  }
  const send = (fields) => sendFrame(socket, stream, encodeFrame({ id: ++id, ...fields }));
  return { socket, stream, send, next, ask: (fields) => (send(fields), next()), ...(await next()) };
}

/** A link to the service that a test can break, and that counts the client's bytes. */
export async function unreliableLink(url) {
  const sockets = new Set();
  const link = {
    url: '',
    isDown: false,
    sentBytes: 0,
    /** What the service says is held back, until the function that this gives is called. */
    holdReplies() {
      const far = [...sockets].filter((socket) => socket.isFar);
      for (const socket of far) socket.pause();
      return () => far.forEach((socket) => socket.resume());
    },
    cut: () => sockets.forEach((socket) => socket.destroy()),
  };
  const server = createServer((near) => {
    if (link.isDown) return near.destroy();
    const far = Object.assign(connect(Number(new URL(url).port), '127.0.0.1'), { isFar: true });
    near.on('data', (bytes) => (link.sentBytes += bytes.length));
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.setNoDelay());
      from
        .on('data', (bytes) => to.write(bytes))
        .on('error', () => {})
        .on('close', () => (sockets.delete(from), to.end()));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void (server.close(), link.cut()));
  link.url = `http://127.0.0.1:${server.address().port}`;
  return link;
}

/** Keeps a tenant counting on its device. The function that this gives ends that, and checks every answer. */
export async function keepCounting(device) {
  const xs = await device.allocate(u32, 64);
  let [rounds, lastRound] = [0, Infinity];
  const counting = (async () => {
    while (rounds < lastRound) {
      await device.run(increment, xs.length, { xs });
      expect(await xs.read()).toEqual(new Uint32Array(xs.length).fill(++rounds));
      await new Promise((resolve) => setTimeout(resolve, 20));
    }
  })();
  counting.catch(() => {});
  return () => ((lastRound = rounds + 2), counting);
}
