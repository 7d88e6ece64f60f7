// What a failure tells its caller, however the turn was reached.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { actor, array, i32, list, map, oneOf, struct, text, u32, u64, u8 } from 'gpu-actors';
import { DEVICES } from '../../support/devices.js';
import { shareSilo, upTo } from '../fixtures.js';

const Meter = actor('Meter', {
  key: u64,
  state: { recent: array(i32, 8), count: u8, queue: list(u8, 1), label: text(4), byLabel: map(text(4), u8) },
  timers: ['check'],
  messages: {
    note: { args: { at: i32 } },
    pass: { args: { to: u64, at: i32 } },
    spoil: { args: { how: u8, label: text(40) } },
  },
});

const meters = Meter.implement(
  {
    note({ state }, { at }) {
      state.recent[at] = at; // note
    },
    pass({ send, timers, now }, { to, at }) {
      if (to === 0n) timers.check.set(now + at);
      else send(Meter, to).note({ at });
    },
    spoil({ state }, { how, label }) {
      if (how === 0) state.count--; // count
      if (how === 1) state.queue.push(1, 2); // queue
      if (how === 2) state.label = label; // label
      if (how === 4) state.count = state.queue[how] + 1;
      if (how === 5) state.count = state.byLabel.get(label) + 1;
      while (how === 3) state.count ^= 1; // loop
    },
    check({ state }, { atMs }) {
      state.count = atMs; // check
    },
  },
  {
    stepBudget: 50,
    init({ key }) {
      if (key === 13n) throw new Error('unlucky'); // init
    },
  },
);

const Cell = actor('Cell', {
  key: struct({ sheet: text(8), side: oneOf('left', 'right'), row: i32 }),
  state: { value: u8 },
  messages: { set: { args: { value: u32 } } },
});
const cells = Cell.implement({ set: ({ state }, { value }) => void (state.value = value) });

const FILE = fileURLToPath(import.meta.url);
const LINES = readFileSync(FILE, 'utf8').split('\n');

/** A message with its line in this file replaced by the comment that ends that line. */
const told = ({ message }) =>
  message.replace(FILE, '').replace(/:(\d+):\d+\)$/, (_, line) => `@${LINES[line - 1].split('// ')[1]})`);

const outside = (at, key) =>
  `Meter.note failed at state.recent[${at}]: the length is 8. Test the index against it first. (key ${key}n, @note)`;
const failureOf = (call) => call.then(() => expect.unreachable('It was expected to fail.'), told);

describe.each(DEVICES)('on %s', (device) => {
  let silo;
  shareSilo({ actors: [meters, cells], device, clock: 'manual' }, (started) => (silo = started));

  async function deadLettersOf(count, cause) {
    const feed = silo.deadLetters()[Symbol.asyncIterator]();
    await cause();
    const letters = [];
    while (letters.length < count) letters.push((await feed.next()).value);
    await feed.return();
    return letters.sort((a, b) => Number(a.key - b.key)).map(({ error }) => told(error));
  }

  test('a call names its actor, its line, the value and the bound', async () => {
    expect(await failureOf(silo.get(Meter, 7n).note({ at: 8 }))).toBe(outside(8, 7));
    const spoil = (how, label = '') => failureOf(silo.get(Meter, 7n).spoil({ how, label }));
    expect(await spoil(0)).toMatch(
      /^Meter\.spoil failed at `state\.count--`: -1 does not fit u8, .* 255\..*7n, @count\)$/,
    );
    expect(await spoil(1)).toMatch(/: list\(u8, 1\) would have 2 elements, and holds 1\..*7n, @queue\)$/);
    expect(await spoil(2, 'Zürich')).toMatch(/: 'Zürich' does not fit text\(4\), which holds 4 bytes.*7n, @label\)$/);
    expect(await spoil(2, `x${'ü'.repeat(15)}`)).toContain(`: 'x${'ü'.repeat(9)}…' does not fit`);
    expect(await spoil(4)).toContain('is undefined, since the list has no element 4: the length is 0.');
    expect(await spoil(5, 'ada')).toContain("is undefined, since the Map has no key 'ada'.");
    expect(await spoil(3)).toMatch(/^Meter\.spoil ran more than its budget of 50 .*\(key 7n, @loop\)$/);
  });

  test('a failure in init names the message too', async () => {
    const expected = 'Meter.init threw: unlucky (in Meter.note, key 13n, @init)';
    expect(await failureOf(silo.get(Meter, 13n).note({ at: 0 }))).toBe(expected);
  });

  test('each call of a batch has its own value, beside that of a message that one sent', async () => {
    let failures;
    const letters = await deadLettersOf(1, async () => {
      const passing = silo.get(Meter, 1n).pass({ to: 2n, at: 77 });
      failures = await Promise.all(upTo(40).map((i) => failureOf(silo.get(Meter, BigInt(20 + i)).note({ at: 8 + i }))));
      await passing;
    });
    expect(failures).toEqual(upTo(40).map((i) => outside(8 + i, 20 + i)));
    expect(letters).toEqual([outside(77, 2)]);
  });

  test.each([6, 300])('each of %i rows has its own key and value', async (rows) => {
    // Half are for one busy actor.
    const keys = upTo(rows).map((row) => (row % 2 ? 100n : BigInt(200 + row)));
    const at = upTo(rows).map((row) => (row % 3 ? -1 - row : 0));
    const { errors } = await silo.many(Meter, keys).note({ at });
    const expected = upTo(rows).flatMap((row) => (at[row] ? [[row, outside(at[row], keys[row])]] : []));
    expect(errors.map(({ index, error }) => [index, told(error)])).toEqual(expected);
  });

  test('so has each actor in a call to all', async () => {
    await silo
      .many(
        Meter,
        upTo(20).map((i) => BigInt(600 + i)),
      )
      .note({ at: 0 });
    const { keys, errors } = await silo.all(Meter).note({ at: 9 });
    expect(errors.map(({ error }) => told(error))).toEqual(Array.from(keys, (key) => outside(9, key)));
  });

  test.each([2, 30])('each of %i dead letters has its own, from the host, an actor or a timer', async (count) => {
    const keys = upTo(count).map((i) => BigInt(1000 + i));
    const at = upTo(count).map((i) => 300 + i);
    const expected = keys.map((key, i) => outside(at[i], key));
    const sendAll = () => (keys.forEach((key, i) => silo.send(Meter, key).note({ at: at[i] })), silo.flush());
    expect(await deadLettersOf(count, sendAll)).toEqual(expected);
    expect(await deadLettersOf(count, () => silo.many(Meter, keys).pass({ to: keys, at }))).toEqual(expected);

    await silo.advance(count * 1000);
    await silo.many(Meter, keys).pass({ to: 0n, at });
    expect(await deadLettersOf(count, () => silo.advance(count * 1000 + 999))).toEqual(
      keys.map((key, i) =>
        expect.stringMatching(`^Meter.check failed .*: ${count * 1000 + at[i]} does .*key ${key}n, @check`),
      ),
    );
  });

  test('a query names the key and the line, even if another with its source ran first', async () => {
    const key = { sheet: 'Q3', side: 'right', row: -4 };
    await silo.get(Cell, key).set({ value: 9 });
    const first = ({ state }) => [1, 2][state.value]; // first
    const expected =
      "sum(Cell) failed at [1, 2][9]: the length is 2. Test the index against it first. (key { sheet: 'Q3', side: 'right', row: -4 }, ";
    expect(await failureOf(silo.sum(Cell, first))).toContain(expected);
    const second = ({ state }) => [1, 2][state.value]; // second
    // Another process cannot tell the two apart, so both places are named then.
    const line = LINES.findIndex((text) => text.endsWith('// second')) + 1;
    await expect(silo.sum(Cell, second)).rejects.toThrow(`${FILE}:${line}:`);
    expect(await failureOf(silo.get(Cell, key).set({ value: 256 }))).toContain(
      "(key { sheet: 'Q3', side: 'right', row: -4 }, ",
    );
  });

  test('when thousands of rows fail, the first have their values, and the rest share errors', async () => {
    const rows = device === 'cuda' ? 2600 : 12_000;
    const { errors } = await silo
      .many(
        Meter,
        upTo(rows).map((row) => BigInt(5000 + (row % 50))),
      )
      .note({ at: upTo(rows).map((row) => 8 + row) });
    expect(errors).toHaveLength(rows);
    expect(errors.slice(0, 500).map(({ error }) => told(error))).toEqual(
      upTo(500).map((row) => outside(8 + row, 5000 + (row % 50))),
    );
    expect(told(errors.at(-1).error)).toMatch(
      /^Meter\.note failed at state\.recent\[\?\]: the length is 8\..* \(@note\)$/,
    );
    expect(new Set(errors.map(({ error }) => error)).size).toBeLessThan(rows / 2);
    expect(await failureOf(silo.get(Meter, 7n).note({ at: -8 }))).toBe(outside(-8, 7));
  });
});
