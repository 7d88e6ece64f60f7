import { startSilo, testTurn } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { Portfolio, portfolios } from '../../examples/risk/actors.js';
import { generateMarket, generatePositions } from '../../examples/risk/generate.js';
import { DEVICES, ON_REAL_GPU } from '../support/devices.js';
import { runBundled } from './example.js';

const sum = (xs) => xs.reduce((total, x) => total + x, 0);
const range = (length) => Array.from({ length }, (_, i) => i);

const positionsOf = (key, market, { instrument, units, floor }) =>
  range(8).map((i) => {
    const [at, row] = [8 * key + i, instrument[8 * key + i]];
    const loadings = market.loadings.slice(3 * row, 3 * row + 3);
    return { units: units[at], floor: floor[at], price: market.price[row], noise: market.noise[row], loadings };
  });

/** Values the portfolio on every path, and sorts the values. */
function plainRisk(positions, paths, random) {
  const gaussian = () => Math.sqrt(-2 * Math.log1p(-random())) * Math.cos(2 * Math.PI * random());
  const worth = (returnOf) => sum(positions.map((p) => p.units * Math.max(p.floor, p.price + p.price * returnOf(p))));
  const outcomes = Float64Array.from(range(paths), () => {
    const [a, b, c] = [gaussian(), gaussian(), gaussian()];
    return worth(({ loadings, noise }) => a * loadings[0] + b * loadings[1] + c * loadings[2] + noise * gaussian());
  });
  return worth(() => 0) - outcomes.sort()[Math.ceil(paths / 100) - 1];
}

/** With no floors the loss is normal, and this is its standard deviation. */
const deviationOf = (positions) =>
  Math.hypot(
    ...range(3).map((factor) => sum(positions.map((p) => p.units * p.price * p.loadings[factor]))),
    ...positions.map((p) => p.units * p.price * p.noise),
  );

describe.each(DEVICES)('on %s', (device) => {
  async function open(count, market, positions) {
    const silo = await startSilo({ actors: [portfolios], device });
    await silo.setTables(Portfolio, { market });
    await silo.many(Portfolio, Uint32Array.from(range(count))).hold({ positions });
    return silo;
  }

  test('it matches a plain implementation with the same draws, before and after a patch', async () => {
    const market = generateMarket(6);
    const positions = generatePositions(3, market.price);
    await using silo = await open(3, market, positions);
    const streams = range(3).map((key) => testTurn(Portfolio, { key }).random);
    async function compare(paths) {
      const { values } = await silo.all(Portfolio).simulate({ paths });
      const plain = streams.map((random, key) => plainRisk(positionsOf(key, market, positions), paths, random));
      expect([...values]).toEqual(plain.map((risk) => expect.closeTo(risk, 6)));
    }
    await compare(250);

    const patch = generateMarket(1);
    await silo.patchTable(Portfolio, 'market', [4], patch);
    for (const [name, row] of Object.entries(patch)) market[name].set(row, 4 * row.length);
    await compare(100);

    await expect(silo.get(Portfolio, 0).simulate({ paths: 99 })).rejects.toMatchObject({ code: 'HANDLER_THREW' });
  });

  test('a normal portfolio risks 2.326 standard deviations', async () => {
    const [count, paths] = device === 'cuda' && !ON_REAL_GPU ? [1, 2000] : [32, 20_000];
    const market = generateMarket(50);
    const positions = generatePositions(count, market.price);
    positions.floor.fill(0);
    await using silo = await open(count, market, positions);
    const { values } = await silo.all(Portfolio).simulate({ paths });

    // A sample quantile's standard error is √(p(1 − p)/n) over the density there.
    const [quantile, standardError] = [2.326348, Math.sqrt((0.01 * 0.99) / paths) / 0.026652];
    const misses = range(count).map((key) => values[key] / deviationOf(positionsOf(key, market, positions)) - quantile);
    expect(Math.max(...misses.map(Math.abs))).toBeLessThan(4 * standardError);
    expect(Math.abs(sum(misses) / count)).toBeLessThan((4 * standardError) / Math.sqrt(count));
  });
});

test('the example shows stress taking portfolios over their limit', async () => {
  const { status, stdout, stderr } = await runBundled('risk');
  expect(status, stderr).toBe(0);
  const [calm, stressed] = stdout.match(/(?<=Over the limit.*: )\d+/g).map(Number);
  expect(stressed).toBeGreaterThan(calm);
});
