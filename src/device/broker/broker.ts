import { onAbort } from '../../base/abort.js';
import { KEEP_ALIVE, systemClock } from '../../base/clock.js';
import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { ANY, FLAG, FUNCTION, OBJECT, requireOptions, SIGNAL, TEXT, TIMEOUT, type Rule } from '../../base/options.js';
import { fallbacks } from '../../telemetry/fallbacks.js';
import { hasCode, wholeNumber } from '../checks.js';
import type { Device } from '../device-types.js';
import { checkNeeds, shortfallOf, type DeviceNeeds } from '../needs.js';
import { DeviceSet } from './device-set.js';
import { JobQueue, type QueuedJob } from './job-queue.js';
import type { Broker, BrokerOptions, BrokerStats, FallbackReport, Job, JobOptions } from './types.js';

const DEFAULT_MAX_QUEUED = 1024;
/** The limit on jobs. The queue is a sorted array, which is quick up to this size. */
const MAX_JOBS = 16_384;
/** Two, so that one job prepares its arguments while the other has the device. */
const JOBS_PER_DEVICE = 2;

const isDevice = (entry: unknown): boolean => typeof entry === 'string' || Boolean((entry as Device)?.info?.id);

const BROKER_RULES: Record<keyof BrokerOptions, Rule> = {
  devices: [
    (value) => Array.isArray(value) && value.length > 0 && value.every(isDevice),
    'an array of one or more names or open devices',
  ],
  maxConcurrent: wholeNumber(1, MAX_JOBS),
  maxQueued: wholeNumber(0, MAX_JOBS),
  fallback: [(value) => FLAG[0](value) || FUNCTION[0](value), 'true, or a function that takes the reports'],
};
const JOB_RULES: Record<keyof JobOptions, Rule> = {
  priority: [Number.isFinite, 'a finite number'],
  needs: OBJECT,
  device: ANY,
  label: TEXT,
  queueTimeoutMs: TIMEOUT,
  signal: SIGNAL,
};

type Reporter = (report: FallbackReport) => void;

interface JobRequest extends QueuedJob {
  readonly needs: DeviceNeeds;
  readonly device: Device | undefined;
}

export async function openBroker(options: BrokerOptions = {}): Promise<Broker> {
  requireOptions<BrokerOptions>(options, 'openBroker()', BROKER_RULES);
  const { devices, maxConcurrent, maxQueued = DEFAULT_MAX_QUEUED, fallback = false } = options;
  const deviceSet = await DeviceSet.open(devices, fallback !== false);
  const queue = new JobQueue(maxConcurrent ?? JOBS_PER_DEVICE * Math.max(1, deviceSet.members.length), maxQueued);
  return new LocalBroker(deviceSet, queue, fallback === true ? warnOnce() : fallback || undefined);
}

/** Warns once for each kind of cause, so that a machine with no GPU does not flood its log. */
function warnOnce(): Reporter {
  const seen = new Set<string>();
  return ({ cause, label }) => {
    if (seen.has(cause.code)) return;
    seen.add(cause.code);
    process.emitWarning(`${label} fell back to the CPU. ${cause.message}`, { code: 'GPU_ACTORS_FALLBACK' });
  };
}

class LocalBroker implements Broker {
  readonly devices: readonly Device[];
  readonly #deviceSet: DeviceSet;
  readonly #queue: JobQueue;
  readonly #report: Reporter | undefined;
  readonly #counts = { completed: 0, failed: 0, refused: 0, fallbacks: 0 };
  readonly #running = new Set<AbortController>();
  readonly #lifecycle = new Lifecycle();
  #onIdle: (() => void) | undefined;

  constructor(deviceSet: DeviceSet, queue: JobQueue, report: Reporter | undefined) {
    this.devices = Object.freeze(deviceSet.members.map(({ device }) => device));
    this.#deviceSet = this.#lifecycle.use(deviceSet);
    this.#queue = queue;
    this.#report = report;
  }

  async submit<R>(job: Job<R>, options: JobOptions = {}): Promise<R> {
    const request = this.#checkRequest(job, options);
    if (!this.#lifecycle.isRunning) throw new GpuActorsError('STOPPED', 'This broker has been closed. Open another.');
    if (this.#queue.isFull) {
      this.#counts.refused++;
      const remedy = 'Await some before submitting more, or raise maxQueued.';
      throw new GpuActorsError('OVERLOADED', `This broker has ${this.#queue.waiting} jobs waiting already. ${remedy}`);
    }
    try {
      await this.#queue.enter(request);
      const result = await this.#run(job, request);
      this.#counts.completed++;
      return result;
    } catch (error) {
      this.#counts.failed++;
      throw error;
    }
  }

  stats(): BrokerStats {
    return { queued: this.#queue.waiting, running: this.#queue.running, ...this.#counts };
  }

  async close(options: { timeoutMs?: number } = {}): Promise<void> {
    const { timeoutMs = Infinity } = requireOptions<typeof options>(options, 'close()', { timeoutMs: TIMEOUT });
    const cutOff = (): void => {
      const stopped = (label: string) => new GpuActorsError('STOPPED', `${label} was cut off when its broker closed.`);
      this.#queue.dropWaiting(stopped);
      for (const controller of this.#running) controller.abort(stopped('The job'));
    };
    const cancel = systemClock.after(timeoutMs, cutOff, KEEP_ALIVE);
    const finishJobs = () => this.#queue.running > 0 && new Promise<void>((resolve) => (this.#onIdle = resolve));
    await this.#lifecycle.stop(finishJobs).finally(cancel);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #checkRequest(job: unknown, options: JobOptions): JobRequest {
    if (typeof job !== 'function')
      throw invalidArgument(`submit() got ${describe(job)}. Pass an async function that takes a device.`);
    requireOptions<JobOptions>(options, 'submit()', JOB_RULES);
    const { priority = 0, needs, device, label = 'The job', queueTimeoutMs = Infinity, signal } = options;
    if (device !== undefined && !this.devices.includes(device))
      throw invalidArgument(`device is ${describe(device)}, which is not this broker's. Pass one of broker.devices.`);
    return { priority, needs: checkNeeds(needs), device, label, queueTimeoutMs, signal };
  }

  async #run<R>(job: Job<R>, request: JobRequest): Promise<R> {
    const controller = new AbortController();
    const forward = (): void => controller.abort(request.signal!.reason);
    if (request.signal?.aborted) forward();
    const unwatch = request.signal && onAbort(request.signal, forward);
    this.#running.add(controller);
    try {
      return await this.#place((device) => job(device, { signal: controller.signal }), request, controller.signal);
    } finally {
      unwatch?.();
      this.#running.delete(controller);
      this.#queue.leave();
      if (this.#queue.running === 0) this.#onIdle?.();
    }
  }

  async #place<R>(runOn: (device: Device) => Promise<R>, request: JobRequest, signal: AbortSignal): Promise<R> {
    const member = this.#deviceSet.choose(request.needs, request.device);
    if (member instanceof GpuActorsError) return this.#fallBack(runOn, request, member);
    let shortage: GpuActorsError;
    member.running++;
    try {
      return await runOn(member.device);
    } catch (error) {
      // The job is not run again, since it may be what caused the fault.
      if (hasCode(error, 'DEVICE_LOST')) member.lost = error;
      if (!hasCode(error, 'OUT_OF_MEMORY') || member.device.info.backend === 'cpu' || signal.aborted) throw error;
      shortage = error;
    } finally {
      member.running--;
    }
    return this.#fallBack(runOn, request, shortage);
  }

  async #fallBack<R>(runOn: (device: Device) => Promise<R>, request: JobRequest, cause: GpuActorsError): Promise<R> {
    if (!this.#report || request.device) throw cause;
    const cpu = await this.#deviceSet.cpu();
    if (shortfallOf(cpu.info, request.needs)) throw cause;
    this.#counts.fallbacks++;
    fallbacks.job++;
    this.#report({ cause, label: request.label });
    return runOn(cpu);
  }
}
