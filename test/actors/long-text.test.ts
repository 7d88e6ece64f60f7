import { setImmediate } from 'node:timers/promises';
import { actor, array, text, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { SLICE_WORDS } from '../../src/actors/long-text.js';
import { start } from '../support/silo.js';

const NOTE_BYTES = 64;
const ROWS = 2 * (SLICE_WORDS / (NOTE_BYTES / 4)) + 5;

const User = actor('User', {
  key: text(36),
  state: { visits: u32, note: text(NOTE_BYTES) },
  messages: {
    visit: { args: { note: text(NOTE_BYTES) }, returns: u32 },
    note: { readonly: true, returns: text(NOTE_BYTES) },
  },
});
const users = User.implement({
  visit: ({ state }, { note }) => ((state.note = note), ++state.visits),
  note: ({ state }) => state.note,
});

const startUsers = () => start({ actors: [users], device: 'cpu' });
const keyOf = (row) => `user ${row % 1000}`;
const columnOf = (valueOf) => Array.from({ length: ROWS }, (_, row) => valueOf(row));

/** A column that calls `onRead` with each row that is read from it. */
const watched = (column, onRead) =>
  new Proxy(column, { get: (_, key) => (/^\d/.test(String(key)) && onRead(Number(key)), column[key]) });

test('long columns of text run in order with the calls around them', async () => {
  const silo = await startUsers();
  const [before, { values }, after] = await Promise.all([
    silo.get(User, keyOf(0)).visit({ note: '' }),
    silo.many(User, columnOf(keyOf)).visit({ note: columnOf((row) => `заметка ${row}`) }),
    silo.get(User, keyOf(ROWS - 1)).note(),
  ]);
  expect([before, after]).toEqual([1, `заметка ${ROWS - 1}`]);
  expect(values.join()).toBe(columnOf((row) => Math.floor(row / 1000) + (row % 1000 ? 1 : 2)).join());
});

test('a later call keeps nothing of the text before it, and calls that wait together share no memory', async () => {
  const silo = await startUsers();
  const visit = (key, note) =>
    silo
      .many(
        User,
        columnOf(() => key),
      )
      .visit({ note: columnOf(() => note) });
  await visit('k'.repeat(36), 'n'.repeat(NOTE_BYTES));
  await Promise.all([visit('a', 'é'), visit('b', ''), visit('c', 'see')]);
  expect(await silo.all(User).note()).toMatchObject({
    keys: ['a', 'b', 'c', 'k'.repeat(36)],
    values: ['é', '', 'see', 'n'.repeat(NOTE_BYTES)],
  });
});

test('a call of few rows, which could run at once, waits for its long text', async () => {
  const [length, rows] = [1024, SLICE_WORDS / (4 * 1024) + 1];
  const messages = { last: { args: { words: array(text(16), length) }, returns: text(16) } };
  const Page = actor('Page', { key: u32, state: {}, messages });
  const silo = await start({ actors: [Page.implement({ last: (_, { words }) => words[length - 1] })], device: 'cpu' });
  for (const word of ['first', 'second', 'third']) {
    await setImmediate();
    const { values } = await silo.many(Page, new Uint32Array(rows)).last({ words: Array(rows * length).fill(word) });
    expect(values).toEqual(Array(rows).fill(word));
  }
});

test('a wrong last row is named, and no row runs', async () => {
  const silo = await startUsers();
  const failure = (what) => ({ code: 'INVALID_ARGUMENT', message: expect.stringContaining(`${what}[${ROWS - 1}] is`) });
  const [keys, note] = [columnOf(keyOf), columnOf(String)];
  await expect(silo.many(User, keys.with(-1, '\ud800')).visit({ note })).rejects.toMatchObject(failure('keys'));
  await expect(silo.many(User, keys).visit({ note: note.with(-1, 7) })).rejects.toMatchObject(failure('args.note'));
  expect((await silo.all(User).note()).keys).toEqual([]);
});

test('the event loop runs while a column is packed, and a call that is given up then reads no more', async () => {
  const silo = await startUsers();
  const cancellation = new AbortController();
  let lastRead = -1;
  const keys = watched(columnOf(keyOf), (row) => {
    if (row === 0) void setImmediate().then(() => cancellation.abort());
    lastRead = row;
  });
  const call = silo.many(User, keys, { signal: cancellation.signal }).visit({ note: '' });
  await expect(call).rejects.toMatchObject({ code: 'ABORTED' });
  expect((await silo.all(User).note()).keys).toEqual([]);
  expect(lastRead).toBe(Math.floor(SLICE_WORDS / 9) - 1);
});
