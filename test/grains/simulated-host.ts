// What `host` and `hostOn` start in the `cluster` project: two silos with three shards, on simulated time.

import { setImmediate } from 'node:timers/promises';
import { onTestFinished, vi } from 'vitest';
import { GrainShard } from '../../src/sharding/grains/grain-shard.js';
import { StreamShard } from '../../src/sharding/streams/stream-shard.js';
import { SimulatedCluster } from '../cluster/simulation/cluster.js';

/** The cluster that stands for each test's disk, with its running silos and the stores of their shards. */
const clusters = new WeakMap();

/** A cluster on the same disk as an earlier one has its logs, and replaces its silos. */
export async function simulatedHost(actors, grains, disk = {}, { count = 2, shards = 3 } = {}) {
  if (!clusters.has(disk)) {
    const cluster = new SimulatedCluster();
    onTestFinished(() => cluster[Symbol.dispose]());
    clusters.set(disk, { cluster, stop: async () => {} });
  }
  const current = clusters.get(disk);
  const { cluster } = current;
  await current.stop();

  const spies = [vi.spyOn(GrainShard, 'open'), vi.spyOn(StreamShard, 'open')];
  const silos = [];
  while (silos.length < count) silos.push(await cluster.run(cluster.startSilo({ actors, grains, shards })));
  // Until each silo has heard who owns what, a call would wait for time to pass.
  await cluster.advance(1000);
  current.stores = spies.flatMap((spy) => spy.mock.calls.map(([first]) => first.store ?? first));
  for (const spy of spies) spy.mockRestore();

  const stops = silos.map((silo) => silo.stop.bind(silo));
  // A stop needs time to pass. It passes in steps, so that grains that wait for turns of the event loop keep up.
  current.stop = async (limit) => {
    const stopped = Promise.all(stops.map((stop) => stop(limit)));
    while (!(await Promise.race([stopped, setImmediate(false)]))) await cluster.advance(20);
  };
  const clock = {
    now: () => cluster.clock.now(),
    advance: (ms) => cluster.advance(ms),
    set stepMs(ms) {
      for (const machine of [...cluster.machines, cluster.clock]) machine.skewMs = ms;
    },
  };
  return { silo: Object.assign(silos[0], { stop: current.stop }), clock };
}

/** What all the shards store under a prefix. A shard that moved has left a closed store behind. */
export async function entriesIn(disk, prefix) {
  const ifClosed = (error) => (error.code === 'STOPPED' ? [] : Promise.reject(error));
  return (await Promise.all(clusters.get(disk).stores.map((store) => store.range(prefix).catch(ifClosed)))).flat();
}
