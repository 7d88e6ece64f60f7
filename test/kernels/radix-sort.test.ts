import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openBackend } from '../../src/device/open.js';
import { queueSort, sortInput, sortScratchBytes } from '../../src/kernels/radix-sort.js';
import { launchSerialSort } from '../../src/kernels/serial-radix-sort.js';
import { bytesOf } from '../../src/schema/storage.js';
import { DEVICES } from '../support/devices.js';

const sortOnOneLane = (backend, queue, sort) =>
  launchSerialSort(
    (routine, groups, values) => queue.launch(routine.programOn(backend), groups, routine.arguments(values)),
    sort,
  );
const SORTS = [...DEVICES.map((device) => [device, device, queueSort]), ['one lane', 'cpu', sortOnOneLane]];

describe.each(SORTS)('on %s', (_, device, launchSort) => {
  // Sizes on either side of a team's stretch, a tile and a band of tiles.
  test.each([
    [1, 1],
    [33, 0],
    [513, 9],
    [4096, 32],
    [4097, 20],
    [140_000, 3],
  ])('%i items are sorted stably by %i bits', async (count, bits) => {
    const { backend } = await openBackend(device);
    onTestFinished(() => backend.close());
    const keys = fc.sample(fc.noBias(fc.nat(2 ** bits - 1)), { seed: count, numRuns: count });
    const items = BigUint64Array.from(keys, (key, row) => (BigInt(key) << 32n) | BigInt(row));
    const sort = {
      count,
      bits,
      target: backend.allocate(count * 8).address,
      scratch: backend.allocate(sortScratchBytes(count)).address,
    };

    const queue = backend.createQueue();
    const sorted = new BigUint64Array(count);
    queue.write(sortInput(sort), bytesOf(items));
    launchSort(backend, queue, sort);
    queue.read(bytesOf(sorted), sort.target);
    await queue.finished();
    items.sort();
    expect(sorted.findIndex((item, i) => item !== items[i])).toBe(-1);
  });
});
