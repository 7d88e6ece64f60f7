import { expect, onTestFinished, test, vi } from 'vitest';
import { LocalNats } from '../../scripts/nats.js';
import { ActorShard } from '../../src/sharding/actors/actor-shard.js';
import { Cart, eventually, get, Relay, relays, scrape, shownOn } from '../telemetry/fixtures.js';
import { useSdk } from '../telemetry/sdk.js';
import { cluster } from './support.js';

const { paths, inSpan } = useSdk();
const plain = { hops: 0, fails: 0 };
const keys = Uint32Array.from({ length: 100 }, (_, i) => i);

test('a trace goes from a client through grains on other silos to an actor', async () => {
  const joining = { openTelemetry: { traceRatio: 0 } };
  const { silo, client } = await cluster([relays, Cart], joining);
  await Promise.all([silo(), silo()]);
  const caller = await client(joining);
  await Promise.all([
    inSpan('one', () => caller.get(Cart, 'a').forward('b')),
    caller.get(Cart, 'c').forward('d'),
    inSpan('two', () => caller.get(Cart, 'e').forward()),
  ]);
  expect(paths()).toEqual([
    'one',
    'one > Cart.forward',
    'one > Cart.forward > Cart.forward',
    'one > Cart.forward > Cart.forward > Relay.pass',
    'one > Cart.forward > Cart.forward > Relay.pass > shard calls',
    'two',
    'two > Cart.forward',
    'two > Cart.forward > Relay.pass',
    'two > Cart.forward > Relay.pass > shard calls',
  ]);
});

test("each silo counts the whole cluster's actors, and the shards that it takes", async () => {
  const { silo } = await cluster([relays], { shards: 2, metrics: { port: 0 } });
  const first = await silo();
  await first.many(Relay, keys).pass(plain);
  const second = await silo();
  await eventually(async () => {
    const [one, other] = await Promise.all([first, second].map(scrape));
    // Streams have two shards too.
    expect([one.shard_moves_total, other.shard_moves_total]).toEqual([4, 2]);
    for (const samples of [one, other]) expect(samples['live{type="Relay"}']).toBe(keys.length);
  });
});

test("a dashboard lists every silo and shard, and shows any actor's state", async () => {
  const { silo } = await cluster([relays], { shards: 2 });
  const [shown] = await Promise.all([silo({ dashboard: { port: 0 } }), silo()]);
  await shown.many(Relay, keys).pass(plain);
  const read = async (path) => JSON.parse((await get(`${shown.dashboardUrl}api/${path}`)).body);
  await eventually(async () => {
    const { rows } = (await read('snapshot')).tables[1];
    expect(rows.map(([id]) => id.endsWith('(this one)')).sort()).toEqual([false, true]);
    expect(rows.map(([, , , shards, types]) => [shards.split(', ').length, types])).toEqual(
      Array(2).fill([2, 'Relay, streams']),
    );
  });
  for (const key of keys.subarray(0, 6))
    expect(await read(`state?type=Relay&key=${key}`)).toEqual({ state: '{ seen: 1 }' });
});

test('active grains are counted, and a send that crosses shards counts once', async () => {
  const only = await (await cluster([relays, Cart], { metrics: { port: 0 } })).silo();
  await Promise.all(['a', 'b', 'c'].map((key) => only.get(Cart, key).forward()));
  await only.many(Relay, keys).pass({ hops: 3, fails: 0 });
  const samples = await scrape(only);
  expect(samples.sends_total).toBe(3 * keys.length);
  await eventually(async () => expect((await scrape(only))['live{type="Cart"}']).toBe(3));
});

test('a silo says that the cluster is lost while NATS is down, and counts the calls that get no answer', async () => {
  const nats = await LocalNats.start({ count: 1 });
  onTestFinished(() => nats.stop());
  const options = { shards: 1, metrics: { port: 0 }, dashboard: { port: 0 }, cluster: { servers: nats.servers } };
  const only = await (await cluster([relays, Cart], options)).silo();
  const callAll = (given?) =>
    Promise.allSettled([
      only.get(Relay, 1, given).pass(plain),
      only.get(Relay, 1, given).pass({ hops: 0, fails: 1 }),
      only.many(Relay, keys, given).pass(plain),
      only.get(Cart, 'a', given).fail(),
    ]);
  await callAll();
  expect(await shownOn(only)).toMatchObject({ problems: [], Calls: '102', Failed: '1' });
  expect(await shownOn(only, 'Cart')).toMatchObject({ Calls: '1', Failed: '1', Expired: '0' });

  await nats.kill(0);
  await callAll({ timeoutMs: 50 });
  await eventually(async () =>
    expect((await shownOn(only)).problems).toEqual([expect.stringMatching(/cluster is lost/)]),
  );
  expect((await shownOn(only)).Expired).toBe('102');
  expect((await shownOn(only, 'Cart')).Expired).toMatch(/^[12]$/);
  expect((await scrape(only))['healthy{of="cluster"}']).toBe(0);

  nats.revive(0);
  await eventually(async () => expect((await shownOn(only)).problems).toEqual([]));
});

test('a silo stops without waiting for a count that cannot be answered', async () => {
  const only = await (await cluster([relays], { shards: 1, metrics: { port: 0 } })).silo();
  const spy = vi.spyOn(ActorShard.prototype, 'receive').mockResolvedValue('again');
  onTestFinished(() => spy.mockRestore());
  expect((await scrape(only))['live{type="Relay"}']).toBeUndefined();
  expect(spy).toHaveBeenCalled();
  await only.stop();
});
