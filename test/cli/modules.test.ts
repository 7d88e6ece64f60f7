import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import loadWabt from 'wabt';
import { assemble } from '../support/ptxas.js';
import { projectWith } from './project.js';

const HEAD = "import { actor, array, createCatalog, f32, Grain, kernel, nativeKernel, u32 } from 'gpu-actors';";
const CONTRACT = '{ key: u32, state: { n: u32 }, messages: { add: { returns: u32 } } }';
const SCALE = 'kernel({ xs: array(f32) }, (i, { xs }) => void (xs[i] *= 2))';

const { folder, cli, json, begin } = projectWith({
  'shop.js': `${HEAD}
    console.log('loading');
    setInterval(() => {}, 1000);
    export const Counter = actor('Counter', ${CONTRACT});
    export const counters = Counter.implement({
      add({ key, state, send }) {
        if (key > 0) send(Counter, 0).add();
        return ++state.n;
      },
    });
    export class Base extends Grain {}
    export class Cart extends Base { static id = 'Cart'; }
    export const scale = ${SCALE};
    export const catalog = createCatalog();
    catalog.register('../up', kernel({ xs: array(u32) }, (i, { xs }) => void xs[i]++), { inputs: ['xs'], outputs: ['xs'] });
    export default { actors: [counters, Cart] };`,
  'faults.js': `${HEAD}
    const [A, B, C] = ['A', 'B', 'C'].map((name) => actor(name, ${CONTRACT}));
    export const actors = [
      A.implement({ add: () => Date.now() }),
      B.implement({ add: ({ send }) => (send(A, 1).add(), 1) }),
      C.implement({ add: () => 1 }, { upgrade: () => void new Map() }),
      class Nameless extends Grain {},
      class One extends Grain { static id = 'Twin'; },
      class Two extends Grain { static id = 'Twin'; },
    ];
    export const late = kernel({ xs: array(f32) }, (i, { xs }) => void (xs[i] = Date.now()));
    export const native = nativeKernel({ xs: array(f32) }, { entry: 'k', ptx: { file: 'missing.ptx' } });`,
  'timed.js': `${HEAD}
    const contract = { key: u32, state: {}, timers: ['ring'], ttlMs: 10, messages: { wind: {} } };
    export const [Alarm, Broken] = ['Alarm', 'Broken'].map((name) => actor(name, contract));
    export const alarms = Alarm.implement({ wind: ({ timers }) => timers.ring.set(5), ring: ({ remove }) => remove() });`,
  'mistimed.js': `import { Broken } from './timed.js';
    export { alarms } from './timed.js';
    export const broken = Broken.implement({ wind() {}, ring: () => void Date.now() });`,
  'typed.ts': `${HEAD}\nconst factor: number = 3;\nexport const triple = ${SCALE.replace('2))', 'factor))')};`,
  'empty.js': 'export const answer = 42;',
  'throws.js': "throw new Error('no \\u001b[31m database');",
  'hangs.js': 'await new Promise(() => {});',
  'grains.js': `${HEAD}\nexport class Cart extends Grain { static id = 'Cart'; }`,
  'bundled.js': 'export const counters = Object.freeze({ type: {}, handlers: {} });',
});

describe('check', () => {
  test('finds each export once, and ends though the module left a timer', () => {
    expect(cli(['check', 'shop.js'])).toEqual({
      status: 0,
      stdout:
        'ok     actor Counter\nok     grain Cart\nok     kernel scale\nok     kernel ../up\n\n4 passed, 0 failed.\n',
      stderr: 'loading\n',
    });
  });

  test('reports every part that fails, with its place', () => {
    const { status, ok, results } = json(['check', 'faults.js']);
    const at = (line) => [{ severity: 'error', file: join(folder, 'faults.js'), line }];
    const saying = (text) => [{ message: expect.stringContaining(text) }];
    expect([status, ok]).toEqual([1, false]);
    expect(results.map(({ name, ok, diagnostics }) => [name, ok, diagnostics])).toMatchObject([
      ['A', false, at(4)],
      ['B', true, []],
      ['C', false, at(6)],
      ['Nameless', false, saying('has no id')],
      ['Twin', true, []],
      ['Twin', false, saying('Another grain class has the id Twin')],
      ['late', false, at(11)],
      ['native', false, saying('cannot be read')],
    ]);
    expect(cli(['check', 'faults.js']).stdout).toMatch(
      /^failed actor A\n {2}\S+faults\.js:4:\d+: error: .*2 passed, 6/s,
    );
  });

  test("reports a timer's handler", () => {
    expect(json(['check', 'mistimed.js']).results).toMatchObject([
      { name: 'Alarm', ok: true },
      { name: 'Broken', ok: false, diagnostics: [{ line: 3 }] },
    ]);
  });

  test.each([
    ['missing.js', /missing.js is not a file/],
    ['empty.js', /exports no actor, grain or kernel/],
    ['throws.js', /^error: throws.js cannot be loaded \(Error: no \\u001b\[31m database\)/],
    ['bundled.js', /counters in bundled.js was made by another copy.*"type": "module"/],
    ['hangs.js', /awaits a promise that never settles/],
  ])('refuses %s', (module, pattern) => {
    expect(cli(['check', module])).toEqual({ status: 1, stdout: '', stderr: expect.stringMatching(pattern) });
  });

  test("takes TypeScript through the user's loader, and says so when there is none", () => {
    const tsx = pathToFileURL(createRequire(import.meta.url).resolve('tsx'));
    expect(json(['check', 'typed.ts'], { NODE_OPTIONS: `--import ${tsx}` }).results).toEqual([
      { kind: 'kernel', name: 'triple', ok: true, diagnostics: [] },
    ]);
    const NODE_OPTIONS = process.features.typescript ? '--no-experimental-strip-types' : '';
    expect(json(['check', 'typed.ts'], { NODE_OPTIONS }).error.message).toContain("NODE_OPTIONS='--import tsx'");
  });
});

describe('compile', () => {
  test('gives PTX that ptxas takes', () => {
    const { programs } = json(['compile', 'shop.js', '--target', 'ptx']);
    const rows = (name) => [`${name}.small`, `${name}.tickets`, name, `${name}.longRuns`];
    const names = ['silo.calls', ...rows('Counter.add'), ...rows('silo.sends'), 'scale', '../up'];
    expect(programs.map(({ name }) => name)).toEqual(names);
    for (const { code } of programs) {
      expect(code).toContain('.entry main');
      assemble(code);
    }
  });

  test('prints WebAssembly as the text of what it writes, and keeps the files in their folder', async () => {
    const { programs } = json(['compile', 'shop.js', '--target', 'wasm']);
    const files = cli(['compile', 'shop.js', '--target', 'wasm', '--out', 'code']).stdout.trim().split('\n');
    expect(readdirSync(join(folder, 'code')).sort()).toEqual(
      ['..%2Fup', 'Counter.add', 'scale', 'silo.calls', 'silo.sends'].map((name) => `${name}.wasm`),
    );
    const [wabt, features] = [await loadWabt(), { threads: true }];
    const textOf = (bytes) => wabt.readWasm(new Uint8Array(bytes), features).toText({});
    for (const [i, { name, code }] of programs.entries()) {
      const assembled = wabt.parseWat(name, code, features).toBinary({}).buffer;
      const instructionsOf = (text) => text.replace(/^ *\(type .*\n|\(type \d+\)/gm, '');
      expect(instructionsOf(textOf(assembled))).toBe(instructionsOf(textOf(readFileSync(join(folder, files[i])))));
    }
  });

  test('gives the program of timers', () => {
    const { programs } = json(['compile', 'timed.js', '--target', 'opencl', '--only', 'silo.timers']);
    expect(programs).toEqual([{ name: 'silo.timers', code: expect.stringContaining('__kernel') }]);
  });

  test('prints one program of OpenCL C', () => {
    const { status, stdout } = cli(['compile', 'shop.js', '--target', 'opencl', '--only', 'scale']);
    expect([status, stdout.match(/^\/\/ .*|__kernel/gm)]).toEqual([0, ['// scale', '__kernel']]);
  });

  test('ends quietly when its reader leaves', async () => {
    const running = begin(['compile', 'shop.js', '--target', 'wasm', '--only', 'scale']);
    running.child.stdout.destroy();
    expect([await running.closed, running.stderr]).toEqual([[0, null], 'loading\n']);
  });

  test.each([
    [['shop.js', '--only', 'nothing'], 'INVALID_ARGUMENT', 'Use one of: silo.calls, Counter.add'],
    [['shop.js', '--only', 'scale', '--out', 'shop.js'], 'INVALID_ARGUMENT', 'Cannot write to shop.js'],
    [['grains.js'], 'INVALID_ARGUMENT', 'only grains and native code'],
    [['faults.js'], 'COMPILE_ERROR', 'faults.js:4'],
  ])('refuses %j', (args, code, text) => {
    expect(json(['compile', ...args, '--target', 'wasm'])).toEqual({
      status: 1,
      error: { code, message: expect.stringContaining(text) },
    });
  });
});
