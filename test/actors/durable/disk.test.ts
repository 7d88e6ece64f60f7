// What a durable silo does with a real disk: spilling to it, and running out of it.
import { spawnSync } from 'node:child_process';
import { readdirSync, readlinkSync, writeFileSync } from 'node:fs';
import { actor, array, f64, startSilo, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { bundle } from '../../../scripts/chaos/bundle.js';
import { expectRejection, upTo } from '../fixtures.js';
import { temporaryFolder } from '../../support/folder.js';
import { start } from '../../support/silo.js';
import { Page, pages } from './until-full.js';

const Big = actor('Big', {
  key: u32,
  state: { cells: array(f64, 500) },
  messages: { add: { args: { at: u32 }, returns: f64 }, leave: {} },
});
const bigs = Big.implement({
  add: ({ key, state }, { at }) => (state.cells[at] += key),
  leave: ({ remove }) => remove(),
});
// 3,000 actors take 12 MB.
const limits = { deviceBytes: 1 << 20, hostBytes: 1 << 20 };
const keys = Uint32Array.from(upTo(3000, (i) => (i * 1237) % 3000));
const open = (storage) => start({ actors: [bigs], device: 'cpu', limits, storage });

test('cold actors that host memory cannot hold spill to the disk, and are recovered from the log', async () => {
  await expectRejection((await open()).many(Big, keys).add({ at: 0 }), 'OUT_OF_MEMORY', /hostBytes/);

  const storage = temporaryFolder();
  let silo = await open(storage);
  await silo.many(Big, keys).add({ at: 499 });
  await silo.many(Big, keys.subarray(0, 1000)).leave();
  const total = keys.subarray(1000).reduce((sum, key) => sum + key);
  expect(await silo.sum(Big, ({ state }) => state.cells[499])).toBe(total);
  await silo.stop();
  expect(readdirSync(storage).sort()).toEqual(['data.mdb', 'format', 'lock.mdb']);

  silo = await open(storage);
  const { values } = await silo.many(Big, keys).add({ at: 499 });
  expect(values).toEqual(Float64Array.from(keys, (key, i) => (i < 1000 ? key : 2 * key)));
});

test.runIf(process.platform === 'linux')('damage to spilled actors is named, and is never committed', async () => {
  const storage = temporaryFolder();
  let silo = await open(storage);
  await silo.many(Big, keys).add({ at: 1 });
  const links = readdirSync('/proc/self/fd', { withFileTypes: true }).map(({ name }) => `/proc/self/fd/${name}`);
  const spill = links.find((link) => targetOf(link)?.startsWith(`${storage}/scratch`));
  writeFileSync(spill, Buffer.alloc(1 << 20, 1), { flag: 'r+' });
  await expect(silo.many(Big, keys).add({ at: 2 })).rejects.toThrow(/Cold actors cannot be read back/);
  await silo.stop();

  silo = await open(storage);
  expect(await silo.count(Big, ({ key, state }) => state.cells[1] === key)).toBe(3000);
});

function targetOf(link) {
  try {
    return readlinkSync(link);
  } catch {
    return undefined;
  }
}

test.skipIf(process.platform === 'win32')('a full disk fails calls, and loses nothing that was answered', async () => {
  using program = await bundle('test/actors/durable/until-full.ts');
  const storage = temporaryFolder();
  const limited = ['-c', 'ulimit -f 4000; trap "" XFSZ; exec "$@"', 'sh', process.execPath, program.path];
  const { stdout, stderr } = spawnSync('sh', limited, { encoding: 'utf8', env: { ...process.env, FILL: storage } });
  expect(stdout, stderr).not.toBe('');
  const { answered, codes } = JSON.parse(stdout);
  expect(answered).toBeGreaterThan(10);
  expect(codes).toEqual(['OUTCOME_UNKNOWN', 'STORAGE_ERROR']);

  await using silo = await startSilo({ actors: [pages], device: 'cpu', storage });
  const { keys: stored } = await silo.scan(Page, ({ key, state }) => state.cells[999] === key, { fields: [] });
  expect([...stored].slice(0, answered)).toEqual(upTo(answered));
});
