import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { requireCount } from '../schema/columns.js';
import { defineShape, shapeOf, type Shape } from '../schema/shape.js';
import { storageOf, type TypedArray } from '../schema/storage.js';
import type { Backend, DeviceDescription, DeviceInfo, DeviceUsage } from './backend.js';
import { MEMORY_KINDS } from './block-pool.js';
import { DeviceColumn } from './device-array.js';
import type { AllocateOptions, Device } from './device-types.js';
import { checkOptions } from './options.js';
import { poolOf } from './pool.js';
import type { MemoryPool } from './pool-types.js';
import { runKernel, timeKernel } from './run-kernel.js';
import type { WorkOrder } from './work-order.js';

export const MAX_COLUMN_ROWS = 2 ** 32 - 1;
const MAX_LABEL_LENGTH = 200;

/** What one row of a column is. An array with no length counts as its element, as it does for a kernel. */
export function rowShapeOf(type: unknown): Shape {
  const shape = shapeOf(type, "A column's type");
  return shape.kind === 'array' && shape.length === undefined ? shape.of : shape;
}

/** What one row of an uploaded array is. */
export function scalarShapeOf(data: unknown): Shape {
  const storage = storageOf(data);
  if (!storage) throw invalidArgument(`upload() got ${describe(data)}. Pass a typed array such as a Float32Array.`);
  return defineShape({ kind: 'scalar', storage });
}

export function checkAllocateOptions(info: DeviceInfo, options: AllocateOptions = {}, what: string): AllocateOptions {
  const { kind = 'device', label } = checkOptions(options, ['kind', 'label'], what);
  if (label !== undefined && (typeof label !== 'string' || label.length > MAX_LABEL_LENGTH))
    throw invalidArgument(`The label is ${describe(label)}. Pass text of at most ${MAX_LABEL_LENGTH} characters.`);
  const kinds = info.capabilities.memoryKinds;
  if (kinds.includes(kind)) return { kind, label };
  const remedy = `Use one of: ${kinds.join(', ')}.`;
  if (!MEMORY_KINDS.includes(kind)) throw invalidArgument(`${describe(kind)} is not a kind of memory. ${remedy}`);
  throw new GpuActorsError('UNSUPPORTED', `${info.id} (${info.name}) has no ${kind} memory. ${remedy}`);
}

/** What its provider says of each open backend. */
export const descriptions = new WeakMap<Backend, DeviceDescription>();

/** The public face of a backend from `openBackend`. */
export class LocalDevice implements Device {
  readonly info: DeviceInfo;
  readonly pool: MemoryPool;
  readonly #order: WorkOrder;
  readonly #beforeClose: () => Promise<void>;
  #closing: Promise<void> | undefined;

  /** `beforeClose` ends whatever else uses the backend. */
  constructor(order: WorkOrder, reason: string, beforeClose = async (): Promise<void> => {}) {
    this.info = Object.freeze({ ...descriptions.get(order.backend)!, reason });
    this.pool = poolOf(order);
    this.#order = order;
    this.#beforeClose = beforeClose;
  }

  async allocate(type: unknown, length: number, options?: AllocateOptions): Promise<never> {
    const checked = this.#checkOptions(options, 'allocate()');
    const shape = rowShapeOf(type);
    requireCount(length, 'The length', MAX_COLUMN_ROWS);
    return DeviceColumn.create(this.#order, shape, length, checked) as never;
  }

  async upload(data: ArrayBufferView, options?: AllocateOptions): Promise<never> {
    const checked = this.#checkOptions(options, 'upload()');
    const array = data as TypedArray;
    return DeviceColumn.create(this.#order, scalarShapeOf(array), array.length, checked, array) as never;
  }

  async usage(): Promise<DeviceUsage> {
    this.#order.requireOpen();
    return (await this.#order.backend.usage?.()) ?? {};
  }

  run(kernel: unknown, count: unknown, args: unknown, options?: unknown): Promise<void> {
    return runKernel(this.#order, kernel, count, args, options);
  }

  time(kernel: unknown, count: unknown, args: unknown, options?: unknown): Promise<number> {
    return timeKernel(this.#order, kernel, count, args, options);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  #checkOptions(options: AllocateOptions | undefined, what: string): AllocateOptions {
    this.#order.requireOpen();
    return checkAllocateOptions(this.info, options, what);
  }

  async #close(): Promise<void> {
    await this.#beforeClose();
    this.#order.closed = true;
    await this.#order.idle;
    this.#order.pool.close();
    await this.#order.backend.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
