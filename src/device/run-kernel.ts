import { decoderOf, encode, invalidArgument } from '../schema/codec.js';
import { overlap, requireBelowCount, requireCount, splitColumn } from '../schema/columns.js';
import { describe } from '../schema/describe.js';
import { layoutOf } from '../schema/layout.js';
import { typeName, type ArrayShape, type Shape } from '../schema/shape.js';
import { bytesOf, type TypedArray } from '../schema/storage.js';
import type { Memory } from './backend.js';
import { DeviceColumn } from './device-array.js';
import { definitionOf, reportedError } from './kernel.js';
import type { ArrayArgument, Routine } from './routine.js';
import type { WorkOrder } from './work-order.js';

const MAX_LANES = 2 ** 32 - 1;

/** A host array that the kernel works on through a copy. */
interface Upload {
  readonly array: TypedArray;
  readonly memory: Memory;
  readonly what: string;
  written: boolean;
}

export async function runKernel(order: WorkOrder, kernel: unknown, count: number, given: unknown): Promise<void> {
  order.requireOpen();
  const definition = definitionOf(kernel);
  requireCount(count, 'The number of lanes', MAX_LANES);
  const routine = definition.routine();
  using binding = new Binding(order, routine, definition.name);
  const args = binding.bind(definition.parameters, given, ['args']);
  if (count === 0) return;

  await order.run(async (queue) => {
    const program = routine.programOn(order.backend);
    const report = new BigUint64Array(1);
    const reportMemory = binding.upload(report, 'The report', false);
    for (const { array, memory } of binding.uploads) queue.write(memory.address, bytesOf(array));
    const groups = Math.ceil(count / routine.groupSize);
    queue.launch(program, groups, routine.arguments({ count, report: reportMemory, args }));
    queue.read(bytesOf(report), reportMemory);
    await queue.finished();
    const error = reportedError(routine, report[0]);
    if (error) throw error;
    for (const { array, memory, written } of binding.uploads) if (written) queue.read(bytesOf(array), memory.address);
  });
}

/** Checks a launch's arguments, and holds the device memory behind them. */
class Binding implements Disposable {
  readonly uploads: Upload[] = [];
  readonly #loans: Disposable[] = [];
  readonly #order: WorkOrder;
  readonly #routine: Routine;
  readonly #name: string;

  constructor(order: WorkOrder, routine: Routine, name: string) {
    this.#order = order;
    this.#routine = routine;
    this.#name = name;
  }

  bind(shape: Shape, value: unknown, path: string[]): unknown {
    const what = `${this.#name}: ${path.join('.')}`;
    if (shape.kind === 'scalar') return decoderOf(shape)(encode(shape, value, what), 0);
    if (shape.kind === 'array') return this.#bindArray(shape, value, path, what);
    if (typeof value !== 'object' || value === null)
      throw invalidArgument(`${what} is ${describe(value)}. Pass an object.`);
    const fields = Object.entries(shape.fields);
    return Object.fromEntries(
      fields.map(([name, field]) => [name, this.bind(field, value[name as never], [...path, name])]),
    );
  }

  #bindArray(shape: ArrayShape, value: unknown, path: string[], what: string): ArrayArgument {
    let bound: { addresses: readonly number[]; rows: number };
    if (value instanceof DeviceColumn) {
      const loan = value.lend(this.#order, shape.of, what);
      this.#loans.push(loan);
      bound = loan;
    } else {
      const { arrays, rows } = splitColumn(shape.of, value, what);
      const addresses = layoutOf(shape).leaves.map((leaf, i) => {
        requireBelowCount(leaf.scalar, arrays[i], what);
        return this.upload(arrays[i], what, this.#routine.writes(...path, ...leaf.path));
      });
      bound = { addresses, rows };
    }
    if (bound.rows !== (shape.length ?? requireCount(bound.rows, `The length of ${what}`, MAX_LANES))) {
      throw invalidArgument(
        `${what} has ${bound.rows} elements, so it is not ${typeName(shape)}. Pass ${shape.length}.`,
      );
    }
    return { addresses: bound.addresses, length: bound.rows };
  }

  /** An array that is passed twice is one array on the device too. */
  upload(array: TypedArray, what: string, written: boolean): number {
    for (const other of this.uploads.filter((upload) => overlap(upload.array, array))) {
      if (other.array.byteOffset === array.byteOffset && other.array.byteLength === array.byteLength) {
        other.written ||= written;
        return other.memory.address;
      }
      if (written || other.written) {
        throw invalidArgument(`${what} partly overlaps ${other.what}, and the kernel writes to one. Pass a copy.`);
      }
    }
    const memory = this.#order.backend.allocate(array.byteLength);
    this.uploads.push({ array, memory, what, written });
    return memory.address;
  }

  [Symbol.dispose](): void {
    for (const { memory } of this.uploads) memory.free();
    for (const loan of this.#loans) loan[Symbol.dispose]();
  }
}
