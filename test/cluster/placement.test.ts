import { actor, f64, Grain, u32, u64 } from 'gpu-actors';
import { describe, expect, test, vi } from 'vitest';
import { evenPlacement, layOut } from '../../src/cluster/members/placement.js';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { cluster, soon } from './support.js';

describe('a layout', () => {
  const CPU = { id: 'cpu:0', kind: 'cpu', backend: 'cpu', memoryBytes: 4e9 };
  const GPU = { id: 'cuda:0', kind: 'gpu', backend: 'cuda', memoryBytes: 8e10 };
  const offer = (own = {}) => ({
    kind: 'actor',
    name: 'A',
    pool: { name: 'p', size: 12 },
    version: 1,
    wanted: {},
    parts: ['a'],
    ...own,
  });
  const holding = (...indices) => Object.fromEntries(indices.map((index) => [`p-${index}`, { device: 0, epoch: 1 }]));
  const layOutOver = (silos, wanted = {}) =>
    layOut(
      silos.map((own, member) => ({
        member,
        capacity: 1,
        load: 0,
        devices: [CPU],
        offers: [offer({ wanted })],
        holdings: {},
        failures: {},
        ...own,
      })),
      evenPlacement,
    );
  const counts = (silos, wanted?) => {
    const places = Object.values(layOutOver(silos, wanted).places);
    return silos.map((_, member) => places.filter(({ silo }) => silo === member).length);
  };

  test.each([
    ['evenly', [{}, {}, {}], {}, [4, 4, 4]],
    ['by capacity', [{ capacity: 3 }, {}], {}, [9, 3]],
    ['by device', [{ devices: [GPU, GPU] }, {}], {}, [8, 4]],
    ['past a busy silo', [{ load: 0.95 }, {}], {}, [0, 12]],
    ['past a silo that leaves', [{ isLeaving: true, holdings: holding(0, 1) }, {}], {}, [0, 12]],
    ['past a lost device', [{ devices: [{ ...GPU, isLost: true }] }, {}], { prefer: 'gpu' }, [0, 12]],
    ['to the kind that is needed', [{}, { devices: [GPU] }], { kind: 'gpu' }, [0, 12]],
    ['to enough memory', [{ devices: [GPU] }, {}], { memoryBytes: 1e10 }, [12, 0]],
    ['to what is preferred', [{ holdings: holding(0) }, { devices: [GPU] }], { prefer: 'cuda' }, [0, 12]],
    ['elsewhere for want of that', [{}, {}], { prefer: 'gpu' }, [6, 6]],
    ['to the newest version', [{ offers: [offer({ version: 2 })] }, {}], {}, [12, 0]],
    ['to the contract with more', [{ offers: [offer({ parts: ['a', 'b'] })] }, {}], {}, [12, 0]],
    ['to the later of two that differ', [{}, { offers: [offer({ parts: ['b'] })] }], {}, [0, 12]],
    [
      'to the silo with more types',
      [{ offers: [offer(), offer({ name: 'B' })] }, { offers: [offer({ parts: ['a', 'b'] })] }],
      {},
      [12, 0],
    ],
    [
      'back from a silo that could not open one',
      [{}, { offers: [offer({ version: 2 })], failures: { 'p-3': {} } }],
      {},
      [1, 11],
    ],
  ])('spreads shards %s', (_, silos, wanted, expected) => expect(counts(silos, wanted)).toEqual(expected));

  test('breaks a tie by load, but not by the noise in it', () => {
    const byLoad = (...loads) => counts(loads.map((load) => ({ load })));
    expect(byLoad(0.32, 0.31, 0.3, 0.29, 0.28)).toEqual([3, 3, 2, 2, 2]);
    expect(byLoad(0.5, 0.4, 0.3, 0.2, 0.1)).toEqual([2, 2, 2, 3, 3]);
  });

  test('moves no more shards than it must', () => {
    const { places } = layOutOver([
      { holdings: holding(...upTo(6)) },
      { holdings: holding(...upTo(6, (i) => 6 + i)) },
      {},
    ]);
    expect(upTo(12).filter((index) => places[`p-${index}`].silo !== Math.floor(index / 6))).toHaveLength(4);
  });
});

const contract = { key: u32, state: { total: f64 }, messages: { add: { args: { n: f64 }, returns: f64 } } };
const Counter = actor('Counter', contract);
const adding = (Type, scale, options = {}) =>
  Type.implement({ add: ({ state }, { n }) => (state.total += scale * n) }, options);
const KEYS = Uint32Array.from(upTo(30));

const locator = (id, device) =>
  class extends Grain {
    static id = id;
    static options = { device };
    async where() {
      return this.context.silo.device.info.backend;
    }
  };

test('types go to the devices that they need, and send between those', async () => {
  const Relay = actor('Relay', { key: u32, state: {}, messages: { pass: {} } });
  const relays = Relay.implement(
    { pass: ({ send, key }) => send(Counter, key).add({ n: 1 }) },
    { device: { kind: 'cpu' } },
  );
  const [Picky, Easy] = [locator('Picky', { kind: 'gpu' }), locator('Easy', { prefer: 'gpu' })];
  const { silo, client } = await cluster([relays, adding(Counter, 1, { device: { kind: 'gpu' } }), Picky, Easy], {
    shards: 2,
  });
  const cpu = await silo();
  await expectRejection(cpu.get(Picky, 1).where(), 'DEVICE_NOT_FOUND', /No silo can host Picky.*gpu.*cpu:0/);
  await expectRejection(cpu.get(Counter, 1).add({ n: 1 }), 'DEVICE_NOT_FOUND', /No silo can host Counter/);
  expect(await cpu.get(Easy, 1).where()).toBe('cpu');

  await silo({ device: 'cuda' });
  const caller = await client();
  for (const Type of [Picky, Easy])
    expect(await Promise.all(upTo(6, (key) => caller.get(Type, key).where()))).toEqual(upTo(6, () => 'cuda'));
  await caller.many(Relay, KEYS).pass();
  expect([...(await caller.many(Counter, KEYS).add({ n: 1 })).values]).toEqual(upTo(30, () => 2));
});

test('silos that share only some types serve them all', async () => {
  const [A, B] = ['A', 'B'].map((name) => actor(name, contract));
  const { silo } = await cluster([adding(Counter, 1), adding(A, 1)], { shards: 2 });
  const first = await silo();
  await silo({ actors: [adding(Counter, 1), adding(B, 1)] });
  for (const Type of [Counter, A, B])
    expect([...(await first.many(Type, KEYS).add({ n: 1 })).values]).toEqual(upTo(30, () => 1));
});

test('placement can be replaced, and joining rebalances by it', async () => {
  const Where = locator('Where', {});
  const placement = ({ types }, candidates) =>
    (types.includes('Where') && candidates.find(({ capacity }) => capacity < 1)) || candidates[0];
  const { silo } = await cluster([Where], { cluster: { placement } });
  const first = await silo();
  const places = async () => new Set(await Promise.all(upTo(12, (key) => first.get(Where, key).where())));
  expect(await places()).toEqual(new Set(['cpu']));
  await silo({ device: 'cuda', cluster: { capacity: 0.01 } });
  expect(await places()).toEqual(new Set(['cuda']));
});

test('new handlers run beside the old, and take messages that their own never send', async () => {
  const Pair = actor('Pair', { ...contract, messages: { ...contract.messages, nudge: {} } });
  const add = ({ state }, { n }) => (state.total += n);
  const { silo } = await cluster([Pair.implement({ add, nudge() {} })]);
  const old = await silo();
  await silo({ actors: [Pair.implement({ add, nudge: ({ send, key }) => send(Pair, key + 100).add({ n: 1 }) })] });
  expect((await old.many(Pair, KEYS).nudge()).failedSends).toBe(0);
  const nudged = await old.sum(Pair, ({ state }) => state.total);
  expect(nudged > 0 && nudged < KEYS.length).toBe(true);
  await expectRejection(old.replace(adding(Counter, 2)), 'UNSUPPORTED', /Start silos with the new/);
});

test('a new contract takes the shards over, serves old callers where it can, and refuses the rest by name', async () => {
  const V1 = actor('Counter', { ...contract, messages: { ...contract.messages, read: { returns: f64 } } });
  const V2 = actor('Counter', {
    version: 2,
    key: u32,
    state: { total: f64, from: f64 },
    messages: { ...contract.messages, read: { returns: u64 } },
  });
  const add = ({ state }, { n }) => (state.total += n);
  const v1 = V1.implement({ add, read: ({ state }) => state.total });
  const v2 = V2.implement(
    { add, read: ({ state }) => BigInt(state.from) },
    { upgrade: ({ state }, from) => void (state.from = from) },
  );
  const { silo } = await cluster([v1]);
  const old = await silo();
  await old.many(V1, KEYS).add({ n: 1 });
  await expectRejection(old.get(V2, 1).read(), 'UNKNOWN_ACTOR', /another contract for Counter\.read/);

  const unversioned = actor('Counter', { ...V2.contract, version: 1 }).implement(v2.handlers);
  await expectRejection(silo({ actors: [unversioned] }), 'STORAGE_INCOMPATIBLE', /version to 2/);
  const calls = upTo(60, (i) => old.get(V1, i % 30).add({ n: 1 }));
  const next = await silo({ actors: [v2] });
  await Promise.all(calls);
  expect([...(await old.many(V1, KEYS).add({ n: 1 })).values]).toEqual(upTo(30, () => 4));
  expect([...(await next.many(V2, KEYS).read()).values]).toEqual(upTo(30, () => 1n));
  await expectRejection(old.many(V1, KEYS).read(), 'UNKNOWN_ACTOR', /Counter\.read/);
  await expectRejection(old.scan(V1), 'UNKNOWN_ACTOR', /the state of Counter/);

  await next.stop();
  await vi.waitFor(
    () => expectRejection(old.get(V1, 1, { timeoutMs: 100 }).read(), 'STORAGE_INCOMPATIBLE', /Run the newer code/),
    soon,
  );
});
