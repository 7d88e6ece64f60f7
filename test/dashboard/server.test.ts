import { actor, array, Grain, i64, list, map, struct, u32, u8, uuid } from 'gpu-actors';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../src/base/clock.js';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import { ColdBlocks } from '../../src/engine/heap/cold-blocks.js';
import { ActorStore } from '../../src/engine/store/actor-store.js';
import { startObserved } from '../../src/start-silo.js';
import { startWith } from '../../src/silo/start-direct.js';
import { gate } from '../grains/support.js';
import { DEVICES } from '../support/devices.js';
import {
  Cart,
  eventually,
  get,
  Log,
  logs,
  Note,
  notes,
  Relay,
  relays,
  scrape,
  SHOWN_LOG,
  shownOn,
  start,
  TOKEN,
} from '../telemetry/fixtures.js';

const dashboard = { port: 0 };
const snapshotOf = async (silo) => JSON.parse((await get(`${silo.dashboardUrl}api/snapshot`)).body);

async function lookUp(silo, type, key) {
  const { state, error } = JSON.parse(
    (await get(`${silo.dashboardUrl}api/state?${new URLSearchParams({ type, key })}`)).body,
  );
  return error?.code ?? state;
}

test.each([{}, { shards: 2 }])(
  'with %j, only the start of a collection is read, and its memory is counted',
  async (options) => {
    const silo = await start({ dashboard, actors: [logs], ...options });
    await silo.get(Log, 1).fill();
    const decoded = vi.spyOn(ActorStore.prototype, 'previewOf');
    onTestFinished(() => decoded.mockRestore());
    expect(await lookUp(silo, 'Log', '1')).toMatch(SHOWN_LOG);
    const { lines, seen, names } = (await decoded.mock.results[0].value).state;
    expect([lines.length, seen.size, names.size]).toEqual([200, 200, 0]);
    const { columns, rows } = (await snapshotOf(silo)).tables[0];
    expect(rows[0][columns.indexOf('On the device')]).toMatch(/ MiB$/);
  },
);

test.each(DEVICES)("on %s, a collection's start is that of the whole, after any changes", async (device) => {
  const state = { queue: list(u32), index: map(u32, u32) };
  const Churn = actor('Churn', { key: u8, state, messages: { churn: { args: { adds: u32, drops: u32 } } } });
  const churns = Churn.implement({
    churn({ state: { queue, index }, random }, { adds, drops }) {
      for (let i = 0; i < drops; i++) {
        queue.shift();
        index.delete(Math.floor(random() * 150));
      }
      for (let i = 0; i < adds; i++) {
        queue.push(i);
        index.set(Math.floor(random() * 150), i);
      }
    },
  });
  const silo = await start({ device, actors: [churns], seed: 1 });
  for (let round = 0; round < 12; round++) {
    await silo.get(Churn, 1).churn({ adds: (37 * round) % 70, drops: (23 * round) % 50 });
    const [{ queue, index }, most] = [await silo.peek(Churn, 1), 1 + 9 * round];
    const { state, lengths } = await silo.preview(Churn, 1, most);
    expect([state.queue, [...state.index]]).toEqual([queue.slice(0, most), [...index].slice(0, most)]);
    expect(lengths).toEqual({ queue: queue.length, index: index.size });
  }
});

test('so is the start of one that has moved to the host', async () => {
  const silo = await start({ actors: [logs], limits: { deviceBytes: 2 ** 20 } });
  const rows = Array.from({ length: 12 }, (_, row) => Array.from({ length: 6000 }, (_, i) => 7 * i + row));
  for (const [key, row] of rows.entries())
    await silo.load(Log, { keys: [key], state: { lines: [row], seen: [new Set(row)] } });
  const cold = vi.spyOn(ColdBlocks.prototype, 'readPart');
  onTestFinished(() => cold.mockRestore());
  for (const [key, row] of rows.entries()) {
    const { lines, seen } = (await silo.preview(Log, key, 2100)).state;
    expect([...lines, ...seen].join()).toBe([row.slice(0, 2100), row.slice(0, 2100)].join());
  }
  expect(cold).toHaveBeenCalled();
});

test('a count that is held up is shown with its age', async () => {
  const silo = await start({ dashboard, metrics: { port: 0 } });
  await eventually(async () => expect((await shownOn(silo)).Live).toBe('0'));
  const [busy, now] = [gate(), systemClock.monotonicMs.bind(systemClock)];
  const spies = [
    vi.spyOn(ActorEngine.prototype, 'runBulk').mockReturnValue(busy.then(() => ({ errors: [], failedSends: 0 }))),
    vi.spyOn(systemClock, 'monotonicMs').mockImplementation(() => now() + 200_000),
  ];
  onTestFinished(() => (busy.open(), spies.forEach((spy) => spy.mockRestore())));
  void silo.many(Relay, [1]).pass({ hops: 0, fails: 0 });
  expect((await shownOn(silo)).Live).toMatch(/^0 \(2\d\d s ago\)$/);
  expect((await scrape(silo))['live_age_seconds{type="Relay"}']).toBeGreaterThan(200);
});

test('a struct key is typed in as its fields', async () => {
  const Visit = actor('Visit', { key: struct({ site: uuid, day: i64 }), state: { n: u8 }, messages: { add: {} } });
  const silo = await start({ dashboard, actors: [Visit.implement({ add: ({ state }) => state.n++ })] });
  const site = '0F8FAD5B-D9CB-469F-A165-70867728950E';
  await silo.get(Visit, { site, day: -7n }).add();
  expect(await lookUp(silo, 'Visit', `${site}, -7`)).toContain('n: 1');
  expect(await lookUp(silo, 'Visit', `${site}, 7`)).not.toEqual(expect.stringContaining('n: 1'));
  expect(await lookUp(silo, 'Visit', site)).toBe('INVALID_ARGUMENT');
});

describe('access', () => {
  test('with no token it listens on loopback, and answers only to a loopback name', async () => {
    const silo = await start({ dashboard, metrics: { port: 0 } });
    expect(silo.dashboardUrl).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/$/);
    for (const url of [silo.dashboardUrl, `${silo.dashboardUrl}api/snapshot`, silo.metricsUrl]) {
      const statusAs = async (host) => (await get(url, { host })).status;
      for (const host of ['localhost:1', 'LOCALHOST', '127.0.0.1:1', '[::1]:1']) expect(await statusAs(host)).toBe(200);
      for (const host of ['a.example', 'localhost.example:1', '127.0.0.1.example'])
        expect(await statusAs(host)).toBe(403);
    }
  });

  test('any other address needs a token', async () => {
    for (const option of ['dashboard', 'metrics'])
      await expect(start({ [option]: { port: 0, host: '0.0.0.0' } })).rejects.toThrow(/other machines. Give a token/);
  });

  test('with a token, all data needs it, under any name', async () => {
    const silo = await start({ dashboard: { port: 0, token: TOKEN }, metrics: { port: 0, token: TOKEN } });
    const paths = ['api/snapshot', 'api/state?type=Cart&key=a'];
    for (const url of [...paths.map((path) => silo.dashboardUrl + path), silo.metricsUrl]) {
      const statusWith = async (token) =>
        (await get(url, { host: 'a.example', authorization: `Bearer ${token}` })).status;
      expect([(await get(url)).status, await statusWith(`${TOKEN}x`), await statusWith(TOKEN)]).toEqual([
        401, 401, 200,
      ]);
    }
    expect((await get(silo.dashboardUrl)).status).toBe(200);
  });

  test("another site's page, another method and another path are refused", async () => {
    const { dashboardUrl } = await start({ dashboard });
    expect((await get(`${dashboardUrl}api/snapshot`, { 'sec-fetch-site': 'cross-site' })).status).toBe(403);
    expect((await get(`${dashboardUrl}api/snapshot`, {}, 'POST')).status).toBe(404);
    expect((await get(`${dashboardUrl}package.json`)).status).toBe(404);
    expect((await get(`${dashboardUrl}api/state?type=Cart`)).status).toBe(400);
  });

  test('a port is in use while its silo runs, and free once that has stopped', async () => {
    const silo = await start({ dashboard });
    const again = { dashboard: { port: Number(new URL(silo.dashboardUrl).port) } };
    await expect(start(again)).rejects.toThrow(/dashboard: cannot listen.*EADDRINUSE/);
    await silo.stop();
    expect((await start(again)).dashboardUrl).toBe(silo.dashboardUrl);
  });
});

test.each(DEVICES)('on %s, an actor is found by a key of each kind, and looking makes none', async (device) => {
  const state = { at: struct({ x: u8 }), trail: array(u8, 2) };
  const Wide = actor('Wide', { key: i64, state, messages: { mark: {} } });
  const wides = Wide.implement({ mark: ({ state }) => void (state.trail[1] = state.at.x = 3) });
  const silo = await start({ actors: [relays, notes, wides], device, dashboard });
  await silo.get(Relay, 7).pass({ hops: 0, fails: 0 });
  await silo.get(Note, 'é & ü').write({ body: 'hello' });
  await silo.get(Wide, -(2n ** 60n) - 1n).mark();
  expect(await lookUp(silo, 'Relay', '7')).toBe('{ seen: 1 }');
  expect(await lookUp(silo, 'Note', 'é & ü')).toBe("{ body: 'hello' }");
  expect(await lookUp(silo, 'Wide', String(-(2n ** 60n) - 1n))).toMatch(/at: { x: 3 },\s+trail: .*\[ 0, 3 \]/);
  expect(await lookUp(silo, 'Relay', '8')).toBeNull();
  expect(await silo.count(Relay)).toBe(1);
  for (const key of ['', '1.5', '-1', '4294967296', 'seven'])
    expect(await lookUp(silo, 'Relay', key)).toBe('INVALID_ARGUMENT');
  expect(await lookUp(silo, 'Note', 'x'.repeat(65))).toBe('INVALID_ARGUMENT');
  expect(await lookUp(silo, 'Nothing', '1')).toBe('UNKNOWN_ACTOR');
});

test.each([
  [{ clock: 'manual' }, '8000000000000 ms'],
  [{}, { timeMs: 8e12 }],
])("with %j, it counts pending timers by type, and shows an actor's", async (options, time) => {
  const Alarm = actor('Alarm', { key: u8, state: {}, timers: ['ring', 'snooze'], messages: { wind: {} } });
  const alarms = Alarm.implement({
    wind({ key, timers }) {
      if (key > 0) timers.ring.set(8e12);
      if (key > 1) timers.snooze.set(9e15);
    },
    ring() {},
    snooze() {},
  });
  const silo = await start({ actors: [alarms, Cart], dashboard, ...options });
  await silo.many(Alarm, Uint8Array.of(0, 1, 2, 3)).wind();
  const timersOf = async (key) =>
    Object.fromEntries(JSON.parse((await get(`${silo.dashboardUrl}api/state?type=Alarm&key=${key}`)).body).timers);
  expect(await timersOf(1)).toEqual({ ring: time, snooze: 'not set' });
  expect((await timersOf(2)).snooze).toBe('9000000000000000 ms');
  await eventually(async () => {
    const [{ columns, rows }] = (await snapshotOf(silo)).tables;
    expect(rows.map((row) => row[columns.indexOf('Timers')].split(' ')[0])).toEqual(['5', '–']);
  });
});

test("a grain's state is read from its activation or from the store, and looking activates none", async () => {
  const silo = await start({ dashboard });
  await silo.get(Cart, 'a').add('tea');
  await silo.get(Cart, 'a').leave();
  await silo.get(Cart, 'unsaved').forward();
  expect(await lookUp(silo, 'Cart', 'a')).toBe("{ items: [ 'tea' ] }");
  expect(await lookUp(silo, 'Cart', 'unsaved')).toBe('{ items: [] }');
  expect(await lookUp(silo, 'Cart', 'b')).toBeNull();
  expect((await snapshotOf(silo)).tables[0].rows[1].slice(0, 4)).toEqual(['Cart', 'grain', 'string', '1']);
});

test("a grain's references are shown by type and key, and nothing that it holds leads into the silo", async () => {
  class Owner extends Grain {
    static id = 'Owner';
    async keep() {
      const { silo } = this.context;
      const stream = silo.stream('news');
      this.state = { cart: silo.get(Cart, 'a'), actor: silo.get(Relay, 1), stream, context: this.context };
    }
  }
  const silo = await start({ actors: [relays, Cart, Owner], dashboard });
  await silo.get(Owner, 'o', { request: { password: 'secret' } }).keep();
  expect((await lookUp(silo, 'Owner', 'o')).replace(/\s+/g, ' ')).toBe(
    "{ cart: Cart('a'), actor: [Reference], stream: [NamedStream], context: [Context] }",
  );
});

test("it shows the latest dead letters, and takes none from the silo's reader", async () => {
  const silo = await start({ dashboard });
  const keys = Uint32Array.from({ length: 60 }, (_, i) => 10 * i);
  await silo.many(Relay, keys).pass({ hops: 1, fails: 1 });
  const { rows } = (await snapshotOf(silo)).tables[2];
  expect([rows.length, ...rows[0].slice(1)]).toEqual([
    50,
    'Relay.pass',
    '591',
    '{ hops: 0, fails: 1 }',
    'Relay 590',
    'HANDLER_THREW',
    'dropped',
  ]);
  await silo.stop();
  const read = [];
  for await (const { key } of silo.deadLetters()) read.push(key - 1);
  expect(read).toEqual([...keys]);
});

test('another kind of silo gives its own list of silos and shards', async () => {
  const options = { actors: [relays], device: 'cpu', dashboard };
  const devices = ['cuda:0', 'cuda:1'].map((id) => ({ id, name: 'A GPU', kind: 'gpu', memoryBytes: 2 ** 30 }));
  const shards = ['a', 'b', 'c'].map((name, i) => ({ name, device: devices[i % 2].id, types: ['Relay'] }));
  const silos = () => [{ id: 'one', host: 'box', isSelf: false, isLeaving: true, devices, shards }];
  const silo = await startObserved(options, async (telemetry) =>
    Object.assign(await startWith(options, { telemetry }), { view: () => ({ silos }) }),
  );
  onTestFinished(() => silo.stop());
  expect((await snapshotOf(silo)).tables[1].rows).toEqual([
    ['one (leaving)', 'box', 'cuda:0 · A GPU', 'a, c', 'Relay', '1 GiB'],
    ['one (leaving)', 'box', 'cuda:1 · A GPU', 'b', 'Relay', '1 GiB'],
  ]);
});
