import { actor, array, bool, dense, f64, i16, i64, startSilo, text, u32, u8 } from 'gpu-actors';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { EventServer } from '../../src/sharding/actors/event-server.js';
import { Inbox } from '../../src/sharding/actors/inbox.js';
import { SENDER_LIMITS } from '../../src/sharding/links/request-sender.js';
import { LINK_LIMITS } from '../../src/sharding/links/link.js';
import { seeded } from '../grains/support.js';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { temporaryFolder } from '../support/folder.js';
import { bulkOutcomeOf, drain, start } from '../support/silo.js';
import { cluster, crash, soon } from './support.js';

const Cell = actor('Cell', {
  key: u32,
  state: { level: f64, inflow: f64 },
  tables: { gain: array(f64, 1) },
  messages: {
    fill: { args: { level: f64 }, returns: f64 },
    /** Hands all that it has to the next cell. */
    spill: { args: { cells: u32 } },
    take: { args: { amount: f64 } },
    hop: { args: { left: u32 } },
    scatter: { args: { to: u32 } },
    burst: {},
    echo: { args: { bytes: array(u8, 4096) }, returns: array(u8, 4096) },
  },
  events: { hopped: { left: u32 } },
});
const handlers = {
  fill: ({ state, tables }, { level }) => (state.level += level * (1 + tables.gain[0])),
  spill({ state, key, send }, { cells }) {
    send(Cell, (key + 1) % cells).take({ amount: state.level });
    state.level = 0;
  },
  take: ({ state }, { amount }) => void (state.level += amount),
  hop({ state, key, send, emit }, { left }) {
    state.inflow++;
    emit.hopped({ left });
    if (left > 0) send(Cell, key + 1).hop({ left: left - 1 });
  },
  scatter({ send }, { to }) {
    for (let key = 0; key < to; key++) send(Cell, key).burst();
  },
  burst({ key }) {
    if (key % 2) throw new Error('odd');
  },
  echo: (_, { bytes }) => bytes,
};
const cells = Cell.implement(handlers);
const keysUpTo = (count) => Uint32Array.from(upTo(count));

async function onDevices(options) {
  const silo = await startSilo({ devices: ['cpu', 'cuda'], shards: 3, ...options });
  onTestFinished(() => silo.stop());
  return silo;
}

async function inCluster(options) {
  const { silo, client } = await cluster(options.actors, options);
  await Promise.all([silo(), silo()]);
  return client();
}

describe.each([
  ['on two devices', onDevices],
  ['in a cluster', inCluster],
])('%s', (_, open) => {
  test('a batch sends only after all its own messages, settles after all that they caused, and is waited for', async () => {
    const silo = await open({ actors: [cells] });
    const [hops, letters] = [silo.events(Cell, 'hopped'), silo.deadLetters()];
    await silo.many(Cell, keysUpTo(40)).fill({ level: Float64Array.from(upTo(40)) });
    // If a sent message overtook `spill` on any shard, some cell would hand on two levels.
    for (let round = 0; round < 5; round++) void silo.all(Cell).spill({ cells: 40 });
    expect([...(await silo.scan(Cell)).state.level]).toEqual(upTo(40, (key) => (key + 35) % 40));

    await silo.get(Cell, 0).hop({ left: 30 });
    expect(await silo.sum(Cell, ({ state }) => state.inflow)).toBe(31);
    expect((await silo.many(Cell, keysUpTo(3)).scatter({ to: 10 })).failedSends).toBe(15);
    for (let i = 0; i < 15; i++)
      expect((await letters.next()).value).toMatchObject({ message: 'burst', error: { reason: 'odd' } });
    await silo.stop();
    expect((await drain(hops)).flatMap(({ values }) => [...values.left]).sort((a, b) => a - b)).toEqual(upTo(31));
  });

  test('a chain of sends is cut at the limit on rounds, whichever shards it is on, and a retry is told the same', async () => {
    const silo = await open({ actors: [cells], limits: { rounds: 20 } });
    await expectRejection(silo.get(Cell, 0).hop({ left: 1000 }), 'PARTLY_APPLIED', /limits\.rounds/);
    expect(await silo.count(Cell)).toBe(21);
    for (let retry = 0; retry < 2; retry++) {
      await expectRejection(silo.get(Cell, 100, { idempotencyKey: 'a' }).hop({ left: 1000 }), 'PARTLY_APPLIED');
      expect((await silo.many(Cell, keysUpTo(1), { idempotencyKey: 'b' }).scatter({ to: 10 })).failedSends).toBe(5);
    }
    expect(await silo.count(Cell, ({ key }) => key >= 100)).toBe(21);
    // One of these has the first's row and no other on that row's shard.
    for (let other = 1; other < 6; other++) {
      const call = silo.many(Cell, Uint32Array.of(0, other), { idempotencyKey: 'b' }).scatter({ to: 10 });
      await expect(call).rejects.toThrow(/used for another call/);
    }
  });
});

test.each([
  ['i16', i16, (n) => Int16Array.from(n, (each) => each - 150)],
  ['i64', i64, (n) => BigInt64Array.from(n, (each) => BigInt(each - 150) << 40n)],
  ['dense', dense(300), (n) => Uint32Array.from(n)],
  ['text', text(9), (n) => n.map((each) => 'é'.repeat(each % 4) + each)],
])('queries and `all` give what a lone silo gives, with %s keys', async (_, key, keysOf) => {
  const Item = actor('Item', {
    key,
    state: { x: f64, wide: i64, on: bool, name: text(4) },
    messages: { set: { args: { x: f64 } }, check: { returns: f64 } },
  });
  const items = Item.implement({
    set: ({ state, random }, { x }) =>
      void Object.assign(state, { x, wide: BigInt(Math.floor(random() * 200) - 100), on: x > 0, name: 'ab' }),
    check({ state }) {
      if (state.x < -1e10) throw new Error('low');
      return state.x;
    },
  });
  const draw = seeded(9);
  const [keys, x] = [
    keysOf(upTo(200, () => draw(300))),
    Float64Array.from(upTo(200, (i) => (i % 50 ? (draw(9) - 4) * 10 ** draw(20) + 0.1 : NaN))),
  ];
  const isNumber = ({ state }) => state.x === state.x;
  const answers = async (silo) => {
    const empty = [
      await silo.min(Item, ({ state }) => state.x),
      await silo.top(Item, 3, ({ state }) => state.wide),
      await silo.all(Item).check(),
    ];
    await silo.many(Item, keys).set({ x });
    return Promise.all([
      empty,
      bulkOutcomeOf(silo.all(Item).check()),
      silo.scan(Item, ({ state }) => state.on, { limit: 40 }),
      silo.count(Item, isNumber),
      silo.sum(Item, ({ state }) => state.x, { where: isNumber }),
      silo.max(Item, ({ state }) => state.x),
      silo.min(Item, ({ state }) => state.wide),
      silo.top(Item, 500, ({ state }) => state.x, { fields: ['name'] }),
      silo.top(Item, 7, ({ state }) => state.wide),
    ]);
  };
  const options = { actors: [items], seed: 4 };
  const sharded = key === i64 ? inCluster(options) : onDevices({ ...options, devices: ['cpu'] });
  expect(await answers(await sharded)).toEqual(await answers(await start({ ...options, device: 'cpu' })));
});

test('a call of any size crosses NATS, and all that was answered outlasts every silo', async () => {
  const { silo, client } = await cluster([cells]);
  const [first, caller] = [await silo(), await client()];
  const bytes = new Uint8Array(4096 * 5000).map((_, i) => i % 251);
  expect(Buffer.compare((await caller.many(Cell, keysUpTo(5000)).echo({ bytes })).values, bytes)).toBe(0);
  await caller.setTables(Cell, { gain: Float64Array.of(1) });
  const once = (member) => member.many(Cell, keysUpTo(9), { idempotencyKey: 'k' }).fill({ level: 1 });
  const answer = await once(caller);
  const unanswered = upTo(100, (i) => caller.get(Cell, i % 9).fill({ level: 1 }));
  await crash(first);
  const next = await silo();
  expect(await Promise.all(unanswered)).toEqual(upTo(100, (i) => 4 + 2 * Math.floor(i / 9)));
  expect(await once(next)).toEqual(answer);
  expect(await next.sum(Cell, ({ state }) => state.level)).toBe(2 * 109);
});

/** The gain that the shards of 30 new cells have. */
const gainsOf = async (caller, first) =>
  new Set(
    (
      await caller
        .many(
          Cell,
          keysUpTo(30).map((key) => first + key),
        )
        .fill({ level: 1 })
    ).values.map((level) => level - 1),
  );

test('callers that write one table at once leave every shard with the same copy', async () => {
  const { silo, client } = await cluster([cells]);
  const callers = [await silo(), await silo(), await silo(), await client()];
  for (const round of upTo(10)) {
    const gainOf = (i) => Float64Array.of(10 * round + i);
    await Promise.all(
      callers.map((caller, i) =>
        i % 2 ? caller.patchTable(Cell, 'gain', [0], gainOf(i)) : caller.setTables(Cell, { gain: gainOf(i) }),
      ),
    );
    const gains = [...(await gainsOf(callers[3], 30 * round))];
    expect(gains.map((gain) => Math.floor(gain / 10))).toEqual([round]);
  }
});

test('a write to tables that one shard has committed reaches the rest, though its caller and their silo are gone', async () => {
  const { silo, client } = await cluster([cells]);
  const [first, writer] = [await silo(), await client()];
  const arrivals = vi.spyOn(Inbox.prototype, 'add').mockReturnValue(new Promise(() => {}));
  onTestFinished(() => arrivals.mockRestore());
  const refusal = expectRejection(writer.setTables(Cell, { gain: Float64Array.of(7) }), 'OUTCOME_UNKNOWN');
  await vi.waitUntil(() => arrivals.mock.calls.length > 0, soon);
  await Promise.all([crash(writer), crash(first), refusal]);
  arrivals.mockRestore();
  const next = await silo();
  let round = 0;
  await vi.waitFor(async () => expect(await gainsOf(next, 30 * round++)).toEqual(new Set([7])), soon);
});

test('two shards that send each other more than a link holds, and answer it, do not wait for each other', async () => {
  const { silo, client } = await cluster([cells], { shards: 2 });
  await silo();
  const callers = [await client(), await client()];
  const { windowBytes } = LINK_LIMITS;
  onTestFinished(() => void (LINK_LIMITS.windowBytes = windowBytes));
  LINK_LIMITS.windowBytes = 1;
  await Promise.all(callers.map((caller) => caller.many(Cell, keysUpTo(20)).hop({ left: 6 })));
  expect(await callers[0].sum(Cell, ({ state }) => state.inflow)).toBe(2 * 20 * 7);
});

test('with no silo, calls wait for their deadline, within a bound, and those given up never run', async () => {
  const { silo, client } = await cluster([cells]);
  const [only, caller] = [await silo(), await client()];
  await only.stop();
  // Its farewell has reached the caller once a call is no longer even sent.
  const fill = (options) => caller.many(Cell, keysUpTo(50), options).fill({ level: 1 });
  while ((await fill({ timeoutMs: 20 }).catch(({ code }) => code)) !== 'TIMEOUT');
  await expectRejection(caller.get(Cell, 1, { timeoutMs: 20 }).fill({ level: 1 }), 'TIMEOUT');
  const waiting = fill();
  const { bytes } = SENDER_LIMITS;
  SENDER_LIMITS.bytes = 100;
  await expectRejection(fill(), 'OVERLOADED').finally(() => (SENDER_LIMITS.bytes = bytes));
  await silo();
  expect([...(await waiting).values]).toEqual(upTo(50, () => 1));
});

test('a silo on several devices replaces handlers, and its storage opens on any number of them', async () => {
  const storage = temporaryFolder();
  const first = await onDevices({ actors: [cells], storage });
  await first.many(Cell, keysUpTo(20)).fill({ level: 1 });
  await first.replace(
    Cell.implement({ ...handlers, fill: ({ key, send }) => (send(Cell, key + 1).take({ amount: 1 }), 0) }),
  );
  first.events(Cell, 'hopped', { consumer: 'c' });
  await Promise.all([first.get(Cell, 19).fill({ level: 0 }), first.get(Cell, 3).hop({ left: 0 })]);
  await first.stop();

  await expectRejection(startSilo({ actors: [cells], storage }), 'STORAGE_INCOMPATIBLE', /split into shards/);
  await expectRejection(onDevices({ actors: [cells], storage, shards: 2 }), 'INVALID_ARGUMENT', /has 3 shards/);
  const second = await onDevices({ actors: [cells], storage, devices: ['cpu'], shards: undefined });
  expect([...(await second.scan(Cell)).state.level]).toEqual(upTo(21, () => 1));
  expect((await second.events(Cell, 'hopped', { consumer: 'c' }).next()).value.keys).toEqual(Uint32Array.of(3));

  const lone = temporaryFolder();
  await (await startSilo({ actors: [cells], storage: lone, device: 'cpu' })).stop();
  await expectRejection(onDevices({ actors: [cells], storage: lone }), 'STORAGE_INCOMPATIBLE', /lone silo's/);
});

test('a request for events that arrives again, late, does not move its reader back', async () => {
  const read = vi.spyOn(EventServer.prototype, 'read');
  onTestFinished(() => read.mockRestore());
  const silo = await inCluster({ actors: [cells], shards: 1 });
  const hops = silo.events(Cell, 'hopped', { consumer: 'c' });
  const keysAfterHop = async (key) =>
    (await Promise.all([hops.next(), silo.get(Cell, key).hop({ left: 0 })]))[0].value.keys;
  for (const key of upTo(4)) expect([...(await keysAfterHop(key))]).toEqual([key]);
  const next = hops.next();
  const isAfter = (parcel) => (call) => call[0].after?.parcel === parcel;
  await vi.waitUntil(() => read.mock.calls.some(isAfter(4)), soon);
  const [request] = read.mock.calls.find(isAfter(1));
  expect(await read.mock.contexts.at(-1).read({ ...request, waits: false })).toBeUndefined();
  await silo.get(Cell, 9).hop({ left: 0 });
  expect([...(await next).value.keys]).toEqual([9]);
});
