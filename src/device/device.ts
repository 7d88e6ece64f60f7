import { invalidArgument } from '../schema/codec.js';
import { requireCount } from '../schema/columns.js';
import { describe } from '../schema/describe.js';
import { defineShape, shapeOf, type Shape } from '../schema/shape.js';
import { storageOf, type TypedArray } from '../schema/storage.js';
import type { DeviceInfo } from './backend.js';
import { DeviceColumn } from './device-array.js';
import type { Device } from './device-types.js';
import { runKernel } from './run-kernel.js';
import type { WorkOrder } from './work-order.js';

export const MAX_COLUMN_ROWS = 2 ** 32 - 1;

/** What one row of a column is. An array with no length counts as its element, as it does for a kernel. */
export function rowShapeOf(type: unknown): Shape {
  const shape = shapeOf(type, "A column's type");
  return shape.kind === 'array' && shape.length === undefined ? shape.of : shape;
}

/** The public face of a backend in this process. */
export class LocalDevice implements Device {
  readonly info: DeviceInfo;
  readonly #order: WorkOrder;
  readonly #beforeClose: () => Promise<void>;
  #closing: Promise<void> | undefined;

  /** `beforeClose` ends whatever else uses the backend. */
  constructor(order: WorkOrder, reason: string, beforeClose = async (): Promise<void> => {}) {
    this.info = Object.freeze({ ...order.backend.info, reason });
    this.#order = order;
    this.#beforeClose = beforeClose;
  }

  async allocate(type: unknown, length: number): Promise<never> {
    this.#order.requireOpen();
    return new DeviceColumn(
      this.#order,
      rowShapeOf(type),
      requireCount(length, 'The length', MAX_COLUMN_ROWS),
    ) as never;
  }

  async upload(data: ArrayBufferView): Promise<never> {
    this.#order.requireOpen();
    const storage = storageOf(data);
    if (!storage) throw invalidArgument(`upload() got ${describe(data)}. Pass a typed array such as a Float32Array.`);
    const column = new DeviceColumn(this.#order, defineShape({ kind: 'scalar', storage }), (data as TypedArray).length);
    try {
      await column.write(data);
    } catch (error) {
      column[Symbol.dispose]();
      throw error;
    }
    return column as never;
  }

  run(kernel: unknown, count: number, args: unknown): Promise<void> {
    return runKernel(this.#order, kernel, count, args);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    await this.#beforeClose();
    this.#order.closed = true;
    await this.#order.idle;
    await this.#order.backend.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
