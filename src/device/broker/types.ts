import type { GpuActorsError } from '../../base/errors.js';
import type { Device, DeviceName } from '../device-types.js';
import type { DeviceNeeds } from '../needs.js';

export interface BrokerOptions {
  /**
   * The devices, best first. The broker opens and closes those given by name, and only borrows the others. The default
   * is GPU_ACTORS_DEVICE, or else every GPU of the best back end that has one.
   */
  readonly devices?: readonly (DeviceName | Device)[];
  /** How many jobs run at once, on all devices together. The default is two for each device. */
  readonly maxConcurrent?: number;
  /** How many jobs may wait. The default is 1,024. */
  readonly maxQueued?: number;
  /** Lets jobs run on the CPU when no device can take them. A function hears of each time; `true` prints a warning. */
  readonly fallback?: boolean | ((report: FallbackReport) => void);
}

export interface FallbackReport {
  /** `DEVICE_NOT_FOUND`, `DEVICE_LOST` or `OUT_OF_MEMORY`. */
  readonly cause: GpuActorsError;
  /** The job's label. */
  readonly label: string;
}

export interface JobOptions {
  /** Higher ones start first, and equal ones in the order submitted. The default is 0. */
  readonly priority?: number;
  readonly needs?: DeviceNeeds;
  /** One of the broker's devices, such as the one that holds the job's arrays. The job then never falls back. */
  readonly device?: Device;
  /** The job's name in errors and reports. */
  readonly label?: string;
  /** How long it may wait to start. The default is no limit. */
  readonly queueTimeoutMs?: number;
  readonly signal?: AbortSignal;
}

/** `signal` fires when the caller's does, or when the broker's time to close is up. */
export type Job<R> = (device: Device, context: { readonly signal: AbortSignal }) => Promise<R>;

export interface BrokerStats {
  readonly queued: number;
  readonly running: number;
  readonly completed: number;
  /** Jobs that threw, and jobs that were given up while they waited. */
  readonly failed: number;
  /** Jobs that were refused because the queue was full. */
  readonly refused: number;
  readonly fallbacks: number;
}

/** Shares devices between jobs. */
export interface Broker extends AsyncDisposable {
  /** Best first. The CPU that jobs fall back to is not among them. */
  readonly devices: readonly Device[];
  /** Runs `job` on the least busy device that meets its needs. With `fallback`, it may be run a second time. */
  submit<R>(job: Job<R>, options?: JobOptions): Promise<R>;
  stats(): BrokerStats;
  /** Refuses new jobs and finishes the others. After `timeoutMs`, it drops those that wait and signals those that run. */
  close(options?: { readonly timeoutMs?: number }): Promise<void>;
}
