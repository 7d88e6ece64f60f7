import { GpuActorsError } from '../base/errors.js';
import type { StoreWrite } from '../storage/store.js';
import { commitError } from './checks.js';
import { copy } from './copy.js';
import type { LockHolder, Mailbox } from './mailbox.js';
import type { Failure, OpenCall, Origin, Sender } from './sender.js';
import type { RequestContext } from './types.js';

const aborted = (message: string, options?: { cause: unknown }): Error =>
  new GpuActorsError('TRANSACTION_ABORTED', message, options);

export const conflict = (): Error => aborted('This transaction met another, and will be run again.');

/** Stores the changed states of a transaction's grains. It gives false if the transaction was rolled back instead. */
export type WriteStates = (writes: StoreWrite[]) => Promise<boolean | void> | undefined;

/**
 * One run of a transaction's function, at one place: the calls that are open there, and the grains that it has locked. It
 * keeps each lock until it has committed or been rolled back (strict two-phase locking).
 */
export class Attempt implements LockHolder, Sender, Origin {
  /** All the attempts at one transaction have the same. */
  readonly age: number;
  readonly arrival: number;
  readonly request: RequestContext;
  /** The call that started the transaction. In a cluster, this is its name. */
  readonly caller: Sender | string | undefined;
  readonly transaction = this;
  readonly locked = new Set<Mailbox>();
  /** While `preparing` it takes no calls, but can still be rolled back. */
  phase: 'open' | 'preparing' | 'committing' | 'committed' | 'aborted' = 'open';
  /** It was aborted only to let another go first, and should be run again. */
  yielded = false;
  #cause: unknown;
  readonly #openCalls = new Set<OpenCall>();
  /** The states to go back to, of the grains that may have changed. */
  readonly #before = new Map<Mailbox, unknown>();
  #whenAnswered: (() => void) | undefined;

  constructor(age: number, arrival: number, request: RequestContext, caller: Attempt['caller']) {
    this.age = age;
    this.arrival = arrival;
    this.request = request;
    this.caller = caller;
  }

  get ended(): boolean {
    return this.phase !== 'open';
  }

  get canAbort(): boolean {
    return this.phase === 'open' || this.phase === 'preparing';
  }

  sender(): Sender {
    return this;
  }

  admit(call: OpenCall, label: string): void {
    if (this.phase === 'aborted') throw this.#abortError();
    if (this.ended)
      throw aborted(
        `${label} was called after its transaction had ended. Make the call inside the transaction's function.`,
      );
    this.#openCalls.add(call);
  }

  /** A failed call may have changed its grain halfway, so it ends the transaction even if its caller catches the error. */
  answered(call: OpenCall, failure: Failure): void {
    this.#openCalls.delete(call);
    if (failure) this.fail(failure.error);
    else if (this.#openCalls.size === 0) this.#whenAnswered?.();
  }

  lock(mailbox: Mailbox, mayWrite: boolean): void {
    mailbox.lockedBy = this;
    this.locked.add(mailbox);
    if (!mayWrite || this.#before.has(mailbox)) return;
    const [activation] = mailbox.activations;
    this.#before.set(mailbox, copy(activation.grain!.state, `The state of a ${mailbox.type.id}`, activation));
  }

  fail(error: unknown): void {
    if (!this.ended) this.abort(error);
  }

  yield(): void {
    if (!this.canAbort) return;
    this.yielded = true;
    this.abort(conflict());
  }

  abort(error: unknown): void {
    if (!this.canAbort) return;
    this.phase = 'aborted';
    this.#cause = error;
    for (const call of this.#openCalls) call.giveUp(this.#abortError());
    for (const mailbox of this.locked) this.releaseIfOver(mailbox);
    this.#whenAnswered?.();
  }

  /** Once it has been aborted, gives whether the function should run again. */
  shouldRetry(): boolean | Promise<boolean> {
    return this.yielded;
  }

  /** Unlocks a grain once the attempt is over. That waits for running methods, under which state cannot be rolled back. */
  releaseIfOver(mailbox: Mailbox): void {
    const [activation] = mailbox.activations;
    if (this.canAbort || this.phase === 'committing' || activation?.runningCount > 0) return;
    if (this.phase === 'aborted' && activation && this.#before.has(mailbox))
      activation.grain!.state = this.#before.get(mailbox);
    mailbox.lockedBy = undefined;
    this.locked.delete(mailbox);
    mailbox.schedule();
  }

  /** Waits for its calls, awaited or not, and then takes no more. It rejects if it has been aborted. */
  async endCalls(): Promise<void> {
    while (!this.ended && this.#openCalls.size > 0) await new Promise<void>((wake) => (this.#whenAnswered = wake));
    this.advance('preparing');
  }

  /** Moves to a phase of its commit, or throws if it has been aborted. */
  advance(phase: 'preparing' | 'committing'): void {
    if (!this.canAbort) throw this.#abortError();
    this.phase = phase;
  }

  /** Writes all the changed states together, so that a crash leaves all of them or none, and releases the locks. */
  async save(write: WriteStates): Promise<void> {
    const states = [...this.#before.keys()].map(({ activations }) => activations[0].saved);
    let mayBeWritten = false;
    try {
      const writes = states.map((state) => state.snapshot());
      for (const { activations } of [...this.locked]) {
        if (activations[0].saved.busy) await activations[0].saved.idle();
        await activations[0].saved.requireCurrent();
      }
      mayBeWritten = true;
      mayBeWritten = (await write(writes)) !== false;
      if (!mayBeWritten) throw this.#abortError();
      states.forEach((state, i) => state.written(writes[i]));
      this.phase = 'committed';
    } catch (error) {
      this.phase = 'aborted';
      if (!mayBeWritten) throw error;
      for (const state of states) state.invalidate();
      throw commitError("a transaction's commit", error);
    } finally {
      for (const mailbox of this.locked) this.releaseIfOver(mailbox);
    }
  }

  #abortError(): Error {
    if (this.yielded) return this.#cause as Error;
    return aborted(
      'This transaction was rolled back, for the reason in `cause`. One call that fails ends it, even if the error is caught.',
      { cause: this.#cause },
    );
  }
}
