import { watchFile } from 'node:fs';
import { Command } from 'commander';
import { invalidArgument } from '../base/errors.js';
import { hashToken, type Tenant } from '../service/server/tenants.js';
import type { Service, ServiceOptions } from '../service/server/options.js';
import { readText, wholeNumber } from './flags.js';
import { log } from './log.js';
import { stopOnSignal } from './signals.js';
import { addTelemetryFlags, telemetryOptionsOf, type TelemetryFlags } from './telemetry-flags.js';
import { readTenants } from './tenants-file.js';

interface Flags extends TelemetryFlags {
  readonly port: number;
  readonly host: string;
  readonly device?: string;
  readonly tenants?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly behindProxy?: boolean;
  readonly graceMs?: number;
}

const WATCH_MS = 500;

export const serveCommand = new Command('serve')
  .description('serve a local device to remote clients')
  .option('--port <number>', 'the port, or 0 for any that is free', wholeNumber, 7070)
  .option('--host <host>', 'where to listen: beyond loopback, it needs TLS or --behind-proxy', '127.0.0.1')
  .option('--device <name>', 'auto, cpu, cuda, cuda:1, opencl and so on (default: GPU_ACTORS_DEVICE, or auto)')
  .option('--tenants <file>', 'the tenants, read again when it changes (default: one tenant, with GPU_ACTORS_TOKEN)')
  .option('--tls-cert <file>', 'a certificate chain in PEM')
  .option('--tls-key <file>', 'its private key in PEM')
  .option('--behind-proxy', 'say that a proxy in front of the service ends TLS')
  .option('--grace-ms <number>', "how long a lost client's memory is kept (default: 30000)", wholeNumber)
  .action(serve);
addTelemetryFlags(serveCommand);

async function serve(flags: Flags): Promise<void> {
  const { tenants: path, tlsCert, tlsKey, port, host, device, behindProxy, graceMs } = flags;
  const { startService } = await import('../start-service.js');
  const tenants = path === undefined ? [onlyTenant()] : await readTenants(path);
  const tls = await readTls(tlsCert, tlsKey);
  const service = await startService({
    tenants,
    tls,
    port,
    host,
    device,
    behindProxy,
    graceMs,
    ...telemetryOptionsOf(flags),
  });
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
