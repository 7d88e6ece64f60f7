import { onAbort } from '../base/abort.js';
import { DEFAULT_TIMEOUT_MS, expiryError, type Expiry } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { Attempt } from './attempt.js';
import { type Call } from './call.js';
import { OBJECT, requireOptions, SIGNAL, TIMEOUT } from './checks.js';
import { requestOf, type Host } from './host.js';
import type { Heritage, Origin } from './reference.js';
import type { GrainCallOptions, Transaction } from './types.js';

const LABEL = 'transaction()';
const MAX_OPEN = 100_000;
const RULES = { timeoutMs: TIMEOUT, signal: SIGNAL, request: OBJECT };

/** Gives the options of a transaction that may start, beside so many that are open. */
export function checkTransaction(
  work: unknown,
  given: unknown,
  sender: Heritage | undefined,
  open: number,
): Omit<GrainCallOptions, 'detached'> {
  if (typeof work !== 'function') throw invalidArgument(`${LABEL} got ${describe(work)}. Pass an async function.`);
  const options = requireOptions<Omit<GrainCallOptions, 'detached'>>(given, LABEL, RULES);
  if (sender?.transaction)
    throw invalidArgument('Transactions do not nest. Call the grains directly, and they join the one that is open.');
  if (options.signal?.aborted) throw expiryError(LABEL, { aborted: options.signal.reason }, false);
  if (open >= MAX_OPEN)
    throw new GpuActorsError('OVERLOADED', `${MAX_OPEN} transactions are open. Await some before starting more.`);
  return options;
}

export const calledTooLate = (label: string): Error =>
  new GpuActorsError(
    'TRANSACTION_ABORTED',
    `${label} was called after its transaction had ended. Make the call inside the transaction's function.`,
  );

/** Strict two-phase locking on whole grains. An older transaction makes a younger one start again, and waits for none. */
export class Transactions {
  /** The current run of each transaction's work. */
  readonly attempts = new Map<number, Attempt>();
  readonly #host: Host;
  /** Each transaction that has not been answered, with the way to give it up. */
  readonly #open = new Map<Promise<unknown>, (why: Expiry) => void>();
  /** One that was given up while it was committing still holds its grains. */
  readonly #commits = new Set<Promise<void>>();

  constructor(host: Host) {
    this.#host = host;
  }

  get busy(): boolean {
    return this.#open.size + this.#commits.size > 0;
  }

  async run(work: unknown, given: unknown = {}, origin?: Origin): Promise<unknown> {
    const host = this.#host;
    const sender = origin?.sender();
    const options = checkTransaction(work, given, sender, this.#open.size);
    const { timeoutMs = DEFAULT_TIMEOUT_MS, signal } = options;
    if (host.stopping) host.requireLateCaller(LABEL, sender);

    const [age, request] = [host.nextId(), requestOf(sender, options.request)];
    const begin = (): Attempt => new Attempt(host, age, request, sender?.id ?? 0);
    let attempt = begin();
    let giveUp!: (why: Expiry) => void;
    let givenUp = false;
    const retry = (): Attempt | undefined => (attempt.yielded && !givenUp ? (attempt = begin()) : undefined);
    const outcome = new Promise((resolve, reject) => {
      giveUp = (why) => {
        const error = expiryError(LABEL, why, attempt.phase === 'committing' || attempt.phase === 'committed');
        givenUp = true;
        reject(error);
        attempt.abort(error);
      };
      this.#pursue(work as Work, attempt, retry).then(resolve, reject);
    });
    const cancel = host.clock.after(timeoutMs, () => giveUp({ timeoutMs }), { keepsAlive: true });
    const unwatch = signal && onAbort(signal, () => giveUp({ aborted: signal.reason }));
    this.#open.set(outcome, giveUp);
    try {
      return await outcome;
    } finally {
      cancel();
      unwatch?.();
      this.#open.delete(outcome);
      this.attempts.delete(attempt.id);
    }
  }

  /** Counts a call in its transaction, or throws if that is over. */
  admit(call: Call): void {
    const attempt = this.attempts.get(call.transaction!.id);
    if (attempt?.phase === 'open') return attempt.made(call);
    if (attempt?.phase === 'aborted') throw attempt.refusal();
    throw calledTooLate(call.method.label);
  }

  /** A call is about to start. It throws if the grain's state could not be rolled back. */
  enlist(call: Call, takesHold: boolean): void {
    const attempt = this.attempts.get(call.transaction!.id)!;
    if (takesHold) attempt.hold(call.mailbox!);
    if (!call.method.readonly && !call.type.stateless) attempt.preserve(call.mailbox!);
  }

  answered(call: Call, failure: { error: unknown } | undefined): void {
    this.attempts.get(call.transaction!.id)?.answered(call, failure);
  }

  async finished(): Promise<void> {
    await Promise.allSettled([...this.#open.keys(), ...this.#commits]);
  }

  cutOff(): void {
    for (const giveUp of this.#open.values()) giveUp('stopped');
  }

  async #pursue(work: Work, first: Attempt, retry: () => Attempt | undefined): Promise<unknown> {
    for (let attempt = first; ;) {
      const origin = attempt;
      this.attempts.set(attempt.id, attempt);
      try {
        const result = await work({ get: (type, key, options) => this.#host.get(type, key, options, origin) as never });
        const commit = attempt.commit();
        this.#commits.add(commit);
        await commit.finally(() => this.#commits.delete(commit));
        return result;
      } catch (error) {
        attempt.abort(error);
        const next = retry();
        if (!next) throw error;
        attempt = next;
      } finally {
        this.attempts.delete(origin.id);
      }
    }
  }
}

type Work = (transaction: Transaction) => Promise<unknown>;
