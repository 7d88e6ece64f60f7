import { vi } from 'vitest';

process.env.GPU_ACTORS_TEST_CLUSTER = 'cluster';

/** The device named `cluster` is three shards on three silos, of which a test calls one. */
vi.mock('../../src/silo/local-or-remote.js', async (importOriginal) => {
  const real = await importOriginal();
  const { newCluster } = await import('./servers.js');
  const { clusterSize } = await import('../support/devices.js');
  async function startAnySilo(options, telemetry) {
    if (options?.device !== 'cluster') return real.startAnySilo(options, telemetry);
    const own = { ...options, device: 'cpu', ...clusterSize, cluster: await newCluster() };
    const starts = await Promise.allSettled([1, 2, 3].map(() => real.startAnySilo(own, telemetry)));
    const [silo, ...others] = starts.map((start) => (start.status === 'fulfilled' ? start.value : undefined));
    if (!silo) throw starts[0].reason;
    const stop = silo.stop.bind(silo);
    return Object.assign(silo, {
      stop: (limit) => stop(limit).finally(() => Promise.all(others.map((other) => other.stop({ timeoutMs: 0 })))),
    });
  }
  return {
    ...real,
    startAnySilo,
    openDevice: (name, options) => real.openDevice(name === 'cluster' ? 'cpu' : name, options),
  };
});
