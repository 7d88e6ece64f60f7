import type { DeviceDescription } from '../../device/backend.js';
import type { DeviceName } from '../../device/device-types.js';
import type { TelemetryOptions, TelemetryUrls } from '../../telemetry/options.js';
import type { TenantUsage } from './lodging.js';
import type { Tenant } from './tenants.js';

export interface ServiceOptions extends TelemetryOptions {
  readonly tenants: readonly Tenant[];
  /** A local device. The default is `auto`. */
  readonly device?: DeviceName;
  /** The default is 127.0.0.1. Any host but loopback needs `tls` or `behindProxy`. */
  readonly host?: string;
  /** The default is 7070, and 0 takes any that is free. */
  readonly port?: number;
  /** In PEM. */
  readonly tls?: { readonly cert: string | Buffer; readonly key: string | Buffer };
  /** Says that something in front of the service ends TLS. */
  readonly behindProxy?: boolean;
  /** How long a client may be silent, and then how long what it held is kept for it. The default is 30,000. */
  readonly graceMs?: number;
}

export interface Service extends TelemetryUrls, AsyncDisposable {
  readonly url: string;
  readonly device: DeviceDescription;
  /** Replaces the list. Quotas change at once. A tenant that is left out, or whose token or trust changes, is cut off. */
  setTenants(tenants: readonly Tenant[]): void;
  /** By tenant. */
  usage(): Record<string, TenantUsage>;
  /** Takes no new work, finishes what it has been sent, and ends. After `timeoutMs`, 30,000 by default, it gives up. */
  stop(options?: { timeoutMs?: number }): Promise<void>;
}
