// What depends on leases and other waits, which take no real time here.

import { expect, onTestFinished, test } from 'vitest';
import { Counter, HOSTED, Wallet } from '../../../scripts/chaos/cluster/program.js';
import { expectRejection } from '../../actors/fixtures.js';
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
    old.sum(Counter, ({ state }) => state.count, options),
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
