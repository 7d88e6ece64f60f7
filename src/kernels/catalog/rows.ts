// A batch for an elementwise kernel: its inputs become the rows of one launch.

import { leavesIn } from '../../device/binding.js';
import { decoderOf, encode, encoderOf } from '../../schema/codec.js';
import { assembleColumn, splitColumn } from '../../schema/columns.js';
import type { GpuActorsError } from '../../schema/errors.js';
import { layoutOf } from '../../schema/layout.js';
import { defineShape, type ArrayShape, type Shape } from '../../schema/shape.js';
import { bytesOf } from '../../schema/storage.js';
import type { Named, Plan } from './plan.js';

type Outcome = PromiseSettledResult<Named>;

/** The failures that one row can cause. Any other is the whole launch's. */
const LANE_FAILURES = ['INDEX_OUT_OF_RANGE', 'VALUE_OUT_OF_RANGE', 'UNDEFINED_VALUE', 'HANDLER_THREW'];

const rowOf = (plan: Plan, names: readonly string[]): Shape =>
  defineShape({ kind: 'struct', fields: Object.fromEntries(names.map((name) => [name, plan.arrayOf(name).of])) });

const listOf = (of: Shape, length: number): ArrayShape => defineShape({ kind: 'array', of, length });

export async function runRows(
  plan: Plan,
  inputs: readonly unknown[],
  launch: (columns: object) => Promise<Named>,
): Promise<Outcome[]> {
  const [inputRow, outputRow] = [rowOf(plan, plan.inputs), rowOf(plan, plan.outputs)];
  const what = `${plan.name}: input`;
  const outcomes = new Array<Outcome>(inputs.length);

  /** A launch reports one failure, so a failed one is halved until each failing row stands alone. */
  async function run(positions: readonly number[]): Promise<void> {
    if (positions.length === 0) return;
    try {
      const rows = positions.map((position) => inputs[position]);
      const values = toRows(outputRow, await launch(toColumns(inputRow, rows, what)), rows.length);
      positions.forEach((position, i) => (outcomes[position] = { status: 'fulfilled', value: values[i] }));
    } catch (reason) {
      if (positions.length > 1 && LANE_FAILURES.includes((reason as GpuActorsError).code)) {
        const half = positions.length >> 1;
        await run(positions.slice(0, half));
        return run(positions.slice(half));
      }
      for (const position of positions) outcomes[position] = { status: 'rejected', reason };
    }
  }

  const check = encoderOf(inputRow, what);
  const scratch = new DataView(new ArrayBuffer(layoutOf(inputRow).bytes));
  const valid: number[] = [];
  for (let position = 0; position < inputs.length; position++) {
    try {
      check(scratch, 0, inputs[position]);
      valid.push(position);
    } catch (reason) {
      outcomes[position] = { status: 'rejected', reason };
    }
  }
  await run(valid);
  return outcomes;
}

function toColumns(row: Shape, rows: readonly unknown[], what: string): object {
  const list = listOf(row, rows.length);
  return assembleColumn(list, leavesIn(list, encode(list, rows, what).buffer));
}

function toRows(row: Shape, columns: Named, count: number): Named[] {
  const list = listOf(row, count);
  const { leaves, bytes } = layoutOf(list);
  const record = new Uint8Array(bytes);
  splitColumn(row, columns, 'The outputs').arrays.forEach((array, i) => record.set(bytesOf(array), leaves[i].offset));
  return decoderOf(list)(new DataView(record.buffer), 0) as Named[];
}
