// The installed package under each way of loading TypeScript, in a CommonJS project and in one of ES modules.
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import ts from 'typescript';
import { describe, expect, test } from 'vitest';
import { IS_FULL, usualCases } from '../support/sizes.js';
import { run } from './install.js';
import { ALL_USES, EXAMPLE, NEEDS_DRIVERS, POCL, PRINTED, tool, TSCONFIG } from './project.js';

const [IMPORTS, ...BODY] = EXAMPLE.split('\n');
const IN_FUNCTION = `${IMPORTS}\nasync function main() {${BODY.join('\n')}}\nvoid main();`;

/** Each runs in the sandbox of a test runner, whose built-in classes are not those of Node's modules and add-ons. */
const testsOf = (uses) => `import { USES } from './uses.js';
  test.each(${JSON.stringify(uses)})('%s', (name) => USES[name](), 100_000);`;

export function testLoaders(packed) {
  const node = (folder, ...args) => run(process.execPath, args, folder, POCL);
  const printsExample = async (...args) => expect(await node(...args, 'hello.ts')).toBe(PRINTED);

  const LOADERS = {
    tsx: (folder) => printsExample(folder, tool('tsx/dist/cli.mjs')),

    /** It checks the types too. */
    'ts-node': (folder, type) =>
      type === 'commonjs'
        ? printsExample(folder, tool('ts-node/dist/bin.js'))
        : printsExample(folder, '--loader', pathToFileURL(tool('ts-node/esm.mjs')).href),

    async jest(folder, type) {
      const uses = IS_FULL ? ALL_USES : ['storage', 'a driver'];
      const compilerOptions = { target: 'es2023', module: type === 'commonjs' ? type : 'esnext' };
      const sources = { 'uses.js': ts.sys.readFile(join(folder, 'uses.ts')), 'uses.test.js': testsOf(uses) };
      for (const [name, source] of Object.entries(sources))
        writeFileSync(join(folder, name), ts.transpileModule(source, { compilerOptions }).outputText);
      const config = JSON.stringify({ cacheDirectory: join(folder, 'cache'), transform: {} });
      const flags = type === 'commonjs' ? [] : ['--experimental-vm-modules'];
      const report = await node(folder, ...flags, tool('jest/bin/jest.js'), '--json', '--config', config);
      expect(JSON.parse(report).numPassedTests).toBe(uses.length);
    },

    async vitest(folder) {
      const uses = IS_FULL ? ALL_USES : ['worker threads'];
      writeFileSync(join(folder, 'uses.test.ts'), testsOf(uses));
      const report = await node(folder, tool('vitest/vitest.mjs'), 'run', '--globals', '--root', '.');
      expect(report).toContain(`Tests  ${uses.length} passed`);
    },
  };

  const cases = ['commonjs', 'module'].flatMap((type) => Object.keys(LOADERS).map((loader) => [loader, type]));
  describe('under a loader', NEEDS_DRIVERS, () => {
    test.each(usualCases(cases, ([, type]) => type === 'commonjs'))('%s, with type %s', async (loader, type) => {
      const folder = join(packed, `${loader}-${type}`);
      mkdirSync(folder);
      writeFileSync(join(folder, 'package.json'), JSON.stringify({ type }));
      writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions: TSCONFIG }));
      writeFileSync(join(folder, 'hello.ts'), IN_FUNCTION);
      copyFileSync(join(packed, 'uses.ts'), join(folder, 'uses.ts'));
      await LOADERS[loader](folder, type);
    });
  });

  test.each(usualCases(['imported', 'required'], (host) => host === 'imported'))(
    'the copy that is %s accepts what the other declares',
    async (host) => expect(await node(packed, 'copies.mjs', host)).toBe('ok\n'),
  );
}
