// Matrix multiplication, with a kernel for GPUs and one for CPUs. Both add each element's products in order, from zero,
// so they give the same bits. Tiles are padded with zeros.

import { invalidArgument } from '../base/errors.js';
import { FLAG } from '../base/options.js';
import type { Device } from '../device/device-types.js';
import { groupKernel } from '../device/kernel.js';
import type { GroupKernelBody } from '../device/kernel-types.js';
import { array, f32, struct, u32, type Values } from '../schema/types.js';
import type { View } from '../schema/value-types.js';
import { at, checkMatrix, cornerOf, requireApart, tileCount, type Matrix } from './matrix.js';
import type { Floats, Matching, Operand, OutputOptions, Result } from './operand-types.js';
import { checkOptions, FLOATS, MAX_ELEMENTS, perVariant, requireAtMost, Workspace, type Element } from './operands.js';

const paramsOf = (type: Element) => ({
  rows: u32,
  depth: u32,
  columns: u32,
  a: array(type),
  b: array(type),
  out: array(type),
});
type Params = ReturnType<typeof paramsOf>;
type Args = Values<Params>;

const fromA = ({ a, rows, depth }: Args, row: number, k: number): number =>
  row < rows && k < depth ? a[at(row, k, depth)] : 0;
const fromB = ({ b, depth, columns }: Args, k: number, column: number): number =>
  k < depth && column < columns ? b[at(k, column, columns)] : 0;

function store({ out, rows, columns }: Args, row: number, column: number, value: number): void {
  if (row < rows && column < columns) out[at(row, column, columns)] = value;
}

/** How an element's product is rounded, and how a lane keeps elements in its registers. */
function arithmeticOf(type: Element, fastMath: boolean) {
  const rounds = type === f32 && !fastMath;
  const isSingle = type === f32;
  return {
    times: (x: number, y: number): number => (rounds ? Math.fround(x * y) : x * y),
    registers: (count: number): View<number> => (isSingle ? new Float32Array(count) : new Float64Array(count)),
  };
}

const GPU = { rows: 128, columns: 128, depth: 8, lanes: 256 };
/** A lane has 8 × 8 elements: runs of four, which it reads from shared memory at once, in each half of the tile. */
const OWN = 8;
const ownOffset = (i: number): number => (i & 3) + (i >> 2) * 64;
/** The length of a slab's line in shared memory. There is one for each `k`, padded to spread stores over the banks. */
const LINE = 128 + 4;
const FETCHES = (128 * GPU.depth) / GPU.lanes;
/** Each lane's offsets for fetching and storing its part of a slab. The driver would otherwise recompute them each step. */
const PLACES = struct({ fromA: u32, fromB: u32, toA: u32, toB: u32 });

/**
 * Each step multiplies one pair of slabs while it fetches the next, so it needs one barrier and hides the fetch. Every
 * index into a slab ends in its constant part, which lets the driver merge neighbouring reads.
 */
export const gpuKernel = perVariant((type: Element, fastMath: boolean) => {
  const { times, registers } = arithmeticOf(type, fastMath);
  const body: GroupKernelBody<Params> = (group, args) => {
    const { a, b } = args;
    const [depth, columns] = [args.depth & MAX_ELEMENTS, args.columns & MAX_ELEMENTS];
    const { top, left } = cornerOf(group, GPU, columns);
    const [slabsOfA, slabsOfB] = [group.shared(type, 2 * GPU.depth * LINE), group.shared(type, 2 * GPU.depth * LINE)];
    const sums = group.perLane(array(type, OWN * OWN));
    const places = group.perLane(PLACES);
    const padding = -depth & (GPU.depth - 1);
    const slabAt = (start: number): number => (start & GPU.depth) * LINE;

    /**
     * Fetches the next slabs while `work` runs, with no branches. A lane that is past an edge reads some other element,
     * whose products are never stored. Only the first slab can be short, and `isFirst` pads it at the front.
     */
    const fetchDuring = (lane: number, start: number, isFirst: boolean, work: () => void): void => {
      const [nextA, nextB] = [registers(FETCHES), registers(FETCHES)];
      const own = places[lane];
      const [inA, inB] = [(own.fromA + start) >>> 0, at(start, own.fromB, columns)];
      for (let i = 0; i < FETCHES; i++) {
        nextA[i] = a[Math.min(at(32 * i, inA, depth), a.length - 1)];
        nextB[i] = b[Math.min((inB + 32 * i) >>> 0, b.length - 1)];
      }
      work();
      const [toA, toB] = [slabAt(start) + own.toA, slabAt(start) + own.toB];
      for (let i = 0; i < FETCHES; i++) {
        slabsOfA[toA + 32 * i] = isFirst && (lane & 7) < padding ? 0 : nextA[i];
        slabsOfB[toB + 32 * i] = isFirst && lane >> 5 < padding ? 0 : nextB[i];
      }
    };

    const accumulate = (lane: number, start: number): void => {
      const [xs, ys] = [registers(GPU.depth * OWN), registers(GPU.depth * OWN)];
      const [inA, inB] = [slabAt(start) + (lane >> 4) * 4, slabAt(start) + (lane & 15) * 4];
      for (let k = 0; k < GPU.depth; k++) {
        for (let i = 0; i < OWN; i++) xs[k * OWN + i] = slabsOfA[inA + (k * LINE + ownOffset(i))];
        for (let i = 0; i < OWN; i++) ys[k * OWN + i] = slabsOfB[inB + (k * LINE + ownOffset(i))];
        for (let i = 0; i < OWN * OWN; i++) sums[lane][i] += times(xs[k * OWN + (i >> 3)], ys[k * OWN + (i & 7)]);
      }
    };

    if (a.length > 0 && b.length > 0) {
      group.each((lane) => {
        const [k, row, line, column] = [lane & 7, lane >> 3, lane >> 5, lane & 31];
        places[lane] = {
          fromA: at(top + row, k - padding, depth),
          fromB: at(line - padding, left + column, columns),
          toA: k * LINE + row,
          toB: line * LINE + column,
        };
        fetchDuring(lane, 0, true, () => {});
      });
      for (let start = 0; start < depth; start += GPU.depth) {
        group.each((lane) => fetchDuring(lane, start + GPU.depth, false, () => accumulate(lane, start)));
      }
    }
    group.each((lane) => {
      const [row, column] = [top + (lane >> 4) * 4, left + (lane & 15) * 4];
      for (let i = 0; i < OWN * OWN; i++)
        store(args, row + ownOffset(i >> 3), column + ownOffset(i & 7), sums[lane][i]);
    });
  };
  return groupKernel(paramsOf(type), body, { name: 'multiply', groupSize: GPU.lanes, fastMath });
});

const CPU = { rows: 64, columns: 64 };

/** The CPU's kernel. Each lane has a column, so neighbours share vectors, and sums a few rows at once in registers. */
const cpuKernel = perVariant((type: Element) => {
  const { times, registers } = arithmeticOf(type, false);
  const [depth, band] = type === f32 ? [64, 4] : [32, 2];
  const body: GroupKernelBody<Params> = (group, args) => {
    const { top, left } = cornerOf(group, CPU, args.columns);
    const [slabOfA, slabOfB] = [group.shared(type, CPU.rows * depth), group.shared(type, depth * CPU.columns)];
    const totals = group.perLane(array(type, CPU.rows));
    const eachRow = (count: number, visit: (row: number, lane: number) => void, step = 1): void => {
      for (let i = 0; i < count / step; i++) group.each((lane) => visit(i * step, lane));
    };

    for (let start = 0; start < (args.depth & MAX_ELEMENTS); start += depth) {
      eachRow(CPU.rows, (row, k) => {
        if (k < depth) slabOfA[row * depth + k] = fromA(args, top + row, start + k);
      });
      eachRow(depth, (k, lane) => (slabOfB[k * CPU.columns + lane] = fromB(args, start + k, left + lane)));
      const multiplyBand = (row: number, lane: number): void => {
        const sums = registers(band);
        for (let i = 0; i < band; i++) sums[i] = totals[lane][row + i];
        for (let k = 0; k < depth; k++) {
          const y = slabOfB[k * CPU.columns + lane];
          for (let i = 0; i < band; i++) sums[i] += times(slabOfA[(row + i) * depth + k], y);
        }
        for (let i = 0; i < band; i++) totals[lane][row + i] = sums[i];
      };
      eachRow(CPU.rows, multiplyBand, band);
    }
    eachRow(CPU.rows, (row, lane) => store(args, top + row, left + lane, totals[lane][row]));
  };
  return groupKernel(paramsOf(type), body, { name: 'multiply', groupSize: CPU.columns });
});

export interface MultiplyOptions<A> extends OutputOptions<A> {
  /** Lets a GPU fuse each multiplication with its addition, so that the last bits differ between devices. */
  readonly fastMath?: boolean;
}

/** The product of two matrices, computed in their own precision. */
export async function multiply<A extends Operand<Floats>>(
  device: Device,
  a: Matrix<A>,
  b: Matrix<NoInfer<Matching<A>>>,
  options: MultiplyOptions<A> = {},
): Promise<Matrix<Result<A>>> {
  using work = new Workspace(device);
  const { into, fastMath = false } = checkOptions(options, 'multiply()', { fastMath: FLAG });
  const first = await checkMatrix(a, 'multiply(): a', FLOATS);
  const second = await checkMatrix(b, 'multiply(): b', [first.type]);
  requireApart(into, [first, second], 'multiply()');
  const [{ type, rows, columns: depth }, { columns }] = [first, second];
  if (second.rows !== depth) {
    throw invalidArgument(`multiply(): a has ${depth} columns, but b has ${second.rows} rows. Make them equal.`);
  }
  const length = requireAtMost(rows * columns, MAX_ELEMENTS, 'multiply(): the product');
  const [made, tile] = device.info.backend === 'cpu' ? [cpuKernel(type), CPU] : [gpuKernel(type, fastMath), GPU];
  const data = await work.produce<Result<A>>({ ...first, length }, into, (out) =>
    device.run(made, tileCount(tile, rows, columns), { rows, depth, columns, a: first.data, b: second.data, out }),
  );
  return { data, rows, columns };
}
