import { KEEP_ALIVE, type Clock } from '../base/clock.js';
import { watch } from '../base/deadline.js';
import { Call } from './call.js';
import type { GrainType, Method } from './grain-type.js';

/** How often default deadlines are checked. */
export const SWEEP_MS = 100;
/** How long a stopping silo waits for a method whose caller has given up. */
const GRACE_MS = 1000;
/** After a sweep, this many calls each read the clock. It is a large part of a call's cost, so only a sample of the rest do. */
const TIMED_CALLS = 64;
const CALLS_PER_SAMPLE = 16;

export interface CallTableParts {
  readonly clock: Clock;
  readonly lifecycle: { readonly isRunning: boolean };
  /** Runs after each sweep, for other checks that are only needed while there are calls. */
  onSweep(nowMs: number): void;
}

/** Every call on a host that has not ended. One timer enforces all the default deadlines, since one each would be slow. */
export class CallTable {
  count = 0;
  /** The monotonic clock as it was last read. While any call runs, that was at most `SWEEP_MS` ago. */
  recentMs = 0;
  readonly #parts: CallTableParts;
  #lastId = 0;
  #lastIdAtSweep = 0;
  #newest: Call | undefined;
  #cancelSweep: (() => void) | undefined;
  #whenEmpty: (() => void) | undefined;

  constructor(parts: CallTableParts) {
    this.#parts = parts;
  }

  /** Calls and transactions share one series of ids, which is also their order of arrival. */
  nextId(): number {
    return ++this.#lastId;
  }

  /** Makes a call, which is not in the table until it is added. */
  create(type: GrainType, method: Method, key: string, args: unknown[]): Call {
    const call = new Call(++this.#lastId, type, method, key, args);
    if (call.id - this.#lastIdAtSweep <= TIMED_CALLS || call.id % CALLS_PER_SAMPLE === 0) this.time(call);
    return call;
  }

  /** Starts a call's deadline, unless that has been done, and gives its end. The next sweep does it for all the rest. */
  time(call: Call): number {
    call.madeMs ??= this.recentMs = this.#parts.clock.monotonicMs();
    return call.madeMs + call.timeoutMs;
  }

  add(call: Call): void {
    call.older = this.#newest;
    if (this.#newest) this.#newest.newer = call;
    this.#newest = call;
    this.count++;
    this.#cancelSweep ??= this.#parts.clock.after(SWEEP_MS, this.#sweep, KEEP_ALIVE);
  }

  /** Enforces a call's own deadline or signal, if it has either. */
  watch(call: Call, timeoutMs: number | undefined, signal: AbortSignal | undefined): void {
    if (call.ended || (timeoutMs === undefined && !signal)) return;
    call.unwatch = watch(this.#parts.clock, { timeoutMs: timeoutMs ?? Infinity, signal }, (why) => call.expire(why));
  }

  remove(call: Call): void {
    call.ended = true;
    call.unwatch?.();
    if (call.older) call.older.newer = call.newer;
    if (call.newer) call.newer.older = call.older;
    else this.#newest = call.older;
    call.older = call.newer = call.caller = undefined;
    if (--this.count === 0) this.#whenEmpty?.();
  }

  /** Oldest first. */
  list(): Call[] {
    const calls = [];
    for (let call = this.#newest; call; call = call.older) calls.push(call);
    return calls.reverse();
  }

  async empty(): Promise<void> {
    if (this.count > 0) await new Promise<void>((resolve) => (this.#whenEmpty = resolve));
  }

  close(): void {
    this.#cancelSweep?.();
  }

  readonly #sweep = (): void => {
    const { clock, lifecycle } = this.#parts;
    const nowMs = (this.recentMs = clock.monotonicMs());
    this.#lastIdAtSweep = this.#lastId;
    for (const call of this.list()) {
      if (!call.abandoned && nowMs >= this.time(call)) call.expire({ timeoutMs: call.timeoutMs });
      if (call.abandoned && nowMs >= (call.abandoned.atMs ??= nowMs) + GRACE_MS && !lifecycle.isRunning)
        call.activation!.close();
    }
    this.#parts.onSweep(nowMs);
    this.#cancelSweep = this.count > 0 ? clock.after(SWEEP_MS, this.#sweep, KEEP_ALIVE) : undefined;
  };
}
