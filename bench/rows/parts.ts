import { array, createCatalog, f32, kernel, openDevice, startSilo, type Device } from 'gpu-actors';
import { BatchGrain, kernelGrains } from 'gpu-actors/grains';
import { pipeline } from 'gpu-actors/pipeline';
import { millionsPerSecond, requireReplies } from '../measure.js';
import type { Row, Setting } from '../row.js';

const STEPS = 16;
const INPUTS = 64;

function settle(x: number): number {
  for (let step = 0; step < STEPS; step++) x = 2.8 * x * (1 - x);
  return x;
}

const logistic = kernel({ x: array(f32), y: array(f32) }, (i, { x, y }) => void (y[i] = settle(x[i])));

export const catalog = createCatalog();
const signature = { inputs: ['x'], outputs: ['y'] } as const;
export const byRow = catalog.register('byRow', logistic, { ...signature, elementwise: true });
const byColumn = catalog.register('byColumn', logistic, signature);

export const valueAt = (row: number): number => Math.fround(((row * 7919) % 1000) / 1000);
export const resultOf = (x: number): number => Math.fround(settle(x));
const columnOf = (length: number): Float32Array => Float32Array.from({ length }, (_, row) => valueAt(row));

async function siloOf(setting: Setting) {
  const silo = await startSilo({ actors: kernelGrains({ catalog }), device: setting.device });
  setting.defer(() => silo.stop());
  return silo;
}

async function deviceOf(setting: Setting): Promise<Device> {
  const device = await openDevice(setting.device);
  setting.defer(() => device.close());
  return device;
}

const launchesOf = ({ sizes }: Setting): { x: Float32Array }[] =>
  Array.from({ length: INPUTS }, () => ({ x: columnOf(Math.ceil(sizes.partValues / INPUTS)) }));

const batchOfColumns: Omit<Row, 'device'> = {
  measure: 'batch grain, a launch per input',
  unit: 'M/s',
  async subject(setting) {
    const grain = (await siloOf(setting)).get(BatchGrain<typeof byColumn>, 'byColumn');
    const inputs = launchesOf(setting);
    let values: ({ y: Float32Array } | undefined)[];
    return {
      run: () => millionsPerSecond(INPUTS * inputs[0].x.length, async () => ({ values } = await grain.run(inputs))),
      check: () => values.forEach((value, i) => requireReplies('The kernel', value!.y, inputs[i].x.map(resultOf))),
    };
  },
  baseline: {
    name: 'launches by hand',
    description: 'The same inputs given to `device.run` all at once, each with a new array for its output.',
    async start(setting) {
      const [device, inputs] = [await deviceOf(setting), launchesOf(setting)];
      const launch = ({ x }: { x: Float32Array }) =>
        device.run(logistic, x.length, { x, y: new Float32Array(x.length) });
      return { run: () => millionsPerSecond(INPUTS * inputs[0].x.length, () => Promise.all(inputs.map(launch))) };
    },
  },
  goal: ['at least', 0.9],
};

const rowsOf = ({ sizes }: Setting): { x: number }[] =>
  Array.from({ length: sizes.partRows }, (_, row) => ({ x: valueAt(row) }));

const batchOfRows: Omit<Row, 'device'> = {
  measure: 'batch grain, an object per row',
  unit: 'M/s',
  async subject(setting) {
    const grain = (await siloOf(setting)).get(BatchGrain<typeof byRow>, 'byRow');
    const rows = rowsOf(setting);
    let values: ({ y: number } | undefined)[];
    return {
      run: () => millionsPerSecond(rows.length, async () => ({ values } = await grain.run(rows))),
      check: () =>
        requireReplies(
          'The kernel',
          values.map((value) => value!.y),
          rows.map(({ x }) => resultOf(x)),
        ),
    };
  },
  baseline: {
    name: 'rows packed by hand',
    description:
      'Plain loops pack 16,384 rows at a time, unchecked, for `device.run`, and make an object of each result.',
    async start(setting) {
      const [device, rows] = [await deviceOf(setting), rowsOf(setting)];
      async function runAll(): Promise<unknown> {
        const values = new Array<{ y: number }>(rows.length);
        for (let first = 0; first < rows.length; first += 16_384) {
          const x = new Float32Array(Math.min(16_384, rows.length - first));
          const y = new Float32Array(x.length);
          for (let i = 0; i < x.length; i++) x[i] = rows[first + i].x;
          await device.run(logistic, x.length, { x, y });
          for (let i = 0; i < x.length; i++) values[first + i] = { y: y[i] };
        }
        return values;
      }
      return { run: () => millionsPerSecond(rows.length, runAll) };
    },
  },
  goal: ['at least', 0.9],
};

const ITEMS = 8;
const itemOf = ({ sizes }: Setting): Float32Array => columnOf(Math.ceil(sizes.partValues / ITEMS));

const threeKernels: Omit<Row, 'device'> = {
  measure: 'pipeline of three kernels',
  unit: 'M/s',
  async subject(setting) {
    const next = { from: { x: 'y' } } as const;
    const stages = pipeline<{ x: Float32Array }>(await deviceOf(setting))
      .kernel(byColumn)
      .kernel(byColumn, next)
      .kernel(byColumn, next);
    const x = itemOf(setting);
    const [items, expected] = [new Array(ITEMS).fill({ x }), x.map(resultOf).map(resultOf).map(resultOf)];
    let results: { y: Float32Array }[];
    return {
      run: () => millionsPerSecond(ITEMS * x.length, async () => (results = await stages.runAll(items))),
      check: () => results.forEach(({ y }) => requireReplies('The kernel', y, expected)),
    };
  },
  baseline: {
    name: 'three launches by hand',
    description:
      'For each item: a write, three runs and a read, awaited together, on two device arrays that it reuses.',
    async start(setting) {
      const [device, x] = [await deviceOf(setting), itemOf(setting)];
      const [a, b] = [await device.allocate(f32, x.length), await device.allocate(f32, x.length)];
      const run = (x: typeof a, y: typeof a) => device.run(logistic, x.length, { x, y });
      async function runAll(): Promise<unknown> {
        const results = [];
        for (let item = 0; item < ITEMS; item++)
          results.push(await Promise.all([a.write(x), run(a, b), run(b, a), run(a, b), b.read()]));
        return results;
      }
      return { run: () => millionsPerSecond(ITEMS * x.length, runAll) };
    },
  },
  goal: ['at least', 0.9],
};

export const PART_ROWS: Row[] = (['cuda', 'cpu'] as const).flatMap((device) =>
  [batchOfColumns, batchOfRows, threeKernels].map((row) => ({ ...row, device })),
);
