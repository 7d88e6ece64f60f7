import { expect, test } from 'vitest';
import { QUERIES } from '../../examples/nexmark/queries/index.js';
import { run } from '../../examples/nexmark/query.js';
import { slicesWithTies } from '../examples/nexmark/loads.js';
import { bySql, linesOf } from '../examples/nexmark/oracle.js';
import { CLUSTER } from '../support/devices.js';
import { start } from '../support/silo.js';
import { usualCases } from '../support/sizes.js';

/** Query 6 needs its sales in the order of closing, which only one shard gives. */
const NAMES = Object.keys(QUERIES).filter((name) => name !== 'q6');

test.each(usualCases(NAMES, (name) => name === 'q11'))('%s on three silos gives what SQL does', async (name) => {
  const [query, slices] = [QUERIES[name], slicesWithTies(5000, 2000)];
  const silo = await start({ actors: query.actors, device: CLUSTER, clock: 'manual' });
  const parts = [];
  await run(query, silo, slices, (results) => parts.push(results));
  expect(linesOf(parts)).toEqual((await bySql(slices, [name]))[name]);
});
