// Every test file in this folder runs twice: on a lone silo, and again in the `cluster` project, where `CLUSTER` of
// test/support/devices.ts is set. There `host` starts a simulated cluster, and `startRealSilo` one on NATS.
// vitest.config.js reads this file, so it imports nothing.

/** The files that do not run again, each with the reason, as in `'heap.test.ts': 'It measures one process.'`. */
export const NOT_ON_CLUSTER: Record<string, string> = {
  'heap.test.ts': "It measures one process's heap.",
  'host.test.ts': 'It builds a host itself, with no silo.',
  'manual-clock.test.ts': 'It starts its own silos, and a simulated cluster.',
  'preview.test.ts': 'It tests how values print, which does not depend on where grains are.',
};
