import { GpuActorsError } from '../../base/errors.js';
import type { Handle, Out, Status } from '../c-library.js';
import { outOfMemory } from '../checks.js';
import type { Driver, DriverThread } from './driver.js';
import { ERROR_LAUNCH_TIMEOUT, ERROR_NOT_READY, ERROR_OUT_OF_MEMORY, STICKY_ERRORS, SUCCESS } from './driver.js';

const WATCHDOG_REMEDY = 'Keep each kernel under a second by splitting its work, or use a GPU with no display.';
const WATCHDOG_CAUSE = 'A kernel ran for so long that the watchdog of a GPU that drives a display ended it';

/** The driver with this thread's state: which context is current, and whether a fault has ended CUDA. */
export class Api {
  readonly driver: Driver;
  lost: GpuActorsError | undefined;
  /** How many GPUs the driver sees, or 0 until it has started. */
  deviceCount = 0;
  private readonly threads: DriverThread[] = [];
  private current: Handle | undefined;

  constructor(driver: Driver) {
    this.driver = driver;
  }

  /** The thread for a device's slow calls. */
  threadOf(ordinal: number): DriverThread {
    return (this.threads[ordinal] ??= this.driver.startThread());
  }

  /** Makes a context current, and gives the driver. */
  enter(context: Handle): Driver {
    if (this.lost) throw this.lost;
    if (this.current !== context) {
      this.check('select the device', this.driver.cuCtxSetCurrent(context));
      this.current = context;
    }
    return this.driver;
  }

  /** A context that is released and retained again may keep its handle, and has to be made current anew. */
  forgetContext(): void {
    this.current = undefined;
  }

  check(action: string, status: Status): void {
    if (status !== SUCCESS) throw this.failure(action, status);
  }

  /** Makes a call that writes one result, checks its status, and gives the result. */
  get(action: string, call: (out: Out) => Status): number {
    const out: Out = [0];
    this.check(action, call(out));
    return out[0];
  }

  /** Reads the status of a stream or event query. */
  isDone(status: Status): boolean {
    if (status === ERROR_NOT_READY) return false;
    this.check('run queued work', status);
    return true;
  }

  describe(status: Status): string {
    const text: Out<string | null> = [null];
    this.driver.cuGetErrorString(status, text);
    return `${text[0] ?? 'unknown error'} (CUDA error ${status})`;
  }

  failure(action: string, status: Status, log = ''): GpuActorsError {
    const cause = this.describe(status);
    if (STICKY_ERRORS.has(status)) {
      const remedy = "CUDA cannot recover within a process: restart it, or go on with device 'cpu'.";
      const problem =
        status === ERROR_LAUNCH_TIMEOUT
          ? `${WATCHDOG_CAUSE} (CUDA_ERROR_LAUNCH_TIMEOUT). ${WATCHDOG_REMEDY}`
          : `The GPU has failed: ${cause}.`;
      return (this.lost ??= new GpuActorsError('DEVICE_LOST', `${problem} ${remedy}`));
    }
    const message = `CUDA could not ${action}: ${cause}.`;
    if (status === ERROR_OUT_OF_MEMORY) return outOfMemory(message);
    return new GpuActorsError('DEVICE_ERROR', log ? `${message}\n${log}` : message);
  }
}

/** The text in a C string buffer. */
export const textOf = (bytes: Uint8Array): string => Buffer.from(bytes).toString().split('\0')[0].trim();
