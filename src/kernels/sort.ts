// Each element becomes a 32-bit key beside its position, for the radix sort. An f64 has two keys, and is sorted twice.

import { highWord, lowWord } from '../compiler/math/bits.js';
import type { Device, DeviceArray } from '../device/device-types.js';
import { groupKernel, kernel } from '../device/kernel.js';
import { array, u32, u64 } from '../schema/types.js';
import type { Numbers, Operand, OutputOptions, Result } from './operand-types.js';
import { check, checkOptions, NUMBERS, perVariant, requireAtMost, Workspace, type Element } from './operands.js';
import { bandWordsOf, DIGITS, MAX_PASS_ITEMS, PASS_STEPS, passParameters, tilesOf } from './radix-sort.js';

const SIGN = 1 << 31;
const F32_INFINITY = 0x7f80_0000;

/** The bits of a float's magnitude, as an f32. */
function magnitudeBits(x: number): number {
  const size = Math.abs(x);
  if (size < 2 ** -126) return size * 2 ** 149;
  return size === Infinity ? F32_INFINITY : ((highWord(size) - ((1023 - 127) << 20)) << 3) | (lowWord(size) >>> 29);
}

/** A word of a float, changed so that unsigned order puts negatives first and NaN last. */
const inOrder = (x: number, word: number, sign: number): number =>
  x !== x ? -1 : highWord(x) < 0 ? ~word : word | sign;

/** The functions that give each type's sort keys, the least significant first. */
const KEYS: Record<Element['storage'], readonly ((x: number) => number)[]> = {
  u32: [(x) => x],
  i32: [(x) => x ^ SIGN],
  f32: [(x) => inOrder(x, magnitudeBits(x) | (highWord(x) & SIGN), SIGN)],
  f64: [(x) => inOrder(x, lowWord(x), 0), (x) => inOrder(x, highWord(x), SIGN)],
};

const positionIn = (item: bigint): number => Number(BigInt.asUintN(32, item));

const keyKernel = perVariant((type: Element, round: number) => {
  const keyOf = KEYS[type.storage][round];
  return kernel(
    { values: array(type), items: array(u64) },
    (i, { values, items }) => {
      const position = round === 0 ? i : positionIn(items[i]);
      items[i] = (BigInt(keyOf(values[position]) >>> 0) << 32n) | BigInt(position);
    },
    { name: 'sort' },
  );
});

const gatherKernel = perVariant((type: Element) =>
  kernel(
    { values: array(type), items: array(u64), out: array(type) },
    (i, { values, items, out }) => (out[i] = values[positionIn(items[i])]),
    { name: 'sort' },
  ),
);

const passKernels = perVariant(() => {
  const params = passParameters(array(u64), array(u32));
  return PASS_STEPS.map((step) => groupKernel(params, step, { name: 'sort', groupSize: DIGITS }));
});

async function sortItems(work: Workspace, type: Element, values: DeviceArray<Numbers>, count: number) {
  const { device } = work;
  let [source, target] = [await work.allocate(u64, count), await work.allocate(u64, count)];
  const tileCounts = await work.allocate(u32, tilesOf(count) * DIGITS);
  for (const round of KEYS[type.storage].keys()) {
    await device.run(keyKernel(type, round), count, { values, items: source });
    for (let shift = 0; shift < 32; shift += 8) {
      using bandCounts = await device.allocate(u32, bandWordsOf(count));
      const args = { source, target, tileCounts, bandCounts, count, shift };
      for (const step of passKernels()) await device.run(step, tilesOf(count), args);
      [source, target] = [target, source];
    }
  }
  return source;
}

/** The elements in the order that a typed array's `sort()` gives: ascending, with -0 before 0 and NaN last. */
export async function sort<A extends Operand>(
  device: Device,
  values: A,
  options: OutputOptions<A> = {},
): Promise<Result<A>> {
  using work = new Workspace(device);
  const { into } = checkOptions(options, 'sort()');
  const input = await check(values, 'sort(): values', NUMBERS);
  const { type, length } = input;
  requireAtMost(length, MAX_PASS_ITEMS, 'sort(): values');
  return await work.produce(input, into, async (out) => {
    const unsorted =
      out === input.data ? await work.copy(input, await work.allocate(type, length)) : await work.resident(input);
    const items = await sortItems(work, type, unsorted, length);
    await device.run(gatherKernel(type), length, { values: unsorted, items, out });
  });
}
