import { GpuActorsError } from '../../base/errors.js';
import type { DeviceInfo, DeviceUsage } from '../../device/backend.js';
import { checkAllocateOptions, MAX_COLUMN_ROWS, rowShapeOf, scalarShapeOf } from '../../device/device.js';
import type { AllocateOptions, Device, OpenOptions } from '../../device/device-types.js';
import { checkNeeds, shortfallOf } from '../../device/needs.js';
import { notFound } from '../../device/open.js';
import { checkOptions } from '../../device/options.js';
import { checkPoolLimits } from '../../device/pool.js';
import type { MemoryPool } from '../../device/pool-types.js';
import { requireCount } from '../../schema/columns.js';
import type { Shape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import type { Fields } from '../protocol/terms.js';
import { addressOf } from './dial.js';
import { Link } from './link.js';
import { RemoteArray, writeInPieces, type Home } from './remote-array.js';
import { RemoteKernels } from './remote-kernels.js';

export const deviceClosed = (): GpuActorsError =>
  new GpuActorsError('USE_AFTER_RELEASE', 'This device has been closed. Open another.');

export async function openRemoteDevice(url: string, options: OpenOptions = {}): Promise<Device> {
  const { needs, pool = {}, token } = checkOptions(options, ['needs', 'pool', 'token'], 'openDevice()');
  const [wanted, limits] = [checkNeeds(needs), checkPoolLimits(pool)];
  const device = new RemoteDevice(await Link.open(addressOf(url, token)));
  try {
    const shortfall = shortfallOf(device.info, wanted);
    if (shortfall) throw notFound(`${shortfall} Ask for less, or use another device.`);
    // Any request opens the device on the service.
    await device.pool.configure(limits);
    return device;
  } catch (error) {
    await device.close();
    throw error;
  }
}

/** A device on a GPU service. Calls are sent as they are made, and run in that order. */
export class RemoteDevice implements Device, Home {
  readonly link: Link;
  readonly info: DeviceInfo;
  readonly pool: MemoryPool;
  isClosed = false;
  readonly #kernels = new RemoteKernels(this);
  readonly #beforeClose: () => Promise<void> | undefined;
  #closing: Promise<void> | undefined;

  /** `beforeClose` ends whatever else uses the link. */
  constructor(link: Link, beforeClose = (): Promise<void> | undefined => undefined) {
    const { device } = link.greeting;
    const onPool = (method: keyof MemoryPool) => (argument?: unknown) =>
      this.#call(`pool.${method}()`, { op: 'pool', method, argument });
    this.link = link;
    this.info = Object.freeze({ ...device, id: link.name, backend: 'remote', reason: `${device.id} of a GPU service` });
    this.pool = Object.freeze({
      stats: onPool('stats'),
      allocations: onPool('allocations'),
      trim: onPool('trim'),
      configure: onPool('configure'),
    });
    this.#beforeClose = beforeClose;
  }

  async allocate(type: unknown, length: number, options?: AllocateOptions): Promise<never> {
    this.#requireOpen();
    const checked = checkAllocateOptions(this.info, options, 'allocate()');
    return this.#create(rowShapeOf(type), requireCount(length, 'The length', MAX_COLUMN_ROWS), checked);
  }

  async upload(data: ArrayBufferView, options?: AllocateOptions): Promise<never> {
    this.#requireOpen();
    const checked = checkAllocateOptions(this.info, options, 'upload()');
    return this.#create(scalarShapeOf(data), (data as TypedArray).length, checked, data as TypedArray);
  }

  usage(): Promise<DeviceUsage> {
    return this.#call('usage()', { op: 'usage' });
  }

  run(kernel: unknown, count: unknown, args: unknown, options?: unknown): Promise<void> {
    if (this.isClosed) return Promise.reject(deviceClosed());
    return this.#kernels.run(kernel, count, args, options, false) as Promise<never>;
  }

  time(kernel: unknown, count: unknown, args: unknown, options?: unknown): Promise<number> {
    if (this.isClosed) return Promise.reject(deviceClosed());
    return this.#kernels.run(kernel, count, args, options, true);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** The data follows the allocation without waiting for it. */
  async #create(shape: Shape, length: number, options: AllocateOptions, data?: TypedArray): Promise<never> {
    const { link } = this;
    const handle = link.newNumber();
    const allocated = this.#call('allocate()', { op: 'allocate', handle, type: shape, length, ...options });
    const written =
      data &&
      writeInPieces(link, handle, shape, { offset: 0, rows: length }, (row, count) => ({
        data: data.subarray(row, row + count),
      }));
    try {
      await Promise.allSettled([allocated, written]);
      const [{ id, byteLength }] = await Promise.all([allocated, written]);
      return new RemoteArray(this, handle, shape, { id, byteLength, length, kind: options.kind! }) as never;
    } catch (error) {
      if (!this.isClosed) link.release({ op: 'free', handle });
      throw error;
    }
  }

  async #call(label: string, fields: Fields): Promise<never> {
    this.#requireOpen();
    return this.link.start<never>({ label, fields }).result;
  }

  #requireOpen(): void {
    if (this.isClosed) throw deviceClosed();
  }

  async #close(): Promise<void> {
    await this.#beforeClose();
    this.isClosed = true;
    await this.link.close(deviceClosed());
  }
}
