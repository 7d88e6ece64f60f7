import { copyFileSync, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import manifest from '../../package.json';
import { apiReport } from '../../scripts/api-report.js';
import { ROOT } from '../../scripts/tools.js';
import { blocksOf } from '../docs/blocks.js';
import { onlyIf } from '../support/left-out.js';
import { filesIn, install, publishIn, run } from './install.js';
import { nodeOf } from './nodes.js';

const SETUP_MS = 600_000;
const NODES = [20, 22, 24].map((major) => [major, nodeOf(major)]);

const [{ code: EXAMPLE }] = blocksOf('README.md');
/** The example says in comments what it prints. */
const PRINTED = Array.from(EXAMPLE.matchAll(/console\.log.*\/\/ (.*)/g), ([, text]) => `${text}\n`).join('');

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

describe('installed outside the checkout', NEEDS_REGISTRY, () => {
  beforeAll(async () => {
    await install(published.tarball, packed);
    for (const name of ['example.ts', 'example.js']) writeFileSync(join(packed, name), EXAMPLE);
    writeFileSync(join(packed, 'actors.ts'), EXAMPLE.replace(/^const (?=\w+ = \w+\.implement)/m, 'export $&'));
    copyFileSync(join(import.meta.dirname, 'library.ts'), join(packed, 'library.ts'));
    const strictly = ['--strict', '--declaration', '--module', 'nodenext', '--target', 'es2023', '--lib', 'es2023'];
    const types = ['--types', 'node', '--typeRoots', join(ROOT, 'node_modules/@types')];
    const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
    await run(process.execPath, [tsc, ...strictly, ...types, '--outDir', 'out', 'example.ts', 'library.ts'], packed);
  }, SETUP_MS);

  describe.each(NODES)('on Node %i', (major, node) => {
    test.each(['example.js', 'out/example.js', ...(major > 20 ? ['example.ts'] : [])])(
      "the README's first example runs as %s",
      async (file) => {
        expect(await run(node, ['--version'], packed)).toMatch(`v${major}.`);
        expect([await run(node, [file], packed), PRINTED]).toEqual([PRINTED, expect.stringMatching(/./)]);
      },
    );

    test('the command works, with its add-ons', async () => {
      const command = (...args) => run(node, ['node_modules/.bin/gpu-actors', ...args], packed);
      expect(await command('doctor', '--device', 'cpu')).toMatch(/ok +storage.*Ready/s);
      if (major > 20) expect(await command('compile', 'actors.ts', '--target', 'wasm')).toContain('(module');
    });
  });

  test('every entry point is there, and loads', async () => {
    const targets = Object.values(manifest.exports).flatMap((each) => (each.types ? Object.values(each) : [each]));
    expect(targets.filter((file) => !existsSync(join(packed, 'node_modules/gpu-actors', file)))).toEqual([]);
    expect(await run(process.execPath, ['out/library.js'], packed)).toBe('');
  });

  test(
    'a git URL gives the same files, which run the example too',
    async () => {
      await install(published.url, cloned);
      const [fromGit, fromTarball] = [filesIn(cloned), filesIn(packed)];
      const names = Object.keys({ ...fromGit, ...fromTarball });
      expect(names.filter((name) => fromGit[name] !== fromTarball[name])).toEqual([]);
      writeFileSync(join(cloned, 'example.js'), EXAMPLE);
      for (const [, node] of NODES) expect(await run(node, ['example.js'], cloned)).toBe(PRINTED);
    },
    SETUP_MS,
  );
});
