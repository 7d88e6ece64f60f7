import { startSilo } from 'gpu-actors';
import { beforeEach, expect, test, vi } from 'vitest';
import { testClock } from '../actors/durable/fixtures.js';
import { expectFilled, FORMATS, optionsOf, unpack } from '../storage/format-checks.js';
import { restoreStreams } from '../storage/format-streams.js';
import { newCluster } from './servers.js';

// Shards' events come in no fixed order.
const eventKeys = expect.arrayContaining([1, 2, 3, 9]);

beforeEach(() => {
  const now = () => testClock().time + Math.floor(performance.now());
  const spy = vi.spyOn(Date, 'now').mockImplementation(now);
  return () => spy.mockRestore();
});

test.each(FORMATS)('a folder of shards of format %i opens whole', async (format) => {
  await using silo = await startSilo({ ...optionsOf(format), storage: unpack(`${format}-shards`), devices: ['cpu'] });
  await expectFilled(silo, { format, eventKeys });
});

test.each(FORMATS)("a cluster's streams of format %i open whole", async (format) => {
  const cluster = await newCluster();
  await restoreStreams(cluster, unpack(`${format}-cluster`));
  await using silo = await startSilo({ ...optionsOf(format), cluster, device: 'cpu' });
  await expectFilled(silo, { format, eventKeys });
});
