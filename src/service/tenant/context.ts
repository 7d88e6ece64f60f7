import { systemClock } from '../../base/clock.js';
import type { GpuActorsError } from '../../base/errors.js';
import type { DeviceDescription } from '../../device/backend.js';
import { openBackend } from '../../device/open.js';
import { registerBackend } from '../../device/registry.js';
import { Meter } from '../quota/meter.js';
import { meterBackend } from '../quota/metered-backend.js';
import { KernelCache } from './kernel-cache.js';
import type { FromTenant, TenantSettings } from './messages.js';
import { RequestLog } from './request-log.js';

/** The name that opens the service's device under the tenant's quota. */
export const METERED_DEVICE = 'service';

const COLLECT_AFTER_MS = 250;

export const tellService = (message: FromTenant): void => void process.send!(message, () => {});

/** Has the service replace this process, which cannot go on. `failure` completes "its process …". */
export const failProcess = (failure: string): void => tellService({ type: 'failed', failure });

/** What all the sessions of one tenant share. */
export class TenantContext {
  readonly meter: Meter;
  readonly kernels: KernelCache;
  readonly requests: RequestLog | undefined;
  settings: TenantSettings;
  /** Set once the service is stopping. New work then gets it as its answer. */
  refusal: GpuActorsError | undefined;
  #willCollect = false;

  constructor(settings: TenantSettings) {
    const { device, quota, trusted } = settings;
    this.settings = settings;
    this.meter = new Meter(quota, () => this.settings.share);
    this.kernels = new KernelCache(trusted);
    this.requests = settings.reportsRequests ? new RequestLog() : undefined;
    registerBackend({
      name: METERED_DEVICE,
      list: async () => [{ ...device, id: `${METERED_DEVICE}:0` }],
      open: async () => meterBackend((await openBackend(device.id)).backend, this.meter),
    });
  }

  configure(settings: TenantSettings): void {
    this.settings = settings;
    this.meter.quota = settings.quota;
  }

  /** Schedules a garbage collection, for memory that is freed only then: loaded kernels, and all of a CPU device's. */
  collectSoon(): void {
    if (this.#willCollect) return;
    this.#willCollect = true;
    systemClock.after(COLLECT_AFTER_MS, () => {
      this.#willCollect = false;
      globalThis.gc?.();
    });
  }

  /** The device as the tenant sees it: with its quota as its memory, and with no kind that the host would share. */
  get description(): DeviceDescription {
    const { device, quota, trusted } = this.settings;
    const { memoryKinds, nativeLanguages } = device.capabilities;
    const capabilities = {
      ...device.capabilities,
      memoryKinds: memoryKinds.filter((kind) => kind !== 'pinned' && kind !== 'shared'),
      nativeLanguages: trusted ? nativeLanguages : [],
    };
    return { ...device, memoryBytes: Math.min(device.memoryBytes, quota.memoryBytes), capabilities };
  }
}
