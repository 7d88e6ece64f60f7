// What depends on leases and other waits, which take no real time here.

import { expect, onTestFinished, test } from 'vitest';
import { Account, Counter, HOSTED, Wallet } from '../../../scripts/chaos/cluster/program.js';
import { sleep } from '../../../src/base/clock.js';
import { ActorShard } from '../../../src/sharding/actors/actor-shard.js';
import { expectRejection, upTo } from '../../actors/fixtures.js';
import { SimulatedCluster, startSimulatedSilos } from './cluster.js';

const OPTIONS = { actors: HOSTED, shards: 1 };

function newCluster() {
  const cluster = new SimulatedCluster({ latencyMs: 2 });
  onTestFinished(() => cluster[Symbol.dispose]());
  const timed = async (work) => {
    const startMs = cluster.nowMs;
    await cluster.run(work);
    return cluster.nowMs - startMs;
  };
  return { cluster, timed, start: (machine?) => cluster.run(cluster.startSilo(OPTIONS, machine)) };
}

test('an owner that does not know that it has been replaced answers nothing from its own state', async () => {
  const { cluster, start } = newCluster();
  const machine = cluster.newMachine('old');
  const old = await start(machine);
  const change = (member) => Promise.all([member.get(Counter, 1).increment(), member.get(Wallet, 1).add(1)]);
  const read = (options?) => [
    old.get(Counter, 1, options).read(),
    old.get(Wallet, 1, options).read(),
    old.sum(Counter, ({ state }) => state.counts.length, options),
  ];
  await cluster.run(change(old));
  cluster.network.disturbances.add({ lossPercent: 100, affects: (...ends) => ends.includes(machine) });
  expect(await cluster.run(change(await start()))).toEqual([2, 2]);
  for (const { reason } of await cluster.run(Promise.allSettled(read({ timeoutMs: 20_000 }))))
    expect(reason.code).toMatch(/TIMEOUT|UNKNOWN/);

  const reads = Promise.all(read());
  cluster.network.disturbances.clear();
  expect(await cluster.run(reads)).toEqual([2, 2, 2]);
});

test("a dead silo's shards move once its lease is over, and those of one that is frozen for less stay", async () => {
  const { cluster, start, timed } = newCluster();
  const machine = cluster.newMachine('first');
  await start(machine);
  const counter = (await start()).get(Counter, 1);
  const appendsBy = new Set();
  cluster.logs.traps.add((writer) => void appendsBy.add(writer));
  machine.freeze(4000);
  expect(await timed(counter.increment())).toBeLessThan(4100);
  expect([...appendsBy]).toEqual([machine]);
  machine.crash();
  const waitMs = await timed(counter.increment());
  expect(waitMs > 4000 && waitMs < 5600, `${waitMs} ms`).toBe(true);
  expect(await cluster.run(counter.read())).toBe(2);
});

test('a payment goes on after one lease, if it waits for a caller that died before the silo started', async () => {
  const { cluster, timed } = newCluster();
  const [machine, callerMachine] = ['silo', 'caller'].map((kind) => cluster.newMachine(kind));
  const start = (on?) => cluster.run(cluster.startSilo({ ...OPTIONS, shards: 2 }, on));
  await start(machine);
  const caller = await cluster.run(cluster.connect(callerMachine));
  // Only one shard gets its part of the call. What it sends the other waits there for the other's part.
  const { receive } = ActorShard.prototype;
  ActorShard.prototype.receive = function (envelope) {
    return envelope.shard.endsWith('-1') ? new Promise(() => {}) : receive.call(this, envelope);
  };
  onTestFinished(() => void (ActorShard.prototype.receive = receive));
  const payers = Uint32Array.from(upTo(20));
  void caller.many(Account, payers).pay({ amount: 1, to: 500, hops: 1 });
  await cluster.advance(500);
  for (const each of [machine, callerMachine]) each.crash();
  ActorShard.prototype.receive = receive;

  const next = await start();
  const total = () => next.sum(Account, ({ state }) => state.balance);
  expect(await cluster.run(total())).toBeLessThan(0);
  const arrival = async () => {
    while ((await total()) !== 0) await sleep(cluster.clock, 100);
  };
  expect(await timed(arrival())).toBeLessThan(6000);
});

test('a silo joins and stops in a few round trips, with no fixed wait', async () => {
  const { cluster, start, timed } = newCluster();
  await start();
  const starting = cluster.startSilo(OPTIONS);
  expect(await timed(starting)).toBeLessThan(50);
  expect(await timed((await starting).stop())).toBeLessThan(100);
});

test('a client of a cluster with no silo gives up after 30 s', async () => {
  const { cluster, timed } = newCluster();
  const refusal = expectRejection(cluster.connect(), 'TIMEOUT', /No silo of the cluster "default" answered/);
  expect(Math.round((await timed(refusal)) / 1000)).toBe(30);
});

test('silos with no latency answer while time stands still', async () => {
  const { cluster, silos } = await startSimulatedSilos(OPTIONS);
  using _ = cluster;
  const { nowMs } = cluster;
  for (const [i, silo] of silos.entries())
    expect([await silo.get(Wallet, 1).add(1), await silo.get(Counter, 1).increment()]).toEqual([i + 1, i + 1]);
  await cluster.advance(1500);
  expect(cluster.nowMs).toBe(nowMs + 1500);
  await Promise.all(silos.map((silo) => silo.stop()));
});
