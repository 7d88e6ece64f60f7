import { performance } from 'node:perf_hooks';
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Poller } from '../poller.js';
import type { Stream } from './stream.js';

/** How long launches are held for running kernels at first. Behind a longer kernel they are let through. */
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
  /** While this is set, launches stay in their backlogs. Copies go on, since a running kernel may wait for one. */
  holdsLaunches = false;
  /** While this is set, the calls are being made, and the event loop must not call the driver. */
  isCalling = false;
  /** Set from the first request for calls until just after the last has been made. */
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

  /** If launches are held, this resolves once they go on. */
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

  /**
   * Holds launches until no kernel runs. Behind a long kernel it lets them through, so as not to stall a silo beside
   * it, but only once, since a series of long kernels would starve the calls.
   */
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

  /** Holds launches, and gives a function that tells whether the kernels that were running have ended. */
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
