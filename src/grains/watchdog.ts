import { onAbort } from '../base/abort.js';
import { expiryError, type Expiry } from '../base/deadline.js';
import { releaseOverlapTracking } from './activation.js';
import type { Call } from './call.js';
import { breakCycles } from './cycles.js';
import type { Host } from './host.js';

/** How often default deadlines are checked, and how long a call waits before it is suspected of being in a cycle. */
export const PATROL_MS = 100;
/** How long a stopping silo waits for a method whose caller has given up. */
const GRACE_MS = 1000;

/** Knows every call that has not ended, and sees that each is answered. One timer serves all with a default deadline. */
export class Watchdog {
  count = 0;
  readonly #host: Host;
  #newest: Call | undefined;
  #cancelPatrol: (() => void) | undefined;
  #whenEmpty: (() => void) | undefined;
  #lastSearchMs = 0;

  constructor(host: Host) {
    this.#host = host;
  }

  add(call: Call): void {
    call.older = this.#newest;
    if (this.#newest) this.#newest.newer = call;
    this.#newest = call;
    this.count++;
    this.#cancelPatrol ??= this.#host.clock.after(PATROL_MS, this.#patrol, { keepsAlive: true });
  }

  /** For a call with a deadline or a signal of its own. */
  watch(call: Call, timeoutMs: number | undefined, signal: AbortSignal | undefined): void {
    const timed = timeoutMs !== undefined && timeoutMs !== Infinity;
    const cancel = timed ? this.#host.clock.after(timeoutMs, () => this.expire(call, { timeoutMs })) : undefined;
    const unwatch = signal && onAbort(signal, () => this.expire(call, { aborted: signal.reason }));
    call.unwatch = () => (cancel?.(), unwatch?.());
  }

  remove(call: Call): void {
    call.ended = true;
    call.unwatch?.();
    if (call.older) call.older.newer = call.newer;
    if (call.newer) call.newer.older = call.older;
    else this.#newest = call.older;
    call.older = call.newer = undefined;
    if (--this.count === 0) this.#whenEmpty?.();
  }

  /** Oldest first. */
  calls(): Call[] {
    const calls = [];
    for (let call = this.#newest; call; call = call.older) calls.push(call);
    return calls.reverse();
  }

  expire(call: Call, why: Expiry): void {
    if (!call.ended && !call.abandoned) this.giveUp(call, expiryError(call.method.label, why, !!call.activation));
  }

  /** A call that is waiting leaves its mailbox. One that is running keeps its grain busy until its method ends. */
  giveUp(call: Call, error: Error): void {
    if (call.ended || call.abandoned) return;
    if (call.activation) call.abandon(error, this.#host.clock.monotonicMs());
    else {
      call.mailbox?.withdraw(call);
      this.remove(call);
      call.reject(error);
    }
    if (call.transaction) this.#host.transactions.answered(call, { error });
  }

  async empty(): Promise<void> {
    if (this.count > 0) await new Promise<void>((resolve) => (this.#whenEmpty = resolve));
  }

  stop(): void {
    this.#cancelPatrol?.();
    releaseOverlapTracking();
  }

  readonly #patrol = (): void => {
    const host = this.#host;
    const nowMs = (host.recentMs = host.clock.monotonicMs());
    let stalled = false;
    for (const call of this.calls()) {
      if (call.abandoned) {
        if (host.stopping && nowMs >= call.abandoned.atMs + GRACE_MS) call.activation!.discard();
      } else if (nowMs >= call.deadlineMs) this.expire(call, { timeoutMs: call.timeoutMs });
      else stalled ||= !call.activation && call.callerId !== 0 && nowMs - call.madeMs >= PATROL_MS;
    }
    // A search takes time in proportion to the calls, so it is made less often when they are many.
    if (stalled && nowMs - this.#lastSearchMs >= this.count / 100) {
      this.#lastSearchMs = nowMs;
      breakCycles(host, nowMs - PATROL_MS);
    }
    releaseOverlapTracking();
    host.collector.checkHeap();
    this.#cancelPatrol = this.count > 0 ? host.clock.after(PATROL_MS, this.#patrol, { keepsAlive: true }) : undefined;
  };
}
