import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, vi } from 'vitest';
import { FORMAT_VERSION } from '../../src/storage/store.js';
import { upTo } from '../actors/fixtures.js';
import { temporaryFolder } from '../support/folder.js';
import { start } from '../support/silo.js';
import { actors, Alarm, Basket, BASKET_KEY, Cell, fill, Note, Sheet, TIMED, VALUE } from './format-program.js';

export const FORMATS = upTo(FORMAT_VERSION, (i) => i + 1);

export const optionsOf = (format) => (format === 1 ? { actors } : TIMED);

export function unpack(name) {
  const folder = temporaryFolder();
  execFileSync('tar', ['-xzf', fileURLToPath(new URL(`formats/${name}.tar.gz`, import.meta.url)), '-C', folder]);
  return folder;
}

/** The silo has all that `fill` left. Its clock must be from before then, so that the kept reply has not expired. */
export async function expectFilled(silo, { format, eventKeys }) {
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
  if (format < 2) return;
  await expectTimed(silo);
  await expectBasket(silo);
}

async function expectBasket(silo) {
  const ids = upTo(13, (i) => i + 2);
  const { counts, tags, ...rest } = await silo.peek(Basket, BASKET_KEY);
  expect({ ...rest, counts: [...counts], tags: [...tags] }).toEqual({
    stage: 'paid',
    buyer: BASKET_KEY.shop,
    tip: 0.5,
    coupon: undefined,
    items: ids.map((id) => ({ id, size: id % 2 ? 'large' : 'small' })),
    counts: ids.map((id) => [-id, id / 4]),
    tags: ['süß', ''],
  });
}

async function expectTimed(silo) {
  const firstFor = async (consumer) => (await silo.deadLetters({ consumer }).next()).value;
  const letter = { actor: 'Alarm', key: 'nobody', message: 'set', from: { actor: 'Alarm', key: 'teller' } };
  const error = expect.objectContaining({ code: 'HANDLER_THREW', reason: 'too early' });
  expect(await firstFor('late')).toEqual({ ...letter, args: { atMs: -2 }, error });
  expect(await firstFor('new')).toEqual({ ...letter, args: { atMs: -1 }, error });

  // It is overdue, and so shows the time that was stored.
  await silo.get(Alarm, 'new').set({ atMs: 0 });
  await silo.advance(1000);
  expect(await silo.scan(Alarm)).toEqual({
    keys: ['fired', 'new', 'pending'],
    state: { rings: Uint8Array.of(1, 1, 1), rungAtMs: Float64Array.of(30, 50, 700) },
  });
}
