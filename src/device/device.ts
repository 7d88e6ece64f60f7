import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { DisposableStack } from '../base/lifecycle.js';
import { requireOptions, type Rule } from '../base/options.js';
import { requireCount } from '../schema/columns.js';
import { defineShape, requireNoCollection, requireSized, shapeOf, type Shape } from '../schema/shape.js';
import { storageOf, type TypedArray } from '../schema/storage.js';
import type { Backend, DeviceDescription, DeviceInfo, DeviceUsage } from './backend.js';
import { MEMORY_KINDS } from './block-pool.js';
import { oneOf } from './checks.js';
import { DeviceConsole, type Print } from './console.js';
import { DeviceColumn } from './device-array.js';
import type { AllocateOptions, Device } from './device-types.js';
import { poolOf } from './pool.js';
import type { MemoryPool } from './pool-types.js';
import { runKernel } from './run-kernel.js';
import type { WorkOrder } from './work-order.js';

export const MAX_COLUMN_ROWS = 2 ** 32 - 1;

export const ALLOCATE_RULES: Record<keyof AllocateOptions, Rule> = {
  kind: oneOf(MEMORY_KINDS),
  label: [(value) => typeof value === 'string' && value.length <= 200, 'text of at most 200 characters'],
};

const COLUMN_TYPE = "A column's type";

/** The shape of one row of a column on the host. An array with no length counts as its element, as it does for a kernel. */
export function hostRowShapeOf(type: unknown): Shape {
  const shape = shapeOf(type, COLUMN_TYPE);
  return shape.kind === 'array' && shape.length === undefined ? shape.of : requireSized(shape, COLUMN_TYPE);
}

/** The same for a column that a device reads. */
export const rowShapeOf = (type: unknown): Shape =>
  hostRowShapeOf(requireNoCollection(shapeOf(type, COLUMN_TYPE), COLUMN_TYPE));

/** The shape of one element of a typed array. */
export function scalarShapeOf(data: unknown): Shape {
  const storage = storageOf(data);
  if (!storage) throw invalidArgument(`upload() got ${describe(data)}. Pass a typed array such as a Float32Array.`);
  return defineShape({ kind: 'scalar', storage });
}

export function checkAllocateOptions(info: DeviceInfo, options: AllocateOptions = {}, what: string): AllocateOptions {
  const { kind = 'device', label } = requireOptions<AllocateOptions>(options, what, ALLOCATE_RULES);
  const kinds = info.capabilities.memoryKinds;
  if (kinds.includes(kind)) return { kind, label };
  const message = `${info.id} (${info.name}) has no ${kind} memory. Use one of: ${kinds.join(', ')}.`;
  throw new GpuActorsError('UNSUPPORTED', message);
}

/** The provider's description of each open backend. */
export const descriptions = new WeakMap<Backend, DeviceDescription>();

/** The `Device` that users get for a backend in this process. */
export class LocalDevice implements Device {
  readonly info: DeviceInfo;
  readonly pool: MemoryPool;
  readonly #order: WorkOrder;
  readonly #owned = new DisposableStack();

  /** `beforeClose` ends whatever else uses the backend. */
  constructor(order: WorkOrder, reason: string, beforeClose = async (): Promise<void> => {}) {
    this.info = Object.freeze({ ...descriptions.get(order.backend)!, reason });
    this.pool = poolOf(order);
    this.#order = order;
    this.#owned.defer(() => DeviceConsole.of(order.backend).tell());
    this.#owned.use(order.backend);
    this.#owned.use(order);
    this.#owned.defer(beforeClose);
  }

  /** Allocates an array that is not zeroed. The caller must overwrite all of it, or release it, before anyone reads it. */
  static allocateStale(device: LocalDevice, shape: Shape, length: number): Promise<DeviceColumn> {
    device.#order.requireOpen();
    return DeviceColumn.create(device.#order, shape, length, {}, 'stale');
  }

  /** Has the lines that a device's kernels and actors log go elsewhere than to this process's console. */
  static redirectConsole(device: Device, print: Print): void {
    DeviceConsole.of((device as LocalDevice).#order.backend).print = print;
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
    return runKernel(this.#order, kernel, count, args, options, false) as Promise<void>;
  }

  time(kernel: unknown, count: unknown, args: unknown, options?: unknown): Promise<number> {
    return runKernel(this.#order, kernel, count, args, options, true) as Promise<number>;
  }

  close(): Promise<void> {
    return this.#owned.close();
  }

  #checkOptions(options: AllocateOptions | undefined, what: string): AllocateOptions {
    this.#order.requireOpen();
    return checkAllocateOptions(this.info, options, what);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
