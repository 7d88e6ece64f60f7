// Bundles of the installed package. Each runs away from its project, in a folder that has at most the two add-ons.
import { spawn } from 'node:child_process';
import { on, once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ROOT } from '../../scripts/tools.js';
import { IS_FULL, usualCases } from '../support/sizes.js';
import { run } from './install.js';
import { ALL_USES, expectUses, NEEDS_DRIVERS, outcomesOf, tool, WEBPACK_CONFIG } from './project.js';

const PAGE = readFileSync(join(ROOT, 'docs/deploying.md'), 'utf8');
const ADD_ONS = /^npm install (\w+)@3 (\w+)@3$/m.exec(PAGE).slice(1);
const ESBUILD_ARGUMENTS = /^npx esbuild (.*)/m.exec(PAGE)[1].split(' ');

/** In a process of its own, where V8 optimises it as usual and it leaves nothing behind. */
const RUN_WEBPACK = `
  import config from './webpack.config.mjs';
  import webpack from '${pathToFileURL(tool('webpack/lib/index.js'))}';
  const changes = JSON.parse(process.argv[1]);
  webpack({ ...config, ...changes, output: { ...config.output, ...changes.output } }, (error, stats) => {
    if (error || stats.hasErrors()) throw error ?? new Error(stats.toString('errors-only'));
  });`;

export function testBundles(packed, scratch) {
  function deployment(addOns = ADD_ONS) {
    const folder = mkdtempSync(join(scratch, 'deployed é '));
    mkdirSync(join(folder, 'node_modules'));
    for (const name of addOns)
      symlinkSync(join(packed, 'node_modules', name), join(folder, 'node_modules', name), 'junction');
    return folder;
  }

  const esbuild = (outfile, options) =>
    build({ absWorkingDir: packed, entryPoints: ['main.ts'], bundle: true, platform: 'node', outfile, ...options });

  async function webpack(path, { filename, module = false, entry }) {
    writeFileSync(join(packed, 'webpack.config.mjs'), WEBPACK_CONFIG);
    const changes = {
      entry,
      output: { path, filename, module },
      experiments: { outputModule: module },
      optimization: { minimize: IS_FULL },
    };
    await run(process.execPath, ['--input-type=module', '--eval', RUN_WEBPACK, JSON.stringify(changes)], packed);
  }

  /** The bundler, the file that it writes, and what an ordinary run tries in it. A full run tries all in each. */
  const BUNDLES = [
    ['esbuild', 'main.cjs', ['worker threads', 'a driver', 'CUDA C', 'the dashboard']],
    ['esbuild', 'main.mjs', ['a service', "NATS's client"]],
    ['webpack', 'main.cjs', ['storage', 'a service', 'the dashboard']],
    ['webpack', 'main.mjs', []],
  ];

  describe('bundled', NEEDS_DRIVERS, () => {
    test.each(usualCases(BUNDLES, ([, , uses]) => uses.length > 0))('by %s as %s', async (bundler, filename, uses) => {
      const [folder, module] = [deployment(), filename.endsWith('.mjs')];
      if (bundler === 'webpack') await webpack(folder, { entry: './out/main.js', filename, module });
      else {
        const options = { format: module ? 'esm' : 'cjs', minify: true, keepNames: true };
        expect((await esbuild(join(folder, filename), options)).warnings).toEqual([]);
      }
      await expectUses(IS_FULL ? ALL_USES : uses, filename, folder);
    });

    test('with no add-ons, all that needs one names the remedy, and nothing moves to the CPU', async () => {
      const folder = deployment([]);
      await esbuild(join(folder, 'main.cjs'), { external: ADD_ONS });
      const lacks = (name) => expect.stringMatching(`^INSTALL_INCOMPLETE .*Run npm install ${name}@3 `);
      const expected = { auto: lacks('koffi'), 'a driver': lacks('koffi'), storage: lacks('lmdb') };
      expect(await outcomesOf([...Object.keys(expected), 'worker threads'], 'main.cjs', folder)).toEqual({
        ...expected,
        'worker threads': 'ok',
      });
    });

    test("nor does it if the file with a GPU's code was left behind", async () => {
      const folder = deployment();
      await esbuild(undefined, { outdir: folder, format: 'esm', splitting: true, outExtension: { '.js': '.mjs' } });
      const isCuda = (name) => readFileSync(join(folder, name), 'utf8').includes('var cudaProvider');
      for (const name of readdirSync(folder).filter((each) => each.startsWith('provider') && isCuda(each)))
        rmSync(join(folder, name));
      expect(await outcomesOf(['auto'], 'main.mjs', folder)).toEqual({
        auto: expect.stringMatching(/^INSTALL_INCOMPLETE .*Deploy all that the bundler wrote/),
      });
    });
  });

  const SERVER_BUILDS = {
    async esbuild(folder) {
      await run(tool('.bin/esbuild'), ESBUILD_ARGUMENTS, packed);
      cpSync(join(packed, 'build'), folder, { recursive: true });
    },
    webpack: (folder) => webpack(folder, {}),
  };

  test.each(usualCases(Object.keys(SERVER_BUILDS), (bundler) => bundler === 'esbuild'))(
    "the manual's server, bundled by %s, backs up, stops, and starts from its backup",
    async (bundler) => {
      const folder = deployment();
      await SERVER_BUILDS[bundler](folder);
      const first = await startServer(folder);
      expect([await first.visit(), await first.visit()]).toEqual(['1\n', '2\n']);
      first.child.kill('SIGUSR2');
      await first.prints(/Backed up/);
      expect(await first.visit()).toBe('3\n');
      await first.stop();

      rmSync(join(folder, 'data'), { recursive: true });
      renameSync(join(folder, 'backups', readdirSync(join(folder, 'backups'))[0]), join(folder, 'data'));
      const second = await startServer(folder);
      expect(await second.visit()).toBe('3\n');
      await second.stop();
    },
  );
}

async function startServer(cwd) {
  const env = { ...process.env, PORT: '0', GPU_ACTORS_DEVICE: 'cpu', NO_COLOR: '1', FORCE_COLOR: undefined };
  const child = spawn(process.execPath, ['server.js'], { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const [output, exited] = [on(child.stdout, 'data', { close: ['end'] }), once(child, 'exit')];
  async function prints(pattern) {
    let text = '';
    while (!pattern.test(text)) {
      const { done, value } = await output.next();
      if (done) throw new Error(`The server ended before it printed ${pattern}.`);
      text += value;
    }
    return pattern.exec(text);
  }
  const [, port] = await prints(/port: (\d+) /);
  return {
    child,
    prints,
    visit: async () => (await fetch(`http://127.0.0.1:${port}/home`)).text(),
    stop: async () => expect((child.kill('SIGTERM'), await exited)).toEqual([0, null]),
  };
}
