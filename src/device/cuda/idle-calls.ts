import { performance } from 'node:perf_hooks';
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Poller } from './poller.js';
import type { Stream } from './stream.js';

/** A kernel that runs on for longer than this is waited for once with launches let through. */
const MAX_FIRST_HOLD_MS = 20;
/** How long the work that was held back has the device before the next hold. */
const MIN_GAP_MS = 1;

export interface IdleCallsContext {
  readonly poller: Poller;
  readonly streams: ReadonlySet<Stream>;
  /** Tells the resident kernel to end. */
  park(): void;
}

/**
 * Makes the driver calls that wait for every running kernel, such as loading a module and freeing memory. A thread that
 * waits in one may hold a lock that the event loop's own calls need. So new launches are held back, the running kernels
 * are waited for by polling, and only then are the calls made.
 */
export class IdleCalls {
  /** Launches have to stay in their backlogs. Copies go on, since a running kernel may be waiting for one. */
  holdsLaunches = false;
  /** The calls are being made, and queues have to leave the driver alone. */
  isCalling = false;
  /** Calls have been asked for, or have only just been made. */
  isServing = false;
  private readonly context: IdleCallsContext;
  private readonly jobs: (() => Promise<() => void>)[] = [];

  constructor(context: IdleCallsContext) {
    this.context = context;
  }

  /**
   * Runs `calls` while no kernel runs, and settles once launches go on again. By default the hold begins in the next turn
   * of the event loop, so that this turn's loads share it, and this turn's allocations do not find the driver busy.
   */
  run<T>(calls: () => Promise<T>, holdsAtOnce = false): Promise<T> {
    return new Promise((resolve) => {
      this.jobs.push(async () => {
        const outcome = (async () => calls())();
        await outcome.catch(() => {});
        return () => resolve(outcome);
      });
      if (!this.isServing) void this.serve(holdsAtOnce);
    });
  }

  /**
   * If launches are held, this resolves once they go on. The driver is free just after awaiting it, even if it gave
   * nothing, because a hold begins at least two microtasks before its calls do.
   */
  whenLaunching(): Promise<void> | undefined {
    return this.holdsLaunches ? this.context.poller.until(() => !this.holdsLaunches) : undefined;
  }

  /** If the calls are being made, this resolves once they have returned. The next ones begin in a later turn. */
  whenCallable(): Promise<void> | undefined {
    return this.isCalling ? this.context.poller.until(() => !this.isCalling) : undefined;
  }

  private async serve(holdsAtOnce: boolean): Promise<void> {
    this.isServing = true;
    if (!holdsAtOnce) await setImmediate();
    while (this.jobs.length > 0) {
      await this.waitUntilIdle();
      this.context.poller.pollAll();
      this.isCalling = true;
      const settlers = [];
      for (const job of this.jobs.splice(0)) settlers.push(await job());
      const hadHeldWork = this.resume();
      for (const settle of settlers) settle();
      await (hadHeldWork ? setTimeout(MIN_GAP_MS) : setImmediate());
    }
    this.isServing = false;
  }

  /** A long kernel should not stall the calls of a silo beside it, but a series of them cannot be waited out. */
  private async waitUntilIdle(): Promise<void> {
    const { poller } = this.context;
    const isIdle = this.hold();
    const giveUpAtMs = performance.now() + MAX_FIRST_HOLD_MS;
    await poller.until(() => isIdle() || performance.now() > giveUpAtMs);
    if (isIdle()) return;
    this.resume();
    await poller.until(isIdle);
    await poller.until(this.hold());
  }

  /** Gives a function that tells whether the kernels that were running have ended. */
  private hold(): () => boolean {
    this.holdsLaunches = true;
    const watches = [...this.context.streams].flatMap((stream) => stream.watchIssued() ?? []);
    if (watches.length > 0) this.context.park();
    return () => watches.every((hasRun) => hasRun());
  }

  private resume(): boolean {
    this.holdsLaunches = this.isCalling = false;
    return this.context.poller.wake();
  }
}
