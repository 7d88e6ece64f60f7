import { watchFile } from 'node:fs';
import { invalidArgument } from '../base/errors.js';
import { hashToken, type Tenant } from '../service/server/tenants.js';
import type { Service, ServiceOptions } from '../service/server/options.js';
import { startService } from '../start-service.js';
import { readText } from './flags.js';
import { log } from './log.js';
import { stopOnSignal } from './signals.js';
import { telemetryOptionsOf, type TelemetryFlags } from './telemetry-flags.js';
import { readTenants } from './tenants-file.js';

interface Flags extends TelemetryFlags, Pick<ServiceOptions, 'port' | 'host' | 'device' | 'behindProxy' | 'graceMs'> {
  readonly tenants?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
}

const WATCH_MS = 500;

/** The command `serve`: it runs a GPU service until a signal comes. */
export async function serve(flags: Flags): Promise<void> {
  const { tenants: path, tlsCert, tlsKey, port, host, device, behindProxy, graceMs } = flags;
  const tenants = path === undefined ? [onlyTenant()] : await readTenants(path);
  const options = { tenants, tls: await readTls(tlsCert, tlsKey), port, host, device, behindProxy, graceMs };
  const service = await startService({ ...options, ...telemetryOptionsOf(flags) });
  if (path !== undefined) watchFile(path, { interval: WATCH_MS, persistent: false }, () => void reload(service, path));

  const stopped = stopOnSignal((options) => service.stop(options));
  const [{ id, name }, { url, dashboardUrl, metricsUrl }] = [service.device, service];
  log.info({ device: id, url, dashboardUrl, metricsUrl }, `Serving ${id} (${name}) at ${url}`);
  await stopped;
}

function onlyTenant(): Tenant {
  const token = process.env.GPU_ACTORS_TOKEN;
  if (token) return { name: 'default', tokenHash: hashToken(token) };
  throw invalidArgument(
    'The service needs a token. Set GPU_ACTORS_TOKEN, or pass --tenants with a file from `gpu-actors token`.',
  );
}

async function readTls(cert: string | undefined, key: string | undefined): Promise<ServiceOptions['tls']> {
  if (cert !== undefined && key !== undefined) return { cert: await readText(cert), key: await readText(key) };
  if (cert === key) return undefined;
  throw invalidArgument('TLS needs both --tls-cert and --tls-key. Give the other too.');
}

async function reload(service: Service, path: string): Promise<void> {
  try {
    service.setTenants(await readTenants(path));
    log.info({}, 'The tenants were read again.');
  } catch (error) {
    log.warn({}, `The tenants stay as they were. ${(error as Error).message}`);
  }
}
