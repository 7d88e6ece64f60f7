import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { buildSync } from 'esbuild';
import { minify } from 'terser';
import ts from 'typescript';
import { beforeAll, expect, test } from 'vitest';
import { temporaryProject } from './project.js';

const require = createRequire(import.meta.url);
const { folder, write, run } = temporaryProject();

const SOURCES = {
  helpers: `
    export const LIMITS = { low: -50, high: 2.0 * 50 };
    export const WEIGHTS = [1, 2, 4];
    export enum Level { Calm, Alarmed = 10 }
    export function clamp(value: number, low = LIMITS.low, high = LIMITS.high): number {
      return value < low ? low : value > high ? high : value;
    }
    export default (rate: number) => (mean: number, value: number) => mean + rate * (value - mean);`,

  sensors: `
    import { actor, array, f64, startSilo, u32 } from 'gpu-actors';
    import smoothing, { clamp as limit, Level, WEIGHTS } from './helpers.js';
    import * as helpers from './helpers.js';

    const smooth = smoothing(0.5);
    const Sensor = actor('Sensor', {
      key: u32,
      state: { mean: f64, count: u32, recent: array(f64, 3) },
      messages: { observe: { args: { value: f64 }, returns: f64 } },
    });
    const sensors = Sensor.implement({
      observe({ state }, { value }) {
        state.recent[state.count++ % WEIGHTS.length] = limit(value);
        if (Number.isNaN(value)) throw new Error('not a number');
        state.mean = smooth(state.mean, limit(value));
        const weighted = (i: number): number => WEIGHTS[i] * state.recent[i];
        let score = value > helpers.LIMITS.high ? Level.Alarmed : Level.Calm;
        for (let i = 0; i < WEIGHTS.length; i++) score += weighted(i);
        return score + state.mean;
      },
    }, { init({ state, key }) { state.mean = key; } });

    export async function report(): Promise<void> {
      const silo = await startSilo({ actors: [sensors], device: 'cpu' });
      const readings = [8, NaN, 500, -70];
      const singles = await Promise.all(
        readings.map((value) => silo.get(Sensor, 4).observe({ value }).catch((error) => error.reason)),
      );
      const { values, errors } = await silo.many(Sensor, new Uint32Array(4)).observe({ value: Float64Array.from(readings) });
      await silo.stop();
      process.stdout.write(JSON.stringify({ singles, bulk: [...values], failed: errors.map(({ index }) => index) }) + '\\n');
    }`,

  main: "import { report } from './sensors.js';\nvoid report();",
};

const EXPECTED = { singles: [14, 'not a number', 271, 9.5], bulk: [12, 0, 270, 9], failed: [1] };

beforeAll(() => {
  for (const [name, source] of Object.entries(SOURCES)) write(`${name}.ts`, source);
});

function compileInto(directory, module) {
  write(`${directory}/package.json`, JSON.stringify({ type: module === 'commonjs' ? 'commonjs' : 'module' }));
  for (const [name, source] of Object.entries(SOURCES)) {
    write(
      `${directory}/${name}.js`,
      ts.transpileModule(source, { compilerOptions: { target: 'es2022', module } }).outputText,
    );
  }
  return `${directory}/main.js`;
}

const bundle = (options = {}) =>
  buildSync({
    entryPoints: [join(folder, 'main.ts')],
    bundle: true,
    packages: 'external',
    format: 'esm',
    write: false,
    ...options,
  }).outputFiles[0].text;

function runText(name, text) {
  write(name, text);
  return run(name);
}

const TOOLCHAINS = {
  'tsc, as ES modules': () => run(compileInto('esm', 'esnext')),
  'tsc, as CommonJS': () => run(compileInto('cjs', 'commonjs')),
  tsx: () => run(require.resolve('tsx/cli'), 'main.ts'),
  vitest() {
    write('sensors.spec.ts', "import { report } from './sensors.js';\ntest('reports', () => report(), 60000);");
    return run(join(dirname(require.resolve('vitest/package.json')), 'vitest.mjs'), 'run', '--globals', 'sensors.spec');
  },
  'jest, with coverage'() {
    compileInto('jest', 'commonjs');
    write('jest/sensors.test.js', "test('reports', () => require('./sensors.js').report(), 60000);");
    const config = { roots: ['jest'], cacheDirectory: join(folder, 'cache'), collectCoverage: true };
    return run(require.resolve('jest/bin/jest'), '--config', JSON.stringify(config));
  },
  "esbuild's minifier": () => runText('esbuild.mjs', bundle({ minify: true })),
  terser: async () => runText('terser.mjs', (await minify(bundle(), { module: true, compress: { passes: 2 } })).code),
};

test.each(Object.keys(TOOLCHAINS))('one handler module gives the same replies under %s', async (toolchain) => {
  const [report] = /\{"singles".*\}/.exec(await TOOLCHAINS[toolchain]());
  expect(JSON.parse(report)).toEqual(EXPECTED);
});
