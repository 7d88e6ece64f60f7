import type { Heritage, TransactionTag } from '../../grains/reference.js';
import { LOST, type RunTag, type Share } from './requests.js';

/** The branch of each transaction that a call in this process belongs to. */
export const branches = new WeakMap<TransactionTag, Branch>();

/** The calls that one place makes for one run of a transaction: its coordinator, or a shard whose grains call others. */
export class Branch {
  readonly tag: RunTag;
  /** The shares that their answers have told of. */
  readonly shares = new Map<string, string>();
  /** Their shards, whether or not those have answered. */
  readonly called = new Set<string>();
  readonly #onFailure: (error: unknown) => void;
  readonly #unanswered = new Map<Promise<unknown>, { sender: Heritage; reject(error: unknown): void }>();
  #refusal: ((label: string) => Error) | undefined;

  constructor(tag: RunTag, onFailure: (error: unknown) => void) {
    this.tag = tag;
    this.#onFailure = onFailure;
  }

  /** A call that fails ends the run, even if its caller goes on. */
  call(sender: Heritage, label: string, shard: string, start: () => Promise<unknown>): Promise<unknown> {
    if (this.#refusal) throw this.#refusal(label);
    this.called.add(shard);
    const { promise, reject } = rejectable(start());
    const over: Promise<unknown> = promise.then(
      () => this.#unanswered.delete(over),
      (error: unknown) => (this.#unanswered.delete(over), this.#onFailure(error)),
    );
    this.#unanswered.set(over, { sender, reject });
    return promise;
  }

  /** For a call that was refused before it could be made. */
  fail(error: unknown): void {
    if (!this.#refusal) this.#onFailure(error);
  }

  learn(shares: readonly Share[]): void {
    for (const [shard, mark] of shares) this.shares.set(shard, (this.shares.get(shard) ?? mark) === mark ? mark : LOST);
  }

  /** Settles once none of a sender's calls is waiting. */
  async answered(sender: Heritage): Promise<void> {
    for (;;) {
      const waiting = [...this.#unanswered].filter(([, call]) => call.sender === sender);
      if (waiting.length === 0) return;
      await Promise.all(waiting.map(([over]) => over));
    }
  }

  /** Refuses the calls that are waiting, and any more. */
  end(refusal: (label: string) => Error): void {
    this.#refusal = refusal;
    for (const { reject } of this.#unanswered.values()) reject(refusal('A call'));
  }
}

function rejectable<T>(outcome: Promise<T>): { promise: Promise<T>; reject(error: unknown): void } {
  let reject!: (error: unknown) => void;
  const promise = new Promise<T>((resolve, fail) => void outcome.then(resolve, (reject = fail)));
  return { promise, reject };
}
