import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startSilo } from 'gpu-actors';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/tools.js';
import { summarise } from '../../src/cli/stored/summary.js';
import { openLmdbStore } from '../../src/storage/lmdb/lmdb-store.js';
import { actors, fill } from '../storage/format-program.js';
import { contentsOf, temporaryFolder } from '../support/folder.js';
import { projectWith } from './project.js';

const { cli, json } = projectWith();

/** What `fill` in test/storage/format-program.ts stored. */
function storedFolder() {
  const folder = temporaryFolder();
  execFileSync('tar', ['-xzf', join(ROOT, 'test/storage/formats/1.tar.gz'), '-C', folder]);
  return folder;
}

/** Changes a folder through its store, so that every checksum is right. */
async function changed(writesFor) {
  const folder = storedFolder();
  const store = await openLmdbStore(folder);
  await store.commit(await writesFor(store));
  await store.close();
  return folder;
}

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
