import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { actor, startSilo, text, u32 } from 'gpu-actors';
import { expect, onTestFinished, test } from 'vitest';
import { bundle } from '../../scripts/chaos/bundle.js';
import { temporaryFolder } from '../support/folder.js';

async function serve(program, folder) {
  const child = spawn(process.execPath, [program, folder, '0'], { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => child.kill('SIGKILL'));
  const [url] = /http\S+/.exec((await once(child.stdout, 'data')).toString());
  const ask = async (method, path) => {
    const response = await fetch(url + path, { method });
    return [response.status, await response.json()];
  };
  const end = (signal) => (child.kill(signal), once(child, 'exit'));
  return { ask, end };
}

test('the shop upgrades its products, survives a kill, and answers what has begun when it is stopped', async () => {
  using program = await bundle('examples/http-service/main.ts');
  const storage = temporaryFolder();
  const Old = actor('Product', { key: text(32), state: { stock: u32 }, messages: { set: { args: { stock: u32 } } } });
  const old = await startSilo({
    actors: [Old.implement({ set: ({ state }, { stock }) => void (state.stock = stock) })],
    device: 'cpu',
    storage,
  });
  await old.get(Old, 'tea').set({ stock: 5 });
  await old.stop();

  let shop = await serve(program.path, storage);
  expect(await shop.ask('POST', '/products/tea/stock?count=95')).toEqual([200, { stock: 100 }]);
  const order = (id, count = 1) => shop.ask('PUT', `/customers/a%2Fb/orders/${id}?product=tea&count=${count}`);
  expect(await order('x', 3)).toEqual([200, { placed: true }]);
  expect(await order('y', 500)).toEqual([409, { placed: false }]);
  expect(await order('z', -1)).toMatchObject([400, { code: 'INVALID_ARGUMENT' }]);
  expect((await shop.ask('GET', '/%')).at(0)).toBe(400);
  await shop.end('SIGKILL');

  shop = await serve(program.path, storage);
  expect(await order('x', 3)).toEqual([200, { placed: true }]);
  const orders = Array.from({ length: 40 }, (_, i) => order(i).catch(() => ['refused']));
  await Promise.race(orders);
  expect(await shop.end('SIGTERM')).toEqual([0, null]);
  const statuses = (await Promise.all(orders)).map(([status]) => status);
  expect(statuses.filter((status) => status !== 200 && status !== 'refused')).toEqual([]);

  shop = await serve(program.path, storage);
  const placed = statuses.filter((status) => status === 200).length;
  expect(await shop.ask('GET', '/products')).toEqual([200, [{ product: 'tea', stock: 97 - placed, received: 100 }]]);
  expect((await shop.ask('GET', '/customers/a%2Fb/orders'))[1]).toHaveLength(1 + placed);
});
