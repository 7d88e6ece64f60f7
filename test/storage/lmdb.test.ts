import '../../src/base/disposal.js';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { openLmdbStore } from '../../src/storage/lmdb/lmdb-store.js';
import { FORMAT_VERSION } from '../../src/storage/store.js';
import { contentsOf, temporaryFolder } from '../support/folder.js';

const rejectsWith = (promise, code) => expect(promise).rejects.toMatchObject({ name: 'GpuActorsError', code });

/** Arguments for a Node process that opens the folder as `store`. */
const scriptArguments = (folder, script) => [
  '--import=tsx',
  '--input-type=module',
  '-e',
  `import './src/base/disposal.ts';
  import { openLmdbStore } from './src/storage/lmdb/lmdb-store.ts';
  const store = await openLmdbStore(${JSON.stringify(folder)});
  ${script}`,
];

async function filled(folder, rounds, seed = 1) {
  const store = await openLmdbStore(folder);
  const write = fc.tuple(fc.nat(300), fc.constantFrom(-1, -1, 0, 10, 40, 90, 700, 9000));
  for (const writes of fc.sample(fc.array(write, { maxLength: 40, size: 'max' }), { seed, numRuns: rounds }))
    await store.commit(writes.map(([i, n]) => ({ key: ['k', i], value: n < 0 ? undefined : Buffer.alloc(n, i) })));
  const digest = digestOf(await store.range([]));
  await store.close();
  return digest;
}
const digestOf = (entries) => entries.map(({ key, value }) => `${key} ${Buffer.from(value).toString('base64')}`).join();

test('keeps what was committed, and reuses its file', async () => {
  const folder = join(temporaryFolder(), 'a.b', 'c.d');
  await (await openLmdbStore(folder)).close();
  for (let seed = 0; seed < 12; seed++) {
    const digest = await filled(folder, 25, seed);
    const store = await openLmdbStore(folder);
    expect(digestOf(await store.range([]))).toBe(digest);
    await store.close();
  }
  expect(statSync(join(folder, 'data.mdb')).size).toBeLessThan(3 << 20);
});

test('refuses a second user of its folder, until the first is closed or killed', async () => {
  const folder = temporaryFolder();
  const child = spawn(process.execPath, scriptArguments(folder, 'console.log(); process.stdin.resume();'));
  onTestFinished(() => void child.kill('SIGKILL'));
  await once(child.stdout, 'data');
  await rejectsWith(openLmdbStore(folder), 'STORAGE_LOCKED');
  child.kill('SIGKILL');
  await once(child, 'exit');
  const store = await openLmdbStore(folder);
  await rejectsWith(openLmdbStore(join(folder, '.')), 'STORAGE_LOCKED');
  await store.close();
  await (await openLmdbStore(folder)).close();
});

test.each([
  ['a newer format', 'STORAGE_INCOMPATIBLE', (at) => writeFileSync(at('format'), `gpu-actors ${FORMAT_VERSION + 1}\n`)],
  ["another program's database", 'STORAGE_INCOMPATIBLE', (at) => rmSync(at('format'))],
  ['a missing file', 'STORAGE_DAMAGED', (at) => rmSync(at('data.mdb'))],
  ['an empty file', 'STORAGE_DAMAGED', (at) => writeFileSync(at('data.mdb'), '')],
  ['half a file', 'STORAGE_DAMAGED', (at) => writeFileSync(at('data.mdb'), halfOf(readFileSync(at('data.mdb'))))],
])('refuses %s, untouched', async (_, code, spoil) => {
  const folder = temporaryFolder();
  await filled(folder, 5);
  spoil((name) => join(folder, name));
  const before = contentsOf(folder);
  await rejectsWith(openLmdbStore(folder), code);
  expect(contentsOf(folder)).toEqual(before);
});
const halfOf = (bytes) => bytes.subarray(0, bytes.length / 2);

test('refuses a file in place of a folder, and starts again where its making was cut short', async () => {
  const folder = temporaryFolder();
  writeFileSync(join(folder, 'format.new'), '');
  writeFileSync(join(folder, 'data.mdb'), 'torn');
  await rejectsWith(openLmdbStore(join(folder, 'data.mdb')), 'STORAGE_ERROR');
  await (await openLmdbStore(folder)).close();
  expect(Object.keys(contentsOf(folder))).toEqual(['data.mdb', 'format']);
});

test('either names a flipped bit or is not affected by it', async () => {
  const folder = temporaryFolder();
  const digest = await filled(folder, 12);
  const path = join(folder, 'data.mdb');
  const whole = readFileSync(path);
  const page = fc.oneof(fc.nat(1), fc.nat(whole.length / 4096 - 1));
  const offset = fc.oneof(fc.nat(30), fc.nat(160), fc.nat(4095));
  const numRuns = Number(process.env.GPU_ACTORS_TEST_TRIALS ?? 300);
  let named = 0;
  for (const [number, at, bit] of fc.sample(fc.tuple(page, offset, fc.nat(7)), { seed: 2, numRuns, unbiased: true })) {
    const spoilt = Buffer.from(whole);
    spoilt[4096 * number + at] ^= 1 << bit;
    writeFileSync(path, spoilt);
    const store = await openLmdbStore(folder).catch((error) => void expect(error.code).toBe('STORAGE_DAMAGED'));
    named += Number(!store);
    if (!store) continue;
    await store.commit([{ key: ['other'], value: new Uint8Array(9000) }]);
    expect(digestOf(await store.range(['k'])) === digest, `page ${number}, byte ${at}, bit ${bit}`).toBe(true);
    await store.close();
  }
  expect(named).toBeGreaterThan(numRuns / 5);
});

test('finds a bit that flipped while the store was open, at the next start', async () => {
  const folder = temporaryFolder();
  const store = await openLmdbStore(folder);
  await store.commit([{ key: ['k'], value: Buffer.from('intact') }]);
  const path = join(folder, 'data.mdb');
  const bytes = readFileSync(path);
  bytes[bytes.indexOf('intact')] ^= 1;
  writeFileSync(path, bytes, { flag: 'r+' });
  await store.close();
  await rejectsWith(openLmdbStore(folder), 'STORAGE_DAMAGED');
});

test('fails the commits that a full disk refuses, and goes on', async () => {
  const folder = temporaryFolder();
  const script = `
    process.on('SIGXFSZ', () => {});
    let count = 0;
    const add = () => store.commit([{ key: [count], value: new Uint8Array(50000) }]).then(() => void count++, (error) => error.code);
    let code;
    while (!code) code = await add();
    const again = await add();
    console.log(JSON.stringify({ codes: [code, again], count, read: (await store.range([])).length }));
    await store.close();`;
  const limited = ['-c', 'ulimit -f 2000; exec "$@"', 'sh', process.execPath, ...scriptArguments(folder, script)];
  const { codes, count, read } = JSON.parse((await promisify(execFile)('sh', limited)).stdout);
  expect({ codes, read }).toEqual({ codes: ['STORAGE_ERROR', 'STORAGE_ERROR'], read: count });
  const store = await openLmdbStore(folder);
  expect(await store.range([])).toHaveLength(count);
  expect(count).toBeGreaterThan(5);
  await store.close();
});
