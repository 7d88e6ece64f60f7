import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, onTestFinished, test, vi } from 'vitest';
import { buildPrograms } from '../../bench/isolate.js';
import { Digest } from '../../bench/nexmark/digest.js';
import { PLAIN, QUERY_NAMES } from '../../bench/nexmark/plain/index.js';
import { measureNexmark } from '../../bench/nexmark/report.js';
import { measureScale } from '../../bench/nexmark/scale.js';
import { formatNexmark, formatScale } from '../../bench/nexmark/table.js';
import { measureWarm } from '../../bench/nexmark/warm.js';
import { generate } from '../../examples/nexmark/generate.js';
import { joinModules } from '../../scripts/join-modules.js';
import { ROOT } from '../../scripts/tools.js';
import { usualCases } from '../support/sizes.js';

function hashOf(...parts) {
  const digest = new Digest();
  parts.forEach(digest.add);
  return digest.hash;
}

test('a digest sees every value and where it is, but neither the order of rows nor their form', () => {
  const [first, second] = [
    { id: 1, bid: { price: 2.5, channel: 'ab' }, top: [3, 4] },
    { id: 5, bid: { price: 6, channel: '' }, top: [] },
  ];
  const columns = {
    top: [[], [3, 4]],
    bid: { channel: ['', 'ab'], price: Float64Array.of(6, 2.5) },
    id: Uint8Array.of(5, 1),
  };
  expect(hashOf(columns)).toBe(hashOf([first], [], [second]));

  const changed = [
    { id: 2.5, bid: { price: 1, channel: 'ab' } },
    { bid: { price: 2.5000000000000004, channel: 'ab' } },
    { bid: { price: 2.5, channel: 'ba' } },
    { top: [4, 3] },
    { more: 0 },
  ].map((change) => hashOf([{ ...first, ...change }, second]));
  const swapped = hashOf([
    { ...first, id: 5 },
    { ...second, id: 1 },
  ]);
  expect(new Set([hashOf(columns), hashOf([first]), swapped, ...changed]).size).toBe(8);
});

const JOB = { name: 'q13', device: 'cpu', slices: [...generate({ events: 500 })] };

test('each side is timed in each round', async () => {
  const times = { wallMs: expect.any(Number), cpuMs: expect.any(Number) };
  const side = { ...times, rounds: [times, times] };
  expect(await measureWarm(JOB, ['actors', 'durable'], 2)).toEqual({
    plain: side,
    actors: side,
    durable: side,
    results: 460,
  });
});

test('a query is compared with itself at ten times the events', async () => {
  const run = { wallMs: expect.any(Number), peakBytes: expect.any(Number) };
  const slices = [...generate({ events: 1000, rate: 1000 })];
  expect(await measureScale('q13', slices)).toEqual({ name: 'q13', tenth: run, all: run });
  const [tenth, all] = [100, 1250].map((wallMs) => ({ wallMs, peakBytes: (wallMs / 50) * 2 ** 20 }));
  expect(formatScale([{ name: 'q13', tenth, all }]).replace(/ +/g, ' ')).toContain(
    '| q13 | 0.8× | 100 | 1,250 | 2 | 25 |',
  );
});

test('a query fails if one field of one result differs from that of plain JavaScript', async () => {
  const { q13 } = PLAIN;
  const spy = vi.spyOn(PLAIN, 'q13');
  onTestFinished(() => spy.mockRestore());
  spy.mockImplementation((slices, give) =>
    q13(slices, (rows) => give({ ...rows, label: rows.label.with(-1, 'other') })),
  );
  await expect(measureWarm(JOB, ['actors'], 1)).rejects.toThrow('The 460 results of q13 (actors) are not the 460');
});

test('the table shows both sides, and holds all the queries to the goals', () => {
  const times = (wallMs) => ({ wallMs, cpuMs: 2 * wallMs, peakBytes: wallMs * 2 ** 20 });
  const queries = QUERY_NAMES.map((name, at) => ({
    name,
    warm: { actors: times(100), plain: times(at % 2 ? 3200 : 50), durable: times(400), results: 1234 },
    cold: { actors: times(300), plain: times(1200) },
    batch: { wallMs: 7 },
  }));
  const report = { machine: { cpu: 'A CPU', cores: 2, node: 'v20' }, events: 1e6, rounds: 3, queries, failures: [] };
  const tableOf = (changes) => formatNexmark({ ...report, ...changes }).replace(/ +/g, ' ');
  expect(tableOf()).toContain(
    '| q3 | 1,234 | 10 (20) | 0.5× | 100 (50) | 300 (1,200) | 200 (100) | 300 (1,200) | 400 | 7 |',
  );
  expect(tableOf().match(/\S+ \| at .*/g)).toEqual([
    '4× | at least 3× | met |',
    '0.5× | at least 1× | missed |',
    '0.25× | at most 0.5× | met |',
    '0.25× | at least 0.5× | missed |',
  ]);
  expect(tableOf({ queries: queries.slice(1), failures: ['q3: It broke.'] })).toMatch(
    /\| 7 \|\n\nFailed: q3: It broke.$/,
  );
});

test.each(usualCases(['q11'], () => false))('%s is measured in processes of its own', async (name) => {
  // Inside the project, so that the package finds its dependencies.
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(ROOT, '.cache', 'bench-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [compiled, dist, programs] = ['compiled', 'dist', 'programs'].map((part) => join(folder, part));
  await build({ absWorkingDir: ROOT, entryPoints: ['src/**/*.ts'], outdir: compiled, target: 'node20' });
  await joinModules(compiled, dist);
  await buildPrograms(dist, programs);

  const { queries, failures } = await measureNexmark([name, 'q0'], { events: 500, rounds: 1, programs });
  expect(failures).toEqual([expect.stringMatching(/^DuckDB: /), expect.stringMatching(/^q0: /)]);
  expect(queries[0].cold.actors.peakBytes).toBeGreaterThan(queries[0].cold.plain.peakBytes);
  expect((await measureNexmark([name], { events: 500, rounds: 1, programs })).queries[0].batch.results).toBe(
    queries[0].warm.results,
  );
});
