import { describe } from '../../base/describe.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Device, DeviceArray } from '../../device/device-types.js';
import type { Kernel } from '../../device/kernel-types.js';
import { openDevice } from '../../device/open.js';
import type { Shape } from '../../schema/shape.js';
import { protocolError, type Fields } from '../protocol/terms.js';
import type { HostedSilo } from './hosted-silo.js';
import { METERED_DEVICE, type Tenancy } from './tenancy.js';

/** Idle blocks count against the quota, which the tenant's other sessions may need. */
const MAX_IDLE_BYTES = 32 << 20;
const MAX_HANDLES = 1 << 16;

/** One request, as an operation sees it. */
export interface Call {
  readonly fields: Fields;
  /** It fires if the client cancels, or at the time limit. */
  readonly signal: AbortSignal;
  /** Sends a part of the reply, and settles once the client has taken enough for more to follow. */
  sendPiece(value: unknown): Promise<void> | undefined;
}

export interface Operation {
  /**
   * With a kind, it waits for a turn on the device. A `batch` has its signal fired at the time limit. A `kernel` sees to
   * that itself, so that building it does not count.
   */
  readonly kind?: 'kernel' | 'batch';
  run(holdings: Holdings, call: Call): unknown;
}

/** Things that a client has named. The names mean nothing in any other session. */
class Handles<T> {
  readonly #things = new Map<unknown, T>();
  readonly #what: string;

  constructor(what: string) {
    this.#what = what;
  }

  find(handle: unknown): T | undefined {
    return this.#things.get(handle);
  }

  get(handle: unknown): T {
    const thing = this.#things.get(handle);
    if (thing) return thing;
    const message = `This connection holds no ${this.#what} ${describe(handle)}. Use one that it made and has not released.`;
    throw new GpuActorsError('USE_AFTER_RELEASE', message);
  }

  /** Throws unless `set` may be called. */
  requireRoomFor(handle: unknown): void {
    if (!Number.isSafeInteger(handle) || this.#things.has(handle))
      throw protocolError(`${describe(handle)} is not a whole number that is free to name a ${this.#what}`);
    if (this.#things.size < MAX_HANDLES) return;
    const message = `A remote device may hold ${MAX_HANDLES} of its ${this.#what}s. Use fewer, or open another.`;
    throw new GpuActorsError('LIMIT_EXCEEDED', message);
  }

  set(handle: unknown, thing: T): void {
    this.#things.set(handle, thing);
  }

  delete(handle: unknown): void {
    this.#things.delete(handle);
  }
}

/** All that one session holds. */
export class Holdings {
  readonly tenancy: Tenancy;
  /** Sends a message that answers no request, if there is a connection. */
  readonly notify: (head: Fields) => void;
  readonly arrays = new Handles<{ array: DeviceArray<unknown>; shape: Shape }>('device array');
  readonly kernels = new Handles<Kernel<unknown>>('kernel');
  hosted: HostedSilo | undefined;
  device: Device | undefined;

  constructor(tenancy: Tenancy, notify: (head: Fields) => void) {
    this.tenancy = tenancy;
    this.notify = notify;
  }

  readonly arrayOf = (handle: unknown): object => this.arrays.get(handle).array;

  /** The session's silo's device, or else one of its own. */
  async open(): Promise<Device> {
    return (this.device ??= await openDevice(METERED_DEVICE, { pool: { maxIdleBytes: MAX_IDLE_BYTES } }));
  }

  async release(): Promise<void> {
    await this.device?.close();
    this.device = this.hosted = undefined;
  }
}
