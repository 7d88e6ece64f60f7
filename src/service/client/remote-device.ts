import { DisposableStack } from '../../base/lifecycle.js';
import { requireOptions } from '../../base/options.js';
import type { DeviceInfo, DeviceUsage } from '../../device/backend.js';
import { checkAllocateOptions, MAX_COLUMN_ROWS, rowShapeOf, scalarShapeOf } from '../../device/device.js';
import type { AllocateOptions, Device, OpenOptions } from '../../device/device-types.js';
import { checkNeeds, shortfallOf } from '../../device/needs.js';
import { notFound, OPEN_RULES } from '../../device/open.js';
import { checkPoolLimits } from '../../device/pool.js';
import type { MemoryPool } from '../../device/pool-types.js';
import { requireCount } from '../../schema/columns.js';
import type { Shape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import type { Fields } from '../protocol/definitions.js';
import { addressOf, dial } from './dial.js';
import { RemoteSession } from './remote-session.js';
import { RemoteArray, writeInPieces } from './remote-array.js';
import { RemoteKernels } from './remote-kernels.js';

export async function openRemoteDevice(url: string, options: OpenOptions = {}): Promise<Device> {
  const { needs, pool = {}, token } = requireOptions<OpenOptions>(options, 'openDevice()', OPEN_RULES);
  const [wanted, limits] = [checkNeeds(needs), checkPoolLimits(pool)];
  const device = new RemoteDevice(new RemoteSession(await dial(addressOf(url, token))));
  try {
    const shortfall = shortfallOf(device.info, wanted);
    if (shortfall) throw notFound(`${shortfall} Ask for less, or use another device.`);
    // This also has the service open the device, so that a failure to do so is reported here.
    await device.pool.configure(limits);
    return device;
  } catch (error) {
    await device.close();
    throw error;
  }
}

/** A device on a GPU service. Calls are sent as they are made, and run in that order. */
export class RemoteDevice implements Device {
  readonly info: DeviceInfo;
  readonly pool: MemoryPool;
  readonly #session: RemoteSession;
  readonly #kernels: RemoteKernels;
  readonly #owned = new DisposableStack();

  /** `beforeClose` stops whatever else uses the session. */
  constructor(session: RemoteSession, beforeClose = async (): Promise<void> => {}) {
    const { device } = session.greeting;
    const reason = `${device.id} of a GPU service`;
    const onPool = (method: keyof MemoryPool) => (argument?: unknown) =>
      this.#call(`pool.${method}()`, { op: 'pool', method, argument });
    this.#session = session;
    this.#kernels = new RemoteKernels(session);
    this.info = Object.freeze({ ...device, id: session.name, backend: 'remote', reason });
    this.pool = Object.freeze({
      stats: onPool('stats'),
      allocations: onPool('allocations'),
      trim: onPool('trim'),
      configure: onPool('configure'),
    });
    this.#owned.defer(() => session.stop());
    this.#owned.defer(beforeClose);
  }

  async allocate(type: unknown, length: number, options?: AllocateOptions): Promise<never> {
    this.#session.requireOpen();
    const checked = checkAllocateOptions(this.info, options, 'allocate()');
    return this.#create(rowShapeOf(type), requireCount(length, 'The length', MAX_COLUMN_ROWS), checked);
  }

  async upload(data: ArrayBufferView, options?: AllocateOptions): Promise<never> {
    this.#session.requireOpen();
    const checked = checkAllocateOptions(this.info, options, 'upload()');
    return this.#create(scalarShapeOf(data), (data as TypedArray).length, checked, data as TypedArray);
  }

  usage(): Promise<DeviceUsage> {
    return this.#call('usage()', { op: 'usage' });
  }

  run(kernel: unknown, count: unknown, args: unknown, options?: unknown): Promise<void> {
    return this.#kernels.run(kernel, count, args, options, false) as Promise<never>;
  }

  time(kernel: unknown, count: unknown, args: unknown, options?: unknown): Promise<number> {
    return this.#kernels.run(kernel, count, args, options, true);
  }

  close(): Promise<void> {
    return this.#owned.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Allocates an array. Any data is sent behind that request, without waiting for its reply. */
  async #create(shape: Shape, length: number, options: AllocateOptions, data?: TypedArray): Promise<never> {
    const session = this.#session;
    const handle = session.newNumber();
    const allocated = this.#call('allocate()', { op: 'allocate', handle, type: shape, length, ...options });
    const dataAt = (row: number, count: number): TypedArray => data!.subarray(row, row + count);
    const written = data && writeInPieces(session, handle, shape, { offset: 0, rows: length }, dataAt);
    try {
      await Promise.allSettled([allocated, written]);
      const [{ id, byteLength }] = await Promise.all([allocated, written]);
      return new RemoteArray(session, handle, shape, { id, byteLength, length, kind: options.kind! }) as never;
    } catch (error) {
      session.release({ op: 'free', handle });
      throw error;
    }
  }

  async #call(label: string, fields: Fields): Promise<never> {
    this.#session.requireOpen();
    return this.#session.start<never>({ label, fields }).result;
  }
}
