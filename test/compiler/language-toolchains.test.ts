import { buildSync } from 'esbuild';
import { join } from 'node:path';
import { runInThisContext } from 'node:vm';
import { minify } from 'terser';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { deviceFor, expectAgreement } from './language/harness.js';
import * as written from './language/programs.js';

const bundle = (options = {}) =>
  buildSync({
    entryPoints: [join(import.meta.dirname, 'language/programs.ts')],
    bundle: true,
    write: false,
    logLevel: 'error',
    globalName: 'programs',
    ...options,
  }).outputFiles[0].text;

const TOOLCHAINS = {
  'esbuild, minified': () => bundle({ minify: true }),
  'esbuild, keeping names, for ES2018': () => bundle({ minify: true, keepNames: true, target: 'es2018' }),
  terser: async () => (await minify(bundle(), { ecma: 2020, compress: { passes: 3 } })).code,
  'tsc, for ES2016': () => ts.transpile(bundle(), { target: ts.ScriptTarget.ES2016 }),
};

const device = deviceFor('cpu');

test.each(Object.keys(TOOLCHAINS))('programs agree with Node after %s', async (toolchain) => {
  const built = runInThisContext(`(() => { ${await TOOLCHAINS[toolchain]()}; return programs; })()`);
  expect(Object.keys(built).sort()).toEqual(Object.keys(written).sort());
  for (const programs of Object.values(built)) await expectAgreement(await device(), programs);
});
