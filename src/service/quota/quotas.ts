import { systemClock } from '../../base/clock.js';
import { LocalDevice } from '../../device/device.js';
import type { Device, DeviceName } from '../../device/device-types.js';
import { openBackend } from '../../device/open.js';
import { checkRunOptions } from '../../device/run-kernel.js';
import { WorkOrder } from '../../device/work-order.js';
import { Meter } from './meter.js';
import { meterBackend } from './metered-backend.js';
import { checkQuota, DEFAULT_QUOTA, type Quota, type QuotaUsage } from './quota.js';
import { SHARE_PERIOD_MS, Shares } from './shares.js';

/** Tenants in this process that share a device. */
export interface Quotas {
  add(quota?: Partial<Quota>): Account;
}

/** One tenant of `Quotas`. */
export interface Account {
  readonly quota: Quota;
  /** Changes the limits that are given. What is in use stays, even if it is over them. */
  configure(quota: Partial<Quota>): void;
  usage(): QuotaUsage;
  /** Opens a local device. All the devices of an account count against its one quota. */
  openDevice(name?: DeviceName): Promise<Device>;
}

/**
 * The service's quotas, for code in this process that is trusted but has to share.
 *
 * @example
 * const quotas = createQuotas();
 * await using device = await quotas.add({ memoryBytes: 2 ** 30, runTimeMs: 500 }).openDevice();
 */
export function createQuotas(): Quotas {
  /** The meters of the accounts that have a device open. */
  const meters = new Set<Meter>();
  const shares = new Shares<Meter>();
  let latest = new Map<Meter, number>();

  function shareOf(meter: Meter): number {
    if (systemClock.monotonicMs() - shares.updatedAtMs >= SHARE_PERIOD_MS) latest = shares.update([...meters]);
    return latest.get(meter) ?? 1;
  }

  function add(quota: Partial<Quota> = {}): Account {
    const meter: Meter = new Meter({ ...DEFAULT_QUOTA, ...checkQuota(quota, 'The quota') }, () => shareOf(meter));
    const onClose = async (): Promise<void> => {
      meter.returnDevice();
      if (meter.usage().openDevices === 0) meters.delete(meter);
    };
    return {
      get quota() {
        return { ...meter.quota };
      },
      configure: (changes) => void (meter.quota = { ...meter.quota, ...checkQuota(changes, 'The quota') }),
      usage: () => meter.usage(),
      async openDevice(name) {
        meter.takeDevice();
        meters.add(meter);
        const { backend, reason } = await openBackend(name).catch((error) =>
          onClose().then(() => Promise.reject(error)),
        );
        return new MeteredDevice(new WorkOrder(meterBackend(backend, meter)), meter, reason, onClose);
      },
    };
  }
  return { add };
}

/** The bytes of the typed arrays among a run's arguments, which are columns or structs of them. */
function hostBytesIn(value: unknown, depth = 0): number {
  if (ArrayBuffer.isView(value)) return value.byteLength;
  if (typeof value !== 'object' || value === null || Array.isArray(value) || depth > 16) return 0;
  return Object.values(value).reduce((sum: number, part) => sum + hostBytesIn(part, depth + 1), 0);
}

/** A local device whose kernels are held to a quota. */
class MeteredDevice extends LocalDevice {
  readonly #order: WorkOrder;
  readonly #meter: Meter;

  constructor(order: WorkOrder, meter: Meter, reason: string, onClose: () => Promise<void>) {
    super(order, reason, onClose);
    this.#order = order;
    this.#meter = meter;
  }

  override run(kernel: unknown, count: unknown, args: unknown, options?: unknown): Promise<void> {
    return this.#metered(args, options, (limited) => super.run(kernel, count, args, limited));
  }

  override time(kernel: unknown, count: unknown, args: unknown, options?: unknown): Promise<number> {
    return this.#metered(args, options, (limited) => super.time(kernel, count, args, limited));
  }

  /** Runs a kernel once the meter lets it. The wait is queued on the device, so that later transfers stay behind. */
  async #metered<T>(args: unknown, given: unknown = {}, start: (options: object) => Promise<T>): Promise<T> {
    const [order, meter] = [this.#order, this.#meter];
    const options = checkRunOptions(given, 'a kernel');
    const refusal = meter.admit(hostBytesIn(args));
    if (refusal) throw refusal;
    order.idle = order.idle.then(() => meter.enter());
    const done = start({ ...options, timeoutMs: Math.min(options.timeoutMs ?? Infinity, meter.quota.runTimeMs) });
    order.idle = order.idle.then(() => meter.leave());
    return done;
  }
}
