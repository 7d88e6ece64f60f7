import { systemClock } from '../../base/clock.js';
import type { Logger } from '../../telemetry/logger.js';
import type { Quota } from '../quota/quota.js';
import type { ProcessUsage, TenantSettings } from '../tenant/messages.js';
import type { RequestReport } from '../tenant/request-log.js';
import { STOPPED, TenantProcess } from './tenant-process.js';
import type { TenantProgram } from './tenant-program.js';
import type { Tenant } from './tenants.js';

/** What a tenant uses, up to a tenth of a second ago. The totals go back to the start of the service. */
export interface TenantUsage extends ProcessUsage {
  /** How many times its process has crashed, faulted or hung. */
  readonly restarts: number;
  /** Its process, if it has one now. */
  readonly pid: number | undefined;
}

/** What is the same for every tenant of a service. */
export interface ServiceSettings extends Pick<TenantSettings, 'device' | 'graceMs' | 'hangMs'> {
  /** The script that a tenant's process runs. */
  readonly program: TenantProgram;
  readonly logger: Logger;
  /** Every tenant's process that has not exited yet, even if it or its tenant has been replaced. */
  readonly processes: Set<TenantProcess>;
  /** Gets the durations and spans of requests. Without it, tenants' processes do not record them. */
  readonly metrics?: { add(tenant: string, report: RequestReport): void };
}

/** A process with nothing open is closed after this long, since a driver's context alone takes much memory. */
const IDLE_MS = 60_000;

const TOTALS = ['busyMs', 'requests', 'refusedRequests', 'compiledKernels'] as const;
const NO_USAGE: ProcessUsage = {
  ...{ memoryBytes: 0, runningKernels: 0, waitingKernels: 0, openDevices: 0 },
  ...{ busyMs: 0, requests: 0, refusedRequests: 0, compiledKernels: 0 },
};

const REVOKED = {
  code: 'UNAUTHORIZED',
  message: "This tenant's token or rights were changed, and all that it held is gone. Open the device again.",
};

/** Runs one tenant's process, which it starts when that is first needed and again after it has ended. */
export class TenantSupervisor {
  tenant: Tenant;
  quota: Quota;
  /** How many plain HTTP requests the tenant has under way. */
  httpRequests = 0;
  /** How many of its requests have failed. Only a service with metrics counts them. */
  failedRequests = 0;
  readonly #service: ServiceSettings;
  #process: TenantProcess | undefined;
  #earlierUsage = NO_USAGE;
  #restarts = 0;
  #share = 1;
  #lastFailure: string | undefined;
  #usedAtMs = 0;

  constructor(tenant: Tenant, quota: Quota, service: ServiceSettings) {
    this.tenant = tenant;
    this.quota = quota;
    this.#service = service;
  }

  get waitingSockets(): number {
    return this.#process?.waitingSockets.size ?? 0;
  }

  usage(): TenantUsage {
    const usage = { ...(this.#process?.usage ?? NO_USAGE), restarts: this.#restarts, pid: this.#process?.pid };
    for (const total of TOTALS) usage[total] += this.#earlierUsage[total];
    return usage;
  }

  /** Applies new settings. A new token or a change of trust closes the process, with all that the tenant has open. */
  update(tenant: Tenant, quota: Quota): void {
    if (tenant.tokenHash !== this.tenant.tokenHash || tenant.trusted !== this.tenant.trusted) this.close();
    this.tenant = tenant;
    this.quota = quota;
    this.#process?.configure(this.#settings);
  }

  /** Gives the tenant's process, and starts one if there is none. */
  useProcess(): TenantProcess {
    this.#usedAtMs = systemClock.monotonicMs();
    return (this.#process ??= this.#start());
  }

  /** Called once in each heartbeat period, with the tenant's present share of the device's time. */
  tick(share: number): void {
    const [current, nowMs] = [this.#process, systemClock.monotonicMs()];
    if (share !== this.#share) {
      this.#share = share;
      current?.configure(this.#settings);
    }
    if (current?.usage?.openDevices !== 0) this.#usedAtMs = nowMs;
    else if (nowMs - this.#usedAtMs > IDLE_MS) current.close(STOPPED);
    current?.checkHeartbeat(Math.max(this.#service.hangMs, this.quota.runTimeMs));
  }

  /** Ends the process now, and tells its clients that their rights have changed. */
  close(): void {
    this.#process?.close(REVOKED);
  }

  get #settings(): TenantSettings {
    const { device, graceMs, hangMs, metrics } = this.#service;
    const own = { trusted: this.tenant.trusted === true, quota: this.quota, share: this.#share };
    return { device, graceMs, hangMs, reportsRequests: metrics !== undefined, ...own, lastFailure: this.#lastFailure };
  }

  #start(): TenantProcess {
    const { program, logger, metrics, processes } = this.#service;
    const { name } = this.tenant;
    const log = (level: keyof Logger, event: string): void =>
      logger[level]({ tenant: name, tenantPid: started.pid }, `${name}: process ${started.pid} ${event}.`);
    const started: TenantProcess = new TenantProcess(program, {
      onReport: (report) => {
        this.failedRequests += report.failed;
        metrics?.add(name, report);
      },
      onClose: (failure) => {
        this.#earlierUsage = this.usage();
        this.#process = undefined;
        this.#lastFailure = failure;
        if (failure !== undefined) this.#restarts++;
        log(failure === undefined ? 'info' : 'warn', failure ?? 'was ended');
      },
    });
    started.configure(this.#settings);
    processes.add(started);
    void started.exited.then(() => processes.delete(started));
    log('info', 'started');
    return started;
  }
}
