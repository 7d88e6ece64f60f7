import { createServer, type Server, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import { every, systemClock } from '../../base/clock.js';
import { watch } from '../../base/deadline.js';
import { invalidArgument } from '../../base/errors.js';
import { Lifecycle } from '../../base/lifecycle.js';
import type { DeviceDescription } from '../../device/backend.js';
import { descriptions } from '../../device/device.js';
import { openBackend } from '../../device/open.js';
import { listen } from '../http.js';
import { DEFAULT_QUOTA } from '../quota/quota.js';
import { Shares } from '../quota/shares.js';
import { HEARTBEAT_MS } from '../tenant/messages.js';
import type { Service, ServiceOptions } from './options.js';
import { respond, ServiceRequest, upgrade } from './routes.js';
import { TenantSupervisor, type ServiceSettings } from './supervisor.js';
import { STOPPED } from './tenant-process.js';
import { findTenantProgram } from './tenant-program.js';
import { checkTenants, type Tenant } from './tenants.js';

const MAX_CONNECTIONS = 10_000;
const NEEDS_TLS =
  'Without TLS, tokens would travel in the clear. Give a TLS certificate and key, or say that the service is behind ' +
  'a proxy that ends TLS (--behind-proxy).';

/** Where a service finds its tenants' program, and its fixed time limits. */
export interface ServiceEnvironment extends Partial<Pick<ServiceSettings, 'program' | 'hangMs'>> {
  /** How long a client has to send its headers, and so its token. */
  readonly headersMs?: number;
}

/** The service's front process. It checks tokens, hands requests to tenants' processes, and supervises those. */
export class RunningService implements Service {
  url!: string;
  readonly device: DeviceDescription;
  readonly lifecycle = new Lifecycle();
  readonly byTokenHash = new Map<string, TenantSupervisor>();
  readonly #settings: ServiceSettings;
  readonly #shares = new Shares<TenantSupervisor>();
  readonly #responses = new Set<ServerResponse>();
  readonly #outOfTime = new AbortController();

  /** The options have been checked. */
  static async start(
    options: ServiceOptions,
    { headersMs = 10_000, ...given }: ServiceEnvironment & Pick<ServiceSettings, 'logger' | 'metrics'>,
  ): Promise<RunningService> {
    // This settles which device `auto` means, and shows now that it opens. Only tenants' processes use it afterwards.
    const { backend } = await openBackend(options.device);
    await backend.close({ releasesDriver: true });
    const { program = await findTenantProgram(), hangMs = 60_000 } = given;
    const { tenants, graceMs = 30_000 } = options;
    const device = descriptions.get(backend)!;
    const service = new RunningService({ ...given, device, program, hangMs, graceMs, processes: new Set() });
    service.setTenants(tenants);
    await service.#listen(createHttpServer(options, headersMs), options);
    return service;
  }

  private constructor(settings: ServiceSettings) {
    this.device = settings.device;
    this.#settings = settings;
  }

  get supervisors(): TenantSupervisor[] {
    return [...this.byTokenHash.values()];
  }

  setTenants(given: readonly Tenant[]): void {
    const tenants = checkTenants(given);
    const removed = new Map(this.supervisors.map((each) => [each.tenant.name, each]));
    const memoryBytes = Math.floor(this.device.memoryBytes / tenants.length);
    this.byTokenHash.clear();
    for (const tenant of tenants) {
      const quota = { ...DEFAULT_QUOTA, memoryBytes, ...tenant.quota };
      const known = removed.get(tenant.name);
      known?.update(tenant, quota);
      removed.delete(tenant.name);
      this.byTokenHash.set(tenant.tokenHash, known ?? new TenantSupervisor(tenant, quota, this.#settings));
    }
    for (const supervisor of removed.values()) supervisor.close();
  }

  usage(): ReturnType<Service['usage']> {
    return Object.fromEntries(this.supervisors.map((each) => [each.tenant.name, each.usage()]));
  }

  /** It listens until its work is done, so that a load balancer hears that it is not ready. */
  async stop({ timeoutMs = 30_000 } = {}): Promise<void> {
    const unwatch = watch(systemClock, { timeoutMs }, () => void this.#abandonWork());
    await this.lifecycle.stop(() => this.#finishWork()).finally(unwatch);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async #listen(server: Server, { host, port = 7070, tls, behindProxy }: ServiceOptions): Promise<void> {
    server.maxConnections = MAX_CONNECTIONS;
    server.on('upgrade', (request, socket) => void upgrade(this, request, socket as Socket));
    server.on('request', (_, response: ServerResponse) => {
      this.#responses.add(response.on('close', () => this.#responses.delete(response)));
      void respond(this, response);
    });
    const loopbackOnly = tls || behindProxy ? undefined : NEEDS_TLS;
    this.url = `${tls ? 'https' : 'http'}://${await listen(server, 'The GPU service', { host, port, loopbackOnly })}`;
    server.on('error', (err) => this.#settings.logger.warn({ err }, `A connection was not accepted (${err.message}).`));
    this.lifecycle.defer(() => this.#abandonWork());
    this.lifecycle.defer(() => server.close().closeAllConnections());
    this.lifecycle.defer(every(systemClock, HEARTBEAT_MS, () => this.#tick()));
  }

  async #finishWork(): Promise<void> {
    await Promise.all(Array.from(this.#settings.processes, (each) => each.stop()));
    const replies = [...this.#responses].filter(({ writableEnded }) => writableEnded);
    await Promise.allSettled(replies.map((reply) => finished(reply, { signal: this.#outOfTime.signal })));
  }

  #abandonWork(): Promise<unknown> {
    this.#outOfTime.abort();
    return Promise.all(Array.from(this.#settings.processes, (each) => (each.close(STOPPED), each.exited)));
  }

  #tick(): void {
    for (const [supervisor, share] of this.#shares.update(this.supervisors)) supervisor.tick(share);
  }
}

function createHttpServer({ tls }: ServiceOptions, headersMs: number): Server {
  const settings = {
    IncomingMessage: ServiceRequest,
    headersTimeout: headersMs,
    requestTimeout: 6 * headersMs,
    connectionsCheckingInterval: headersMs / 4,
  };
  if (!tls) return createServer(settings);
  try {
    return createSecureServer({ ...settings, cert: tls.cert, key: tls.key, handshakeTimeout: headersMs });
  } catch (cause) {
    throw invalidArgument(`The TLS certificate or key cannot be used (${(cause as Error).message}). Check both.`);
  }
}
