// The `js` device, beyond the conformance suite that runs on it.
import { actor, array, f64, list, listDevices, map, startSilo, struct, text, u32, u8 } from 'gpu-actors';
import { describe, expect, test, vi } from 'vitest';
import { makeStub } from '../../../src/compiler/source/portable/stubs.js';
import { TurnHost } from '../../../src/engine/js/turn-host.js';
import { allOf, Bag, batchesOf, handlers, Model, perform } from '../../actors/collection-history.js';
import { TestStore } from '../../actors/durable/fixtures.js';
import { Counter, counters, expectRejection, shareSilo, upTo } from '../../actors/fixtures.js';
import { start } from '../../support/silo.js';
import { IS_FULL, sized } from '../../support/sizes.js';

const device = 'js';

test('GPU_ACTORS_DEVICE selects it, and it is in no list', async () => {
  vi.stubEnv('GPU_ACTORS_DEVICE', 'js');
  await using silo = await startSilo({ actors: [counters] });
  vi.unstubAllEnvs();
  expect(silo.device.info).toMatchObject({ id: 'js:0', kind: 'cpu', reason: 'named by GPU_ACTORS_DEVICE' });
  expect(await silo.get(Counter, 1).add({ amount: 2 })).toBe(2);
  expect((await listDevices()).map(({ backend }) => backend)).not.toContain('js');
});

test('it refuses what V8 could run but would not compile', async () => {
  const Clock = actor('Clock', { key: u32, state: {}, messages: { read: { returns: f64 } } });
  await expectRejection(start({ actors: [Clock.implement({ read: () => Date.now() })], device }), 'COMPILE_ERROR');
});

test('it refuses the handlers that a GPU service is sent', async () => {
  const Empty = actor('Empty', { key: u32, state: {}, messages: { run: {} } });
  const actors = [Empty.implement({ run: makeStub('run', { source: '() => {}', scope: {} }) })];
  await expectRejection(start({ actors, device }), 'UNSUPPORTED', /handlers from another process/);
});

test('a line is logged once, though its turn fails', async () => {
  using log = vi.spyOn(console, 'log').mockImplementation(() => {});
  const Echo = actor('Echo', { key: u32, state: {}, messages: { say: { returns: u8 } } });
  const silo = await start({ actors: [Echo.implement({ say: ({ key }) => (console.log('key', key), key) })], device });
  await Promise.allSettled([1, 300].map((key) => silo.get(Echo, key).say()));
  expect(log.mock.calls).toEqual([
    ['key', 1],
    ['key', 300],
  ]);
});

describe('a failure', () => {
  const Probe = actor('Probe', {
    key: u32,
    state: { small: u8, xs: array(u8, 2), few: list(struct({ n: u8 }), 1) },
    messages: { attempt: { args: { mistake: u8, n: u32 }, returns: u8 } },
  });
  const settings = { limit: 10 };
  function refuse(n) {
    if (n > settings.limit) throw new Error('too large');
  }
  const probes = Probe.implement(
    {
      attempt({ state, send }, { mistake, n }) {
        state.small++;
        if (mistake === 0) refuse(n);
        if (mistake === 1) state.xs[n] = 1;
        if (mistake === 2) state.few.push({ n });
        if (mistake === 3) for (let i = 0; i < 2; i++) state.few.push({ n: i });
        if (mistake === 4) send(Probe, 1).attempt({ mistake: n, n });
        if (mistake === 5) for (let i = 0; new Uint8Array(2)[i] !== 1;) i = (i + 1) % n;
        while (mistake === 6) n = (n + 1) % 7;
        return state.small;
      },
    },
    { stepBudget: 1000 },
  );
  const silos = {};
  for (const name of ['cpu', 'js']) shareSilo({ actors: [probes], device: name }, (silo) => (silos[name] = silo));
  const errorOn = (name, mistake) =>
    silos[name]
      .get(Probe, 7)
      .attempt({ mistake, n: 300 })
      .catch((error) => error);

  test.each([
    ['a throw', 0, 'HANDLER_THREW', /at refuse .*device\.test\.ts.*\n\s+at attempt .*device\.test\.ts/],
    ['an index', 1, 'INDEX_OUT_OF_RANGE', /at attempt .*device\.test\.ts/],
    ['a value', 2, 'VALUE_OUT_OF_RANGE', /at attempt .*device\.test\.ts/],
    ['a full list', 3, 'LIMIT_EXCEEDED', /at attempt .*device\.test\.ts/],
    ['an argument of a send', 4, 'VALUE_OUT_OF_RANGE', /at attempt .*device\.test\.ts/],
    ['an index that V8 would let pass, in a loop that then has no end', 5, 'INDEX_OUT_OF_RANGE', /Probe\.attempt/],
    ['an endless loop', 6, 'STEP_BUDGET_EXCEEDED', /Probe\.attempt/],
  ])('of %s is worded as on the CPU, and has what stack V8 gives', async (_, mistake, code, stack) => {
    const [{ message, reason }, error] = [await errorOn('cpu', mistake), await errorOn('js', mistake)];
    expect([error.code, error.message, error.reason]).toEqual([code, message, reason]);
    expect(error.stack).toMatch(stack);
    expect(await silos.js.peek(Probe, 7)).toBeUndefined();
  });

  test('that only V8 meets, since a captured value has changed, fails its turn alone and says so', async () => {
    settings.limit = 5;
    const { values, errors } = await silos.js.many(Probe, [8, 8, 8]).attempt({ mistake: 0, n: [1, 7, 1] });
    settings.limit = 10;
    expect([...values]).toEqual([1, 0, 2]);
    const message = expect.stringMatching(/^Probe\.attempt threw: too large .*value that it captures.*key 8/);
    const error = { code: 'HANDLER_THREW', reason: 'too large', message, stack: expect.stringMatching(/at refuse /) };
    expect(errors).toMatchObject([{ index: 1, error }]);
  });
});

test('collections are Node’s, though turns fail half way, and after a crash', async () => {
  const [model, store] = [new Model(), new TestStore()];
  // Sends and bulk calls are more kernels to compile, so they are left to a full run.
  const bags = Bag.implement(IS_FULL ? handlers : { ...handlers, relay() {} });
  const silo = await start({ actors: [bags], device }, { store });
  for (const { calls, isBulk } of batchesOf(1, { batches: sized(40, 300), rows: 30, keys: 8, longSteps: 200 })) {
    if (IS_FULL || calls[0].name !== 'relay')
      expect(await perform(silo, { calls, isBulk: IS_FULL && isBulk })).toEqual(model.run(calls));
  }
  expect(await allOf(silo)).toEqual(model.all);
  const idle = Bag.implement({ churn: () => 0, relay() {}, size: () => 0 });
  expect(await allOf(await start({ actors: [idle], device: 'cpu' }, { store: await store.copy() }))).toEqual(model.all);
});

const line = struct({ count: u32 });
const messages = { add: { args: { id: u32, fails: u8 }, returns: u32 } };
const Cart = actor('Cart', { key: text(4), state: { ids: list(u32), lines: map(u32, line) }, messages });
const adding = (step) =>
  Cart.implement({
    add({ state: { ids, lines } }, { id, fails }) {
      if (fails === 1) throw new Error('before');
      ids.push(id);
      const found = lines.get(id);
      if (found) found.count += step;
      else lines.set(id, { count: step });
      if (fails === 2) throw new Error('after');
      return ids[0] + ids.length + lines.get(id).count;
    },
  });

test('a turn does not read a large collection again, unless a failed turn or a load has changed it', async () => {
  // The kernel calls the host once for each entry that is read or written.
  let calls = 0;
  const { hostOf } = TurnHost.prototype;
  using _ = vi.spyOn(TurnHost.prototype, 'hostOf').mockImplementation(function (sites) {
    const host = hostOf.call(this, sites);
    return { ...host, call: (address, signal) => (calls++, host.call(address, signal)) };
  });
  const silo = await start({ actors: [adding(1)], device });
  const load = (first) =>
    silo.load(Cart, {
      keys: ['a'],
      state: { ids: [upTo(2000, (i) => first + i)], lines: [new Map(upTo(2000, (i) => [i, { count: first }]))] },
    });
  async function add(fails = 0) {
    calls = 0;
    const reply = await silo
      .get(Cart, 'a')
      .add({ id: 3, fails })
      .catch(({ reason }) => reason);
    return [reply, calls > 4000 ? 'read' : calls < 30 ? 'kept' : calls];
  }
  await load(10);
  expect([await add(), await add(), await add(1), await add(), await add(2), await add()]).toEqual([
    [2022, 'read'],
    [2024, 'kept'],
    ['before', 'kept'],
    [2026, 'kept'],
    ['after', 'kept'],
    [2028, 'read'],
  ]);
  await load(20);
  expect(await add()).toEqual([2042, 'read']);
  await silo.replace(adding(100));
  expect(await add()).toEqual([2143, 'read']);
});

test('an upgrade reads the stored collections', async () => {
  const store = new TestStore();
  const first = await start({ actors: [adding(2)], device }, { store });
  await first.many(Cart, ['a', 'a', 'a']).add({ id: [5, 6, 5], fails: 0 });
  await first.stop();

  const Next = actor('Cart', { version: 2, key: text(4), state: { ids: list(u32), counts: list(f64) }, messages: {} });
  function upgrade({ state, old }, fromVersion) {
    for (const [id, { count }] of old.lines) state.counts.push(id * count + fromVersion);
    state.ids.shift();
  }
  const silo = await start({ actors: [Next.implement({}, { upgrade, dropped: ['lines'] })], device }, { store });
  const counts = Float64Array.of(21, 13);
  expect(await silo.peek(Next, 'a')).toEqual({ ids: Uint32Array.of(6, 5), counts });
});

test('a failure that onError takes leaves no trace in a collection, on one shard or across several', async () => {
  const Relay = actor('Relay', {
    key: u32,
    state: { refused: u32 },
    messages: { pass: { args: { fails: u8 } }, refused: {} },
  });
  const relays = Relay.implement({
    pass: ({ send }, { fails }) => send(Cart, 'a').add({ id: 1, fails }, { onError: { refused: {} } }),
    refused: ({ state }) => void state.refused++,
  });
  await using silo = await startSilo({ actors: [adding(1), relays], devices: [device, device] });
  for (const fails of [0, 2, 0, 2]) await silo.many(Relay, upTo(6)).pass({ fails });
  expect(await silo.get(Cart, 'a').add({ id: 1, fails: 0 })).toBe(1 + 13 + 13);
  expect(await silo.sum(Relay, ({ state }) => state.refused)).toBe(12);
});
