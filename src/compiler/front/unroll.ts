// Loop unrolling. An array can live in registers only if all its indices are constants, so its loops are written out.

import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import type { Label } from '../ir/builder.js';
import { constant, walk, type Scalar } from '../ir/typed.js';
import type { Context } from './context.js';
import { isCode } from './references/flow.js';

/** The most elements of an array in registers. A GPU's lane has 255 of those. */
export const MAX_ELEMENTS = 256;
const MAX_UNROLLED_STATEMENTS = 30_000;

export const fitsRegisters = (shape: Shape): boolean =>
  layoutOf(shape).leaves.reduce((sum, { count }) => sum + count, 0) <= MAX_ELEMENTS;

type Iteration = (counter: Scalar, end: Label) => void;

/** Compiles `loop`. If that indexes such an array and the counter's `values` are known, it is unrolled instead. */
export function loopOrUnroll(
  context: Context,
  loop: () => void,
  values: () => Scalar[] | undefined,
  iteration: Iteration,
): void {
  const { ir, indexedAtRunTime } = context;
  const afresh = context.reusingLocals((build: () => void) => build());
  const rolled = ir.nest(loop);
  const counters = context.indexedAtRunTime > indexedAtRunTime && context.phaseStart !== undefined && values();
  let statements = 0;
  if (counters) walk(rolled.region.statements, (each) => (statements += isCode(each) ? counters.length : 0));
  if (!counters || statements > MAX_UNROLLED_STATEMENTS) {
    ir.merge(rolled.region);
    if (!rolled.completes) ir.diverge();
    return;
  }
  context.indexedAtRunTime = indexedAtRunTime;
  const { local } = context.usedBytes;
  ir.block((end) => counters.forEach((counter) => afresh(() => iteration(counter, end))));
  // An array that an early iteration returns is still in use.
  context.usedBytes.local = Math.max(local, context.usedBytes.local);
}

/** Runs `iteration` for each whole number below `count`. */
export function repeat(context: Context, count: Scalar, iteration: Iteration): void {
  const values = (): Scalar[] | undefined =>
    count.is === 'constant' && Number(count.value) <= MAX_ELEMENTS
      ? Array.from({ length: Number(count.value) }, (_, index) => constant(index))
      : undefined;
  loopOrUnroll(context, () => context.ir.repeat(count, context.reusingLocals(iteration)), values, iteration);
}
