import { actor, list, text, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { start } from '../support/silo.js';
import { upTo } from './fixtures.js';

const Note = actor('Note', { key: u32, state: { n: u32, words: text(400), xs: list(u32) }, messages: {} });

test('a policy hears of a result’s rows, then of its entries, then of its texts, and gets collections packed', async () => {
  const sizes = [];
  const results = { requireSize: (bytes) => sizes.push(bytes), wrap: (_, { entries }) => entries.length };
  const silo = await start({ actors: [Note.implement({})], device: 'cpu' }, { results });
  await silo.load(Note, { keys: upTo(10), state: { words: 'x'.repeat(100), xs: upTo(50) } });

  expect((await silo.scan(Note)).state.xs).toBe(2000);
  expect(sizes.splice(0)).toEqual([100, 2140, 3120]);
  await silo.top(Note, 3, ({ key }) => key, { fields: ['n'] });
  expect((await silo.peek(Note, 1)).xs).toHaveLength(50);
  expect(await silo.peek(Note, 99)).toBeUndefined();
  expect(sizes).toEqual([24, 200]);
});
