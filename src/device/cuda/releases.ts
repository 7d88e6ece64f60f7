import type { Api } from './api.js';
import type { DriverThread } from './driver.js';
import type { IdleCalls } from './idle-calls.js';

/** The most freed pinned memory that may wait for a device that is never idle: the whole machine lacks it meanwhile. */
const MAX_DEFERRED_HOST_BYTES = 256 * 2 ** 20;
const RETRY_MS = 20;

/** One deferred free or unload. It has to make all its calls before it first awaits. */
export type Release = (thread: DriverThread) => unknown;

/** The part of a context that `Releases` uses. */
interface ReleasesContext {
  readonly api: Api;
  readonly thread: DriverThread;
  readonly idleCalls: IdleCalls;
  isBusy(): boolean;
}

/** Defers frees and unloads until the device is idle, since the driver makes them wait for every running kernel. */
export class Releases {
  private readonly context: ReleasesContext;
  private readonly deferred: Release[] = [];
  private deferredHostBytes = 0;
  /** How many are running on the driver's thread. */
  private started = 0;
  private flushing: Promise<void> | undefined;
  private retryTimer: NodeJS.Timeout | undefined;

  constructor(context: ReleasesContext) {
    this.context = context;
  }

  get arePending(): boolean {
    return this.deferred.length + this.started > 0;
  }

  /** Defers a release, which never runs if the device has faulted. `hostBytes` is the pinned memory that it frees. */
  add(release: Release, hostBytes = 0): void {
    this.deferred.push(release);
    this.deferredHostBytes += hostBytes;
    if (this.deferredHostBytes > MAX_DEFERRED_HOST_BYTES) void this.flush();
    else this.flushIfIdle();
  }

  flushIfIdle(): void {
    if (this.deferred.length === 0 || this.flushing || this.context.api.lost) return;
    if (!this.context.idleCalls.isServing && !this.context.isBusy()) return void this.flush();
    this.retryTimer ??= setTimeout(() => {
      this.retryTimer = undefined;
      this.flushIfIdle();
    }, RETRY_MS).unref();
  }

  /** Pauses the device, and resolves once all the releases added so far have run. */
  flush(): Promise<void> {
    const start = () => {
      this.flushing = undefined;
      return this.start();
    };
    return (this.flushing ??= this.context.idleCalls.run(start, true));
  }

  /** Runs the releases now, while no kernel runs. It never rejects, since nothing can be done about a failure. */
  async start(): Promise<void> {
    clearTimeout(this.retryTimer);
    this.retryTimer = undefined;
    this.deferredHostBytes = 0;
    const releases = this.deferred.splice(0);
    if (this.context.api.lost) return;
    this.started += releases.length;
    await Promise.allSettled(releases.map(async (release) => release(this.context.thread)));
    this.started -= releases.length;
  }
}
