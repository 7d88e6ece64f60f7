// Timers, answers and dead letters among silos that come, go and differ.

import { actor, f64, GpuActorsError, text, u32 } from 'gpu-actors';
import { expect, onTestFinished, test, vi } from 'vitest';
import { BatchRunner } from '../../../src/engine/batch-runner.js';
import { Rounds } from '../../../src/engine/outbox/rounds.js';
import { ShardRouter } from '../../../src/sharding/actors/router.js';
import { Bell, bells, once, readPast, simulatedTime } from '../../actors/durable/bells.js';
import { expectRejection, upTo } from '../../actors/fixtures.js';

function newCluster() {
  const { world } = simulatedTime();
  const run = (work) => world.run(work);
  return {
    world,
    run,
    start: (actors, options?, machine?) => run(world.startSilo({ actors, shards: 2, ...options }, machine)),
  };
}

const countsOf = (silo) =>
  Promise.all([silo.sum(Bell, ({ state }) => state.rings), silo.sum(Bell, ({ state }) => state.heard)]);

test('timers and a manual time move with their shards, and a silo with another clock is refused', async () => {
  const { world, run, start } = newCluster();
  const [machine, clock] = [world.newMachine('first'), 'manual'];
  const first = await start([bells], { clock }, machine);
  await run(
    first
      .many(Bell, Uint32Array.from(upTo(30)))
      .set({ afterMs: Float64Array.from(upTo(30), (i) => i + 1), periodMs: -1 }),
  );
  await run(first.advance(10));
  for (const other of [undefined, 'real'])
    await expectRejection(start([bells], { clock: other }), 'INVALID_ARGUMENT', "Pass clock: 'manual'");
  const second = await start([bells], { clock });
  await run(second.advance(20));
  expect(await run(countsOf(second))).toEqual([20, 20]);
  machine.crash();
  await run(second.advance(25));
  expect(await run(countsOf(second))).toEqual([25, 25]);
  await run(second.stop());

  await expectRejection(start([bells]), 'STORAGE_INCOMPATIBLE', 'time 25 of a manual clock');
  const real = await start([bells], { clock: 'real' });
  await world.advance(100);
  expect(await run(countsOf(real))).toEqual([30, 30]);
  await expectRejection(start([bells], { clock }), 'INVALID_ARGUMENT', "Pass clock: 'real'");
  await expectRejection(run(real.advance(1)), 'UNSUPPORTED');
});

test('a shard whose device fails during its timers moves, and each fires once', async () => {
  const { world, run, start } = newCluster();
  const silo = await start([bells]);
  await start([bells]);
  await run(silo.many(Bell, Uint32Array.from(upTo(30))).set(once(5000)));
  const failing = vi.spyOn(Rounds.prototype, 'run').mockRejectedValueOnce(new GpuActorsError('DEVICE_LOST', 'Gone.'));
  onTestFinished(() => failing.mockRestore());
  await world.advance(10_000);
  expect(failing.mock.settledResults[0].type).toBe('rejected');
  expect(await run(countsOf(silo))).toEqual([30, 30]);
});

test('shards stay with the silos that have an expiry or a timer, while others lack it', async () => {
  const { world, run, start } = newCluster();
  const contract = { key: u32, state: { visits: u32 }, messages: { visit: {} } };
  const [Guest, visit] = [actor('Guest', contract), ({ state }) => void state.visits++];
  const lasting = [Guest.implement({ visit })];
  const old = await start(lasting);
  await run(old.many(Guest, Uint32Array.from(upTo(20))).visit());
  await start([actor('Guest', { ...contract, ttlMs: 5000 }).implement({ visit })]);
  await start(lasting);
  await world.advance(4000);
  expect(await run(old.count(Guest))).toBe(20);
  await world.advance(1000);
  expect(await run(old.count(Guest))).toBe(0);
});

test('a message that its shard has no contract for is answered or becomes a dead letter, whoever sent it', async () => {
  const { run, start } = newCluster();
  const vaultsWith = (amount, version) =>
    actor('Vault', {
      key: text(4),
      version,
      state: {},
      messages: { credit: { args: { amount } }, knock: {} },
    }).implement({ credit() {}, knock() {} });
  const [older, newer] = [vaultsWith(u32, 1), vaultsWith(f64, 2)];
  const Vault = older.type;
  const Payer = actor('Payer', {
    key: u32,
    state: { refunded: u32, code: text(20) },
    messages: {
      pay: { args: { amount: u32 } },
      tip: { args: { amount: u32 } },
      knock: {},
      refund: { args: { amount: u32, code: text(20) } },
    },
  });
  const payers = Payer.implement(
    {
      pay: ({ send }, { amount }) => send(Vault, 'v').credit({ amount }, { onError: { refund: { amount } } }),
      tip: ({ send }, { amount }) => send(Vault, 'v').credit({ amount }),
      knock: ({ send }) => send(Vault, 'v').knock(),
      refund: ({ state }, { amount, code }) => void Object.assign(state, { refunded: state.refunded + amount, code }),
    },
    { device: { kind: 'cpu' } },
  );
  // The payers' wish for a device keeps the vaults in a shard group of their own, on a silo that knows nothing of payers.
  await start([newer]);
  const silo = await start([payers, older]);
  const unnamed = silo.deadLetters();
  const payer = silo.get(Payer, 7);
  expect((await run(silo.many(Payer, Uint32Array.of(7, 8, 9)).pay({ amount: 3 }))).failedSends).toBe(0);
  expect((await run(silo.scan(Payer))).state).toEqual({
    refunded: Uint32Array.of(3, 3, 3),
    code: Array(3).fill('UNKNOWN_ACTOR'),
  });
  // The vaults' shard has to prepare for messages from payers, and at first has no memory for that.
  const opening = vi.spyOn(BatchRunner, 'open').mockRejectedValueOnce(new GpuActorsError('OUT_OF_MEMORY', 'Full.'));
  onTestFinished(() => opening.mockRestore());
  await run(payer.knock());
  await run(payer.knock());
  await run(payer.tip({ amount: 4 }));

  // Messages of format 1 do not describe themselves.
  const { take } = ShardRouter.prototype;
  const spy = vi.spyOn(ShardRouter.prototype, 'take').mockImplementation(function (cause) {
    return take.call(this, cause).map(([shard, { descriptions: _, ...messages }]) => [shard, messages]);
  });
  onTestFinished(() => spy.mockRestore());
  expect((await run(silo.many(Payer, Uint32Array.of(7)).knock())).failedSends).toBe(0);
  await run(payer.tip({ amount: 5 }));

  const head = { actor: 'Vault', message: 'credit', error: expect.objectContaining({ code: 'UNKNOWN_ACTOR' }) };
  const letters = [
    {
      ...head,
      message: 'knock',
      key: 'v',
      args: {},
      from: { actor: 'Payer', key: 7 },
      error: expect.objectContaining({ code: 'OUT_OF_MEMORY' }),
    },
    { ...head, key: 'v', args: { amount: 4 }, from: { actor: 'Payer', key: 7 } },
    { ...head, key: {}, args: {} },
  ];
  for (const feed of [unnamed, silo.deadLetters({ consumer: 'named' })])
    expect(await run(readPast(feed, 2))).toEqual(letters);
});
