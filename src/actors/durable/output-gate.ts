import { KEEP_ALIVE, type Clock } from '../../base/clock.js';
import type { Expiry } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Sealed, Store } from '../../storage/store.js';
import type { Scheduler } from '../direct/scheduler.js';

/** Something that may leave the silo only once all that has run before it is durable. */
export interface Held {
  release(): void;
  /** Rejects a reply if its commit fails. Events have none, and wait for the retry. */
  fail?(error: GpuActorsError): void;
  cancel?(why: Expiry): void;
}

/** What the batches so far have left to store. */
export interface Changes {
  seal(): Promise<Sealed>;
  /** The size of the tables that they are spread all over. */
  widelyChangedBytes(): Promise<number>;
}

export const GATE_LIMITS = {
  /** How many outputs, and how many bytes, may wait. Past either, no batch starts until a commit has ended. */
  held: 1 << 16,
  bytes: 64 << 20,
  /** From this many widely changed bytes, a seal lets the batches that are waiting start first, for up to this long. */
  deferredBytes: 1 << 20,
  deferredMs: 100,
};
export type GateLimits = typeof GATE_LIMITS;

/** Calls that come this soon after a failed commit fail without trying another. */
const RETRY_AFTER_MS = 100;

const BEHIND = 'The silo is waiting for its storage, which has fallen behind.';

/** The outputs that wait for one commit. */
interface Group {
  held: Held[];
  /** The size of its events, and of its writes once it is sealed. */
  bytes: number;
  sealed?: Sealed;
}

const newGroup = (): Group => ({ held: [], bytes: 0 });

/**
 * Holds replies and events back, in order, while later batches run. Whenever the store is free, all the batches that
 * have ended are sealed between two jobs and committed as one. Sealing sooner would store an actor once for each of
 * them. For the same reason, a large seal is deferred behind the batches that are already waiting. A commit that fails is
 * kept and made again before anything else runs, so memory may be ahead of the disk but no answer ever is.
 */
export class OutputGate {
  /** Set from a failed commit until one succeeds. */
  failure: GpuActorsError | undefined;
  /** Awaited when a job's retry has succeeded, before that job goes on. */
  onRecovered: (() => Promise<void>) | undefined;
  readonly #store: Store;
  readonly #changes: Changes;
  readonly #scheduler: Scheduler;
  readonly #clock: Clock;
  readonly #limits: GateLimits;
  #open = newGroup();
  /** The group that is being sealed or committed. */
  #closed: Group | undefined;
  #count = 0;
  #bytes = 0;
  #isSealing = false;
  /** Set while a seal is deferred. It moves that seal ahead of the waiting batches. */
  #hurry: (() => void) | undefined;
  #isBroken = false;
  #committing: Promise<void> | undefined;
  #failedAt = 0;

  constructor(store: Store, changes: Changes, scheduler: Scheduler, clock: Clock, limits: GateLimits) {
    this.#store = store;
    this.#changes = changes;
    this.#scheduler = scheduler;
    this.#clock = clock;
    this.#limits = limits;
  }

  /** Releases an output once all before it is durable. `changed` says whether its batch may have left something to store. */
  hold(held: Held, changed: boolean, bytes = 0): void {
    if (!changed && this.#count === 0) return held.release();
    const group = changed || this.#open.held.length > 0 ? this.#open : this.#closed!;
    group.held.push(this.failure ? failed(held, this.failure) : held);
    group.bytes += bytes;
    this.#count++;
    this.#bytes += bytes;
    this.#advance();
  }

  /** Retries the failed commit, for a job that finds `failure` set. It rejects unless the job may now run. */
  async recover(): Promise<void> {
    if (this.#clock.monotonicMs() - this.#failedAt >= RETRY_AFTER_MS) await this.#commit();
    if (!this.failure) return this.onRecovered?.();
    const { code, message } = this.failure;
    throw new GpuActorsError(code, `This call was not run, since earlier ones cannot be stored. ${message}`, {
      cause: this.failure,
    });
  }

  cancelAll(why: Expiry): void {
    for (const { held } of this.#groups) for (const each of held) each.cancel?.(why);
  }

  /** Settles once all that it holds is durable, or has failed once more. No other job may be waiting. */
  async flush(): Promise<void> {
    if (this.failure) await this.#commit();
    if (!this.failure) await new Promise<void>((release) => this.hold({ release, fail: () => release() }, false));
    await new Promise<void>((resolve) => this.#scheduler.after(resolve));
  }

  get #groups(): Group[] {
    return this.#closed ? [this.#closed, this.#open] : [this.#open];
  }

  /** Holds the scheduler if too much is waiting, and starts the next seal or commit that is due. */
  #advance(): void {
    const isFull = this.#count >= this.#limits.held || this.#bytes >= this.#limits.bytes;
    this.#scheduler.hold(this, isFull && !this.failure ? BEHIND : undefined);
    if (this.failure) return;
    if (isFull) this.#hurry?.();
    if (this.#closed?.sealed) void this.#commit();
    if (this.#isSealing || this.#closed || this.#open.held.length === 0) return;
    this.#isSealing = true;
    this.#scheduler.next(() => (this.#scheduler.hasBacklog ? this.#sealOrDefer() : this.#sealOpen()));
  }

  async #sealOrDefer(): Promise<void> {
    // If the device has failed, the seal reports it.
    const bytes = await this.#changes.widelyChangedBytes().catch(() => 0);
    if (bytes < this.#limits.deferredBytes) return this.#sealOpen();
    const sealOnce = (): Promise<void> | undefined => {
      if (this.#hurry !== hurry) return undefined;
      this.#hurry = undefined;
      cancelTimer();
      return this.#sealOpen();
    };
    const hurry = (this.#hurry = () => this.#scheduler.next(sealOnce));
    const cancelTimer = this.#clock.after(this.#limits.deferredMs, hurry, KEEP_ALIVE);
    this.#scheduler.add({ skipsTimers: true, run: sealOnce });
  }

  async #sealOpen(): Promise<void> {
    const group = (this.#closed = this.#open);
    this.#open = newGroup();
    try {
      group.sealed = await this.#changes.seal();
    } catch (error) {
      // Its changes are lost, and so no later group may be committed. A new silo goes on from the store.
      this.#isBroken = true;
      return this.#fail(error);
    }
    const bytes = group.sealed.writes.reduce((sum, { value }) => sum + (value?.length ?? 0), 0);
    group.bytes += bytes;
    this.#bytes += bytes;
    this.#isSealing = false;
    this.#advance();
  }

  #commit(): Promise<void> {
    return (this.#committing ??= this.#commitSealed().then(() => {
      this.#committing = undefined;
      this.#advance();
    }));
  }

  async #commitSealed(): Promise<void> {
    const group = this.#closed;
    const writes = group?.sealed?.writes ?? [];
    try {
      // It awaits even with no writes, so that nothing is released before `#committing` is set.
      await (writes.length > 0 ? this.#store.commit(writes) : undefined);
    } catch (error) {
      return this.#fail(error);
    }
    if (group?.sealed) {
      group.sealed.onDurable();
      // What is held meanwhile joins the end of the list.
      for (const held of group.held) held.release();
      this.#closed = undefined;
      this.#count -= group.held.length;
      this.#bytes -= group.bytes;
    }
    if (!this.#isBroken) this.failure = undefined;
  }

  #fail(cause: unknown): void {
    const failure = (this.failure =
      cause instanceof GpuActorsError
        ? cause
        : new GpuActorsError('STORAGE_ERROR', `Could not store changes: ${String(cause)}`, { cause }));
    this.#failedAt = this.#clock.monotonicMs();
    for (const group of this.#groups) group.held = group.held.map((held) => failed(held, failure));
    this.#advance();
  }
}

const SPENT: Held = { release() {} };

/** Fails a reply, and gives what is left to hold. */
function failed(held: Held, failure: GpuActorsError): Held {
  if (!held.fail) return held;
  held.fail(failure);
  return SPENT;
}
