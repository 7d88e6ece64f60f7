import { beforeAll, describe, expect, test, vi } from 'vitest';
import { PLAIN } from '../../../bench/nexmark/plain/index.js';
import { QUERIES } from '../../../examples/nexmark/queries/index.js';
import { follow, replay } from '../../../examples/nexmark/query.js';
import { ALL_DEVICES } from '../../support/devices.js';
import { temporaryFolder } from '../../support/folder.js';
import { start } from '../../support/silo.js';
import { sized, usualCases } from '../../support/sizes.js';
import { runBundled } from '../example.js';
import { slicesOf, slicesWithTies } from './loads.js';
import { bySql, linesOf } from './oracle.js';

const NAMES = Object.keys(QUERIES);
/** After these, no actor is left. */
const WINDOWED = ['q5', 'q7', 'q8', 'q9', 'q11', 'q12', 'q13', 'q15', 'q16', 'q17'];

const LOADS = {
  generated: () => slicesOf(sized(10_000, 200_000), 100),
  tied: () => slicesWithTies(10_000, 1000),
  small: () => slicesWithTies(1000, 2000),
};

/** The loads of each device, and the queries that an ordinary run takes on them. A full run takes all. */
const USUAL = {
  cpu: { generated: ['q11'], tied: NAMES },
  cuda: { small: ['q12'] },
  js: { tied: ['q12'] },
};
const usualOn = (device) => USUAL[device] ?? { small: [] };

describe.each(Object.keys(LOADS))('on %s events', (load) => {
  let slices, expected;
  beforeAll(async () => {
    slices = LOADS[load]();
    expected = await bySql(slices, NAMES);
  });

  test.each(NAMES)('%s in plain JavaScript gives what SQL does', (name) => {
    const parts = [];
    PLAIN[name](slices, (results) => parts.push(results));
    expect(expected[name].length).toBeGreaterThan(0);
    expect(linesOf(parts)).toEqual(expected[name]);
  });

  const cases = [...ALL_DEVICES, 'js'].flatMap((device) =>
    usualOn(device)[load] ? NAMES.map((name) => [`${name} on ${device}`, name, device]) : [],
  );
  test.each(usualCases(cases, ([, name, device]) => usualOn(device)[load].includes(name)))(
    '%s gives what SQL does',
    async (_, name, device) => {
      const query = QUERIES[name];
      const silo = await start({ actors: query.actors, device, clock: 'manual' });
      // Pages are made short, so that there are several.
      const scan = silo.scan.bind(silo);
      vi.spyOn(silo, 'scan').mockImplementation((type, where, page) => scan(type, where, { ...page, limit: 250 }));

      const parts = [];
      const give = (results) => parts.push(results);
      const following = follow(query, silo, give);
      await replay(query, silo, slices, give);
      const gone = query.actors.filter(({ type }) => WINDOWED.includes(name) || type.contract.timers);
      for (const { type } of gone) expect(await silo.count(type), type.name).toBe(0);
      await Promise.all([following, silo.stop()]);
      expect(linesOf(parts)).toEqual(expected[name]);
    },
  );
});

test.each(['q6', 'q13'])('%s gives the same with storage, and many slices in flight', async (name) => {
  const [slices, query, parts] = [LOADS.tied(), QUERIES[name], []];
  const silo = await start({ actors: query.actors, device: 'cpu', clock: 'manual', storage: temporaryFolder() });
  const give = (results) => parts.push(results);
  await Promise.all([follow(query, silo, give), replay(query, silo, slices, give, 8).finally(() => silo.stop())]);
  const expected = [];
  PLAIN[name](slices, (results) => expected.push(results));
  expect(linesOf(parts)).toEqual(linesOf(expected));
});

test('the example runs the queries that it is given', async () => {
  const { status, stdout, stderr } = await runBundled('nexmark', '--events', '5000', 'q13');
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(stdout).toMatch(/^q13, on .*\nResults: 4,600\n\{ auction: 1(\d{3}), .* label: 'label-1\1' \}\n\n$/);
});
