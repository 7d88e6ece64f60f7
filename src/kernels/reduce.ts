// Values are combined as f64 in a tree whose shape depends on their number alone, so every device gives the same bits.

import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { FLAG } from '../base/options.js';
import type { Device, DeviceArray } from '../device/device-types.js';
import { groupKernel } from '../device/kernel.js';
import type { GroupKernelBody } from '../device/kernel-types.js';
import { array, bool, f32, f64 } from '../schema/types.js';
import type { Numbers, Operand, OutputOptions, Result } from './operand-types.js';
import { check, checkOptions, NUMBERS, perVariant, Workspace, type Checked, type Element } from './operands.js';
import { LANES, PER_LANE, scanLanes, TILE, type Combiner } from './prefix-sum.js';

export type Reduction = 'sum' | 'product' | 'min' | 'max';

const COMBINERS: Record<Reduction, Combiner> = {
  sum: { type: f64, identity: 0, combine: (a, b) => a + b },
  product: { type: f64, identity: 1, combine: (a, b) => a * b },
  min: { type: f64, identity: Infinity, combine: (a, b) => Math.min(a, b) },
  max: { type: f64, identity: -Infinity, combine: (a, b) => Math.max(a, b) },
};

const tileKernel = perVariant((type: Element, reduction: Reduction) => {
  const combiner = COMBINERS[reduction];
  const params = { values: array(type), totals: array(f64) };
  const body: GroupKernelBody<typeof params> = (group, { values, totals }) => {
    const before = scanLanes(group, combiner, (lane) => {
      let total = combiner.identity;
      for (let step = 0; step < PER_LANE; step++) {
        const i = group.index * TILE + step * LANES + lane;
        if (i < values.length) total = combiner.combine(total, values[i]);
      }
      return total;
    });
    group.each((lane) => {
      if (lane === LANES - 1) totals[group.index] = before(LANES);
    });
  };
  return groupKernel(params, body, { name: 'reduce', groupSize: LANES });
});

const scanKernel = perVariant((type: Element) => {
  const params = { values: array(type), beforeTile: array(f64), inclusive: bool, out: array(type) };
  const body: GroupKernelBody<typeof params> = (group, { values, beforeTile, inclusive, out }) => {
    const eachOfLane = (lane: number, visit: (i: number) => void): void => {
      const first = group.index * TILE + lane * PER_LANE;
      for (let step = 0; step < PER_LANE && first + step < values.length; step++) visit(first + step);
    };
    const before = scanLanes(group, COMBINERS.sum, (lane) => {
      let total = 0;
      eachOfLane(lane, (i) => (total += values[i]));
      return total;
    });
    group.each((lane) => {
      let total = beforeTile[group.index] + before(lane);
      eachOfLane(lane, (i) => {
        const next = total + values[i];
        out[i] = inclusive ? next : total;
        total = next;
      });
    });
  };
  return groupKernel(params, body, { name: 'prefixSum', groupSize: LANES });
});

const tilesOf = ({ length }: Checked): number => Math.ceil(length / TILE);

async function reduceTiles(work: Workspace, input: Checked, reduction: Reduction) {
  const length = tilesOf(input);
  const totals = await work.allocate(f64, length);
  await work.device.run(tileKernel(input.type, reduction), length, { values: input.data, totals });
  return { data: totals, type: f64, length };
}

async function scan(work: Workspace, input: Checked, inclusive: boolean, out: DeviceArray<Numbers>): Promise<void> {
  const totals = tilesOf(input) > 1 ? await reduceTiles(work, input, 'sum') : undefined;
  if (totals) await scan(work, totals, false, totals.data);
  const beforeTile = totals?.data ?? new Float64Array(1);
  await work.device.run(scanKernel(input.type), tilesOf(input), { values: input.data, beforeTile, inclusive, out });
}

/** Combines all the elements. With none it gives 0, 1, `Infinity` or `-Infinity`. */
export async function reduce(device: Device, values: Operand, reduction: Reduction = 'sum'): Promise<number> {
  using work = new Workspace(device);
  if (typeof reduction !== 'string' || !Object.hasOwn(COMBINERS, reduction)) {
    throw invalidArgument(`reduce() got ${describe(reduction)}. Pass one of ${Object.keys(COMBINERS).join(', ')}.`);
  }
  const input = await check(values, 'reduce(): values', NUMBERS);
  let totals = await reduceTiles(work, input, reduction);
  while (totals.length > 1) totals = await reduceTiles(work, totals, reduction);
  const total = (await totals.data.read())[0] ?? COMBINERS[reduction].identity;
  // Among integers, only zero times a product that has overflowed is NaN.
  return Number.isNaN(total) && input.type !== f32 && input.type !== f64 ? 0 : total;
}

export interface PrefixSumOptions<A> extends OutputOptions<A> {
  /** Makes each sum include its own element. */
  readonly inclusive?: boolean;
}

/** For each element, the sum of those before it. */
export async function prefixSum<A extends Operand>(
  device: Device,
  values: A,
  options: PrefixSumOptions<A> = {},
): Promise<Result<A>> {
  using work = new Workspace(device);
  const { into, inclusive = false } = checkOptions(options, 'prefixSum()', { inclusive: FLAG });
  const input = await check(values, 'prefixSum(): values', NUMBERS);
  return await work.produce(input, into, async (out) =>
    scan(work, { ...input, data: await work.resident(input) }, inclusive, out),
  );
}
