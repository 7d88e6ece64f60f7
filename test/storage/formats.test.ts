import { expect, test } from 'vitest';
import { readValue } from '../../src/storage/cbor.js';
import { openLmdbStore } from '../../src/storage/lmdb/lmdb-store.js';
import { testClock } from '../actors/durable/fixtures.js';
import { start } from '../support/silo.js';
import { usualCases } from '../support/sizes.js';
import { expectFilled, FORMATS, optionsOf, unpack } from './format-checks.js';
import { actors, Alarm, Basket, TIMED } from './format-program.js';

const clock = { ...testClock(), after: (ms, action) => (ms < 1000 && setTimeout(action, ms), () => {}) };
const eventKeys = [1, 2, 9, 3];

async function formatOf(folder) {
  const store = await openLmdbStore(folder);
  return readValue(store, ['format']).finally(() => store.close());
}

test.each(FORMATS)('a folder of format %i opens whole, and keeps its format', async (format) => {
  const storage = unpack(format);
  const silo = await start({ ...optionsOf(format), storage, device: 'cpu' }, { clock });
  await expectFilled(silo, { format, eventKeys });
  await silo.stop();
  expect(await formatOf(storage)).toBe(format);
});

const withOnly = (newer) => [...actors, TIMED.actors.find(({ type }) => type === newer)];

const NEEDS = [
  ['timers', { actors: withOnly(Alarm) }],
  ['collections', { actors: withOnly(Basket) }],
  ['a manual clock', { actors, clock: 'manual' }],
];

test.each(usualCases(NEEDS, ([name]) => name === 'timers'))(
  'a folder of format 1 is raised to 2 for %s, and stays whole',
  async (_, options) => {
    const storage = unpack(1);
    await (await start({ ...options, storage, device: 'cpu' }, { clock })).stop();
    expect(await formatOf(storage)).toBe(2);
    const silo = await start({ actors, clock: 'real', storage, device: 'cpu' }, { clock });
    await expectFilled(silo, { format: 1, eventKeys });
  },
);
