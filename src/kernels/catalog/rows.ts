// A batch for an elementwise kernel: its inputs become the rows of one launch.

import type { GpuActorsError } from '../../base/errors.js';
import { assembleColumn, splitColumn } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import { packRows, unpackRows } from '../../schema/rows.js';
import { defineShape, type Shape } from '../../schema/shape.js';
import type { Named, Plan } from './plan.js';
import type { Results } from './types.js';

/** The failures that one row can cause. Any other is the whole launch's. */
const LANE_FAILURES = ['INDEX_OUT_OF_RANGE', 'VALUE_OUT_OF_RANGE', 'UNDEFINED_VALUE', 'HANDLER_THREW'];

const rowOf = (plan: Plan, names: readonly string[]): Shape =>
  defineShape({ kind: 'struct', fields: Object.fromEntries(names.map((name) => [name, plan.arrayOf(name).of])) });

/** Each plan's input and output row. They are kept since a shape's layout and code are. */
const rowShapes = new WeakMap<Plan, [Shape, Shape]>();

export async function runRows(
  plan: Plan,
  inputs: readonly unknown[],
  launch: (columns: object) => Promise<Named>,
): Promise<Results<Named>> {
  if (!rowShapes.has(plan)) rowShapes.set(plan, [rowOf(plan, plan.inputs), rowOf(plan, plan.outputs)]);
  const [inputRow, outputRow] = rowShapes.get(plan)!;
  const errors: Results<Named>['errors'] = [];
  const fail = (index: number, error: unknown): void => void errors.push({ index, error: error as GpuActorsError });
  const arrays = packRows(inputRow, inputs, `${plan.name}: input`, fail);
  const wrong = new Set(errors.map(({ index }) => index));
  // For each packed row, its position among the inputs. It is left out if every input was packed.
  const positions = wrong.size > 0 ? [...inputs.keys()].filter((position) => !wrong.has(position)) : undefined;
  let values: (Named | undefined)[] | undefined;

  /** Runs rows. A launch reports only one failure, so a failed range is halved until each failing row is alone. */
  async function run(first: number, end: number): Promise<void> {
    if (first === end) return;
    try {
      const part = layoutOf(inputRow).leaves.map(({ count }, i) => arrays[i].subarray(first * count, end * count));
      const outputs = splitColumn(outputRow, await launch(assembleColumn(inputRow, part)), 'The outputs');
      const rows = unpackRows(outputRow, outputs.arrays, end - first) as Named[];
      if (rows.length === inputs.length) return void (values = rows);
      values ??= new Array(inputs.length).fill(undefined);
      rows.forEach((row, i) => (values![positions?.[first + i] ?? first + i] = row));
    } catch (error) {
      if (end - first > 1 && LANE_FAILURES.includes((error as GpuActorsError).code)) {
        const middle = (first + end) >> 1;
        await run(first, middle);
        return run(middle, end);
      }
      for (let row = first; row < end; row++) fail(positions?.[row] ?? row, error);
    }
  }

  await run(0, inputs.length - wrong.size);
  return {
    values: values ?? new Array(inputs.length).fill(undefined),
    errors: errors.sort((a, b) => a.index - b.index),
  };
}
