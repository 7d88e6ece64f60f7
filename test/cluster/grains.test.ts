import { actor, f64, Grain, u32 } from 'gpu-actors';
import { expect, onTestFinished, test, vi } from 'vitest';
import { codeOf, gate, seeded } from '../grains/support.js';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { startSimulatedSilos } from './simulation/cluster.js';
import { cluster, crash, soon } from './support.js';

const Meter = actor('Meter', {
  key: u32,
  state: { total: f64 },
  messages: { add: { args: { n: f64 }, returns: f64 } },
});
const meters = Meter.implement({ add: ({ state }, { n }) => (state.total += n) });

/** The silos share this process, so a test can see into their grains and hold them up. */
const hooks = new Map();

class Purse extends Grain {
  static id = 'Purse';
  static options = { readonly: ['read', 'peek'] };
  state = { coins: 0, ticks: 0 };

  async add(coins) {
    if (this.state.coins + coins < 0) throw Object.assign(new RangeError('too few'), { lacking: -coins });
    this.state.coins += coins;
    await this.context.save();
    return this.state.coins;
  }
  async read() {
    return this.state;
  }
  async peek(hook) {
    return hooks.get(hook)(this.context);
  }
  async run(hook, ...args) {
    return hooks.get(hook)(this.context, ...args);
  }
  async echo(value) {
    return [value, this.context.request];
  }
  async give(other, coins) {
    this.state.coins -= coins;
    return other.add(coins);
  }
  async relay(keys) {
    return keys.length === 0 ? 'end' : this.context.silo.get(Purse, keys[0]).relay(keys.slice(1));
  }
  helper() {}
  async onReminder() {
    this.state.ticks++;
    await this.context.save();
  }
  async onDeactivate() {
    if (this.context.key === 'tidy') await this.context.silo.get(Meter, 1).add({ n: 1 });
    if (this.context.key.startsWith('slow'))
      await hooks
        .get('leave')(this.context)
        .then(() => this.add(1));
    if (this.context.key.startsWith('giver')) await this.context.silo.get(Purse, 'heir').add(1);
  }
}

const KEYS = upTo(8, (i) => `purse ${i}`);
const coinsOf = async (client, keys = KEYS) =>
  Promise.all(keys.map(async (key) => (await client.get(Purse, key).read()).coins));

async function twoSilos() {
  const { silo, client } = await cluster([Purse, meters]);
  return { silos: [await silo(), await silo()], client: await client(), another: silo };
}

test('calls keep their order, and values, references, errors and the request context cross silos', async () => {
  const { client, silos } = await twoSilos();
  expect(await Promise.all(upTo(50, () => client.get(Purse, 7).add(1)))).toEqual(upTo(50, (i) => i + 1));
  expect((await silos[0].get(Purse, '7').read()).coins).toBe(50);

  const value = {
    big: 1n,
    when: new Date(5),
    map: new Map([[-0, Float32Array.of(NaN)]]),
    bytes: new Uint8Array(3e6).fill(7),
  };
  for (const key of KEYS.slice(0, 3)) {
    const [{ bytes, ...rest }, request] = await client.get(Purse, key, { request: { user: 'a.b *' } }).echo(value);
    expect([{ ...rest, bytes: Buffer.compare(bytes, value.bytes) }, request]).toEqual([
      { ...value, bytes: 0 },
      { user: 'a.b *' },
    ]);
  }
  expect(await client.get(Purse, 'a').give(client.get(Purse, 'b'), 3)).toBe(3);
  await expect(client.get(Purse, 'c').add(-2)).rejects.toSatisfy(
    (error) => error instanceof RangeError && error.lacking === 2,
  );
  hooks.set('meter', (context) => context.silo.get(Meter, 9).add({ n: 2 }));
  expect(
    await Promise.all(KEYS.map((key) => client.get(Purse, key).run('meter'))).then((totals) => Math.max(...totals)),
  ).toBe(16);

  await expectRejection(client.get(Purse, 'a').helper(), 'INVALID_ARGUMENT', /not async/);
  await expectRejection(client.get(Purse, 'a').missing(), 'UNKNOWN_ACTOR', /Purse\.missing/);
  await expectRejection(
    client.get(Purse, 'a').echo(() => {}),
    'INVALID_ARGUMENT',
    /cannot be copied/,
  );
  await expectRejection(client.get(Purse, {}).read(), 'INVALID_ARGUMENT', /key of a Purse/);
  await expectRejection(
    client
      .get(
        class extends Grain {
          static id = 'Stranger';
        },
        1,
      )
      .read(),
    'UNKNOWN_ACTOR',
    /Stranger/,
  );

  for (const reason of [{ timeoutMs: 300 }, {}]) {
    const [controller, heard] = [new AbortController(), gate()];
    hooks.set(
      'wait',
      ({ signal }) => (signal.addEventListener('abort', heard.open), reason.timeoutMs || controller.abort(), heard),
    );
    await expectRejection(
      client.get(Purse, 'a', { ...reason, signal: controller.signal }).run('wait'),
      'OUTCOME_UNKNOWN',
    );
    await heard;
  }
});

test('calls that wait for each other across shards are told so', async () => {
  const { client } = await twoSilos();
  await expectRejection(
    client.get(Purse, KEYS[0]).relay([...KEYS.slice(1), KEYS[0]]),
    'CALL_CYCLE',
    /purse 0.*purse 7.*purse 0/,
  );

  const [both, arrived] = [gate(), []];
  hooks.set(
    'cross',
    async ({ silo }, other) => (arrived.push(other) === 2 && both.open(), await both, silo.get(Purse, other).relay([])),
  );
  const outcomes = await Promise.all(
    [
      ['a', 'b'],
      ['b', 'a'],
    ].map(([key, other]) => codeOf(client.get(Purse, key).run('cross', other))),
  );
  expect(outcomes.sort()).toEqual(['CALL_CYCLE', 'end']);
});

test('a silo that stops finishes its calls and deactivates, and its grains and reminders go on elsewhere', async () => {
  const { silos, client, another } = await twoSilos();
  hooks.set('remind', (context) => context.setReminder('tick', { periodMs: 50 }));
  await Promise.all([...KEYS.map((key) => client.get(Purse, key).run('remind')), client.get(Purse, 'tidy').read()]);
  let isMoving = true;
  const counts = Promise.all(
    KEYS.map(async (key) => {
      let count = 0;
      while (isMoving) expect(await client.get(Purse, key).add(1)).toBe(++count);
      return count;
    }),
  );
  await another();
  for (const silo of silos) await silo.stop();
  isMoving = false;
  expect(await counts).toEqual(await coinsOf(client));
  expect(await client.get(Meter, 1).add({ n: 0 })).toBeLessThanOrEqual(1);
  const ticks = () => Promise.all(KEYS.map(async (key) => (await client.get(Purse, key).read()).ticks));
  const before = await ticks();
  await vi.waitFor(async () => expect((await ticks()).every((count, i) => count > before[i])).toBe(true), soon);
});

/** One silo and a client on simulated time, for tests that wait out a handover's limits. */
async function simulatedSilo(shards) {
  const options = { actors: [Purse], shards };
  const { cluster, silos } = await startSimulatedSilos(options, 1);
  onTestFinished(() => cluster[Symbol.dispose]());
  const caller = await cluster.run(cluster.connect());
  return { cluster, first: silos[0], caller, join: () => cluster.run(cluster.startSilo(options)) };
}

test('a join cuts no long method off, and a stop that must leaves the calls behind it to the next silo', async () => {
  const { cluster, first, caller, join } = await simulatedSilo(2);
  const [soonOver, running] = [gate(), []];
  hooks.set('long', ({ key }, isEndless) => (running.push(key), isEndless ? gate() : soonOver));
  const start = (isEndless) =>
    KEYS.map((key) =>
      Promise.all([codeOf(caller.get(Purse, key).run('long', isEndless)), caller.get(Purse, key).add(1)]),
    );
  const calls = start(false);
  await cluster.advance(1000);
  expect(running).toHaveLength(8);
  await join();
  soonOver.open();
  expect(await cluster.run(Promise.all(calls))).toEqual(KEYS.map(() => [undefined, 1]));

  const cutOff = start(true);
  for (const call of cutOff) call.catch(() => {});
  await cluster.advance(1000);
  expect(running).toHaveLength(16);
  await first.stop();
  expect(await cluster.run(Promise.race(cutOff))).toEqual(['OUTCOME_UNKNOWN', 2]);
});

test.each([
  ['a grain that is slow to deactivate', ['slow']],
  ['the slow grains that others wake as they deactivate', ['slow', 'slow+', 'slow++']],
])("a handover waits for %s, beside another's endless method", async (_, keys) => {
  const { cluster, first, caller, join } = await simulatedSilo(1);
  hooks.set('endless', gate);
  hooks.set('leave', async ({ silo, key }) => {
    await new Promise((resolve) => cluster.after(7000, resolve));
    if (keys.includes(`${key}+`)) await silo.get(Purse, `${key}+`).read();
  });
  await cluster.run(caller.get(Purse, 'slow').read());
  const endless = codeOf(caller.get(Purse, 'busy', { timeoutMs: Infinity }).run('endless'));
  await join();
  await first.stop({ timeoutMs: 100_000 });
  expect(await cluster.run(Promise.all([endless, coinsOf(caller, keys)]))).toEqual([
    'OUTCOME_UNKNOWN',
    keys.map(() => 1),
  ]);
});

test('a call that a crash cuts off is not run again, unless it is readonly', async () => {
  const { silo, client } = await cluster([Purse]);
  const [first, caller, runs] = [await silo(), await client(), []];
  hooks.set('hang', ({ key }) => (runs.push(key) > 2 ? 'again' : new Promise(() => {})));
  const calls = [codeOf(caller.get(Purse, 'a').run('hang')), caller.get(Purse, 'b').peek('hang')];
  await vi.waitFor(() => expect(runs).toHaveLength(2), soon);
  await crash(first);
  await silo();
  expect(await Promise.all(calls)).toEqual(['OUTCOME_UNKNOWN', 'again']);
  expect(runs.sort()).toEqual(['a', 'b', 'b']);
});

test('transactions across shards are serializable, and one that fails changes nothing', async () => {
  const { silos, client } = await twoSilos();
  const [draw, expected] = [seeded(3), KEYS.map(() => 100)];
  await Promise.all(KEYS.map((key) => client.get(Purse, key).add(100)));
  const audit = (caller) => caller.transaction((transaction) => coinsOf(transaction));
  async function transfer(caller) {
    const [from, step, coins] = [draw(8), 1 + draw(7), 1 + draw(5)];
    const to = (from + step) % 8;
    await caller.transaction((transaction) =>
      transaction.get(Purse, KEYS[from]).give(transaction.get(Purse, KEYS[to]), coins),
    );
    expected[from] -= coins;
    expected[to] += coins;
    expect((await audit(caller)).reduce((a, b) => a + b)).toBe(800);
  }
  await Promise.all(upTo(24, (i) => transfer([client, ...silos][i % 3])));
  expect(await coinsOf(client)).toEqual(expected);

  const addToAll = (transaction) => Promise.all(KEYS.map((key) => transaction.get(Purse, key).add(1)));
  const overdraw = (transaction) => transaction.get(Purse, 'empty').add(-1);
  await expect(
    client.transaction((transaction) => addToAll(transaction).then(() => overdraw(transaction))),
  ).rejects.toThrow('too few');
  const caught = client.transaction((transaction) =>
    addToAll(transaction).then(() => overdraw(transaction).catch(() => {})),
  );
  expect((await expectRejection(caught, 'TRANSACTION_ABORTED')).cause.message).toBe('too few');
  await expectRejection(
    client.transaction((transaction) => addToAll(transaction).then(gate), { timeoutMs: 500 }),
    'TIMEOUT',
  );
  let kept;
  await client.transaction(async (transaction) => void (kept = transaction.get(Purse, 'a')));
  await expectRejection(kept.add(1), 'TRANSACTION_ABORTED', /after its transaction had ended/);
  expect(await coinsOf(client)).toEqual(expected);
});

test('a transaction runs again if a shard is lost, and frees its grains if its caller is', async () => {
  const { silo, client } = await cluster([Purse]);
  const [first, caller, doomed] = [await silo(), await client(), await client()];
  let runs = 0;
  await caller.transaction(async (transaction) => {
    await Promise.all(KEYS.map((key) => transaction.get(Purse, key).add(1)));
    if (++runs === 1) await crash(first).then(() => silo());
  });
  expect([runs, await coinsOf(caller)]).toEqual([2, KEYS.map(() => 1)]);

  const holding = gate();
  const abandoned = codeOf(
    doomed.transaction((transaction) => transaction.get(Purse, KEYS[0]).add(5).then(holding.open).then(gate)),
  );
  await holding;
  await crash(doomed);
  expect([await abandoned, await coinsOf(caller)]).toEqual(['STOPPED', KEYS.map(() => 1)]);
});

test.each([1, 2])(
  'when all of %i silos stop, grains can call each other until the last has deactivated',
  async (count) => {
    const { silo, client } = await cluster([Purse], { shards: 4 });
    const [silos, caller, [running, stopping]] = [
      await Promise.all(upTo(count, () => silo())),
      await client(),
      [gate(), gate()],
    ];
    await coinsOf(
      caller,
      upTo(12, (i) => `giver ${i}`),
    );
    hooks.set('late', async ({ silo }) => {
      running.open();
      await stopping;
      return Promise.all(KEYS.map((key) => silo.get(Purse, key).add(1)));
    });
    const late = caller.get(Purse, 'late').run('late');
    await running;
    const stopped = Promise.all(silos.map((each) => each.stop()));
    setTimeout(stopping.open, 200);
    expect(await late).toEqual(KEYS.map(() => 1));
    await stopped;
    expect(await coinsOf(await silo(), ['heir'])).toEqual([12]);
  },
);
