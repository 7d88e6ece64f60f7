// The public options and handle of a GPU service.

import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { ANY, FLAG, OBJECT, requireOptions, type Rule } from '../../base/options.js';
import type { DeviceDescription } from '../../device/backend.js';
import type { DeviceName } from '../../device/device-types.js';
import { checkTelemetryOptions, HOST, PORT } from '../../telemetry/options.js';
import type { TelemetryOptions, TelemetryUrls } from '../../telemetry/options.js';
import type { TenantUsage } from './supervisor.js';
import { checkTenants, type Tenant } from './tenants.js';

export interface ServiceOptions extends TelemetryOptions {
  readonly tenants: readonly Tenant[];
  /** A local device. The default is `auto`. */
  readonly device?: DeviceName;
  /** The default is 127.0.0.1. Any host but loopback needs `tls` or `behindProxy`. */
  readonly host?: string;
  /** The default is 7070, and 0 takes any that is free. */
  readonly port?: number;
  /** A certificate chain and its private key, in PEM. Not on Windows. */
  readonly tls?: { readonly cert: string | Buffer; readonly key: string | Buffer };
  /** Says that something in front of the service ends TLS. */
  readonly behindProxy?: boolean;
  /** How long a client may be silent, and then how long what it held is kept for it. The default is 30,000. */
  readonly graceMs?: number;
}

export interface Service extends TelemetryUrls, AsyncDisposable {
  readonly url: string;
  readonly device: DeviceDescription;
  /** Replaces the tenants. Quotas change at once. One that is left out, or whose token or trust changes, is cut off. */
  setTenants(tenants: readonly Tenant[]): void;
  /** What each tenant uses, by its name. */
  usage(): Record<string, TenantUsage>;
  /** Takes no new work, finishes what it has been sent, and ends. After `timeoutMs`, 30,000 by default, it gives up. */
  stop(options?: { timeoutMs?: number }): Promise<void>;
}

const GRACE_MS: Rule = [
  (value) => Number.isInteger(value) && Number(value) >= 100 && Number(value) <= 86_400_000,
  'a whole number from 100 to 86400000',
];

/** A rule's error shows the value, so the options that may hold a secret are checked apart. */
const RULES = {
  ...{ tenants: ANY, tls: ANY, logger: ANY, dashboard: ANY, metrics: ANY, openTelemetry: ANY },
  ...{ device: ANY, host: HOST, port: PORT, behindProxy: FLAG, graceMs: GRACE_MS },
};

export function checkServiceOptions(options: ServiceOptions): void {
  if (!OBJECT[0](options)) throw invalidArgument('startService() needs { tenants }.');
  const { tenants, tls } = requireOptions<ServiceOptions>(options, 'startService()', RULES);
  checkTelemetryOptions(options, 'startService()');
  checkTenants(tenants);
  if (tls !== undefined && !(tls?.cert && tls.key))
    throw invalidArgument('TLS needs both a cert and a key. Give them.');
  // The relay of a TLS connection is a Unix socket, and Node on Windows cannot pass such a thing to a tenant's process.
  if (tls && process.platform === 'win32') {
    throw new GpuActorsError(
      'UNSUPPORTED',
      'On Windows, the GPU service cannot end TLS itself. Put a proxy that does in front of it, and say so (--behind-proxy).',
    );
  }
}
