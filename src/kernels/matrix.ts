import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import type { Device } from '../device/device-types.js';
import { groupKernel } from '../device/kernel.js';
import type { GroupKernelBody } from '../device/kernel-types.js';
import { requireCount } from '../schema/columns.js';
import { array, u32 } from '../schema/types.js';
import type { Operand, OutputOptions, Result } from './operand-types.js';
import {
  check,
  checkOptions,
  MAX_ELEMENTS,
  NUMBERS,
  perVariant,
  Workspace,
  type Checked,
  type Element,
} from './operands.js';

/** A matrix whose elements are stored row after row. */
export interface Matrix<A = Operand> {
  readonly data: A;
  readonly rows: number;
  readonly columns: number;
}

export async function checkMatrix(
  matrix: Matrix<unknown>,
  what: string,
  types: readonly Element[],
): Promise<Checked & Matrix> {
  if (typeof matrix !== 'object' || matrix === null || !('data' in matrix)) {
    throw invalidArgument(`${what} is ${describe(matrix)}. Pass { data, rows, columns }.`);
  }
  const rows = requireCount(matrix.rows, `${what}.rows`, MAX_ELEMENTS);
  const columns = requireCount(matrix.columns, `${what}.columns`, MAX_ELEMENTS);
  return { ...(await check(matrix.data, `${what}.data`, types, rows * columns)), rows, columns };
}

/** Throws if `into` is also an input, for kernels whose lanes read elements that others write. */
export function requireApart(into: unknown, inputs: readonly Checked[], what: string): void {
  if (ArrayBuffer.isView(into) || !inputs.some(({ data }) => data === into)) return;
  throw invalidArgument(`${what} cannot write into a device array that it reads. Pass another as into.`);
}

/** The position of an element, in 32-bit arithmetic. */
export const at = (row: number, column: number, columns: number): number => (Math.imul(row, columns) + column) >>> 0;

type Tile = Omit<Matrix, 'data'>;

export const tileCount = (tile: Tile, rows: number, columns: number): number =>
  Math.ceil(rows / tile.rows) * Math.ceil(columns / tile.columns);

/** Where a group's tile starts. A launch has a group for each tile, row after row. */
export function cornerOf(group: { index: number }, tile: Tile, columns: number): { top: number; left: number } {
  const across = Math.max(1, (((columns + tile.columns - 1) >>> 0) / tile.columns) >>> 0);
  // The masks change nothing, but show that a place inside the tile fits 32 bits.
  const top = Math.imul((group.index / across) >>> 0, tile.rows) & MAX_ELEMENTS;
  return { top, left: Math.imul(group.index % across, tile.columns) & MAX_ELEMENTS };
}

const SIDE = 32;
const SQUARE = { rows: SIDE, columns: SIDE };
const LANES = 256;

const transposeKernel = perVariant((type: Element) => {
  const params = { rows: u32, columns: u32, data: array(type), out: array(type) };
  const body: GroupKernelBody<typeof params> = (group, { rows, columns, data, out }) => {
    const { top, left } = cornerOf(group, SQUARE, columns);
    // Staging in a tile makes both reads and writes contiguous. Its odd width spreads a column over a GPU's banks.
    const tile = group.shared(type, SIDE * (SIDE + 1));
    const eachElement = (visit: (y: number, x: number) => void): void =>
      group.each((lane) => {
        for (let y = lane >> 5; y < SIDE; y += LANES / SIDE) visit(y, lane & 31);
      });
    eachElement((y, x) => {
      if (top + y < rows && left + x < columns) tile[y * (SIDE + 1) + x] = data[at(top + y, left + x, columns)];
    });
    eachElement((y, x) => {
      if (left + y < columns && top + x < rows) out[at(left + y, top + x, rows)] = tile[x * (SIDE + 1) + y];
    });
  };
  return groupKernel(params, body, { name: 'transpose', groupSize: LANES });
});

/** The matrix with its rows as columns. */
export async function transpose<A extends Operand>(
  device: Device,
  matrix: Matrix<A>,
  options: OutputOptions<A> = {},
): Promise<Matrix<Result<A>>> {
  using work = new Workspace(device);
  const { into } = checkOptions(options, 'transpose()');
  const input = await checkMatrix(matrix, 'transpose(): matrix', NUMBERS);
  requireApart(into, [input], 'transpose()');
  const { type, rows, columns } = input;
  const data = await work.produce<Result<A>>(input, into, (out) =>
    device.run(transposeKernel(type), tileCount(SQUARE, rows, columns), { rows, columns, data: input.data, out }),
  );
  return { data, rows: columns, columns: rows };
}
