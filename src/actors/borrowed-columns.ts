import { DeviceColumn } from '../device/device-array.js';
import type { WorkOrder } from '../device/work-order.js';
import type { ColumnPart } from '../engine/engine.js';
import { requireBelowCount, splitColumn } from '../schema/columns.js';
import { packColumn, type EncodedColumn } from '../schema/encoded-column.js';
import { layoutOf } from '../schema/layout.js';
import type { ScalarShape, Shape } from '../schema/shape.js';
import { bytesOf, type TypedArray } from '../schema/storage.js';
import { onHost, requireLive } from './host-column.js';
import type { LongText, LongTextPacker } from './long-text.js';

/** The arrays of one device. */
export interface DeviceArrays {
  /** Whether a value is an array of this device or of another. */
  isArray(value: unknown): boolean;
  /** Keeps an array's memory until the loan ends. It throws unless the array is this device's, with rows of `shape`. */
  lend(array: never, shape: Shape, what: string): Disposable & { addresses: readonly number[]; rows: number };
}

/** With no device, every device array is refused as another's. */
export const localArrays = (order: WorkOrder | undefined): DeviceArrays => ({
  isArray: (value) => value instanceof DeviceColumn,
  lend: (array: DeviceColumn, shape, what) => array.lend(order!, shape, what),
});

/** A checked column, as a typed array or a device address for each leaf. */
export interface CheckedColumn {
  readonly parts: readonly ColumnPart[];
  readonly rows: number;
}

/** The columns of one call. It checks each, and keeps those that are on a device until it is released. */
export class BorrowedColumns {
  readonly arrays: DeviceArrays;
  #loans: Disposable[] | undefined;
  /** The `dense` values in device arrays, which cannot be checked until earlier writes to those have run. */
  #unchecked: { scalar: ScalarShape; address: number; length: number; what: string }[] | undefined;
  readonly #packer: LongTextPacker | undefined;
  #longTexts: LongText[] | undefined;

  /** With a `packer`, long columns of text are neither checked nor packed until `packLongText`. */
  constructor(arrays: DeviceArrays, packer?: LongTextPacker) {
    this.arrays = arrays;
    this.#packer = packer;
  }

  /** Whether they can be read at once, with no device to wait for and no text to pack. */
  get areReady(): boolean {
    return this.#loans === undefined && this.#longTexts === undefined;
  }

  get usesDevice(): boolean {
    return this.#loans !== undefined;
  }

  borrow(shape: Shape, given: unknown, what: string, isOutput = false): CheckedColumn {
    if (this.arrays.isArray(given)) {
      const loan = this.arrays.lend(given as never, shape, what);
      (this.#loans ??= []).push(loan);
      return { parts: loan.addresses, rows: loan.rows };
    }
    const { arrays, rows } = splitColumn(shape, given, what, isOutput, (column) => this.pack(column));
    for (const array of arrays) requireLive(array, what);
    return { parts: arrays, rows };
  }

  /** Gives the memory of an encoded column, which a long one fills only in `packLongText`. */
  pack(column: EncodedColumn): TypedArray {
    const long = this.#packer?.reserve(column);
    if (long) (this.#longTexts ??= []).push(long);
    return long?.words ?? packColumn(column);
  }

  /** Refuses a `dense` value that is out of its range: now if it is on the host, and otherwise in `checkOnDevice`. */
  requireInRange(shape: Shape, { parts, rows }: CheckedColumn, what: string): void {
    layoutOf(shape).leaves.forEach(({ scalar, count }, i) => {
      const part = parts[i];
      if (typeof part !== 'number') requireBelowCount(scalar, part, what);
      else if (scalar.count !== undefined)
        (this.#unchecked ??= []).push({ scalar, address: part, length: rows * count, what });
    });
  }

  async checkOnDevice(order: WorkOrder): Promise<void> {
    for (const { scalar, address, length, what } of this.#unchecked ?? []) {
      const values = onHost(what, () => new Uint32Array(length));
      await order.run((queue) => queue.read(bytesOf(values), address));
      requireBelowCount(scalar, values, what);
    }
  }

  async packLongText(call: { readonly isOver: boolean }): Promise<void> {
    for (const column of this.#longTexts ?? []) await this.#packer!.pack(column, call);
  }

  release(): void {
    this.#longTexts?.splice(0).forEach((column) => this.#packer!.release(column));
    this.#loans?.splice(0).forEach((loan) => loan[Symbol.dispose]());
  }
}
