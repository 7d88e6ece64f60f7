import { AsyncLocalStorage } from 'node:async_hooks';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { Tracer } from '../telemetry/tracer.js';
import type { CallTable } from './call-table.js';
import { nameOfGrain, NO_REQUEST, type Call, type GrainAddress } from './call.js';
import { copy } from './copy.js';
import { SavedState, type StateStore } from './saved-state.js';
import type { Failure, Origin } from './sender.js';
import type { Settings } from './settings.js';
import { constructWith, type GrainContext, type GrainInstance } from './types.js';

/**
 * Tracks which call a piece of code belongs to, when calls overlap on one grain or an ended call has left work running.
 * It slows every promise in the process while it is on. So a call that starts alone, with no transaction or request
 * context, runs without it, and it is turned off when no call needs it.
 */
const overlapping = new AsyncLocalStorage<Call>();
let overlaps = 0;

export function releaseOverlapTracking(): void {
  if (overlaps === 0) overlapping.disable();
}

const NO_ARGS: unknown[] = [];

/** What activations use of their host. */
export interface ActivationParts {
  readonly calls: CallTable;
  readonly states: StateStore;
  readonly settings: Settings;
  readonly lifecycle: { readonly isRunning: boolean };
  readonly tracer: Tracer | undefined;
  readonly collector: { added(): void; removed(activation: Activation): void };
  contextOf(activation: Activation): GrainContext;
}

/** What an activation uses of its mailbox. */
export interface ActivationMailbox extends GrainAddress {
  readonly parts: ActivationParts;
  readonly length: number;
  readonly hasCallers: boolean;
  /** The transaction that has locked the grain. */
  readonly lockedBy: { releaseIfOver(mailbox: ActivationMailbox): void } | undefined;
  schedule(): void;
  withdraw(call: Call): void;
  failAll(makeError: () => unknown): void;
  forget(activation: Activation): void;
}

/** One instance of a grain's class, from its construction to its deactivation. */
export class Activation implements Origin {
  readonly mailbox: ActivationMailbox;
  readonly saved: SavedState;
  runningCount = 0;
  grain: GrainInstance | undefined = undefined;
  phase: 'activating' | 'active' | 'deactivating' | 'gone' = 'activating';
  isStopping = false;
  /** The collector has queued it to deactivate. A call before its turn cancels that. */
  isQueuedToStop = false;
  lastUsedMs: number;
  /** The running calls are a list that is linked through them, since an array would cost each call two cache misses. */
  #newest: Call | undefined = undefined;
  /** The running call that started alone, and is not tracked by `overlapping`. */
  #alone: Call | undefined = undefined;
  #lifetime: AbortController | undefined = undefined;

  constructor(mailbox: ActivationMailbox) {
    this.mailbox = mailbox;
    this.saved = new SavedState(mailbox.parts.states, this);
    this.lastUsedMs = mailbox.parts.calls.recentMs;
  }

  get name(): string {
    return nameOfGrain(this.mailbox);
  }

  get isGone(): boolean {
    return this.phase === 'gone';
  }

  /** Oldest first. */
  get running(): Call[] {
    const calls = [];
    for (let call = this.#newest; call; call = call.previous) calls.push(call);
    return calls.reverse();
  }

  get lifetime(): AbortSignal {
    this.#lifetime ??= new AbortController();
    if (this.phase === 'deactivating' || this.isGone || !this.mailbox.parts.lifecycle.isRunning) this.endLifetime();
    return this.#lifetime.signal;
  }

  endLifetime(reason?: Error): void {
    if (this.#lifetime?.signal.aborted === false)
      this.#lifetime.abort(reason ?? new GpuActorsError('STOPPED', `${this.name} is deactivating.`));
  }

  /** The call whose code is running now. */
  sender(): Call | undefined {
    if (this.runningCount === (this.#alone ? 1 : 0)) return this.#alone;
    const call = overlapping.getStore();
    return call?.activation === this && !call.ended ? call : this.#alone;
  }

  hasRoomFor(call: Call): boolean {
    if (this.phase !== 'active') return false;
    return !this.#newest || (call.method.interleaves && this.#newest.method.interleaves);
  }

  run(call: Call): void {
    call.activation = this;
    call.previous = this.#newest;
    if (this.#newest) this.#newest.next = call;
    this.#newest = call;
    let outcome: unknown;
    try {
      if (++this.runningCount === 1 && !this.#isPrivate(call)) {
        this.#alone = call;
        outcome = call.method.run(this.grain!, call);
      } else {
        overlaps++;
        outcome = overlapping.run(call, call.method.run, this.grain!, call);
      }
    } catch (error) {
      outcome = Promise.reject(error);
    }
    Promise.resolve(outcome).then(Activation.#onValue.bind(call), Activation.#onError.bind(call));
  }

  // Two bound functions take half the memory of two closures.
  static #onValue(this: Call, value: unknown): void {
    (this.activation as Activation).#finish(this, true, value);
  }

  static #onError(this: Call, error: unknown): void {
    (this.activation as Activation).#finish(this, false, error);
  }

  /** Whether a call has something that other code must not inherit: a transaction, or a request context (even a filter's). */
  #isPrivate({ transaction, request }: Call): boolean {
    if (transaction || this.mailbox.parts.settings.filters.length > 0) return true;
    return request !== NO_REQUEST && Object.keys(request).length > 0;
  }

  activate(): void {
    const { mailbox } = this;
    mailbox.parts.collector.added();
    const start = async (): Promise<void> => {
      this.grain = this.#construct();
      if (!mailbox.type.stateless) await this.saved.load();
      await this.grain.onActivate?.();
    };
    this.#hook('onActivate', start, (failure) => {
      if (!failure) return void (this.phase = 'active');
      if (mailbox.length === 0) mailbox.parts.settings.report(failure.error, mailbox, 'onActivate');
      mailbox.failAll(() => copyError(failure.error, 'The error from onActivate()'));
      this.#leave();
    });
  }

  /** Deactivates it once its running calls end. Later calls wait for the next activation. */
  stop(): void {
    this.isStopping = true;
    this.mailbox.schedule();
  }

  deactivateIfFree(): void {
    if (this.phase !== 'active' || this.runningCount > 0) return;
    this.phase = 'deactivating';
    const { settings, tracer } = this.mailbox.parts;
    const hook = (): unknown => this.grain!.onDeactivate?.();
    const end = (): unknown => (this.endLifetime(), tracer ? tracer.detached(hook) : hook());
    this.#hook('onDeactivate', end, (failure) => {
      if (failure) settings.report(failure.error, this.mailbox, 'onDeactivate');
      this.#leave();
    });
  }

  /** Ends it at once with no `onDeactivate`, for a silo that cannot wait. Its methods may run on, but can save nothing. */
  close(): void {
    if (this.isGone) return;
    this.#leave();
    for (const call of this.running) {
      call.expire('stopped');
      this.#release(call);
      call.onLateEnd?.(call.abandoned);
    }
    this.mailbox.lockedBy?.releaseIfOver(this.mailbox);
  }

  #construct(): GrainInstance {
    const { parts, type, key } = this.mailbox;
    const context = parts.contextOf(this);
    const grain = constructWith(context, () => parts.settings.create?.(type.class, key) ?? new type.class());
    const instance = grain as unknown as GrainInstance;
    if (grain instanceof type.class && instance.context === context) return instance;
    throw invalidArgument(`grains.create gave ${describe(grain)} for ${this.name}. Give a new ${type.class.name}.`);
  }

  /** Runs `onActivate` or `onDeactivate` as a call with no caller, so that a stop and the search for cycles see it. */
  #hook(name: string, body: () => unknown, then: (failure: Failure) => void): void {
    const { parts, type, key } = this.mailbox;
    const run = async (): Promise<void> => {
      let failure;
      try {
        await body();
      } catch (error) {
        failure = { error };
      }
      // The next activation must read what this one has written.
      if (this.saved.busy) await this.saved.idle();
      if (!this.isGone) then(failure);
    };
    const call = parts.calls.create(type, type.method(name, run, { background: true }), key, NO_ARGS);
    call.mailbox = this.mailbox;
    call.freesMemory = this.phase === 'deactivating';
    call.reject = (error) => void (this.isGone || parts.settings.report(error, this.mailbox, name));
    parts.calls.add(call);
    this.run(call);
  }

  #leave(): void {
    this.phase = 'gone';
    this.endLifetime();
    this.mailbox.forget(this);
    this.mailbox.parts.collector.removed(this);
  }

  #finish(call: Call, succeeded: boolean, outcome: unknown): void {
    if (call.ended) return;
    try {
      const { label, borrows } = call.method;
      outcome = succeeded ? copy(outcome, label, call.origin, borrows) : copyError(outcome, label);
    } catch (error) {
      [succeeded, outcome] = [false, error];
    }
    if (call.saving) this.#answerOnceSaved(call, call.saving, succeeded, outcome);
    else this.#answer(call, succeeded, outcome);
  }

  /** Nothing is answered before it is durable, even if the method did not await its save. */
  #answerOnceSaved(call: Call, saving: Promise<void>, succeeded: boolean, outcome: unknown): void {
    saving.then(
      () => this.#answer(call, succeeded, outcome),
      (error) => this.#answer(call, false, succeeded ? error : outcome),
    );
  }

  #answer(call: Call, succeeded: boolean, outcome: unknown): void {
    if (call.ended) return;
    const { mailbox } = this;
    this.#release(call);
    if (!call.method.background) {
      this.lastUsedMs = mailbox.parts.calls.recentMs;
      this.isQueuedToStop = false;
    }
    if (!call.abandoned) {
      if (succeeded) call.resolve(outcome);
      else call.reject(outcome);
      call.transaction?.answered(call, succeeded ? undefined : { error: outcome });
    } else call.onLateEnd?.(succeeded ? undefined : { error: outcome });
    mailbox.lockedBy?.releaseIfOver(mailbox);
    if (mailbox.length > 0 || this.isStopping) mailbox.schedule();
  }

  #release(call: Call): void {
    if (call.previous) call.previous.next = call.next;
    if (call.next) call.next.previous = call.previous;
    else this.#newest = call.previous;
    call.previous = call.next = undefined;
    this.runningCount--;
    if (this.#alone === call) this.#alone = undefined;
    else overlaps--;
    call.args = NO_ARGS;
    this.mailbox.parts.calls.remove(call);
  }
}

function copyError(thrown: unknown, what: string): unknown {
  try {
    return copy(thrown, what);
  } catch {
    return new GpuActorsError('HANDLER_THREW', `${what} threw ${describe(thrown)}. Throw an Error.`);
  }
}
