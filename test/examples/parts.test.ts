import { kernelGrains, ResidentGrain } from 'gpu-actors/grains';
import { toRows, struct } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { catalog } from '../../examples/resident-memory/kernels.js';
import { spreadHeat } from '../../examples/resident-memory/rod.js';
import { market } from '../../examples/stream-analytics/market.js';
import { aggregate, Window, WINDOW_MS, windows } from '../../examples/stream-analytics/windows.js';
import { DEVICES } from '../support/devices.js';
import { drain, start } from '../support/silo.js';
import { runBundled } from './example.js';

describe.each(DEVICES)('on %s', (device) => {
  test('heat from one cell spreads as the binomial distribution', async () => {
    const memory = (await start({ actors: kernelGrains({ catalog }), device })).get(ResidentGrain, 'rod');
    const rod = await spreadHeat(memory, new Float32Array(11).fill(256, 5, 6), 4);
    expect([...(await memory.read(rod))]).toEqual([0, 1, 8, 28, 56, 70, 56, 28, 8, 1, 0]);
    expect((await memory.memory()).handles).toEqual([rod]);
  });

  test('windows hold what grouping the trades gives', async () => {
    const tradesAt = market(3);
    const batches = Array.from({ length: 30 }, (_, tick) => tradesAt(50 * tick, 150));
    const groups = new Map();
    let [expectedLate, nowMs] = [0, 0];
    for (const batch of batches) {
      nowMs = Math.max(nowMs, batch[0].timeMs);
      for (const trade of batch.filter(({ size }) => size > 0)) {
        const startMs = trade.timeMs - (trade.timeMs % WINDOW_MS);
        const name = `${trade.symbol} ${startMs}`;
        if (startMs + WINDOW_MS <= nowMs) expectedLate++;
        else groups.set(name, [...(groups.get(name) ?? []), trade]);
      }
    }
    const barOf = (group) => ({
      trades: group.length,
      low: Math.min(...group.map(({ price }) => price)),
      high: Math.max(...group.map(({ price }) => price)),
      volume: group.reduce((sum, { size }) => sum + size, 0),
      turnover: group.reduce((sum, { price, size }) => sum + price * size, 0),
    });

    const silo = await start({ actors: [windows], device, clock: 'manual' });
    const events = drain(silo.events(Window, 'closed'));
    let late = 0;
    await aggregate(silo, batches, () => late++).then(() => silo.stop());
    const bars = (await events).flatMap(({ values }) =>
      toRows(struct(Window.contract.events.closed), values).map(({ symbol, startMs, ...bar }) => [
        `${symbol} ${startMs}`,
        bar,
      ]),
    );
    expect(bars).toHaveLength(groups.size);
    expect(new Map(bars)).toEqual(new Map([...groups].map(([name, group]) => [name, barOf(group)])));
    expect([late, late > 0]).toEqual([expectedLate, true]);
  });
});

test.each([
  ['resident-memory', /1 held on \S+, 400004 bytes[^]* 0 +25\.2\d #+[^]*0 held[^]*USE_AFTER_RELEASE/],
  ['stream-analytics', /(Symbol 7 from \d+ ms: \d+ trades.*\n){6}[^]*Window\.add/],
])('%s runs', async (name, output) => {
  const { status, stdout, stderr } = await runBundled(name);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(stdout).toMatch(output);
});
