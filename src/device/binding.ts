import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { requireNoArrow } from '../schema/arrow-column.js';
import { decoderOf, encode, encoderOf, leavesIn } from '../schema/codec.js';
import {
  assembleColumn,
  overlap,
  partAt,
  requireBelowCount,
  requireCount,
  requireWritable,
  splitColumn,
} from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import { unpackColumn } from '../schema/encoded-column.js';
import { isEncoded, typeName, type ArrayShape, type EncodedShape, type Shape } from '../schema/shape.js';
import { bytesOf, type TypedArray } from '../schema/storage.js';
import { allocateWhenReady } from './allocator.js';
import type { Memory, Queue } from './backend.js';
import { DeviceColumn } from './device-array.js';
import { MAX_LANES } from './extent.js';
import type { KernelDefinition } from './kernel-definition.js';
import type { WorkOrder } from './work-order.js';

/** A host array of which the kernel gets a device copy. */
interface Upload {
  readonly array: TypedArray;
  readonly what: string;
  /** The values that `array` was packed from, if it was. */
  readonly source?: PlainColumn;
  /** The positions of the arguments that hold its address. */
  readonly positions: number[];
  written: boolean;
  /** The kernel fills it, so it is only copied back. */
  readonly isFilled: boolean;
  memory?: Memory;
}

interface PlainColumn {
  readonly shape: EncodedShape;
  readonly values: unknown[];
}

let filled: readonly TypedArray[] = [];

/**
 * Starts a run whose kernel is known to fill these host arrays, so that a local device need not upload them. A run that
 * fails copies nothing back.
 */
export function filling<T>(arrays: readonly TypedArray[], start: () => T): T {
  filled = arrays;
  try {
    return start();
  } finally {
    filled = [];
  }
}

/** A run's checked arguments, and the device memory behind them. */
export class Binding implements Disposable {
  readonly order: WorkOrder;
  readonly args: (number | bigint)[] = [];
  readonly loans: Disposable[] = [];
  readOnly: Record<number, 'constant' | 'texture'> | undefined;
  /** Whether it has a pinned or shared device array, of which a host array could be a view. */
  sharesWithHost = false;
  readonly uploads: Upload[] = [];

  constructor(order: WorkOrder) {
    this.order = order;
  }

  bind(definition: KernelDefinition, given: unknown): void {
    let binder = binders.get(definition);
    if (!binder) {
      // This compiles the kernel, so that one with no arrays reports its errors as early as any other.
      definition.writes([]);
      binders.set(definition, (binder = binderOf(definition, definition.parameters, [])));
    }
    binder(this, given);
  }

  /** Adds an argument for a host array's device copy. An array that is passed twice gets one copy. */
  addUpload(array: TypedArray, what: string, written: boolean, source?: PlainColumn): void {
    const overlapping = this.uploads.filter((other) =>
      source ? other.source?.values === source.values : overlap(other.array, array),
    );
    const same = overlapping.find(
      (other) =>
        other.array.byteOffset === array.byteOffset &&
        other.array.byteLength === array.byteLength &&
        JSON.stringify(other.source?.shape) === JSON.stringify(source?.shape),
    );
    const clash = overlapping.find((other) => other !== same && (written || other.written));
    if (clash) {
      throw invalidArgument(`${what} partly overlaps ${clash.what}, and the kernel writes to one. Pass a copy.`);
    }
    const upload = same ?? { array, what, source, written, isFilled: filled.includes(array), positions: [] };
    upload.written ||= written;
    upload.positions.push(this.args.push(0) - 1);
    if (!same) this.uploads.push(upload);
  }

  /** Allocates the device's copies of host arrays. It is called just before the launch, so that waiting runs hold none. */
  allocateUploads(): Promise<void> | void {
    const { order, uploads } = this;
    if (uploads.length === 0) return;
    return allocateWhenReady(order.backend, () => {
      for (const upload of uploads) upload.memory ??= order.temporary(upload.array.byteLength);
    });
  }

  copyIn(queue: Queue): void {
    for (const { array, memory, positions, isFilled } of this.uploads) {
      if (!isFilled) queue.write(memory!.address, bytesOf(array));
      for (const position of positions) this.args[position] = memory!.address;
    }
  }

  /** Queues the copying back of the host arrays that the kernel may write, and gives whether there are any. */
  copyOut(queue: Queue): boolean {
    for (const { array, memory, written } of this.uploads) if (written) queue.read(bytesOf(array), memory!.address);
    return this.uploads.some(({ written }) => written);
  }

  unpackText(): void {
    for (const { array, source, written } of this.uploads) {
      if (source && written) unpackColumn(source.shape, array, source.values);
    }
  }

  [Symbol.dispose](): void {
    for (const { memory } of this.uploads.splice(0)) memory?.free();
    for (const loan of this.loans.splice(0)) loan[Symbol.dispose]();
  }
}

/** Checks one argument and adds it to a binding. It is made once for each type, so that a run does little work. */
type Binder = (binding: Binding, value: unknown) => void;

const binders = new WeakMap<KernelDefinition, Binder>();
const scratch = new DataView(new ArrayBuffer(8));

function binderOf(definition: KernelDefinition, shape: Shape, path: string[]): Binder {
  const what = `${definition.name}: ${['args', ...path].join('.')}`;
  if (shape.kind === 'array') {
    const written = layoutOf(shape).leaves.map((leaf) => definition.writes([...path, ...leaf.path]));
    return (binding, value) => {
      const bind = value instanceof DeviceColumn ? bindDeviceArray : bindHostArray;
      const rows = bind(binding, shape, value as DeviceColumn, written, what);
      if (shape.length === undefined) binding.args.push(rows);
    };
  }
  if (shape.kind === 'scalar') {
    const [write, read] = [encoderOf(shape, what), decoderOf(shape)];
    return ({ args }, value) => {
      write(scratch, 0, value);
      const stored = read(scratch, 0);
      args.push(typeof stored === 'bigint' ? stored : Number(stored));
    };
  }
  if (isEncoded(shape)) {
    return (binding, value) => binding.addUpload(leavesIn(shape, encode(shape, value, what).buffer)[0], what, false);
  }
  const names = Object.keys(shape.fields);
  const fields = names.map((name) => binderOf(definition, shape.fields[name], [...path, name]));
  return (binding, value) => {
    if (typeof value !== 'object' || value === null)
      throw invalidArgument(`${what} is ${describe(value)}. Pass an object.`);
    for (let i = 0; i < names.length; i++) fields[i](binding, value[names[i] as never]);
  };
}

function bindDeviceArray(
  binding: Binding,
  shape: ArrayShape,
  array: DeviceColumn,
  written: boolean[],
  what: string,
): number {
  const loan = array.lend(binding.order, shape.of, what);
  binding.loans.push(loan);
  const { kind } = loan;
  binding.sharesWithHost ||= kind === 'pinned' || kind === 'shared';
  const isCached = kind === 'constant' || kind === 'texture';
  if (isCached && written.includes(true)) {
    throw invalidArgument(`${what} is in ${kind} memory, but the kernel writes to it. Allocate it with another kind.`);
  }
  for (const address of loan.addresses) {
    if (isCached) (binding.readOnly ??= {})[binding.args.length] = kind;
    binding.args.push(address);
  }
  return requireLength(shape, loan.rows, what);
}

function bindHostArray(binding: Binding, shape: ArrayShape, value: unknown, written: boolean[], what: string): number {
  // Unless it holds strings, a plain array cannot be copied back, so it serves only as a value that is read.
  const isValue =
    Array.isArray(value) && typeof value[0] !== 'string' && shape.length !== undefined && !written.includes(true);
  const column = isValue ? columnOf(shape, value, what) : value;
  const { arrays, rows } = splitColumn(shape.of, column, what);
  requireLength(shape, rows, what);
  layoutOf(shape).leaves.forEach((leaf, i) => {
    requireBelowCount(leaf.scalar, arrays[i], what);
    if (written[i]) requireNoArrow(column, leaf, what);
    const source = leaf.encoded && { shape: leaf.encoded, values: partAt(column, leaf.path) as unknown[] };
    if (source && written[i]) requireWritable(source.values, what);
    binding.addUpload(arrays[i], what, written[i], source);
  });
  return rows;
}

function requireLength(shape: ArrayShape, rows: number, what: string): number {
  if (rows === (shape.length ?? requireCount(rows, `The length of ${what}`, MAX_LANES))) return rows;
  throw invalidArgument(`${what} has ${rows} elements, so it is not ${typeName(shape)}. Pass ${shape.length}.`);
}

/** Turns a plain array that is one value into a column of its elements. */
function columnOf(shape: ArrayShape, value: unknown[], what: string): object {
  requireLength(shape, value.length, what);
  return assembleColumn(shape, leavesIn(shape, encode(shape, value, what).buffer));
}
