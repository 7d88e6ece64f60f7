import { clearTimeout } from 'node:timers';
import { onAbort } from '../../base/abort.js';
import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { fallbacks } from '../../telemetry/fallbacks.js';
import type { Device } from '../device-types.js';
import { checkNeeds, shortfallOf, type DeviceNeeds } from '../needs.js';
import { checkOptions, checkSignal } from '../options.js';
import { Fleet, hasCode } from './device-set.js';
import { after, JobQueue, type Ticket } from './job-queue.js';
import type { Broker, BrokerOptions, BrokerStats, FallbackReport, Job, JobOptions } from './types.js';

const DEFAULT_MAX_QUEUED = 1024;
/** The queue is a sorted array, which is quick up to here. */
const MAX_JOBS = 16_384;
/** One prepares its arguments while the other has the device. */
const JOBS_PER_DEVICE = 2;

type Reporter = (report: FallbackReport) => void;

interface Request extends Ticket {
  readonly needs: DeviceNeeds;
  readonly device: Device | undefined;
}

export async function openBroker(options: BrokerOptions = {}): Promise<Broker> {
  checkOptions(options, ['devices', 'maxConcurrent', 'maxQueued', 'fallback'], 'openBroker()');
  const { devices, maxConcurrent, maxQueued = DEFAULT_MAX_QUEUED, fallback = false } = options;
  const isDevice = (entry: unknown): boolean => typeof entry === 'string' || Boolean((entry as Device)?.info?.id);
  if (devices !== undefined && !(Array.isArray(devices) && devices.length > 0 && devices.every(isDevice)))
    throw invalidArgument(`devices is ${describe(devices)}. Pass an array of one or more names or open devices.`);
  if (maxConcurrent !== undefined) requireJobs(maxConcurrent, 'maxConcurrent', 1);
  requireJobs(maxQueued, 'maxQueued', 0);
  if (typeof fallback !== 'boolean' && typeof fallback !== 'function')
    throw invalidArgument(`fallback is ${describe(fallback)}. Pass true, or a function that takes the reports.`);

  const fleet = await Fleet.open(devices, fallback !== false);
  const queue = new JobQueue(maxConcurrent ?? JOBS_PER_DEVICE * Math.max(1, fleet.members.length), maxQueued);
  return new LocalBroker(fleet, queue, fallback === true ? warner() : fallback || undefined);
}

function requireJobs(count: number, what: string, min: number): void {
  if (!Number.isInteger(count) || count < min || count > MAX_JOBS)
    throw invalidArgument(`${what} is ${describe(count)}. Pass a whole number from ${min} to ${MAX_JOBS}.`);
}

function requireMs(ms: number, what: string): void {
  if (!(typeof ms === 'number' && ms >= 0))
    throw invalidArgument(`${what} is ${describe(ms)}. Pass a number of milliseconds, or Infinity.`);
}

/** Warns once for each kind of cause, so that a machine with no GPU does not flood its log. */
function warner(): Reporter {
  const seen = new Set<string>();
  return ({ cause, label }) => {
    if (seen.has(cause.code)) return;
    seen.add(cause.code);
    process.emitWarning(`${label} fell back to the CPU. ${cause.message}`, { code: 'GPU_ACTORS_FALLBACK' });
  };
}

class LocalBroker implements Broker {
  readonly devices: readonly Device[];
  readonly #fleet: Fleet;
  readonly #queue: JobQueue;
  readonly #report: Reporter | undefined;
  readonly #counts = { completed: 0, failed: 0, refused: 0, fallbacks: 0 };
  readonly #running = new Set<AbortController>();
  #onIdle: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  constructor(fleet: Fleet, queue: JobQueue, report: Reporter | undefined) {
    this.devices = Object.freeze(fleet.members.map(({ device }) => device));
    this.#fleet = fleet;
    this.#queue = queue;
    this.#report = report;
  }

  async submit<R>(job: Job<R>, options: JobOptions = {}): Promise<R> {
    const request = this.#checkRequest(job, options);
    if (this.#closing) throw new GpuActorsError('STOPPED', 'This broker has been closed. Open another.');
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
    const { timeoutMs = Infinity } = checkOptions(options, ['timeoutMs'], 'close()');
    requireMs(timeoutMs, 'timeoutMs');
    const timer = after(timeoutMs, () => {
      const stopped = (label: string) => new GpuActorsError('STOPPED', `${label} was cut off when its broker closed.`);
      this.#queue.dropWaiting(stopped);
      for (const controller of this.#running) controller.abort(stopped('The job'));
    });
    await (this.#closing ??= this.#close()).finally(() => clearTimeout(timer));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    if (this.#queue.running > 0) await new Promise<void>((resolve) => (this.#onIdle = resolve));
    await this.#fleet.close();
  }

  #checkRequest(job: unknown, options: JobOptions): Request {
    if (typeof job !== 'function')
      throw invalidArgument(`submit() got ${describe(job)}. Pass an async function that takes a device.`);
    checkOptions(options, ['priority', 'needs', 'device', 'label', 'queueTimeoutMs', 'signal'], 'submit()');
    const { priority = 0, needs, device, label = 'The job', queueTimeoutMs = Infinity, signal } = options;
    if (!Number.isFinite(priority)) throw invalidArgument(`priority is ${describe(priority)}. Pass a finite number.`);
    if (typeof label !== 'string') throw invalidArgument(`label is ${describe(label)}. Pass text.`);
    if (device !== undefined && !this.devices.includes(device))
      throw invalidArgument(`device is ${describe(device)}, which is not this broker's. Pass one of broker.devices.`);
    requireMs(queueTimeoutMs, 'queueTimeoutMs');
    checkSignal(signal);
    return { priority, needs: checkNeeds(needs), device, label, queueTimeoutMs, signal };
  }

  async #run<R>(job: Job<R>, request: Request): Promise<R> {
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

  async #place<R>(runOn: (device: Device) => Promise<R>, request: Request, signal: AbortSignal): Promise<R> {
    const member = this.#fleet.choose(request.needs, request.device);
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

  async #fallBack<R>(runOn: (device: Device) => Promise<R>, request: Request, cause: GpuActorsError): Promise<R> {
    if (!this.#report || request.device) throw cause;
    const cpu = await this.#fleet.cpu();
    if (shortfallOf(cpu.info, request.needs)) throw cause;
    this.#counts.fallbacks++;
    fallbacks.job++;
    this.#report({ cause, label: request.label });
    return runOn(cpu);
  }
}
