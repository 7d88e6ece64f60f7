import type { Group } from '../../compiler/intrinsics.js';
import type { MachineKernel } from '../../compiler/ir/machine.js';
import { f32, f64, i32, i64, u32 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { pointerTo, Routine } from '../routine.js';

// The suite's kernels go through the compiler, so that a provider is tested on what it will really be given.

type Words = View<number>;

const machine = <A>(parameters: object, groupSize: number, body: (group: Group, args: A) => void): MachineKernel =>
  new Routine({ parameters, groupSize, body }).machine;

/** Each lane's word becomes `word * factor + term`, so the order of launches shows. */
export const affine = (groupSize = 1): MachineKernel =>
  machine<{ words: Words; factor: number; term: number }>(
    { words: pointerTo(i32), factor: i32, term: i32 },
    groupSize,
    (group, { words, factor, term }) =>
      group.each((lane) => {
        const index = (Math.imul(group.index, groupSize) + lane) >>> 0;
        words[index] = (Math.imul(words[index], factor) + term) | 0;
      }),
  );

/** Stores its four numbers as floats, and its bigint as it is. */
export const echo = (): MachineKernel =>
  machine<{ floats: Words; longs: View<bigint>; a: number; b: number; c: number; d: bigint; e: number }>(
    { floats: pointerTo(f64), longs: pointerTo(i64), a: i32, b: u32, c: f32, d: i64, e: f64 },
    1,
    (group, { floats, longs, a, b, c, d, e }) =>
      group.each(() => {
        floats[0] = a;
        floats[1] = b;
        floats[2] = c;
        floats[3] = e;
        longs[0] = d;
      }),
  );

export const SPACES_LANES = 32;
export const BIASES = [3, 1, 4, 15];

/** Each lane passes its index through local and shared memory to its mirror image, which adds a constant. */
export const spaces = (): MachineKernel =>
  machine<{ words: Words }>({ words: pointerTo(i32) }, SPACES_LANES, (group, { words }) => {
    const shared = group.shared(i32, SPACES_LANES);
    const indexOf = (lane: number): number => (Math.imul(group.index, SPACES_LANES) + lane) >>> 0;
    group.each((lane) => {
      const local = new Int32Array(4);
      local[lane & 3] = indexOf(lane);
      shared[lane] = local[indexOf(lane) & 3];
    });
    group.each((lane) => (words[indexOf(lane)] = (shared[SPACES_LANES - 1 - lane] + BIASES[lane & 3]) | 0));
  });

export const tickets = (): MachineKernel =>
  machine<{ counter: Words; taken: Words }>(
    { counter: pointerTo(i32), taken: pointerTo(i32) },
    32,
    (group, { counter, taken }) =>
      group.each((lane) => (taken[(Math.imul(group.index, 32) + lane) >>> 0] = Atomics.add(counter, 0, 1))),
  );

export const RESULTS_PER_PAIR = 12;

/** Arithmetic that a device has to get exactly right. The first result shows a fused multiply and add. */
export function calculate(results: Words, at: number, x: number, y: number): void {
  results[at] = x * x - y;
  results[at + 1] = x / y;
  results[at + 2] = Math.sqrt(x);
  results[at + 3] = Math.min(x, y);
  results[at + 4] = Math.max(x, y);
  results[at + 5] = Math.floor(x) + Math.ceil(y);
  results[at + 6] = Math.fround(x);
  results[at + 7] = x < y ? x | 0 : y >>> 0;
  results[at + 8] = (x << y) ^ (x >> y) ^ (x >>> y);
  results[at + 9] = Math.imul(x, y) + Math.clz32(x);
  results[at + 10] = Number(BigInt.asIntN(64, BigInt(x | 0) * 0x1234_5678_9abn) / BigInt(y | 1));
  results[at + 11] = x % y;
}

/** Group `g` calculates with values `g` and `lane`. */
export const arithmetic = (count: number): MachineKernel =>
  machine<{ values: Words; results: Words }>(
    { values: pointerTo(f64), results: pointerTo(f64) },
    count,
    (group, { values, results }) =>
      group.each((lane) => {
        const at = Math.imul(Math.imul(group.index, count) + lane, RESULTS_PER_PAIR) >>> 0;
        calculate(results, at, values[group.index], values[lane]);
      }),
  );
