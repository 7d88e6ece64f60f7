import type { Api } from './api.js';
import type { DriverThread } from './driver.js';
import type { IdleCalls } from './idle-calls.js';

/** Pinned memory is taken from the whole machine, so only this much may wait for a device that is never idle. */
const MAX_DEFERRED_HOST_BYTES = 256 * 2 ** 20;
const RETRY_MS = 20;
/** About 10 ms of them. A resident kernel parks much sooner. */
const MAX_QUERIES_FOR_ROOM = 10_000;
/** Frees take milliseconds on an idle device, but may be queued behind the pinning of a large array. */
const MAX_BLOCK_FOR_ROOM_MS = 1000;

/** Gives something back to the driver. It makes all its calls before it first awaits. */
export type Release = (thread: DriverThread) => unknown;

/** The part of a context that `Releases` uses. */
interface ReleasesContext {
  readonly api: Api;
  readonly thread: DriverThread;
  readonly idleCalls: IdleCalls;
  isBusy(): boolean;
  readonly isThreadTaken: boolean;
  readonly streams: ReadonlySet<unknown>;
  park(): void;
}

/** Frees and unloads, which wait for every running kernel, and so are put off until the device is idle anyway. */
export class Releases {
  private readonly context: ReleasesContext;
  private readonly deferred: Release[] = [];
  private deferredHostBytes = 0;
  /** How many have been handed to the thread, and have yet to be heard of. */
  private started = 0;
  private flushing: Promise<void> | undefined;
  private retryTimer: NodeJS.Timeout | undefined;

  constructor(context: ReleasesContext) {
    this.context = context;
  }

  get arePending(): boolean {
    return this.deferred.length + this.started > 0;
  }

  /** After a fault, `release` never runs. */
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

  /** Has the device pause for them, and resolves once all that have been added so far have run. */
  flush(): Promise<void> {
    const start = () => {
      this.flushing = undefined;
      return this.start();
    };
    return (this.flushing ??= this.context.idleCalls.run(start, true));
  }

  /** Runs them now. No kernel is running. It never rejects, since nothing can be done about a failure. */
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

  /**
   * Runs them before it returns, for an allocation that has failed and whose caller cannot await. This blocks the event
   * loop, but never for a kernel or a build: if one is in the way, it gives false.
   */
  makeRoom(): boolean {
    const { context } = this;
    if (!this.arePending || context.isThreadTaken) return false;
    context.park();
    for (let queries = 0; context.isBusy(); queries += context.streams.size) {
      if (queries >= MAX_QUERIES_FOR_ROOM) return false;
    }
    void this.start();
    context.thread.blockUntilDone(MAX_BLOCK_FOR_ROOM_MS);
    return true;
  }
}
