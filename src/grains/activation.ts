import { AsyncLocalStorage } from 'node:async_hooks';
import { expiryError } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { Call, NO_REQUEST } from './call.js';
import { Context } from './context.js';
import { copy } from './copy.js';
import { constructWith, type Innards } from './grain.js';
import type { Mailbox } from './mailbox.js';
import type { Origin } from './reference.js';
import { SavedState } from './saved-state.js';

/**
 * Tells a call's code from that of calls which overlap it on one grain, or which have ended and left work running. It slows
 * every promise in the process while it is on, so a call that starts alone and has nothing to keep from such work does
 * without it, and it is turned off when no call needs it.
 */
const overlapping = new AsyncLocalStorage<Call>();
let overlaps = 0;

export function releaseOverlapTracking(): void {
  if (overlaps === 0) overlapping.disable();
}

const NO_ARGS: unknown[] = [];

/** One instance of a grain's class, from its construction to its deactivation. */
export class Activation implements Origin {
  readonly mailbox: Mailbox;
  readonly saved = new SavedState(this);
  readonly running: Call[] = [];
  grain: Innards | undefined = undefined;
  phase: 'activating' | 'active' | 'deactivating' | 'gone' = 'activating';
  /** It takes no more calls, and deactivates once it has none running. */
  retiring = false;
  /** It waits for its turn to retire, unless it is called first. */
  dismissed = false;
  lastUsedMs: number;
  /** The running call that started alone, and is not tracked. */
  #alone: Call | undefined = undefined;
  #lifetime: AbortController | undefined = undefined;

  constructor(mailbox: Mailbox) {
    this.mailbox = mailbox;
    this.lastUsedMs = mailbox.host.recentMs;
  }

  get name(): string {
    return `${this.mailbox.type.id}(${describe(this.mailbox.key)})`;
  }

  get lifetime(): AbortSignal {
    this.#lifetime ??= new AbortController();
    if (this.phase === 'deactivating' || this.phase === 'gone' || this.mailbox.host.stopping) this.endLifetime();
    return this.#lifetime.signal;
  }

  endLifetime(reason?: Error): void {
    if (this.#lifetime?.signal.aborted === false)
      this.#lifetime.abort(reason ?? new GpuActorsError('STOPPED', `${this.name} is deactivating.`));
  }

  /** The call whose code is running now. */
  sender(): Call | undefined {
    if (this.running.length === (this.#alone ? 1 : 0)) return this.#alone;
    const call = overlapping.getStore();
    return call?.activation === this && !call.ended ? call : this.#alone;
  }

  hasRoomFor(call: Call): boolean {
    if (this.phase !== 'active') return false;
    return this.running.length === 0 || (call.method.interleaves && this.running[0].method.interleaves);
  }

  run(call: Call): void {
    call.activation = this;
    call.seat = this.running.length;
    let outcome: unknown;
    try {
      if (this.running.push(call) === 1 && !this.#isPrivate(call)) {
        this.#alone = call;
        outcome = call.method.run(this.grain!, call);
      } else {
        overlaps++;
        outcome = overlapping.run(call, call.method.run, this.grain!, call);
      }
    } catch (error) {
      outcome = Promise.reject(error);
    }
    Promise.resolve(outcome).then(
      (value) => this.#finish(call, true, value),
      (error) => this.#finish(call, false, error),
    );
  }

  /** Whether it has a transaction or a request context, or a filter may give it one. */
  #isPrivate({ transaction, request }: Call): boolean {
    if (transaction || this.mailbox.host.settings.filters.length > 0) return true;
    return request !== NO_REQUEST && Object.keys(request).length > 0;
  }

  activate(): void {
    const { mailbox } = this;
    mailbox.host.collector.added();
    const start = async (): Promise<void> => {
      this.grain = this.#construct();
      if (!mailbox.type.stateless) await this.saved.load();
      await this.grain.onActivate?.();
    };
    this.#hook('onActivate', start, (failure) => {
      if (!failure) return void (this.phase = 'active');
      if (mailbox.length === 0) mailbox.host.report(failure.error, mailbox, 'onActivate');
      mailbox.failAll(() => copyError(failure.error, 'The error from onActivate()'));
      this.#leave();
    });
  }

  retire(): void {
    this.retiring = true;
    this.mailbox.host.dispatcher.schedule(this.mailbox);
  }

  deactivateIfFree(): void {
    if (this.phase !== 'active' || this.running.length > 0) return;
    this.phase = 'deactivating';
    const end = (): unknown => (
      this.endLifetime(),
      this.mailbox.host.outsideTraces(() => this.grain!.onDeactivate?.())
    );
    this.#hook('onDeactivate', end, (failure) => {
      if (failure) this.mailbox.host.report(failure.error, this.mailbox, 'onDeactivate');
      this.#leave();
    });
  }

  /** Gives it up as it is, for a silo that cannot wait. Its methods may run on, but can save nothing. */
  discard(): void {
    if (this.phase === 'gone') return;
    const { host } = this.mailbox;
    this.#leave();
    for (const call of [...this.running]) {
      host.watchdog.giveUp(call, expiryError(call.method.label, 'stopped', true));
      this.#release(call);
      call.late?.(call.abandoned);
    }
    this.mailbox.holder?.releaseIfOver(this.mailbox);
  }

  #construct(): Innards {
    const { host, type, key } = this.mailbox;
    const context = new Context(this);
    const grain = constructWith(context, () => host.settings.create?.(type.class, key) ?? new type.class());
    if (grain instanceof type.class && (grain as unknown as Innards).context === context)
      return grain as unknown as Innards;
    throw invalidArgument(`grains.create gave ${describe(grain)} for ${this.name}. Give a new ${type.class.name}.`);
  }

  /** A hook runs as a call that no one made, so that stopping and the search for cycles see it. */
  #hook(name: string, body: () => unknown, then: (failure?: { error: unknown }) => void): void {
    const { host, type, key } = this.mailbox;
    const run = async (): Promise<void> => {
      let failure;
      try {
        await body();
      } catch (error) {
        failure = { error };
      }
      // The next activation must read what this one has written.
      if (this.saved.busy) await this.saved.idle();
      if (this.phase !== 'gone') then(failure);
    };
    const call = new Call(
      host.nextId(),
      type,
      type.method(name, run, { quiet: true }),
      key,
      NO_ARGS,
      host.clock.monotonicMs(),
    );
    call.mailbox = this.mailbox;
    call.freesMemory = this.phase === 'deactivating';
    call.reject = (error) => void (this.phase === 'gone' || host.report(error, this.mailbox, name));
    host.watchdog.add(call);
    this.run(call);
  }

  #leave(): void {
    this.phase = 'gone';
    this.endLifetime();
    this.mailbox.forget(this);
    this.mailbox.host.collector.removed(this);
  }

  #finish(call: Call, succeeded: boolean, outcome: unknown): void {
    if (call.ended) return;
    try {
      const { label, borrows } = call.method;
      outcome = succeeded ? copy(outcome, label, call.origin, borrows) : copyError(outcome, label);
    } catch (error) {
      [succeeded, outcome] = [false, error];
    }
    if (!call.saving) return this.#answer(call, succeeded, outcome);
    // Nothing is answered before it is durable, even if the method did not await its save.
    call.saving.then(
      () => this.#answer(call, succeeded, outcome),
      (error) => this.#answer(call, false, succeeded ? error : outcome),
    );
  }

  #answer(call: Call, succeeded: boolean, outcome: unknown): void {
    if (call.ended) return;
    const { mailbox } = this;
    this.#release(call);
    if (!call.method.quiet) {
      this.lastUsedMs = mailbox.host.recentMs;
      this.dismissed = false;
    }
    if (!call.abandoned) {
      if (succeeded) call.resolve(outcome);
      else call.reject(outcome);
      if (call.transaction) mailbox.host.transactions.answered(call, succeeded ? undefined : { error: outcome });
    } else call.late?.(succeeded ? undefined : { error: outcome });
    mailbox.holder?.releaseIfOver(mailbox);
    if (mailbox.length > 0 || this.retiring) mailbox.host.dispatcher.schedule(mailbox);
  }

  #release(call: Call): void {
    const last = this.running.pop()!;
    if (last !== call) this.running[(last.seat = call.seat)] = last;
    if (this.#alone === call) this.#alone = undefined;
    else overlaps--;
    call.args = NO_ARGS;
    this.mailbox.host.watchdog.remove(call);
  }
}

function copyError(thrown: unknown, what: string): unknown {
  try {
    return copy(thrown, what);
  } catch {
    return new GpuActorsError('HANDLER_THREW', `${what} threw ${describe(thrown)}. Throw an Error.`);
  }
}
