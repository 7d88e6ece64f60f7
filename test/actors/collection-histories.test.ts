// Random changes to lists, maps and sets, against Node's own.

import { describe, expect, test, vi } from 'vitest';
import { ColdBlocks } from '../../src/engine/heap/cold-blocks.js';
import { RecordMap } from '../../src/engine/store/record-map.js';
import { ENGINE_DEVICES } from '../support/devices.js';
import { start, TINY } from '../support/silo.js';
import { sized } from '../support/sizes.js';
import { allOf, Bag, bags, batchesOf, listed, Model, perform } from './collection-history.js';
import { RESTLESS, TestStore } from './durable/fixtures.js';
import { upTo } from './fixtures.js';

const LARGE = { batches: sized(60, 300), rows: 400, keys: 300, longSteps: 900 };
const SMALL = { batches: 10, rows: 45, keys: 12, longSteps: 150 };

async function follow(silo, model, seed, sizes, options?) {
  for (const batch of batchesOf(seed, sizes))
    expect(await perform(silo, batch, options)).toEqual(model.run(batch.calls));
  expect(await allOf(silo, options)).toEqual(model.all);
}

describe.each(ENGINE_DEVICES)('on %s', (device) => {
  test('replies and state are Node’s, on every path, though turns fail half way and the heap fills', async () => {
    // The limit makes the first heap small.
    const limits = { deviceBytes: device === 'cpu' ? Infinity : 160_000 };
    const [silo, model] = [await start({ actors: [bags], device, limits }, TINY), new Model()];
    // OpenCL builds these kernels for longer than a call's default deadline.
    const options = device === 'opencl' ? { timeoutMs: Infinity } : undefined;
    await follow(silo, model, 1, device === 'cpu' ? LARGE : SMALL, options);
    expect(listed(await silo.peek(Bag, 1))).toEqual(listed(model.states.get(1)));
    const weightOf = ({ state }) => (state.counts.get(8) ?? 0) + state.orders.filter(({ tag }) => tag === 'ab').length;
    expect(await silo.sum(Bag, weightOf)).toBe(
      [...model.states.values()].reduce((sum, state) => sum + weightOf({ state }), 0),
    );
  });
});

test('they survive crashes, snapshots and moves to host memory', async () => {
  using moveColdHeaders = vi.spyOn(RecordMap.prototype, 'overwrite');
  using takeColdBlock = vi.spyOn(ColdBlocks.prototype, 'remove');
  const model = new Model();
  let store = new TestStore();
  const lives = [
    { keys: 100 },
    { keys: 300, deviceBytes: 3_000_000 },
    { keys: 300, deviceBytes: 400_000 },
    { batches: 0 },
  ];
  for (const [life, { deviceBytes, ...sizes }] of lives.entries()) {
    const silo = await start(
      { actors: [bags], device: 'cpu', limits: { deviceBytes } },
      { ...TINY, store, durability: RESTLESS },
    );
    expect(await allOf(silo), `life ${life}`).toEqual(model.all);
    if (life === 1) {
      const args = { seed: 7, steps: 0, growth: 0, fails: false };
      const crowd = { isBulk: true, calls: upTo(20_000, (i) => ({ key: 1000 + i, name: 'churn', args })) };
      expect(await perform(silo, crowd)).toEqual(model.run(crowd.calls));
    }
    await follow(silo, model, life, { ...LARGE, batches: 20, rows: 100, ...sizes });
    store = await store.copy();
    await silo.stop();
  }
  expect(moveColdHeaders).toHaveBeenCalled();
  expect(takeColdBlock).toHaveBeenCalled();
  const [first] = await store.range(['actors', 'log'], { limit: 1 });
  expect(first.key.at(-1)).toBeGreaterThan(50);
});
