import {
  copyFileSync,
  cpSync,
  existsSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json';
import { apiReport } from '../../scripts/api-report.js';
import { ROOT } from '../../scripts/tools.js';
import { onlyIf } from '../support/left-out.js';
import { usualCases } from '../support/sizes.js';
import { testBundles } from './bundles.js';
import { filesIn, install, publishIn, run } from './install.js';
import { testLoaders } from './loaders.js';
import { nodeOf } from './nodes.js';
import { EXAMPLE, expectUses, outcomesOf, PRINTED, SERVER, tool, TSCONFIG } from './project.js';

const SETUP_MS = 600_000;
const NODES = [20, 22, 24].map((major) => [major, nodeOf(major)]);

const folder = realpathSync(mkdtempSync(join(tmpdir(), 'package-')));
const [repository, packed, cloned] = ['repository', 'packed', 'cloned'].map((name) => join(folder, name));
let published;
beforeAll(async () => void (published = await publishIn(repository)), SETUP_MS);
afterAll(() => rmSync(folder, { recursive: true }));

test('the public API is as api-report.txt says', () => {
  const report = readFileSync(join(ROOT, 'api-report.txt'), 'utf8');
  expect(apiReport(repository), 'If the change is meant, run `npm run api`').toBe(report);
});

// A machine that could not fetch a Node cannot fetch the dependencies either.
const NEEDS_REGISTRY = onlyIf(
  NODES.every(([, node]) => node),
  'Node 20, 22 or 24 could not be fetched from npm.',
);

describe('installed outside the checkout', { ...NEEDS_REGISTRY, timeout: SETUP_MS }, () => {
  beforeAll(async () => {
    await install(published.tarball, packed);
    for (const name of ['example.ts', 'example.js']) writeFileSync(join(packed, name), EXAMPLE);
    writeFileSync(join(packed, 'actors.ts'), EXAMPLE.replace(/^const (?=\w+ = \w+\.implement)/m, 'export $&'));
    copyFileSync(join(import.meta.dirname, 'library.ts'), join(packed, 'library.ts'));
    cpSync(join(import.meta.dirname, 'project'), packed, { recursive: true });
    writeFileSync(join(packed, 'server.ts'), SERVER);
    const compilerOptions = { ...TSCONFIG, declaration: true, outDir: 'out' };
    const files = ['example.ts', 'library.ts', 'main.ts', 'server.ts'];
    writeFileSync(join(packed, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
    await run(process.execPath, [tool('typescript/bin/tsc')], packed);
  }, SETUP_MS);

  describe.each(NODES)('on Node %i', (major, node) => {
    const files = ['example.js', 'out/example.js', ...(major > 20 ? ['example.ts'] : [])];
    test.each(
      usualCases(files, (file) => file === { 20: 'out/example.js', 22: 'example.js', 24: 'example.ts' }[major]),
    )("the README's first example runs as %s", async (file) => {
      expect(await run(node, ['--version'], packed)).toMatch(`v${major}.`);
      expect([await run(node, [file], packed), PRINTED]).toEqual([PRINTED, expect.stringMatching(/./)]);
    });

    test('the command works, with its add-ons', async () => {
      const command = (...args) => run(node, ['node_modules/.bin/gpu-actors', ...args], packed);
      expect(await command('doctor', '--device', 'cpu')).toMatch(/ok +storage.*Ready/s);
      if (major > 20) expect(await command('compile', 'actors.ts', '--target', 'wasm')).toContain('(module');
    });

    test('the service answers a request that offers HTTP/2, and refuses TLS on Windows', () =>
      expectUses(['h2c', 'TLS on Windows'], 'out/main.js', packed, node));
  });

  test('every entry point is there, and loads', async () => {
    const targets = Object.values(manifest.exports).flatMap((each) =>
      each.types ? [...Object.values(each), each.require.replace(/js$/, 'd.ts')] : [each],
    );
    expect(targets.filter((file) => !existsSync(join(packed, 'node_modules/gpu-actors', file)))).toEqual([]);
    expect(await run(process.execPath, ['out/library.js'], packed)).toBe('');
  });

  test('it runs with add-ons turned off, and with frozen built-ins', async () => {
    const flags = ['--no-addons', '--frozen-intrinsics'];
    expect(await run(process.execPath, [...flags, 'example.js'], packed)).toMatch(/^20\n.*\[ 25, 5 \]/);
  });

  testLoaders(packed);
  testBundles(packed, folder);

  test("LMDB's add-on is optional", () => {
    const { dependencies, optionalDependencies } = JSON.parse(filesIn(packed)['package.json']);
    expect([dependencies.lmdb, optionalDependencies.lmdb]).toEqual([undefined, expect.any(String)]);
  });

  const FURTHER_INSTALLS = {
    async 'a git URL gives the same files, which run the example too'() {
      await install(published.url, cloned);
      const [fromGit, fromTarball] = [filesIn(cloned), filesIn(packed)];
      const names = Object.keys({ ...fromGit, ...fromTarball });
      expect(names.filter((name) => fromGit[name] !== fromTarball[name])).toEqual([]);
      writeFileSync(join(cloned, 'example.js'), EXAMPLE);
      for (const [, node] of NODES) expect(await run(node, ['example.js'], cloned)).toBe(PRINTED);
    },

    async "where LMDB's add-on fails to install, only storage is lacking"() {
      const project = join(folder, 'without-lmdb');
      // As with an old glibc, it then has to be compiled, and there is no compiler.
      await install(published.tarball, project, { npm_config_build_from_source: 'true' });
      cpSync(join(packed, 'out'), project, { recursive: true });
      expect(await run(process.execPath, ['example.js'], project)).toBe(PRINTED);
      expect(await outcomesOf(['storage'], 'main.js', project)).toEqual({
        storage: expect.stringMatching(/^INSTALL_INCOMPLETE .*npm install lmdb.*glibc 2\.34/),
      });
      const doctor = ['node_modules/.bin/gpu-actors', 'doctor', '--device', 'cpu'];
      expect(await run(process.execPath, doctor, project)).toMatch(/missing +storage.*Ready/s);
    },
  };
  for (const [name, body] of usualCases(Object.entries(FURTHER_INSTALLS), () => false)) test(name, body);
});
