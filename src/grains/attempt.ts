import { GpuActorsError } from '../base/errors.js';
import type { StoreWrite } from '../storage/store.js';
import { type Call } from './call.js';
import { commitError } from './checks.js';
import { copy } from './copy.js';
import type { Host } from './host.js';
import type { Mailbox } from './mailbox.js';
import type { Heritage, Origin, TransactionTag } from './reference.js';
import type { RequestContext } from './types.js';

export const metAnother = (): Error =>
  new GpuActorsError('TRANSACTION_ABORTED', 'This transaction met another, and will be run again.');

export const rolledBack = (cause: unknown): Error =>
  new GpuActorsError(
    'TRANSACTION_ABORTED',
    'This transaction was rolled back, for the reason in `cause`. One call that fails ends it, even if the error is caught.',
    { cause },
  );

/** One run of a transaction's work. It holds each grain that it calls until it has committed or been rolled back. */
export class Attempt implements Heritage, Origin {
  readonly id: number;
  readonly age: number;
  readonly request: RequestContext;
  readonly transaction: TransactionTag;
  /** The call that started the transaction, or 0. */
  readonly callerId: number;
  readonly held = new Set<Mailbox>();
  phase: 'open' | 'committing' | 'committed' | 'aborted' = 'open';
  /** Why it was aborted. */
  failure: { error: unknown } | undefined;
  /** It was aborted only to let another go first, and should be run again. */
  yielded = false;
  readonly #host: Host;
  readonly #unanswered = new Set<Call>();
  /** The states to go back to, of the grains that may have changed. */
  readonly #before = new Map<Mailbox, unknown>();
  #whenAnswered: (() => void) | undefined;

  constructor(host: Host, age: number, request: RequestContext, callerId: number, arrival = age) {
    this.id = host.nextId();
    this.#host = host;
    this.age = age;
    this.request = request;
    this.callerId = callerId;
    this.transaction = { id: this.id, age, arrival };
  }

  get ended(): boolean {
    return this.phase !== 'open';
  }

  sender(): Heritage {
    return this;
  }

  made(call: Call): void {
    this.#unanswered.add(call);
  }

  /** A call that fails may have changed its grain halfway, so it ends the transaction even if its caller goes on. */
  answered(call: Call, failure: { error: unknown } | undefined): void {
    this.#unanswered.delete(call);
    if (failure) this.abort(failure.error);
    else if (this.#unanswered.size === 0) this.#whenAnswered?.();
  }

  hold(mailbox: Mailbox): void {
    mailbox.holder = this;
    this.held.add(mailbox);
  }

  /** Keeps a grain's state as it is before the first call that may change it. */
  preserve(mailbox: Mailbox): void {
    if (this.#before.has(mailbox)) return;
    const [activation] = mailbox.activations;
    this.#before.set(mailbox, copy(activation.grain!.state, `The state of a ${mailbox.type.id}`, activation));
  }

  yield(): void {
    if (this.ended) return;
    this.yielded = true;
    this.abort(metAnother());
  }

  abort(error: unknown): void {
    if (this.ended) return;
    this.phase = 'aborted';
    this.failure = { error };
    for (const call of this.#unanswered) this.#host.watchdog.giveUp(call, this.refusal());
    for (const mailbox of this.held) this.releaseIfOver(mailbox);
    this.#whenAnswered?.();
  }

  refusal(): Error {
    if (this.yielded) return this.failure!.error as Error;
    return rolledBack(this.failure?.error);
  }

  /** A grain cannot be rolled back under a method that is still running. */
  releaseIfOver(mailbox: Mailbox): void {
    const [activation] = mailbox.activations;
    if (this.phase === 'open' || this.phase === 'committing' || activation?.running.length > 0) return;
    if (this.phase === 'aborted' && activation && this.#before.has(mailbox))
      activation.grain!.state = this.#before.get(mailbox);
    mailbox.holder = undefined;
    this.held.delete(mailbox);
    this.#host.dispatcher.schedule(mailbox);
  }

  /**
   * All the states go to the store in one commit, so a crash leaves all of them or none. `send` may take them there by
   * a longer way, and gives whether it did.
   */
  async commit(send?: (writes: StoreWrite[]) => Promise<boolean>): Promise<void> {
    while (!this.ended && this.#unanswered.size > 0) await new Promise<void>((wake) => (this.#whenAnswered = wake));
    if (this.ended) throw this.refusal();
    this.phase = 'committing';
    const states = [...this.#before.keys()].map(({ activations }) => activations[0].saved);
    let sent = false;
    try {
      const writes = states.map((state) => state.snapshot());
      for (const { activations } of [...this.held]) {
        if (activations[0].saved.busy) await activations[0].saved.idle();
        await activations[0].saved.requireCurrent();
      }
      sent = true;
      if (send) sent = await send(writes);
      else if (writes.length > 0) await this.#host.store.commit(writes);
      if (!sent) throw this.refusal();
      states.forEach((state, i) => state.written(writes[i]));
      this.phase = 'committed';
    } catch (error) {
      this.phase = 'aborted';
      if (!sent) throw error;
      for (const state of states) state.doubt();
      throw commitError("a transaction's commit", error);
    } finally {
      for (const mailbox of this.held) this.releaseIfOver(mailbox);
    }
  }
}
