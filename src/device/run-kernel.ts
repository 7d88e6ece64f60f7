import { decoderOf, encode, invalidArgument } from '../schema/codec.js';
import {
  assembleColumn,
  overlap,
  partAt,
  requireBelowCount,
  requireCount,
  requireWritable,
  splitColumn,
  unpackColumn,
} from '../schema/columns.js';
import { describe } from '../schema/describe.js';
import { layoutOf } from '../schema/layout.js';
import { typeName, type ArrayShape, type Shape, type TextShape } from '../schema/shape.js';
import { bytesOf, columnClass, type TypedArray } from '../schema/storage.js';
import type { Memory } from './backend.js';
import { DeviceColumn } from './device-array.js';
import { definitionOf, reportedError } from './kernel.js';
import type { ArrayArgument, Routine } from './routine.js';
import type { WorkOrder } from './work-order.js';

const MAX_LANES = 2 ** 32 - 1;

/** A host array that the kernel works on through a copy. */
interface Upload {
  readonly array: TypedArray;
  readonly what: string;
  /** The strings that `array` was packed from, if it was. */
  readonly source?: TextColumn;
  written: boolean;
  memory?: Memory;
}

interface TextColumn {
  readonly shape: TextShape;
  readonly strings: string[];
}

/** Gives an argument once its arrays have their memory. */
type Argument = () => unknown;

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
    const reportCopy = binding.upload(report, 'The report', false);
    // Only now, so that launches which are waiting their turn hold no memory.
    for (const upload of binding.uploads) upload.memory = order.backend.allocate(upload.array.byteLength);
    for (const upload of binding.uploads) queue.write(addressOf(upload), bytesOf(upload.array));
    const groups = Math.ceil(count / routine.groupSize);
    queue.launch(program, groups, routine.arguments({ count, report: addressOf(reportCopy), args: args() }));
    queue.read(bytesOf(report), addressOf(reportCopy));
    await queue.finished();
    const error = reportedError(routine, report[0]);
    if (error) throw error;
    for (const upload of binding.uploads) if (upload.written) queue.read(bytesOf(upload.array), addressOf(upload));
  });
  for (const { array, source, written } of binding.uploads) {
    if (source && written) unpackColumn(source.shape, array as Uint32Array, source.strings);
  }
}

const addressOf = (upload: Upload): number => upload.memory!.address;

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

  bind(shape: Shape, value: unknown, path: string[]): Argument {
    const what = `${this.#name}: ${path.join('.')}`;
    if (shape.kind === 'array') return this.#bindArray(shape, value, path, what);
    if (shape.kind === 'scalar') {
      const scalar = decoderOf(shape)(encode(shape, value, what), 0);
      return () => scalar;
    }
    if (shape.kind === 'text') {
      const words = this.upload(new Uint32Array(encode(shape, value, what).buffer), what, false);
      return () => addressOf(words);
    }
    if (typeof value !== 'object' || value === null)
      throw invalidArgument(`${what} is ${describe(value)}. Pass an object.`);
    const fields = Object.entries(shape.fields).map(
      ([name, field]) => [name, this.bind(field, value[name as never], [...path, name])] as const,
    );
    return () => Object.fromEntries(fields.map(([name, argument]) => [name, argument()]));
  }

  #bindArray(shape: ArrayShape, value: unknown, path: string[], what: string): () => ArrayArgument {
    if (value instanceof DeviceColumn) {
      const loan = value.lend(this.#order, shape.of, what);
      this.#loans.push(loan);
      const length = requireLength(shape, loan.rows, what);
      return () => ({ addresses: loan.addresses, length });
    }
    const { leaves } = layoutOf(shape);
    const written = leaves.map((leaf) => this.#routine.writes(...path, ...leaf.path));
    // Unless it holds strings, a plain array cannot be copied back, so it serves only as a value that is read.
    const isValue =
      Array.isArray(value) && typeof value[0] !== 'string' && shape.length !== undefined && !written.includes(true);
    const column = isValue ? columnOf(shape, value, what) : value;
    const { arrays, rows } = splitColumn(shape.of, column, what);
    const length = requireLength(shape, rows, what);
    const uploads = leaves.map((leaf, i) => {
      requireBelowCount(leaf.scalar, arrays[i], what);
      const source = leaf.text && { shape: leaf.text, strings: partAt(column, leaf.path) as string[] };
      if (source && written[i]) requireWritable(source.strings, what);
      return this.upload(arrays[i], what, written[i], source);
    });
    return () => ({ addresses: uploads.map(addressOf), length });
  }

  /** An array that is passed twice is one array on the device too. */
  upload(array: TypedArray, what: string, written: boolean, source?: TextColumn): Upload {
    const overlapping = this.uploads.filter((other) =>
      source ? other.source?.strings === source.strings : overlap(other.array, array),
    );
    const same = overlapping.find(
      (other) =>
        other.array.byteOffset === array.byteOffset &&
        other.array.byteLength === array.byteLength &&
        other.source?.shape.maxBytes === source?.shape.maxBytes,
    );
    const clash = overlapping.find((other) => other !== same && (written || other.written));
    if (clash) {
      throw invalidArgument(`${what} partly overlaps ${clash.what}, and the kernel writes to one. Pass a copy.`);
    }
    const upload = same ?? { array, what, source, written };
    upload.written ||= written;
    if (!same) this.uploads.push(upload);
    return upload;
  }

  [Symbol.dispose](): void {
    for (const { memory } of this.uploads) memory?.free();
    for (const loan of this.#loans) loan[Symbol.dispose]();
  }
}

function requireLength(shape: ArrayShape, rows: number, what: string): number {
  if (rows === (shape.length ?? requireCount(rows, `The length of ${what}`, MAX_LANES))) return rows;
  throw invalidArgument(`${what} has ${rows} elements, so it is not ${typeName(shape)}. Pass ${shape.length}.`);
}

/** The elements of one array value, as a column. */
function columnOf(shape: ArrayShape, value: unknown[], what: string): object {
  requireLength(shape, value.length, what);
  const { buffer } = encode(shape, value, what);
  const arrays = layoutOf(shape).leaves.map(
    ({ scalar, offset, count }) => new (columnClass(scalar.storage))(buffer, offset, count),
  );
  return assembleColumn(shape, arrays);
}
