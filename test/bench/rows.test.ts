import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { startBareRing } from '../../bench/cuda/counters.js';
import { prebuildPrograms } from '../../bench/cuda/program.js';
import { buildPrograms, measureInChild } from '../../bench/isolate.js';
import { measure } from '../../bench/measure.js';
import { reportOn } from '../../bench/report.js';
import { nameOf, QUICK_SIZES } from '../../bench/row.js';
import { ROWS } from '../../bench/rows/index.js';
import { joinModules } from '../../scripts/join-modules.js';
import { findOnPath, ROOT } from '../../scripts/tools.js';
import { resetSimulator } from '../support/cuda/index.js';
import { ON_REAL_GPU } from '../support/devices.js';
import { NEEDS_SIMULATOR, onlyIf } from '../support/left-out.js';
import { IS_FULL, usualCases } from '../support/sizes.js';

const replies = vi.hoisted(() => ({ areAltered: false }));
vi.mock('../../bench/measure.js', async (importOriginal) => {
  const original = await importOriginal();
  const altered = (given) => Array.from(given).with(-1, given[given.length - 1] * 1.000001 + 1e-9);
  return {
    ...original,
    requireReplies: (who, given, ...rest) =>
      original.requireReplies(who, replies.areAltered ? altered(given) : given, ...rest),
  };
});

// Inside the project, so that the package finds its dependencies. The sources are built anew, as dist/ may be stale.
mkdirSync(join(ROOT, '.cache'), { recursive: true });
const folder = mkdtempSync(join(ROOT, '.cache', 'bench-test-'));
const where = { sizes: QUICK_SIZES, programs: join(folder, 'programs') };

beforeAll(async () => {
  const [compiled, dist] = [join(folder, 'compiled'), join(folder, 'dist')];
  await build({ absWorkingDir: ROOT, entryPoints: ['src/**/*.ts'], outdir: compiled, target: 'node20' });
  await joinModules(compiled, dist);
  await buildPrograms(dist, where.programs);
});
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => {
  replies.areAltered = false;
  vi.unstubAllEnvs();
});

/** An ordinary run starts a process for these rows only, since it finds the compiler cold. */
const APART = /memory per actor|heap at the end|import to first reply|service, awaited/;

function useStandIns() {
  vi.stubEnv('NVCC', join(ROOT, 'test/bench/stand-in-nvcc.js'));
  vi.stubEnv('PYTHONPATH', join(ROOT, 'test/bench/stand-in-python'));
  vi.stubEnv('PYTHONDONTWRITEBYTECODE', '1');
}

const rowNamed = (name) => ROWS.find((row) => nameOf(row) === name);

/** These differ from another row of a cluster only in a number, in whose time they read or in how a silo ends. Each starts several processes. */
const VARIANTS = /cluster bulk, (one|two)|CPU time of (NATS|the caller)|on three shards|after a clean stop/;
const CASES = ROWS.map((row) => [nameOf(row), row.baseline?.name ?? 'no baseline', row]);
const WRONG_REPLY = /The (silo|kernel|device) gave .* where plain JavaScript gives/;

describe.each(usualCases(CASES, ([name]) => !VARIANTS.test(name)))('%s (%s)', (name, _, row) => {
  // Only this process has the simulated driver.
  const isApart = ON_REAL_GPU || (row.device === 'cpu' && (IS_FULL || APART.test(name)));

  function measureHere(subject = row.subject) {
    if (!ON_REAL_GPU) useStandIns();
    return measure({ ...row, subject }, where);
  }

  function expectMeasured(outcome) {
    expect(outcome.reason ?? 'measured').toMatch(
      ON_REAL_GPU ? /^measured$|needs (nvcc|gpu\.js|Python|torch|cupy|GPUDirect)/ : /^measured$|needs (gpu\.js|Python)/,
    );
    expect(outcome.subject.median).toBeGreaterThan(0);
    if (row.baseline && !outcome.reason) expect(outcome.baseline.median).toBeGreaterThan(0);
  }

  if (isApart || row.exact) {
    test('runs, with the right replies', async () => {
      expectMeasured(await (isApart ? measureInChild(row, where) : measureHere()));
    });

    test('fails if one reply differs slightly from that of plain JavaScript', async () => {
      replies.areAltered = true;
      await expect(measureHere()).rejects.toThrow(WRONG_REPLY);
    });
    return;
  }

  // Starting a row costs more than its rounds, so the wrong reply comes in one more round, just before the row ends.
  test('runs, with the right replies, and fails if one differs slightly from that of plain JavaScript', async () => {
    let lastRound;
    async function subject(setting) {
      const trial = await row.subject(setting);
      setting.defer(async () => {
        replies.areAltered = true;
        lastRound = trial.run().then(() => trial.check());
        await lastRound.catch(() => {});
      });
      return trial;
    }
    expectMeasured(await measureHere(subject));
    await expect(lastRound).rejects.toThrow(WRONG_REPLY);
  });
});

test('without nvcc, a row keeps its figure and says what its baseline lacks', async () => {
  vi.stubEnv('NVCC', join(folder, 'no-nvcc'));
  expect(await measure(rowNamed('GPU bulk, dense keys, silo.column'), where)).toEqual({
    verdict: 'not measured',
    reason: expect.stringContaining('needs nvcc'),
    subject: { median: expect.any(Number), rounds: [expect.any(Number)] },
  });
});

describe('a prebuilt baseline', () => {
  const row = rowNamed('GPU bulk, Zipf keys, silo.column');
  const prebuilt = join(where.programs, 'hand-written-prebuilt');
  afterEach(() => ['hand-written', 'compute'].forEach((name) => rmSync(join(where.programs, `${name}-prebuilt`))));

  async function prebuild() {
    useStandIns();
    await prebuildPrograms(where.programs, join(folder, 'cache'));
    vi.stubEnv('NVCC', join(folder, 'no-nvcc'));
  }

  test('needs no nvcc', async () => {
    await prebuild();
    expect((await measure(row, where)).baseline.median).toBeGreaterThan(0);
  });

  test('that does not run is built again, or else the row says what is missing', async () => {
    await prebuild();
    writeFileSync(prebuilt, '#!/bin/sh\nexit 1\n');
    expect((await measure(row, where)).reason).toMatch(/does not run here.*status 1.*needs nvcc/);
    useStandIns();
    expect((await measure(row, where)).baseline.median).toBeGreaterThan(0);
  });
});

describe.each(['PyTorch', 'CuPy'])('the baseline in %s', (name) => {
  const row = ROWS.find(({ baseline }) => baseline?.name === name);
  const needsPython = onlyIf(findOnPath('python3'), 'There is no python3.');

  test('is not measured without Python', async () => {
    vi.stubEnv('PYTHON', join(folder, 'no-python'));
    expect(await measure(row, where)).toMatchObject({
      verdict: 'not measured',
      reason: expect.stringContaining('needs Python'),
    });
  });

  test.each([
    ['package', /needs (torch|cupy), which .* could not import/],
    ['gpu', /needs (torch|cupy) to see a GPU/],
  ])('is not measured without its %s', needsPython, async (lack, reason) => {
    useStandIns();
    vi.stubEnv('STAND_IN_LACKS', lack);
    expect(await measure(row, where)).toMatchObject({ verdict: 'not measured', reason: expect.stringMatching(reason) });
  });

  test('fails if it miscounts', needsPython, async () => {
    useStandIns();
    vi.stubEnv('STAND_IN_LACKS', 'state');
    expect(await measure(row, where)).toMatchObject({
      verdict: 'failed',
      reason: expect.stringContaining('The baseline gave 1 for message'),
    });
  });
});

test('a row whose process fails is reported with the cause', async () => {
  const outcome = await measureInChild(rowNamed('CPU import to first reply'), {
    ...where,
    sizes: { ...QUICK_SIZES, actors: 0 },
  });
  expect(outcome).toEqual({ verdict: 'failed', reason: expect.stringContaining('The count of dense()') });
});

describe('on the simulated driver', NEEDS_SIMULATOR, () => {
  afterEach(() => resetSimulator());

  test('with no GPU, its rows are not measured, and the reason is given', async () => {
    resetSimulator({ devices: 0 });
    const rows = ROWS.filter((row) => row.device === 'cuda');
    const { machine, results } = await reportOn(rows, where);
    expect(machine.gpu).toEqual({ missing: expect.stringContaining('sees no GPU') });
    expect(results).toMatchObject(rows.map(() => ({ verdict: 'not measured', reason: machine.gpu.missing })));
  });

  test('the bare ring ends by itself when no message comes, and the host then gives up', async () => {
    resetSimulator({ nanosecondsPerInstruction: 1e5 });
    const ring = await startBareRing({ ...where, device: 'cuda', defer: onTestFinished });
    ring.begin(2);
    expect(await ring.bump(7)).toBe(1);
    ring.finish();
    await expect(ring.bump(7)).rejects.toThrow('no reply to message 2');
  });
});
