import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, vi } from 'vitest';
import { FORMAT_VERSION } from '../../src/storage/store.js';
import { upTo } from '../actors/fixtures.js';
import { temporaryFolder } from '../support/folder.js';
import { start } from '../support/silo.js';
import { actors, Cell, fill, Note, Sheet, VALUE } from './format-program.js';

export const FORMATS = upTo(FORMAT_VERSION, (i) => i + 1);

export function unpack(name) {
  const folder = temporaryFolder();
  execFileSync('tar', ['-xzf', fileURLToPath(new URL(`formats/${name}.tar.gz`, import.meta.url)), '-C', folder]);
  return folder;
}

/** The silo has all that `fill` left. Its clock must be from before then, so that the kept reply has not expired. */
export async function expectFilled(silo, { eventKeys }) {
  const fresh = await start({ actors, device: 'cpu' });
  await fill(fresh);

  expect([...(await silo.scan(Cell)).state.wide]).toEqual([-1n, 3n, 2n ** 60n]);
  for (const type of [Cell, Sheet]) expect(await silo.scan(type)).toEqual(await fresh.scan(type));
  expect(await silo.get(Sheet, '').weight({ at: 1 })).toBe(0.25);
  const seen = [];
  for await (const { keys } of silo.events(Cell, 'changed', { consumer: 'late' })) if (seen.push(...keys) >= 4) break;
  expect(seen).toEqual(eventKeys);
  for (const options of [{ idempotencyKey: 'once' }, undefined])
    expect(await silo.get(Cell, 3, options).set({ wide: 3n })).toBe(
      await fresh.get(Cell, 3, options).set({ wide: 3n }),
    );

  const { value, reminders } = await silo.get(Note, 'n').read();
  expect([value, reminders]).toMatchObject([VALUE, ['yearly']]);
  expect((await silo.stream('news').items({ consumer: 'late' }).next()).value).toBe('first');
  await silo.stream('news').publish('second');
  await vi.waitFor(async () => expect((await value.self.read()).heard).toEqual(['first', 'second']), 60_000);
}
