// Gaussian elimination with partial pivoting. For each column, one group pivots and then many update what remains.

import { invalidArgument } from '../base/errors.js';
import type { Device, DeviceArray } from '../device/device-types.js';
import { groupKernel } from '../device/kernel.js';
import type { GroupKernelBody } from '../device/kernel-types.js';
import { array, f32, f64, struct, u32 } from '../schema/types.js';
import { at, checkMatrix, cornerOf, tileCount, type Matrix } from './matrix.js';
import type { Floats, Numbers, Operand, OutputOptions, Result } from './operand-types.js';
import { checkOptions, FLOATS, MAX_ELEMENTS, perVariant, Workspace, type Checked, type Element } from './operands.js';

export interface Factorization<A> {
  /** U on and above the diagonal, and L, whose diagonal is ones, below it. */
  readonly factors: Matrix<A>;
  /** Row `i` of L × U is row `permutation[i]` of the matrix. */
  readonly permutation: Uint32Array<ArrayBuffer>;
  /** Whether U has a zero on its diagonal. */
  readonly singular: boolean;
  readonly determinant: number;
}

const LANES = 128;
const TILE = { rows: 16, columns: LANES };
const PIVOT = struct({ row: u32, value: f64 });

/** A NaN counts as infinite, so that it is never passed over for a zero. */
const weightOf = (value: number): number => (value !== value ? Infinity : Math.abs(value));

const pivotKernel = perVariant((type: Element) => {
  const params = { size: u32, k: u32, data: array(type), pivots: array(PIVOT) };
  const body: GroupKernelBody<typeof params> = (group, { size, k, data, pivots }) => {
    const best = group.shared(PIVOT, LANES);
    const offer = (lane: number, row: number, value: number): void => {
      const [weight, toBeat] = [weightOf(value), weightOf(best[lane].value)];
      if (weight > toBeat || (weight === toBeat && row < best[lane].row)) best[lane] = { row, value };
    };
    const eachFrom = (first: number, visit: (position: number, lane: number) => void): void =>
      group.each((lane) => {
        for (let position = first + lane; position < size; position += LANES) visit(position, lane);
      });

    group.each((lane) => (best[lane] = { row: k, value: data[at(k, k, size)] }));
    eachFrom(k + 1, (row, lane) => offer(lane, row, data[at(row, k, size)]));
    for (let half = LANES / 2; half > 0; half >>= 1) {
      group.each((lane) => {
        if (lane < half) offer(lane, best[lane + half].row, best[lane + half].value);
      });
    }
    eachFrom(0, (column) => {
      const [upper, lower] = [at(k, column, size), at(best[0].row, column, size)];
      [data[upper], data[lower]] = [data[lower], data[upper]];
      if (column === 0) pivots[k] = { ...best[0] };
    });
    eachFrom(k + 1, (row) => {
      if (best[0].value !== 0) data[at(row, k, size)] /= best[0].value;
    });
  };
  return groupKernel(params, body, { name: 'lu', groupSize: LANES });
});

const updateKernel = perVariant((type: Element) => {
  const rounds = type === f32;
  const params = { size: u32, k: u32, data: array(type) };
  const body: GroupKernelBody<typeof params> = (group, { size, k, data }) => {
    const { top, left } = cornerOf(group, TILE, (size - k - 1) & MAX_ELEMENTS);
    group.each((lane) => {
      const column = k + 1 + left + lane;
      if (column >= size) return;
      const above = data[at(k, column, size)];
      for (let i = 0; i < TILE.rows; i++) {
        const row = k + 1 + top + i;
        if (row >= size) break;
        const product = data[at(row, k, size)] * above;
        data[at(row, column, size)] -= rounds ? Math.fround(product) : product;
      }
    });
  };
  return groupKernel(params, body, { name: 'lu', groupSize: LANES });
});

async function checkSquare(matrix: Matrix, what: string): Promise<Checked & Matrix> {
  const input = await checkMatrix(matrix, what, FLOATS);
  if (input.rows === input.columns) return input;
  throw invalidArgument(`${what} is ${input.rows} × ${input.columns}. Pass a square one.`);
}

async function factorize(work: Workspace, input: Checked & Matrix, data: DeviceArray<Numbers>) {
  const { type, rows: size } = input;
  const pivots = await work.allocate(PIVOT, size);
  await work.copy(input, data);
  for (let k = 0; k < size; k++) {
    const rest = size - k - 1;
    await Promise.all([
      work.device.run(pivotKernel(type), 1, { size, k, data, pivots }),
      work.device.run(updateKernel(type), tileCount(TILE, rest, rest), { size, k, data }),
    ]);
  }
  const { row: rows, value: diagonal } = await pivots.read();
  const permutation = Uint32Array.from(rows.keys());
  rows.forEach((row, k) => ([permutation[k], permutation[row]] = [permutation[row], permutation[k]]));
  const signed = diagonal.map((value, k) => (rows[k] === k ? value : -value));
  return { permutation, singular: diagonal.includes(0), determinant: productOf(signed) };
}

const STEP = 2 ** 500;

/** A product that overflows or underflows only if the result does, since powers of two are kept aside. Never -0. */
function productOf(values: Float64Array): number {
  let steps = 0;
  const moderate = (value: number): number => {
    for (; Number.isFinite(value) && Math.abs(value) > STEP; steps++) value /= STEP;
    for (; value !== 0 && Math.abs(value) < 1 / STEP; steps--) value *= STEP;
    return value;
  };
  let product = values.reduce((total, value) => moderate(total * moderate(value)), 1);
  for (; steps !== 0; steps -= Math.sign(steps)) product *= steps > 0 ? STEP : 1 / STEP;
  return product + 0;
}

/** Factors a square matrix, with its rows reordered, into a lower and an upper triangle. */
export async function lu<A extends Operand<Floats>>(
  device: Device,
  matrix: Matrix<A>,
  options: OutputOptions<A> = {},
): Promise<Factorization<Result<A>>> {
  using work = new Workspace(device);
  const { into } = checkOptions(options, 'lu()');
  const input = await checkSquare(matrix, 'lu(): matrix');
  let found!: Omit<Factorization<A>, 'factors'>;
  const data = await work.produce<Result<A>>(input, into, async (out) => {
    found = await factorize(work, input, out);
  });
  return { factors: { data, rows: input.rows, columns: input.columns }, ...found };
}

/** The determinant of a square matrix, from its LU factors, which stay on the device. */
export async function determinant(device: Device, matrix: Matrix<Operand<Floats>>): Promise<number> {
  using work = new Workspace(device);
  const input = await checkSquare(matrix, 'determinant(): matrix');
  return (await factorize(work, input, await work.allocate(input.type, input.length))).determinant;
}
