import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { assemble } from '../../../bench/prove/pack/assemble.js';
import { checkPackable, pack } from '../../../bench/prove/pack/pack.js';
import { findOnPath, ROOT } from '../../../scripts/tools.js';
import { contentsOf, temporaryFolder } from '../../support/folder.js';
import { onlyIf } from '../../support/left-out.js';
import { PUBLISHED } from '../published.js';

const UNCOMPRESSED = { maxBytes: Infinity, level: 0 };
const until = (check) => vi.waitFor(check, { timeout: 100_000, interval: 200 });

function processesNaming(text) {
  const commandOf = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'utf8');
    } catch {
      // It has ended, or is no process.
      return '';
    }
  };
  return readdirSync('/proc')
    .map(commandOf)
    .filter((command) => command.includes(text));
}

describe('a pack', onlyIf(process.platform === 'linux', 'A pack is for Linux.'), () => {
  test('scores its files with no Node and no environment, and keeps the result when it is killed', async () => {
    const root = temporaryFolder();
    const [kit, packed, bin, temporary, out] = ['kit', 'a pack', 'bin', 'a tmp', 'an out'].map((name) =>
      join(root, name),
    );
    for (const folder of [kit, bin, temporary]) mkdirSync(folder);
    writeFileSync(join(root, 'series.csv'), PUBLISHED);
    await build({ absWorkingDir: ROOT, entryPoints: ['src/**/*.ts'], outdir: join(kit, 'dist'), target: 'node20' });
    await assemble(kit, [join(root, 'series.csv')]);
    await pack(kit, packed, UNCOMPRESSED);
    rmSync(kit, { recursive: true });
    for (const program of ['chmod', 'date', 'gzip', 'mkdir', 'mktemp', 'rm', 'tar'])
      symlinkSync(findOnPath(program), join(bin, program));

    const args = ['--stand-in', 'simulator', '--only', 'nab', '--only', 'soak', '--calls', '1e6', '--stretch', '10'];
    const env = { PATH: bin, TMPDIR: temporary, OUT: out };
    const child = spawn(join(packed, 'run'), args, { cwd: '/', env, stdio: ['ignore', 'ignore', 'pipe'] });
    onTestFinished(() => void child.kill('SIGKILL'));
    let said = '';
    child.stderr.on('data', (text) => (said += text));
    const isSoaking = () => processesNaming(temporary).some((command) => command.includes('soak.mjs'));
    await until(() => expect(isSoaking() || child.exitCode !== null).toBe(true));
    expect(child.kill('SIGKILL'), said).toBe(true);
    await once(child, 'close');

    const [archive, ...others] = readdirSync(out).filter((name) => name.endsWith('.tar.gz'));
    expect([archive, others]).toEqual([expect.stringMatching(/^stand-in-simulator-/), []]);
    const report = execFileSync('tar', ['-xzOf', join(out, archive), archive.replace('.tar.gz', '/report.json')]);
    expect(JSON.parse(report).rows).toMatchObject([
      { step: 'nab', verdict: 'passed', detail: expect.stringContaining('All 4 scores of 1 file are the published') },
      { step: 'soak', verdict: 'not measured', detail: expect.stringContaining('The run ended during it.') },
    ]);
    await until(() => expect([processesNaming(temporary), readdirSync(temporary)]).toEqual([[], []]));
  });

  test('that would be too large leaves the earlier one as it was', async () => {
    const packed = temporaryFolder();
    writeFileSync(join(packed, 'run'), readFileSync(join(ROOT, 'bench/prove/pack/run.sh')));
    writeFileSync(join(packed, 'node.gz'), 'An earlier Node.');
    const before = contentsOf(packed);
    checkPackable(packed);
    await expect(pack(temporaryFolder(), packed, { maxBytes: 2 ** 20, level: 0 })).rejects.toThrow(/at most 1 MiB/);
    expect(contentsOf(packed)).toEqual(before);
  });

  test.each([['notes.txt'], ['run'], ['node.gz'], ['run/inside']])("does not go over someone else's %s", (path) => {
    const folder = temporaryFolder();
    mkdirSync(join(folder, path, '..'), { recursive: true });
    writeFileSync(join(folder, path), 'Not ours.');
    for (const target of [folder, join(folder, path)])
      expect(() => checkPackable(target)).toThrow('something other than an earlier pack');
  });
});

test('with no GPU, the command refuses and writes nothing', () => {
  const out = join(temporaryFolder(), 'report');
  const command = ['--import', 'tsx', 'bench/prove/main.ts', '--out', out];
  const env = { ...process.env, CUDA_VISIBLE_DEVICES: '' };
  const { status, stderr } = spawnSync(process.execPath, command, { cwd: ROOT, env, encoding: 'utf8' });
  expect({ status, stderr }).toEqual({
    status: 2,
    stderr: expect.stringMatching(/needs an NVIDIA GPU, and found none[^]*NVIDIA's driver/),
  });
  expect(existsSync(out)).toBe(false);
});
