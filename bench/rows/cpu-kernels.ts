// Every side takes typed arrays on the host and gives its results there, so the kernels' figures include their copies.
import { openDevice } from 'gpu-actors';
import { multiply } from 'gpu-actors/kernels';
import { cloud, kick, SOFTENING, type System } from '../../examples/nbody/gravity.js';
import { GPU_JS_VERSION, gpuJsKernel } from '../gpu-js.js';
import { millionsPerSecond, requireReplies } from '../measure.js';
import { kickPlainly, multiplyPlainly } from '../plain/dense.js';
import type { Baseline, Row, Setting, Trial } from '../row.js';
import { scramble } from '../workload.js';

const DT = 2 ** -7;
/** For gpu.js, which computes in f64 as the plain loop does, and rounds to f32 at another point. */
const TOLERANCE = 1e-6;

async function open(setting: Setting) {
  const device = await openDevice(setting.device);
  setting.defer(() => device.close());
  return device;
}

/** Its elements are small whole numbers, so that f32 and f64 give one product. */
function matrixCase({ sizes: { cpuMatrixSide: size } }: Setting) {
  const [a, b] = [0, 1].map((which) =>
    Float32Array.from({ length: size * size }, (_, i) => (scramble(2 * i + which) % 15) - 7),
  );
  let expected: Float32Array | undefined;
  return {
    size,
    a,
    b,
    time: async (work: () => unknown) => (await millionsPerSecond(2 * size ** 3, work)) / 1e3,
    require(who: string, product: ArrayLike<number>): void {
      if (!expected) multiplyPlainly(a, b, (expected = new Float32Array(size * size)), size);
      requireReplies(who, product, expected);
    },
  };
}

const multiplyByKernel: Row['subject'] = async (setting) => {
  const device = await open(setting);
  const { size, a, b, time, require } = matrixCase(setting);
  const [first, second] = [a, b].map((data) => ({ data, rows: size, columns: size }));
  const into = new Float32Array(size * size);
  return { run: () => time(() => multiply(device, first, second, { into })), check: () => require('The kernel', into) };
};

async function multiplyInLoop(setting: Setting): Promise<Trial> {
  const { size, a, b, time } = matrixCase(setting);
  const out = new Float32Array(size * size);
  return { run: () => time(() => multiplyPlainly(a, b, out, size)) };
}

async function multiplyInGpuJs(setting: Setting): Promise<Trial> {
  const { size, a, b, time, require } = matrixCase(setting);
  const product = gpuJsKernel<Float32Array[]>(
    `function (a, columns) {
      let sum = 0;
      for (let k = 0; k < ${size}; k++) sum += a[this.thread.y * ${size} + k] * columns[this.thread.x * ${size} + k];
      return sum;
    }`,
    { output: [size, size], loopMaxIterations: size },
  );
  const columns = b.map((_, i) => b[(i % size) * size + Math.floor(i / size)]);
  let rows: Float32Array[];
  return {
    run: () => time(() => (rows = product(a, columns))),
    check: () => require('gpu.js', rows.flatMap((row) => [...row])),
  };
}

/** The bodies start at rest, so that a kick leaves each with its acceleration times `DT`. */
function bodiesCase({ sizes: { cpuBodies: count } }: Setting) {
  const system = cloud(count);
  function time(work: () => unknown): Promise<number> {
    for (const column of Object.values(system.velocities)) column.fill(0);
    return millionsPerSecond(count ** 2, work);
  }
  return { count, system, time };
}

/** A body's velocity along x after a kick, with each step rounded to f32 as it is on the CPU. */
function kickInF32({ bodies: { x, y, z, mass } }: System, i: number): number {
  const round = Math.fround;
  let ax = 0;
  for (let j = 0; j < mass.length; j++) {
    const distances = [x, y, z].map((axis) => round(axis[j] - axis[i]));
    const squared = round(distances.reduce((sum, each) => round(sum + round(each * each)), 0) + SOFTENING);
    ax = round(ax + round(distances[0] * round(mass[j] / round(squared * round(Math.sqrt(squared))))));
  }
  return ax * DT;
}

const kickByKernel: Row['subject'] = async (setting) => {
  const device = await open(setting);
  const { count, system, time } = bodiesCase(setting);
  const sample = Array.from({ length: 61 }, (_, i) => scramble(i) % count);
  const expected = sample.map((i) => kickInF32(system, i));
  return {
    run: () => time(() => device.run(kick, count, { ...system, dt: DT })),
    check: () =>
      requireReplies(
        'The kernel',
        sample.map((i) => system.velocities.x[i]),
        expected,
      ),
  };
};

async function kickInLoop(setting: Setting): Promise<Trial> {
  const { system, time } = bodiesCase(setting);
  return { run: () => time(() => kickPlainly(system, DT)) };
}

async function kickInGpuJs(setting: Setting): Promise<Trial> {
  const { count, system, time } = bodiesCase(setting);
  const changes = gpuJsKernel<Float32Array[]>(
    `function (x, y, z, mass) {
      const ownX = x[this.thread.x], ownY = y[this.thread.x], ownZ = z[this.thread.x];
      let ax = 0, ay = 0, az = 0;
      for (let j = 0; j < ${count}; j++) {
        const dx = x[j] - ownX, dy = y[j] - ownY, dz = z[j] - ownZ;
        const squared = dx * dx + dy * dy + dz * dz + ${SOFTENING};
        const pull = mass[j] / (squared * Math.sqrt(squared));
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
      }
      return [ax * ${DT}, ay * ${DT}, az * ${DT}];
    }`,
    { output: [count], loopMaxIterations: count },
  );
  await time(() => kickPlainly(system, DT));
  const expected = system.velocities.x.slice();
  const { x, y, z, mass } = system.bodies;
  let velocities: Float32Array[];
  return {
    run: () => time(() => (velocities = changes(x, y, z, mass))),
    check: () =>
      requireReplies(
        'gpu.js',
        velocities.map(([alongX]) => alongX),
        expected,
        TOLERANCE,
      ),
  };
}

function rowsOf(row: Pick<Row, 'measure' | 'unit' | 'subject'>, loop: Baseline, inGpuJs: Baseline['start']): Row[] {
  const gpuJs = {
    name: 'gpu.js',
    description: `Version ${GPU_JS_VERSION} in its cpu mode, the only one that needs no OpenGL, on flat typed arrays. It gets the second matrix already transposed.`,
    start: inGpuJs,
  };
  return [
    { ...row, device: 'cpu', baseline: loop, goal: ['at least', 4] },
    { ...row, device: 'cpu', baseline: gpuJs, goal: ['at least', 1] },
  ];
}

export const CPU_KERNEL_ROWS: Row[] = [
  ...rowsOf(
    { measure: 'f32 matrix multiply', unit: 'GFLOP/s', subject: multiplyByKernel },
    {
      name: 'blocked loop',
      description:
        'One JavaScript thread transposes the second matrix, and then sums 2 × 2 elements at a time in registers.',
      start: multiplyInLoop,
    },
    multiplyInGpuJs,
  ),
  ...rowsOf(
    { measure: 'f32 n-body', unit: 'M pairs/s', subject: kickByKernel },
    {
      name: 'all-pairs loop',
      description: 'The same sums on one JavaScript thread, over a Float32Array for each field.',
      start: kickInLoop,
    },
    kickInGpuJs,
  ),
];
