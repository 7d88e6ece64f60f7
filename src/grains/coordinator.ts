import type { Clock } from '../base/clock.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { PendingCall } from '../base/pending-call.js';
import type { Attempt } from './attempt.js';
import { requestOf } from './call.js';
import { requireCallOptions, TRANSACTION_RULES } from './checks.js';
import type { References } from './reference.js';
import type { Origin, Sender } from './sender.js';
import type { RequestContext, Transaction } from './types.js';

const LABEL = 'transaction()';
const MAX_OPEN = 100_000;

type Work = (transaction: Transaction) => Promise<unknown>;

/** A host whose grains an attempt has locked: a lone silo's only one, or a shard. Either method rejects to vote no. */
export interface Participant {
  readonly name: string;
  /** Stores its changes without applying them, and gives whether it has any. One that is always alone needs none. */
  prepare?(home: string): Promise<boolean>;
  /** Applies its changes. That commits the transaction, which it then tells to those that have prepared. */
  commit(prepared: readonly string[]): Promise<void>;
}

export interface CoordinatorParts<A extends Attempt> {
  readonly clock: Clock;
  readonly references: References;
  /** Accepts a transaction or throws. It gives the function that starts each attempt, which are numbered from 1. */
  open(call: PendingCall, request: RequestContext, sender?: Sender): (run: number) => A;
  participantsOf(attempt: A, call: PendingCall): Participant[];
}

/**
 * Runs transactions, again after each conflict, and ends them by two-phase commit. The first participant is the home: the
 * others prepare, and then the home's own commit decides. So nothing depends on this process once the home has been asked,
 * and a transaction with one participant, as on a lone silo, is a single commit.
 */
export class Coordinator<A extends Attempt> {
  readonly #parts: CoordinatorParts<A>;
  readonly #open = new Set<PendingCall>();
  /** A transaction that was given up while it was committing is no longer open, but still has its locks. */
  readonly #commits = new Set<Promise<void>>();

  constructor(parts: CoordinatorParts<A>) {
    this.#parts = parts;
  }

  get isBusy(): boolean {
    return this.#open.size + this.#commits.size > 0;
  }

  async run(work: unknown, given: unknown = {}, origin?: Origin): Promise<unknown> {
    const sender = origin?.sender();
    if (typeof work !== 'function') throw invalidArgument(`${LABEL} got ${describe(work)}. Pass an async function.`);
    const options = requireCallOptions(given, LABEL, TRANSACTION_RULES);
    if (sender?.transaction)
      throw invalidArgument('Transactions do not nest. Call the grains directly, and they join the one that is open.');
    if (this.#open.size >= MAX_OPEN)
      throw new GpuActorsError('OVERLOADED', `${MAX_OPEN} transactions are open. Await some before starting more.`);
    const request = requestOf(sender, options.request);
    const call = new PendingCall(this.#parts.clock, LABEL, options, true);
    this.#open.add(call);
    this.#runAttempts(work as Work, call, request, sender).then(call.resolve, call.reject);
    try {
      return await call.result;
    } finally {
      this.#open.delete(call);
    }
  }

  async idle(): Promise<void> {
    while (this.isBusy) await Promise.allSettled([...Array.from(this.#open, ({ result }) => result), ...this.#commits]);
  }

  /** Gives up the open transactions. */
  close(): void {
    for (const call of this.#open) call.cancel('stopped');
  }

  async #runAttempts(work: Work, call: PendingCall, request: RequestContext, sender?: Sender): Promise<unknown> {
    const begin = this.#parts.open(call, request, sender);
    const { references } = this.#parts;
    for (let run = 1; ; run++) {
      const attempt = begin(run);
      call.onCancel = (error) => attempt.abort(error);
      const get: Transaction['get'] = (type, key, options) => references.get(type, key, options, attempt) as never;
      let commit: Promise<void> | undefined;
      try {
        const result = await work({ get });
        this.#commits.add((commit = this.#commit(attempt, call)));
        await commit;
        this.#commits.delete(commit);
        return result;
      } catch (error) {
        this.#commits.delete(commit!);
        attempt.abort(error);
        if (!(await attempt.shouldRetry()) || call.isOver) throw error;
      }
    }
  }

  async #commit(attempt: A, call: PendingCall): Promise<void> {
    await attempt.endCalls();
    const [home, ...others] = this.#parts.participantsOf(attempt, call);
    const votes = others.map((each) => each.prepare!(home.name));
    // An abort that arrived during a prepare would be lost, so a no waits for the other votes.
    const hasChanges = others.length > 0 ? await Promise.allSettled(votes).then(() => Promise.all(votes)) : [];
    attempt.advance('committing');
    await home?.commit(others.filter((_, i) => hasChanges[i]).map(({ name }) => name));
  }
}
