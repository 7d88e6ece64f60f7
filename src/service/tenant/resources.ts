import { format } from 'node:util';
import { describe } from '../../base/describe.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Device, DeviceArray } from '../../device/device-types.js';
import { LocalDevice } from '../../device/device.js';
import type { Kernel } from '../../device/kernel-types.js';
import { openDevice } from '../../device/open.js';
import type { Shape } from '../../schema/shape.js';
import { protocolError, type Fields } from '../protocol/definitions.js';
import type { HostedSilo } from './hosted-silo.js';
import { METERED_DEVICE, type TenantContext } from './context.js';
import { withTenantsRemedy } from './memory-errors.js';
import type { SessionLink } from './session-link.js';

/** The most that a session's pool keeps idle. It counts against the quota, which the tenant's other sessions share. */
const MAX_IDLE_BYTES = 32 << 20;
const MAX_HANDLES = 1 << 16;

/** What an operation can do while it runs. */
export interface Invocation {
  /** It fires if the client cancels, or at the time limit. */
  readonly signal: AbortSignal;
  /** Sends a part of the reply, and settles once the client has taken enough for more to follow. */
  sendPiece(value: unknown): Promise<void> | undefined;
}

/** Runs one `op` of the protocol, and gives the reply's value. */
export type Operation = (resources: SessionResources, fields: Fields, call: Invocation) => unknown;

/** A session's arrays or kernels, by the numbers that its client chose. Those mean nothing in any other session. */
class Handles<T> extends Map<unknown, T> {
  readonly #what: string;

  constructor(what: string) {
    super();
    this.#what = what;
  }

  require(handle: unknown): T {
    const held = this.get(handle);
    if (held) return held;
    const message = `This connection holds no ${this.#what} ${describe(handle)}. Use one that it made and has not released.`;
    throw new GpuActorsError('USE_AFTER_RELEASE', message);
  }

  /** Throws unless the handle is free, and there is room for another. */
  requireRoomFor(handle: unknown): void {
    if (!Number.isSafeInteger(handle) || this.has(handle))
      throw protocolError(`${describe(handle)} is not a whole number that is free to name a ${this.#what}`);
    if (this.size < MAX_HANDLES) return;
    const message = `A remote device may hold ${MAX_HANDLES} of its ${this.#what}s. Use fewer, or open another.`;
    throw new GpuActorsError('LIMIT_EXCEEDED', message);
  }
}

/** The device, arrays, kernels and silo that one session holds. */
export class SessionResources {
  readonly context: TenantContext;
  readonly link: SessionLink;
  readonly arrays = new Handles<{ array: DeviceArray<unknown>; shape: Shape }>('device array');
  readonly kernels = new Handles<Kernel<unknown>>('kernel');
  hosted: HostedSilo | undefined;
  device: Device | undefined;
  /** Whether the quota is what limits the memory of the session's silo. */
  isLimitQuota = false;

  constructor(context: TenantContext, link: SessionLink) {
    this.context = context;
    this.link = link;
  }

  readonly arrayOf = (handle: unknown): object => this.arrays.require(handle).array;

  /** Every error of a silo goes through this on its way to the client. */
  readonly reword = (error: GpuActorsError): GpuActorsError => withTenantsRemedy(error, this.isLimitQuota);

  /** Gives the session's device: its silo's, or else one that is opened on first use. */
  async open(): Promise<Device> {
    return this.device ?? this.adopt(await openDevice(METERED_DEVICE, { pool: { maxIdleBytes: MAX_IDLE_BYTES } }));
  }

  /** Makes a device the session's, before any code has run on it. What that code logs then goes to this client alone. */
  adopt(device: Device): Device {
    const { notify, isBehind } = this.link;
    LocalDevice.redirectConsole(
      device,
      (level, values) => !isBehind() && (notify({ level, line: format(...values) }), true),
    );
    return (this.device = device);
  }

  requireSilo(): HostedSilo {
    if (!this.hosted) throw protocolError('This session has no silo');
    return this.hosted;
  }

  async close(): Promise<void> {
    await this.device?.close();
    this.device = this.hosted = undefined;
  }
}
