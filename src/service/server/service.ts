import type { Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import { systemClock } from '../../base/clock.js';
import { watch } from '../../base/deadline.js';
import { invalidArgument } from '../../base/errors.js';
import { publish } from '../../dashboard/publish.js';
import { descriptions } from '../../device/device.js';
import { openBackend } from '../../device/open.js';
import { checkOptions } from '../../device/options.js';
import { requireCount } from '../../schema/columns.js';
import type { Logger } from '../../telemetry/logger.js';
import { checkTelemetryOptions, TELEMETRY_OPTIONS, type TelemetryUrls } from '../../telemetry/options.js';
import { loggerOf, tracerOf, wantsMetrics } from '../../telemetry/telemetry.js';
import { DEFAULT_QUOTA } from '../quota/quota.js';
import { Shares } from '../quota/shares.js';
import { PULSE_MS } from '../tenant/messages.js';
import { listen } from './listener.js';
import { Lodging, STOPPING, type Premises } from './lodging.js';
import { respond, upgrade, type Directory } from './routes.js';
import { serviceBoard } from './service-board.js';
import { ServiceMetrics } from './service-metrics.js';
import { checkTenants, type Tenant } from './tenants.js';
import type { Service, ServiceOptions } from './types.js';

const OPTIONS = ['tenants', 'device', 'host', 'port', 'tls', 'behindProxy', 'graceMs', ...TELEMETRY_OPTIONS] as const;
const [MIN_GRACE_MS, MAX_GRACE_MS] = [100, 86_400_000];

/**
 * Serves a local device to remote clients. Each tenant gets a process of its own.
 *
 * @example
 * await using service = await startService({ tenants: [{ name: 'research', tokenHash: hashToken(token) }] });
 * await using device = await openDevice(service.url, { token });
 */
export function startService(options: ServiceOptions): Promise<Service> {
  return startServiceWith(options, {});
}

/** What tests can change. */
export interface Internals {
  readonly program?: URL;
  readonly hangMs?: number;
  readonly headersMs?: number;
}

export async function startServiceWith(options: ServiceOptions, internals: Internals): Promise<Service> {
  // The options hold secrets, so they are never shown.
  if (typeof options !== 'object' || Array.isArray(options)) throw invalidArgument('startService() needs { tenants }.');
  const { tenants, graceMs = 30_000 } = checkOptions(options, OPTIONS, 'startService()');
  checkTelemetryOptions(options, 'startService()');
  checkTenants(tenants);
  if (requireCount(graceMs, 'graceMs', MAX_GRACE_MS) < MIN_GRACE_MS)
    throw invalidArgument(`graceMs is ${graceMs}. Pass ${MIN_GRACE_MS} or more.`);
  // This settles which device `auto` means, and shows now that it opens. Only tenants' processes use it afterwards.
  const { backend } = await openBackend(options.device);
  await backend.close({ releasesDriver: true });
  const { program = new URL('../tenant/main.js', import.meta.url), hangMs = 60_000 } = internals;
  const service = new RunningService({
    ...{ device: descriptions.get(backend)!, program, graceMs, hangMs },
    logger: loggerOf(options),
    metrics: wantsMetrics(options) ? new ServiceMetrics(await tracerOf(options)) : undefined,
  });
  service.setTenants(tenants);
  await service.open(options, internals.headersMs);
  try {
    return Object.assign(service, await service.publish(options, loggerOf(options)));
  } catch (error) {
    await service.stop();
    throw error;
  }
}

class RunningService implements Service, Directory {
  url!: string;
  readonly #premises: Premises;
  readonly #shares = new Shares<Lodging>();
  /** The processes of tenants that have been removed. */
  #evictions: Promise<unknown> = Promise.resolve();
  readonly #responses = new Set<ServerResponse>();
  readonly #outOfTime = new AbortController();
  readonly #ending = new AbortController();
  #byToken = new Map<string, Lodging>();
  #server!: Server;
  #timer: NodeJS.Timeout | undefined;
  #stopping: Promise<void> | undefined;

  constructor(premises: Premises) {
    this.#premises = premises;
  }

  get device(): Service['device'] {
    return this.#premises.device;
  }

  get isDraining(): boolean {
    return this.#stopping !== undefined;
  }

  find(tokenHash: string): Lodging | undefined {
    return this.#byToken.get(tokenHash);
  }

  async open(options: ServiceOptions, headersMs: number | undefined): Promise<void> {
    const prepare = (server: Server): unknown =>
      server
        .on('request', (request, response: ServerResponse) => {
          this.#responses.add(response.on('close', () => this.#responses.delete(response)));
          void respond(this, request, response);
        })
        .on('upgrade', (request, socket) => void upgrade(this, request, socket as Socket));
    ({ server: this.#server, url: this.url } = await listen(options, prepare, headersMs));
    this.#server.on('error', (err) =>
      this.#premises.logger.warn({ err }, `A connection was not accepted (${err.message}).`),
    );
    this.#timer = setInterval(() => this.#pulse(), PULSE_MS);
  }

  async publish(options: ServiceOptions, logger: Logger): Promise<TelemetryUrls> {
    const { metrics, device } = this.#premises;
    if (!metrics) return {};
    const lodgings = (): Lodging[] => [...this.#byToken.values()];
    const board = serviceBoard(this.url, device, lodgings, metrics.requestDuration);
    return publish({ source: metrics.sourceOf(lodgings), board, logger, ending: this.#ending.signal }, options);
  }

  setTenants(given: readonly Tenant[]): void {
    const tenants = checkTenants(given);
    const left = new Map(Array.from(this.#byToken.values(), (lodging) => [lodging.tenant.name, lodging]));
    const memoryBytes = Math.floor(this.device.memoryBytes / tenants.length);
    this.#byToken = new Map();
    for (const tenant of tenants) {
      const quota = { ...DEFAULT_QUOTA, memoryBytes, ...tenant.quota };
      const known = left.get(tenant.name);
      known?.update(tenant, quota);
      left.delete(tenant.name);
      this.#byToken.set(tenant.tokenHash, known ?? new Lodging(tenant, quota, this.#premises));
    }
    this.#evictions = Promise.all([this.#evictions, ...Array.from(left.values(), (lodging) => lodging.evict())]);
  }

  usage(): ReturnType<Service['usage']> {
    return Object.fromEntries(Array.from(this.#byToken.values(), (lodging) => [lodging.tenant.name, lodging.usage()]));
  }

  async stop({ timeoutMs = 30_000 } = {}): Promise<void> {
    const unwatch = watch(systemClock, { timeoutMs }, () => {
      this.#byToken.forEach((lodging) => void lodging.evict(STOPPING));
      this.#outOfTime.abort();
    });
    await (this.#stopping ??= this.#drain()).finally(unwatch);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** It listens until the end, so that a load balancer hears that it is not ready. */
  async #drain(): Promise<void> {
    await Promise.all(Array.from(this.#byToken.values(), (lodging) => lodging.drain()));
    await this.#evictions;
    const replies = [...this.#responses].filter(({ writableEnded }) => writableEnded);
    await Promise.allSettled(replies.map((reply) => finished(reply, { signal: this.#outOfTime.signal })));
    clearInterval(this.#timer);
    this.#ending.abort();
    this.#server.close();
    this.#server.closeAllConnections();
  }

  #pulse(): void {
    const lodgings = Array.from(this.#byToken.values());
    const contenders = lodgings.map((lodging) => {
      return [lodging, { priority: lodging.quota.priority, busyMs: lodging.usage().busyMs }] as const;
    });
    for (const [lodging, share] of this.#shares.update(new Map(contenders))) lodging.pulse(share);
  }
}
