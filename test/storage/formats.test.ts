import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test, vi } from 'vitest';
import { FORMAT_VERSION } from '../../src/storage/store.js';
import { testClock } from '../durable/fixtures.js';
import { upTo } from '../silo/fixtures.js';
import { temporaryFolder } from '../support/folder.js';
import { start } from '../support/silo.js';
import { actors, Cell, fill, Note, Sheet, VALUE } from './format-program.js';

test.each(upTo(FORMAT_VERSION, (i) => i + 1))('a folder of format %i opens whole', async (format) => {
  const storage = temporaryFolder();
  execFileSync('tar', ['-xzf', fileURLToPath(new URL(`formats/${format}.tar.gz`, import.meta.url)), '-C', storage]);
  // The clock is from before the folder was written, so its kept reply has not expired.
  const clock = { ...testClock(), after: (ms, action) => (ms < 1000 && setTimeout(action, ms), () => {}) };
  const silo = await start({ actors, storage, device: 'cpu' }, { clock });
  const fresh = await start({ actors, device: 'cpu' });
  await fill(fresh);

  expect([...(await silo.scan(Cell)).state.wide]).toEqual([-1n, 3n, 2n ** 60n]);
  for (const type of [Cell, Sheet]) expect(await silo.scan(type)).toEqual(await fresh.scan(type));
  expect(await silo.get(Sheet, '').weight({ at: 1 })).toBe(0.25);
  const { value: events } = await silo.events(Cell, 'changed', { consumer: 'late' }).next();
  expect([...events.keys]).toEqual([1, 2, 9, 3]);
  for (const options of [{ idempotencyKey: 'once' }, undefined])
    expect(await silo.get(Cell, 3, options).set({ wide: 3n })).toBe(
      await fresh.get(Cell, 3, options).set({ wide: 3n }),
    );

  const { value, reminders } = await silo.get(Note, 'n').read();
  expect([value, reminders]).toMatchObject([VALUE, ['yearly']]);
  expect((await silo.stream('news').items({ consumer: 'late' }).next()).value).toBe('first');
  await silo.stream('news').publish('second');
  await vi.waitFor(async () => expect((await value.self.read()).heard).toEqual(['first', 'second']), 60_000);
});
