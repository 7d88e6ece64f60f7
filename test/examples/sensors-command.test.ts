import { spawnSync } from 'node:child_process';
import { linkSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test, vi } from 'vitest';
import { FileSource } from '../../examples/sensors/csv/files.js';
import { Top } from '../../examples/sensors/top.js';
import { folderWith, scoreFiles, start } from './command.js';

const wobble = (key, count) => Array.from({ length: count }, (_, i) => `${key},${i % 2}\n`).join('');
const STEADY = `key,value\n${wobble('a', 20)}`;

test('npm start reads and writes where the user typed it', () => {
  const folder = folderWith({ 'in.csv': `${STEADY}a,10.5\n` });
  const root = fileURLToPath(new URL('../..', import.meta.url));
  const command = ['--prefix', root, 'start', '--', 'in.csv', '--output', 'out.csv'];
  const { status, stdout, stderr } = spawnSync('npm', command, { cwd: folder, encoding: 'utf8' });
  expect(status, stderr).toBe(0);
  expect(stdout).toMatch(/^Device +\w+.*\nWhy +\S/m);
  expect(stdout).toMatch(/^ +20\.00 +10\.5 +a +in\.csv, line 22$/m);
  expect(readFileSync(join(folder, 'out.csv'), 'utf8')).toMatch(/^key,time,value,score\na,,0,0\n/);
});

test('a key is one series across files, and a file with no keys is its own', async () => {
  const { rows, out } = await scoreFiles({ '1.csv': STEADY, '2.csv': 'value;key\n10,5;a\n;a\n', '3.csv': '10.5\n' });
  expect(Number(rows[20].score)).toBeCloseTo(20, 12);
  expect(rows[21]).toEqual({ key: '3.csv', time: '', value: '10.5', score: '0' });
  expect(out).toContain('2 sensors from 3 files, scored in file order; skipped 1 row with no value');
});

test('rows keep their labels across batches', async () => {
  const { rows, out } = await scoreFiles({ 'in.csv': `key,value\n${wobble('a', 20_000)}a,99\n${wobble('b', 20_000)}` });
  expect(rows).toHaveLength(40_001);
  expect(rows[20_000]).toMatchObject({ key: 'a', value: '99' });
  expect(out).toMatch(/from\n +[\d.]+ +99 +a +in\.csv, line 20002\n/);
});

test('scores that round to 1 are ranked by their deviation, and the warm-up is not ranked', async () => {
  const files = { 'in.csv': `${STEADY}a,10.5\n${wobble('b', 20)}b,50.5\n` };
  const { out } = await scoreFiles(files, ['--detector', 'gaussian']);
  expect(out).toMatch(/from\n +100\.00 +1\.0+ +50\.5 +b .*\n +20\.00 +1\.0+ +10\.5 +a .*$/);
});

test('--silence alerts once for each gap that is longer than its limit, and changes no score', async () => {
  const minutes = { steady: [0, 5, 10, 15, 20], patchy: [0, 1, 7, 8, 19], gone: [2] };
  const lines = Object.entries(minutes)
    .flatMap(([key, all]) =>
      all.map((minute) => `2025-01-31 23:${String(minute).padStart(2, '0')}:00,${key},${minute}`),
    )
    .sort();
  const files = { 'in.csv': `time,key,value\n${lines.join('\n')}` };
  const { out, rows } = await scoreFiles(files, ['--silence', '300', '--detector', 'gaussian']);
  expect(out.match(/.* is silent .*/g)).toEqual([
    'patchy is silent since 2025-01-31T23:01:00.000Z',
    'gone is silent since 2025-01-31T23:02:00.000Z',
    'patchy is silent since 2025-01-31T23:08:00.000Z',
  ]);
  expect(rows).toEqual((await scoreFiles(files, ['--detector', 'gaussian'])).rows);
});

test('the top keeps the largest, and the earliest of equals', () => {
  const top = new Top(3);
  for (const [key, sigmas] of [1, 5, 2, 7, 5, 3, 9, 5, 4].entries()) top.add({ key, sigmas });
  expect(top.ranked().map(({ key }) => key)).toEqual([6, 3, 1]);
});

test("users' text cannot drive the terminal or a spreadsheet", async () => {
  const key = '"=1+\x1b[2J,""x"""';
  const { rows, out, err } = await scoreFiles({ '\x1b.csv': `key,value\n${wobble(key, 21)}-7,1\n` });
  expect(out + err).not.toContain('\x1b');
  expect(out).toContain('=1+\\u{1b}[2J');
  expect([rows[0].key, rows[21].key]).toEqual([`'=1+\x1b[2J,"x"`, '-7']);
});

test('a long run reports its progress', async () => {
  const now = performance.now.bind(performance);
  let jumpMs = 0;
  const { batches } = FileSource.prototype;
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(performance, 'now').mockImplementation(() => now() + jumpMs);
  vi.spyOn(FileSource.prototype, 'batches').mockImplementation(function (...columns) {
    jumpMs = 5000;
    return batches.apply(this, columns);
  });
  expect((await scoreFiles({ 'in.csv': STEADY })).err).toMatch(/Scored 20 readings in \d+ s/);
});

test('--help lists the options', async () => {
  expect(await start(['--help'])).toMatchObject({ status: 0, out: expect.stringContaining('--detector NAME') });
});

test.each([
  [['--tpo', '3'], /^INVALID_ARGUMENT: Unknown option '--tpo'.*--help/],
  [['--top', 'ten'], /^INVALID_ARGUMENT: --top must be a whole number from 0 to 10000, but is "ten"/],
  [['--detector', 'median'], /^INVALID_ARGUMENT: --detector must be ewma or gaussian/],
  [['--detector', 'gaussian', '--sensors', '1000000'], /^INVALID_ARGUMENT: --sensors must be .* to 16000/],
  [['--output', ''], /^INVALID_ARGUMENT: --output needs a value/],
  [['--key', 'a'], /^INVALID_ARGUMENT: --key is for files/],
  [['in.csv', '--sensors', '3'], /^INVALID_ARGUMENT: --sensors is for the generated stream/],
  [['in.csv', '--silence', '60'], /^INVALID_ARGUMENT: in\.csv, line 2: --silence needs each row's time/],
  [
    ['back.csv', '--silence', '60'],
    /^INVALID_ARGUMENT: back\.csv, line 3: .* Put the rows, and the files, in time order/,
  ],
  [['--device', 'abacus'], /^[A-Z_]+: .*abacus/],
  [['gone.csv'], /^INVALID_ARGUMENT: Cannot read .*gone\.csv: no such file/],
  [['.'], /^INVALID_ARGUMENT: Cannot read .*directory/],
  [['in.csv', './in.csv'], /^INVALID_ARGUMENT: \.\/in\.csv is named twice/],
  [['header.csv'], /^INVALID_ARGUMENT: There are no readings/],
  [['in.csv', '--output', 'link.csv'], /^INVALID_ARGUMENT: --output would overwrite the input/],
  [['in.csv', '--output', '.'], /^INVALID_ARGUMENT: --output .* is not an ordinary file/],
  [['in.csv', '--output', 'gone/out.csv'], /^INVALID_ARGUMENT: Cannot write .*out\.csv: no such file/],
  [['huge.csv', '--output', 'in.csv'], /^HANDLER_THREW: huge\.csv, line 3: 1e\+200 cannot be scored: a reading must/],
  [['long.csv'], /^LIMIT_EXCEEDED: long\.csv, line 2: the key "k+…" is longer than 256/],
  [['many.csv', '--detector', 'gaussian'], /^LIMIT_EXCEEDED: many\.csv, line 16002: the key "16000" is one more/],
])('%j fails with one message and changes no file', async (args, message) => {
  const folder = folderWith({
    'in.csv': STEADY,
    'header.csv': 'key,value\n',
    'back.csv': 'time,value\n2025-01-01T10:00Z,1\n2025-01-01T10:30+01:00,1\n',
    'huge.csv': 'value\n1\n1e200\n',
    'long.csv': `key,value\n${'k'.repeat(257)},1\n`,
    'many.csv': `key,value\n${Array.from({ length: 16_001 }, (_, key) => `${key},1\n`).join('')}`,
  });
  linkSync(join(folder, 'in.csv'), join(folder, 'link.csv'));
  const before = readdirSync(folder);

  const { status, out, err } = await start(args, folder);
  expect({ status, out }).toEqual({ status: 1, out: '' });
  expect(err.split('\n').at(-1)).toMatch(message);
  expect(readdirSync(folder)).toEqual(before);
  expect(readFileSync(join(folder, 'in.csv'), 'utf8')).toBe(STEADY);
});
