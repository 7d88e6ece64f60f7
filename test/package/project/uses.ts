// A user's code, with a use of each part of the library that a loader or a bundler could break. Each checks its own results.

import { deepEqual, doesNotThrow, equal, match, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { request } from 'node:http';
import { createServer, type AddressInfo } from 'node:net';
import { Script } from 'node:vm';
import { actor, array, connect, f64, GpuActorsError, Grain, kernel, list, map, nativeKernel } from 'gpu-actors';
import { openDevice, startSilo, text, u32, validateKernel, type Silo } from 'gpu-actors';
import { sort } from 'gpu-actors/kernels';
import { createToken, hashToken, startService } from 'gpu-actors/service';

const Cart = actor('Cart', {
  key: u32,
  state: { total: f64, prices: list(f64), counts: map(text(8), u32) },
  timers: ['idle'],
  messages: { add: { args: { name: text(8), price: f64 }, returns: f64 }, tip: { args: { amount: f64 } } },
});
const carts = Cart.implement({
  add({ state, send, timers, now }, { name, price }) {
    if (price < 0) throw new RangeError(`${price} is negative`);
    state.prices.push(price);
    state.counts.set(name, (state.counts.get(name) ?? 0) + 1);
    send(Cart, 0).tip({ amount: Math.exp(price - price) });
    timers.idle.set(now + 10);
    return (state.total += price);
  },
  tip: ({ state }, { amount }) => void (state.total += amount),
  idle: ({ state }) => void state.prices.shift(),
});

class Till extends Grain<{ sales: number }> {
  static readonly id = 'Till';
  protected state = { sales: 0 };

  async sell(): Promise<number> {
    this.state.sales++;
    await this.context.save();
    return this.state.sales;
  }
}

const square = kernel({ xs: array(u32) }, (i, { xs }) => void (xs[i] = (i % 1000) ** 2));

async function shop(silo: Silo): Promise<void> {
  equal(await silo.get(Cart, 1).add({ name: 'tea', price: 3 }), 3);
  const { values } = await silo.many(Cart, [1, 2]).add({ name: ['tea', 'jam'], price: [4, 5] });
  deepEqual([...values], [7, 5]);
  await rejects(
    silo.get(Cart, 1).add({ name: 'tea', price: -1 }),
    (error) => error instanceof GpuActorsError && error.reason === '-1 is negative',
  );
  await silo.advance(10);
  const cart = (await silo.peek(Cart, 1))!;
  deepEqual([[...cart.prices], [...cart.counts]], [[4], [['tea', 2]]]);
  equal(await silo.sum(Cart, ({ state }) => state.total), 15);
}

/** Asks as Java's client does, and gives the status. */
async function offeringHttp2(url: string, method = 'GET', body?: string): Promise<number> {
  const headers = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': '' };
  const [response] = await once(request(url, { method, headers }).end(body), 'response');
  return response.resume().statusCode;
}

function oneTenant() {
  const token = createToken();
  return { token, tenants: [{ name: 'only', tokenHash: hashToken(token) }] };
}

export const USES = {
  async storage() {
    const options = { actors: [carts, Till], storage: mkdtempSync('data-'), clock: 'manual', device: 'cpu' } as const;
    const first = await startSilo(options);
    await shop(first);
    await first.get(Till, 1).sell();
    await first.stop();
    const second = await startSilo(options);
    deepEqual([(await second.peek(Cart, 1))?.total, await second.get(Till, 1).sell()], [7, 2]);
    await second.stop();
  },

  async 'worker threads'() {
    const [device, xs] = [await openDevice('cpu'), new Uint32Array(1 << 22)];
    await device.run(square, xs.length, { xs });
    equal(xs[4_000_999], 999 ** 2);
    await device.close();
  },

  /** The driver is called from a thread. */
  async 'a driver'() {
    const [device, xs] = [await openDevice('opencl'), new Uint32Array(4)];
    await device.run(square, xs.length, { xs });
    deepEqual([...xs], [0, 1, 4, 9]);
    await device.close();
  },

  /** NVRTC runs in a child process. */
  async 'CUDA C'() {
    const wrong = nativeKernel({}, { entry: 'wrong', cuda: '__global__ void wrong() { undeclared(); }' });
    match(JSON.stringify(await validateKernel(wrong)), /undeclared.* is undefined/);
  },

  /** So does a tenant, which here needs an add-on. */
  async 'a service'() {
    const { token, tenants } = oneTenant();
    const service = await startService({ tenants, device: 'opencl', port: 0 });
    const [device, xs] = [await openDevice(service.url, { token }), new Uint32Array(4)];
    await device.run(square, xs.length, { xs });
    deepEqual([...xs], [0, 1, 4, 9]);
    await device.close();
    await service.stop();
  },

  async 'the dashboard'() {
    const silo = await startSilo({ actors: [], device: 'cpu', dashboard: { port: 0 } });
    const script = await (await fetch(`${silo.dashboardUrl}page.js`)).text();
    doesNotThrow(() => new Script(script));
    match(script, /uPlot.*function runPage/s);
    await silo.stop();
  },

  /** It gets as far as a server that hangs up. */
  async "NATS's client"() {
    const server = createServer((socket) => socket.destroy());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const servers = [`nats://127.0.0.1:${(server.address() as AddressInfo).port}`];
    await rejects(connect({ cluster: { servers } }), { code: 'CONNECTION_LOST' });
    server.close();
  },

  /** The compiler reads the engines' device code from whatever the bundler has made of it. */
  async "a GPU's engine"() {
    const silo = await startSilo({ actors: [carts], clock: 'manual', device: 'opencl' });
    await shop(silo);
    deepEqual([...(await sort(silo.device, Float32Array.of(3, 1, 2)))], [1, 2, 3]);
    await silo.stop();
  },

  async 'a remote silo'() {
    const { token, tenants } = oneTenant();
    const service = await startService({ tenants, device: 'cpu', port: 0 });
    const silo = await startSilo({ actors: [carts], clock: 'manual', device: service.url, token });
    await shop(silo);
    await silo.stop();
    await service.stop();
  },

  async 'the js device'() {
    const silo = await startSilo({ actors: [carts], clock: 'manual', device: 'js' });
    await shop(silo);
    await silo.stop();
  },

  async 'a log line'() {
    const [device, { log }, lines] = [await openDevice('cpu'), console, [] as string[]];
    console.log = (line) => lines.push(line);
    await device
      .run(
        kernel({}, (i) => console.log(`lane ${i}`)),
        1,
        {},
      )
      .finally(() => (console.log = log));
    deepEqual(lines, ['lane 0']);
    await device.close();
  },

  async h2c() {
    const service = await startService({
      tenants: oneTenant().tenants,
      device: 'cpu',
      port: 0,
      dashboard: { port: 0 },
    });
    const urls = [`${service.url}/healthz`, `${service.url}/readyz`, service.dashboardUrl!];
    deepEqual(await Promise.all(urls.map((url) => offeringHttp2(url))), [200, 200, 200]);
    equal(await offeringHttp2(`${service.url}/v1/run`, 'POST', '{}'), 401);
    await service.stop();
  },

  /** Only the platform's name is Windows's. */
  async 'TLS on Windows'() {
    const { platform } = process;
    Object.defineProperty(process, 'platform', { value: 'win32' });
    const starting = startService({
      tenants: oneTenant().tenants,
      device: 'cpu',
      port: 0,
      tls: { cert: 'a', key: 'b' },
    });
    Object.defineProperty(process, 'platform', { value: platform });
    await rejects(starting, { code: 'UNSUPPORTED', message: /Windows.*--behind-proxy/ });
  },

  async auto() {
    await (await openDevice()).close();
  },
};
