// A user's library, which exports what it gets from every entry point with no annotations. Its declarations can be
// emitted only if the package exports each type that they have to name.

import * as api from 'gpu-actors';
import * as backend from 'gpu-actors/backend';
import * as grains from 'gpu-actors/grains';
import * as kernels from 'gpu-actors/kernels';
import * as pipelines from 'gpu-actors/pipeline';
import * as service from 'gpu-actors/service';

const { array, f32, f64, u32 } = api;

export const Point = api.struct({ x: f32, name: api.text(8), near: array(u32, 2) });
export const Page = api.actor('Page', {
  key: api.dense(10),
  state: { at: Point },
  tables: { links: array(u32) },
  messages: { move: { args: { to: Point }, returns: Point }, x: { readonly: true, returns: f32 } },
  events: { moved: { x: f32 } },
});
export const pages = Page.implement({ move: (_, { to }) => to, x: ({ state }) => state.at.x });
export const { handlers } = pages;
export const turn = api.testTurn(Page);
export const { state, tables } = turn;

export const scale = api.kernel({ factor: f32, xs: array(f32) }, (i, { factor, xs }) => void (xs[i] *= factor));
export const catalog = api.createCatalog();
export const entry = catalog.register('scale', scale, { inputs: ['xs'], outputs: ['xs'], elementwise: true });
export const hosted = grains.kernelGrains({ catalog });
export const sum = pipelines.persistentKernel('sum', { state: {}, input: { x: f64 }, output: f64 }, (_, { x }) => x);

export class Cart extends api.Grain<{ items: string[] }> {
  static readonly id = 'Cart';
  async inside() {
    return { context: this.context, reminders: await this.context.reminders() };
  }
}

export async function actors() {
  const silo = await api.startSilo({ actors: [pages, Cart] });
  const [one, many, all] = [silo.get(Page, 1), silo.many(Page, Uint32Array.of(1)), silo.all(Page)];
  const stream = silo.stream<number>('prices');
  return {
    refs: { silo, one, many, all, cart: silo.get(Cart, 1), column: silo.column(Point, 1) },
    replies: [await one.move({ to: turn.state.at }), await many.x(), await all.x()] as const,
    queries: [await silo.scan(Page), await silo.top(Page, 1, ({ state }) => state.at.x)] as const,
    feeds: [silo.events(Page, 'moved'), silo.deadLetters(), silo.stream(Page, 'moved')] as const,
    streams: [stream, stream.subscribe(() => {}), stream.gather({ maxItems: 1, waitMs: 1 })] as const,
    client: await api.connect({ cluster: { servers: [] } }),
    transaction: await silo.transaction(async (tx) => tx),
  };
}

export async function devices() {
  const [device, broker] = [await api.openDevice(), await api.openBroker()];
  const [xs, ring, scaled] = [
    await device.allocate(Point, 1),
    await api.createRingBuffer(f32, 8),
    entry.on(device, { factor: 2 }),
  ];
  const matrix = { data: Float64Array.of(1), rows: 1, columns: 1 };
  return {
    device: [device, device.info, device.info.capabilities, await device.usage(), await api.listDevices()] as const,
    memory: [xs, xs.kind, await xs.read(), xs.view(), api.toRows(Point, await xs.read())] as const,
    pool: [device.pool, await device.pool.stats(), await device.pool.allocations()] as const,
    broker: [broker, broker.stats()] as const,
    ring: [ring, ring.share()] as const,
    catalog: [scaled, await scaled({ xs: 1 }), await scaled.batch([{ xs: 1 }]), catalog.list()] as const,
    kernels: [
      await kernels.lu(device, matrix),
      await kernels.transpose(device, matrix),
      await api.validateKernel(scale),
    ] as const,
  };
}

export async function parts(silo: api.Silo) {
  const host = pipelines.kernelHost(silo);
  const [running, memory] = [await host.create(sum), silo.get(grains.ResidentGrain, 1)];
  const [batch, stream] = [
    silo.get(grains.BatchGrain<typeof entry>, 'scale'),
    silo.get(grains.StreamGrain<typeof entry>, 1),
  ];
  const flow = pipelines
    .pipeline<{ xs: number }>(silo)
    .batch(8)
    .kernel(entry, { constants: { factor: 2 } });
  return {
    persistent: [host, running, await running.submit([{ x: 1 }]), await running.health()] as const,
    grains: [
      batch,
      await batch.run([{ xs: 1 }], { constants: { factor: 2 } }),
      stream,
      await stream.stop(),
      memory,
      await memory.allocate(f32, 1),
    ] as const,
    pipeline: [flow, flow.metrics()] as const,
  };
}

export async function plumbing() {
  const [served, quotas, provider] = [
    await service.startService({ tenants: [] }),
    service.createQuotas(),
    await backend.getBackend('cpu'),
  ];
  const account = quotas.add({});
  return {
    service: [served, served.usage(), quotas, account, account.usage()] as const,
    backend: [provider, await provider.open(0), backend.conformanceTests(provider)] as const,
  };
}
