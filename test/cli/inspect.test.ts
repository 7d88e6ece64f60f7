import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { actor, array, f64, startSilo, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/tools.js';
import { summarise } from '../../src/cli/stored/summary.js';
import { HEADER } from '../../src/engine/changes/record.js';
import { decoded, encoded } from '../../src/storage/cbor.js';
import { openLmdbStore } from '../../src/storage/lmdb/lmdb-store.js';
import { metronome } from '../grains/metronome.js';
import { actors, fill } from '../storage/format-program.js';
import { contentsOf, temporaryFolder } from '../support/folder.js';
import { projectWith } from './project.js';

const { cli, json } = projectWith();

/** What `fill` in test/storage/format-program.ts stored. */
function storedFolder(format = 1) {
  const folder = temporaryFolder();
  execFileSync('tar', ['-xzf', join(ROOT, `test/storage/formats/${format}.tar.gz`), '-C', folder]);
  return folder;
}

/** Changes a folder through its store, so that every checksum is right. */
async function changed(writesFor, format = 1) {
  const folder = storedFolder(format);
  const store = await openLmdbStore(folder);
  await store.commit(await writesFor(store));
  await store.close();
  return folder;
}

test('backup copies all of a stopped silo, and changes nothing', async () => {
  const [folder, target] = [storedFolder(), temporaryFolder()];
  const before = contentsOf(folder);
  expect(json(['backup', folder, target])).toEqual({ status: 0, folder, target });
  expect(contentsOf(folder)).toEqual(before);
  const [original, copy] = [await openLmdbStore(folder), await openLmdbStore(target)];
  expect(await copy.range([])).toEqual(await original.range([]));
  await Promise.all([original.close(), copy.close()]);
});

test('it summarises one of everything, and changes nothing', () => {
  const folder = storedFolder();
  const stateOf = () => [readdirSync(folder), contentsOf(folder), statSync(join(folder, 'data.mdb')).mtimeMs];
  const before = stateOf();
  expect(json(['inspect', folder])).toMatchObject({
    status: 0,
    folder,
    format: 1,
    shards: 1,
    keptReplies: 1,
    actors: [
      {
        name: 'Cell',
        version: 1,
        key: 'dense(10)',
        count: 3,
        events: [{ name: 'changed', kept: 4, consumers: ['late'] }],
      },
      { name: 'Sheet', version: 3, key: 'text(12)', count: 1, tables: [{ name: 'weights', rows: 2 }] },
    ],
    grains: [{ name: 'Note', saved: 1, reminders: 1 }],
    streams: [{ name: 'news', kept: 1, consumers: ['late'], subscribers: 1 }],
  });
  expect(cli(['inspect', folder]).stdout).toMatch(/is intact.*\nCell +1 +3 .*\nSheet\.weights +2\n.*\nNote +1 /s);
  expect(stateOf()).toEqual(before);
});

test('it adds up the shards of a silo with several devices', async () => {
  const storage = temporaryFolder();
  const silo = await startSilo({ actors, devices: ['cpu', 'cpu'], shards: 3, storage });
  await fill(silo).finally(() => silo.stop());
  const totalsOf = ({ actors, grains, keptReplies }) => [
    keptReplies,
    actors.map(({ name, count, tables, events }) => [name, count, tables, events]),
    grains.map(({ saved }) => saved),
  ];
  const sharded = await summarise(storage);
  expect([sharded.shards, totalsOf(sharded)]).toEqual([3, totalsOf(await summarise(storedFolder()))]);
});

/** A type whose timers are set to the time given. With over 512 words of state, it is stored page by page. */
function alarmsOf(name, words) {
  const state = { filler: array(f64, words / 2) };
  const messages = { wind: { args: { atMs: f64 } }, leave: {} };
  return actor(name, { key: u32, state, timers: ['ring', 'idle'], ttlMs: 1000, messages }).implement({
    wind: ({ timers, random }, { atMs }) => timers.ring.set(atMs - random() / 2),
    leave: ({ remove }) => remove(),
    ring() {
      throw new Error('cracked');
    },
    idle() {},
  });
}

test('it shows and verifies timers, the time and dead letters', async () => {
  const [storage, types, { Metronome }] = [
    temporaryFolder(),
    [alarmsOf('Small', 2), alarmsOf('Large', 600)],
    metronome(),
  ];
  const silo = await startSilo({ actors: [...types, Metronome], device: 'cpu', clock: 'manual', storage });
  for (const { type } of types) {
    await silo.many(type, Uint32Array.of(1, 2, 3, 4, 5)).wind({ atMs: Float64Array.of(10, 20, 60, 70, 80) });
    await silo.get(type, 3).leave();
    await silo.get(type, 4).wind({ atMs: 75 });
  }
  await silo.get(Metronome, 'a').remind('beat', { periodMs: 100 });
  await silo.advance(50);
  await silo.deadLetters({ consumer: 'audit' })[Symbol.asyncIterator]().next();
  await silo.stop();

  const timers = [
    { name: 'ring', pending: 2, nextMs: 75 },
    { name: 'idle', pending: 0 },
    { name: 'ttlMs', pending: 4, nextMs: 1000 },
  ];
  const summary = await summarise(storage);
  expect(summary.actors.map((type) => type.timers)).toEqual([timers, timers]);
  expect(summary).toMatchObject({ format: 2, grainTime: { nowMs: 50 }, grains: [{ reminders: 1 }] });
  expect(cli(['inspect', storage]).stdout).toMatch(
    /\nTime: 50 ms, by the manual clock.*\nSmall\.ring +2 +75 ms\n.*KEPT\nSmall\.ring +2\nLarge\.ring +2\n.*dead letters: audit\./s,
  );

  async function swap(prefix, change) {
    const store = await openLmdbStore(storage);
    const { key, value } = (await store.range(prefix)).at(-1);
    await store.commit([{ key, value: change(value) }]).finally(() => store.close());
    return async () => {
      const again = await openLmdbStore(storage);
      await again.commit([{ key, value }]).finally(() => again.close());
    };
  }
  for (const [prefix, change, message] of [
    [['time'], () => undefined, 'timers and no stored time'],
    [['grains', 'time'], () => encoded({ isManual: true }), 'the stored time is not valid'],
    [['actors', 'log', 'Small'], (bytes) => bytes.fill(255, bytes.length - 4), 'Small.ttlMs has no valid time'],
    [['actors', 'dead letters'], () => undefined, 'the dead letters have no head'],
    [['actors', 'dead letter'], () => undefined, 'of the dead letters is missing'],
    [['actors', 'dead letter'], (bytes) => encoded({ ...decoded(bytes), count: 9 }), 'of its 9'],
  ]) {
    const undo = await swap(prefix, (bytes) => change(Uint8Array.from(bytes)));
    await expect(summarise(storage)).rejects.toMatchObject({
      code: 'STORAGE_DAMAGED',
      message: expect.stringContaining(message),
    });
    await undo();
  }
});

test('it counts the collections in a backup', () => {
  const target = temporaryFolder();
  expect(cli(['backup', storedFolder(2), target]).status).toBe(0);
  expect(cli(['inspect', target]).stdout).toMatch(
    /\nCOLLECTION +ENTRIES +LONGEST +MEMORY\nBasket\.items +13 +13 +\d+ B\nBasket\.counts +13 +13 .*\nBasket\.tags +2 +2 /,
  );
});

test('a line of a collection that its type lacks is damage', async () => {
  const folder = await changed(async (store) => {
    const [{ key, value }] = await store.range(['actors', 'log', 'Basket']);
    return [{ key, value: Uint8Array.from(value).fill(9, 4 * HEADER.words) }];
  }, 2);
  await expect(summarise(folder)).rejects.toThrow('a line of no collection');
});

test('stored names cannot steer a terminal', async () => {
  const folder = await changed(async (store) => [
    { key: ['grain', '\u001b[2J\n', 'n'], value: await store.get(['grain', 'Note', 'n']) },
  ]);
  expect(cli(['inspect', folder]).stdout).toContain('\n\\u001b[2J\\u000a ');
});

test('a flipped bit is found', async () => {
  const folder = storedFolder();
  const bytes = readFileSync(join(folder, 'data.mdb'));
  for (let at = 0; (at = bytes.indexOf('chunkRows', at)) >= 0;) bytes[at] ^= 1;
  writeFileSync(join(folder, 'data.mdb'), bytes);
  expect(json(['inspect', folder])).toMatchObject({ status: 1, error: { code: 'STORAGE_DAMAGED' } });
});

test.each([
  [['actors', 'log', 'Cell'], undefined, /record \d+ of Cell is missing/],
  [['actors', 'log', 'Cell'], (bytes) => bytes.subarray(0, -4), /a record of Cell does not fit/],
  [['actors', 'type', 'Cell'], undefined, /Cell has a log and no description/],
  [['actors', 'type', 'Cell'], () => Uint8Array.of(1), /an entry of .* cannot be read/],
  [['actors', 'rows'], undefined, /the table Sheet.weights is missing/],
  [['actors', 'event'], undefined, /the events Cell.changed is missing/],
  [['stream', 'chunk'], undefined, /the stream news is missing/],
  [['grain'], (bytes) => bytes.subarray(0, 50), /The state of Note "n" cannot be read/],
])('so is a lost or changed entry under %j', async (prefix, change, pattern) => {
  const folder = await changed(async (store) => {
    const { key, value } = (await store.range(prefix)).at(-1);
    return [{ key, value: change?.(value) }];
  });
  await expect(summarise(folder)).rejects.toMatchObject({
    code: 'STORAGE_DAMAGED',
    message: expect.stringMatching(pattern),
  });
});

test('it refuses a folder that is missing, empty, foreign or in use, and makes none', async () => {
  const folder = temporaryFolder();
  for (const path of [join(folder, 'missing'), folder])
    await expect(summarise(path)).rejects.toThrow('no stored state');
  expect(readdirSync(folder)).toEqual([]);
  writeFileSync(join(folder, 'notes.txt'), '');
  await expect(summarise(folder)).rejects.toMatchObject({ code: 'STORAGE_INCOMPATIBLE' });

  const used = storedFolder();
  const store = await openLmdbStore(used);
  await expect(summarise(used).finally(() => store.close())).rejects.toMatchObject({ code: 'STORAGE_LOCKED' });
});
