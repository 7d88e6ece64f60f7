import { actor, map, text, u32 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DeadLetterFeed } from '../../../src/actors/dead-letters.js';
import { GpuActorsError } from '../../../src/base/errors.js';
import { summarise } from '../../../src/cli/stored/summary.js';
import { DEAD_LETTER_BYTES, DeadLetterWriter, lettersIn, splitBlock } from '../../../src/engine/dead-letters.js';
import { structShape } from '../../../src/schema/shape.js';
import { startOnDevices } from '../../../src/silo/start-devices.js';
import { temporaryFolder } from '../../support/folder.js';
import { start } from '../../support/silo.js';
import { upTo } from '../fixtures.js';
import { Bell, bellHandlers, bells, readPast } from './bells.js';
import { TestStore } from './fixtures.js';

const idsOf = (letters) => letters.map(({ args }) => args.id);
const fail = (silo, ids) => (ids.forEach((id) => silo.send(Bell, 5).fail({ id })), silo.flush());

describe.each([
  ['a folder', (options, durability) => start({ ...options, device: 'cpu' }, { durability })],
  ['shards', (options, durability) => startOnDevices({ ...options, devices: ['cpu'], shards: 2 }, { durability })],
])('a named consumer of the dead letters of %s', (_, open) => {
  test('starts with the oldest, goes on where it left off, and reads those of an earlier version', async () => {
    const storage = temporaryFolder();
    {
      await using silo = await open({ actors: [bells], storage });
      expect((await silo.many(Bell, Uint32Array.from(upTo(2500))).tell({ to: 5 })).failedSends).toBe(2500);
      await fail(silo, [9001, 9002]);
      const letters = await readPast(silo.deadLetters({ consumer: 'all' }), 2501);
      expect(idsOf(letters).sort((a, b) => a - b)).toEqual([...upTo(2500), 9001, 9002]);
      expect(
        letters.filter(({ from, args, missed }) => missed || from?.key !== (args.id < 9000 ? args.id : undefined)),
      ).toEqual([]);
      const first = await readPast(silo.deadLetters({ consumer: 'some' }), 2);
      expect([first, await readPast(silo.deadLetters({ consumer: 'some' }), 1)]).toEqual([
        letters.slice(0, 3),
        letters.slice(2, 4),
      ]);
      // It is still reading when the silo stops.
      const reader = silo.deadLetters({ consumer: 'some' });
      for (let i = 3; i <= 2500; i++) expect((await reader.next()).value.args).toEqual(letters[i].args);
    }
    const Later = actor('Bell', {
      ...Bell.contract,
      version: 2,
      timers: [],
      messages: { fail: { args: { id: text(3) } } },
    });
    await using silo = await open({ actors: [Later.implement({ fail() {} }, { dropped: ['ring'] })], storage });
    const [last] = await readPast(silo.deadLetters({ consumer: 'all' }), 0);
    expect(last).toEqual({
      actor: 'Bell',
      key: 5,
      message: 'fail',
      args: { id: 9002 },
      error: expect.any(GpuActorsError),
    });
    expect(last.error.reason).toBe('cracked');
    expect(last.error.message).toContain('(key 5, ');
    expect(idsOf(await readPast(silo.deadLetters({ consumer: 'some' }), 1))).toEqual([9001, 9002]);
  });

  test('gets the collections among their arguments', async () => {
    const Till = actor('Till', { key: u32, state: {}, messages: { ring: { args: { lines: map(text(4), u32, 2) } } } });
    const options = { actors: [Till.implement({ ring: bellHandlers.fail })], storage: temporaryFolder() };
    const lines = new Map([['tea', 3]]);
    {
      await using silo = await open(options);
      silo.send(Till, 1).ring({ lines });
    }
    expect((await summarise(options.storage)).deadLetters.messages).toEqual([{ name: 'Till.ring', kept: 1 }]);
    await using silo = await open(options);
    expect(await readPast(silo.deadLetters({ consumer: 'all' }), 0)).toMatchObject([{ args: { lines } }]);
  });

  test('is told exactly how many it has missed, past the limit in bytes', async () => {
    const [options, limit] = [{ actors: [bells], storage: temporaryFolder() }, { keptDeadLetterBytes: 3000 }];
    {
      await using silo = await open(options, limit);
      const reader = silo.deadLetters({ consumer: 'slow' });
      await fail(silo, [0, 1, 2]);
      await reader.next();
      // What it is reading is dropped too.
      for (let id = 3; id < 20; id++) await fail(silo, [id]);
      expect(idsOf(await readPast(reader, 1))).toEqual([1, 2]);
    }
    await using silo = await open(options, limit);
    const firstOf = async (consumer) => (await readPast(silo.deadLetters({ consumer }), 0))[0];
    expect(await firstOf('slow')).toMatchObject({ args: { id: 17 }, missed: 15 });
    expect(await firstOf('new')).toEqual({ ...(await firstOf('slow')), missed: undefined });
  });
});

test('the pieces of a block have only their own errors', () => {
  const field = { shape: structShape({}, 'empty'), offset: 0 };
  const layout = { actor: 'Bell', message: 'fail', bytes: 8, key: field, args: field };
  const [writer, messages] = [new DeadLetterWriter(), upTo(100, (i) => `error ${i >> 1}`)];
  for (const message of messages)
    writer.add(layout, new Uint8Array(8), 0, new GpuActorsError('HANDLER_THREW', message));
  let pieces;
  writer.flushTo({ deadLetters: (block) => (pieces = [...splitBlock(block, 200)]) });
  expect(pieces.flatMap((piece) => [...lettersIn(piece)].map(({ error }) => error.message))).toEqual(messages);
  expect(Math.max(...pieces.map(({ errors }) => errors.length))).toBeLessThan(10);
});

test('a dead letter commits with its batch, and no reader sees it sooner', async () => {
  const store = new TestStore();
  const silo = await start({ actors: [bells], device: 'cpu' }, { store });
  const seen = [];
  const readers = [{}, { consumer: 'named' }].map((options) =>
    silo
      .deadLetters(options)
      .next()
      .then(({ value }) => seen.push(value)),
  );
  await silo.count(Bell);
  store.fillDisk();
  await expect(fail(silo, [1])).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  const crashed = await start({ actors: [bells], device: 'cpu' }, { store: await store.copy() });
  await fail(crashed, [2]);
  expect([seen, idsOf(await readPast(crashed.deadLetters({ consumer: 'named' }), 0))]).toEqual([[], [2]]);
  store.mend();
  await silo.stop();
  await Promise.all(readers);
  const next = await start({ actors: [bells], device: 'cpu' }, { store });
  expect(idsOf([seen[0], ...(await readPast(next.deadLetters({ consumer: 'named' }), 0))])).toEqual([1, 1]);
});

test('a reader with no name keeps the limit in bytes, and is told exactly how many it has missed', async () => {
  const field = { shape: structShape({}, 'args'), offset: 0 };
  const layout = { actor: 'Bell', message: 'fail', bytes: DEAD_LETTER_BYTES / 8, key: field, args: field };
  const [writer, feed, blocks] = [new DeadLetterWriter(), new DeadLetterFeed(), []];
  for (let i = 0; i < 2; i++) writer.add(layout, new Uint8Array(), 0, new GpuActorsError('TIMEOUT', 'Late.'));
  writer.flushTo({ deadLetters: (block) => blocks.push({ ...block, missed: 10 }) });
  feed.offer(blocks[0]);
  expect((await feed.next()).value.missed).toBe(10);
  for (let i = 0; i < 5; i++) feed.offer(blocks[0]);
  feed.end();
  const missed = (await readPast(feed, Infinity)).map((letter) => letter.missed ?? 0);
  expect(missed).toEqual([1 + 12 + 10, 0, 10, 0, 10, 0, 10, 0]);
});
