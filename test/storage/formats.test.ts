import { test } from 'vitest';
import { testClock } from '../actors/durable/fixtures.js';
import { start } from '../support/silo.js';
import { expectFilled, FORMATS, unpack } from './format-checks.js';
import { actors } from './format-program.js';

test.each(FORMATS)('a folder of format %i opens whole', async (format) => {
  const clock = { ...testClock(), after: (ms, action) => (ms < 1000 && setTimeout(action, ms), () => {}) };
  const silo = await start({ actors, storage: unpack(format), device: 'cpu' }, { clock });
  await expectFilled(silo, { eventKeys: [1, 2, 9, 3] });
});
