import { startSilo } from 'gpu-actors';
import { FACTORS, Portfolio, portfolios } from './actors.js';
import { generateMarket, generatePositions } from './generate.js';

const INSTRUMENTS = 200;
const PORTFOLIOS = 500;
const PATHS = 2000;
const STRESSED = 10;
const LIMIT = 25_000;

const grouped = (amount: number): string => Math.round(amount).toLocaleString('en-US');

await using silo = await startSilo({ actors: [portfolios], seed: 1 });
console.log(`One-day 99% value-at-risk of ${grouped(PORTFOLIOS)} portfolios on ${silo.device.info.name}`);

async function report(title: string): Promise<void> {
  const startMs = performance.now();
  const { errors } = await silo.all(Portfolio).simulate({ paths: PATHS });
  const elapsedMs = performance.now() - startMs;
  if (errors.length > 0) throw errors[0].error;

  const over = await silo.count(Portfolio, ({ state }) => state.valueAtRisk > LIMIT);
  const { keys, values } = await silo.top(Portfolio, 5, ({ state }) => state.valueAtRisk, { fields: [] });
  console.log(`\n${title}: ${grouped(PORTFOLIOS * PATHS)} paths in ${grouped(elapsedMs)} ms`);
  console.log(`  Over the limit of $${grouped(LIMIT)}: ${over}`);
  keys.forEach((key, rank) => console.log(`  ${rank + 1}. portfolio ${key}: $${grouped(values[rank])}`));
}

const market = generateMarket(INSTRUMENTS);
const keys = Uint32Array.from({ length: PORTFOLIOS }, (_, key) => key);
await silo.setTables(Portfolio, { market });
await silo.many(Portfolio, keys).hold({ positions: generatePositions(PORTFOLIOS, market.price) });
await report('A calm market');

// Only these rows travel to the device.
const rows = Array.from({ length: STRESSED }, (_, row) => row);
await silo.patchTable(Portfolio, 'market', rows, {
  price: market.price.slice(0, STRESSED),
  loadings: market.loadings.slice(0, STRESSED * FACTORS).map((loading) => 5 * loading),
  noise: market.noise.slice(0, STRESSED).map((noise) => 5 * noise),
});
await report(`${STRESSED} of ${INSTRUMENTS} instruments five times as volatile`);
