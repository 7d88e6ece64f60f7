import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startSilo } from 'gpu-actors';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LmdbStore } from '../../../src/storage/lmdb/lmdb-store.js';
import { temporaryFolder } from '../../support/folder.js';
import { Counter, counters, expectRejection, upTo } from '../fixtures.js';

const keys = Uint32Array.from(upTo(64));
const open = (storage, shards?) => startSilo({ actors: [counters], device: 'cpu', storage, shards });

test.each([undefined, 3])(
  'a backup under load has every call before it, and no half of a batch (shards: %s)',
  async (shards) => {
    const [targets, least] = [upTo(4, () => join(temporaryFolder(), 'new')), []];
    const silo = await open(temporaryFolder(), shards);
    onTestFinished(() => silo.stop());
    let made = 10;
    const add = () => (made++, silo.many(Counter, keys).add({ amount: 1 }));
    await silo.load(Counter, { keys, state: { total: made } });
    let isBusy = true;
    const load = upTo(3, async () => {
      while (isBusy) await add();
    });
    for (const target of targets.slice(1)) {
      least.push(made);
      await silo.backup(target);
    }
    isBusy = false;
    // `stop` finishes a backup as it does any call.
    await Promise.all([...load, add(), silo.backup(targets[0]), silo.stop()]);
    least.unshift(made);
    for (const [i, target] of targets.entries()) {
      await using restored = await open(target, shards);
      const { values } = await restored.many(Counter, keys).read();
      expect(new Set(values).size).toBe(1);
      expect(values[0]).toBeGreaterThanOrEqual(least[i]);
    }
  },
);

test('a backup that is refused, fails or is given up leaves nothing that opens as whole', async () => {
  const [storage, target] = [temporaryFolder(), temporaryFolder()];
  await using silo = await open(storage);
  await silo.load(Counter, { keys, state: { total: 5 } });
  await expectRejection(silo.backup(7), 'INVALID_ARGUMENT', /path of a new or empty folder/);
  await expectRejection(silo.backup(storage), 'STORAGE_LOCKED', /new or empty/);
  writeFileSync(join(target, 'data.mdb'), 'mine');
  await expectRejection(silo.backup(target), 'STORAGE_INCOMPATIBLE', /holds other files/);
  expect(readdirSync(target)).toEqual(['data.mdb']);
  rmSync(join(target, 'data.mdb'));

  const commit = vi.spyOn(LmdbStore.prototype, 'commit');
  onTestFinished(() => commit.mockRestore());
  let underWay;
  commit.mockImplementationOnce(async () => {
    underWay = readdirSync(target);
    throw new Error('no space');
  });
  await expectRejection(silo.backup(target), 'STORAGE_ERROR', /no space/);
  expect(readdirSync(target)).toEqual([]);
  // What a process that was killed at that point would leave.
  const killed = temporaryFolder();
  for (const name of underWay) writeFileSync(join(killed, name), '');
  await expectRejection(open(killed), 'STORAGE_INCOMPATIBLE', /holds other files/);

  const giveUp = new AbortController();
  commit.mockImplementationOnce(async () => giveUp.abort());
  await expectRejection(silo.backup(target, { signal: giveUp.signal }), 'ABORTED');
  expect(await silo.get(Counter, 1).add({ amount: 1 })).toBe(6);
  await silo.stop();
  expect(readdirSync(target)).toEqual([]);
});
