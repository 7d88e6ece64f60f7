import { vi } from 'vitest';

process.env.GPU_ACTORS_TEST_CLUSTER = 'cluster';

/** The device named `cluster` is three shards on three silos, which share their compiled kernels. A test calls one. */
vi.mock('../../src/silo/local-or-remote.js', async (importOriginal) => {
  const real = await importOriginal();
  const { newCluster } = await import('./servers.js');
  const { clusterSize } = await import('../support/devices.js');
  const { pinned } = await import('../../src/silo/devices.js');
  const { checkSiloOptions } = await import('../../src/silo/options.js');
  const { startInCluster } = await import('../../src/silo/start-cluster.js');
  const { sharedProgram } = await import('./shared-program.js');
  async function startAnySilo(options, telemetry) {
    if (options?.cluster) return startInCluster(options, { telemetry }, { program: sharedProgram(options) });
    if (options?.device !== 'cluster') return real.startAnySilo(options, telemetry);
    const own = { ...options, device: 'cpu', ...clusterSize, cluster: await newCluster() };
    const program = pinned(checkSiloOptions(own));
    const start = () => startInCluster(own, { telemetry }, { program });
    // JetStream leaves some of the silos that make the same stream at once waiting for a timeout.
    const silo = await start();
    const others = await Promise.all([start(), start()]);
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
