import { buildSync } from 'esbuild';
import { execFile } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import ts from 'typescript';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';

const require = createRequire(import.meta.url);
const folder = realpathSync(mkdtempSync(join(tmpdir(), 'source é ')));
const write = (name, text) => writeFileSync(join(folder, name), text);
const run = async (...args) => (await promisify(execFile)(process.execPath, args, { cwd: folder })).stdout;

/** Reports what `fn` multiplies by, and a compile error at its `new`. */
const READER = `
  import { findNodeAt } from 'acorn-walk';
  import { Captures } from './closure.js';
  import { compileError } from './errors.js';
  import { parseFunction } from './parse.js';
  export function report(fn) {
    const source = parseFunction(fn);
    const { node } = findNodeAt(source.node, undefined, undefined, 'NewExpression');
    const factor = new Captures().lookup(fn, node.arguments[0].right.name).value;
    process.stdout.write(JSON.stringify({ factor, error: compileError({ source, node }, 'No.', 'Do not.').message }));
  }`;

const TYPED_LINE = 'const size: number = x; return new Array(size * factor);';
const TYPED = `import { report } from './reader.cjs';

type Unused = {
  gone: true;
};
const times = (factor: number) => ({
  grow(x: number) {
    ${TYPED_LINE}
  },
});
report([2, 3].map(times)[1].grow);
`;
const PLAIN_LINE = 'const times = (factor) => ({ grow: (x) => new Array(x * factor) });';
const PLAIN = `${PLAIN_LINE}\nrequire('./reader.cjs').report(times(3).grow);\n`;

function expectReport(output, file, line, lineText, indent) {
  const { factor, error } = JSON.parse(/\{"factor".*\}/.exec(output)[0]);
  const column = lineText.indexOf('new');
  expect(factor).toBe(3);
  expect(error).toContain(`in grow (${join(folder, file)}:${line}:${indent + column + 1})`);
  expect(error).toContain(`  ${line} | ${lineText}\n    | ${' '.repeat(column)}^\n`);
}
const expectTyped = (output, file = 'typed.ts') => expectReport(output, file, 8, TYPED_LINE, 4);
const expectPlain = (output, file = 'plain.cjs') => expectReport(output, file, 1, PLAIN_LINE, 0);

beforeAll(() => {
  const stdin = { contents: READER, resolveDir: join(import.meta.dirname, '../../../src/compiler/source') };
  buildSync({ stdin, bundle: true, platform: 'node', outfile: join(folder, 'reader.cjs') });
  write('package.json', '{}');
  write('typed.ts', TYPED);
  write('plain.cjs', PLAIN);
});
afterAll(() => rmSync(folder, { recursive: true }));

describe('captured values and the place of an error are right under', () => {
  test('node', async () => expectPlain(await run('plain.cjs')));

  test('a worker thread', async () => {
    expectPlain(await run('-e', 'new worker_threads.Worker("./plain.cjs")'));
  });

  test("V8's coverage, which goes on counting", async () => {
    const script = `
      const session = new inspector.Session();
      session.connect();
      session.post('Profiler.enable');
      session.post('Profiler.startPreciseCoverage', { callCount: true });
      require('./plain.cjs');
      session.post('Profiler.takePreciseCoverage', (_, { result }) => {
        const { functions } = result.find(({ url }) => url.endsWith('plain.cjs'));
        console.log('calls:', functions.find(({ functionName }) => functionName === 'times').ranges[0].count);
      });`;
    const output = await run('-e', script);
    expectPlain(output);
    expect(output).toContain('calls: 1');
  });

  test.each([
    ['ES modules and a map beside the file', 'out.mjs', { module: 'esnext', sourceMap: true }],
    ['CommonJS and an inline map', 'out.cjs', { module: 'commonjs', inlineSourceMap: true, inlineSources: true }],
  ])('tsc with %s', async (_, name, options) => {
    const compilerOptions = { target: 'es2022', ...options };
    const { outputText, sourceMapText } = ts.transpileModule(TYPED, { fileName: 'typed.ts', compilerOptions });
    write(name, outputText);
    if (sourceMapText) write('typed.js.map', sourceMapText);
    expectTyped(await run(name));
  });

  test('tsx', async () => expectTyped(await run(require.resolve('tsx/cli'), 'typed.ts')));

  test('a minified bundle', async () => {
    const [entry, outfile] = [join(folder, 'typed.ts'), join(folder, 'dist/bundle.cjs')];
    buildSync({ entryPoints: [entry], outfile, bundle: true, minify: true, sourcemap: true, platform: 'node' });
    expectTyped(await run(outfile));
  });

  test.each([
    ['jest with coverage', { collectCoverage: true, transformIgnorePatterns: ['reader'] }],
    ['jest with no transform', { transform: {} }],
  ])('%s', async (_, options) => {
    write('plain.js', PLAIN);
    write('plain.test.js', "test('reports', () => { require('./plain.js'); });");
    const config = { cacheDirectory: join(folder, 'cache'), coveragePathIgnorePatterns: ['reader'], ...options };
    expectPlain(await run(require.resolve('jest/bin/jest'), '--config', JSON.stringify(config)), 'plain.js');
  });
});

test('under the permission model, the error names the remedy', async () => {
  const flag = process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission';
  await expect(run(flag, '--allow-fs-read=*', 'plain.cjs')).rejects.toThrow(
    /--allow-inspector.*code: 'INSPECTOR_UNAVAILABLE'/s,
  );
});
