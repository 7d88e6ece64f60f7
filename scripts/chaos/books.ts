import { ACCOUNTS, isRefused, transferOf, type Audit } from './bank.js';

/** What callers have been told, against which the bank is checked. */
export class Books {
  /** Transfers below this may have been asked for. */
  asked = 0;
  readonly answered = new Set<number>();
  /** Those that an audit has found applied, which must stay so. */
  readonly #applied = new Set<number>();
  readonly #seed: number;

  constructor(seed: number) {
    this.#seed = seed;
  }

  /** Throws unless an audit of the transfers from `first` on agrees. */
  check({ accounts, wallets, times, stamps }: Audit, first: number): void {
    if (times.length > this.asked - first) throw new Error('A transfer that was never asked for was applied.');
    times.forEach((count, i) => {
      const id = first + i;
      if (count > 1) throw new Error(`Transfer ${id} was applied ${count} times.`);
      if (count === 1) this.#applied.add(id);
      else if (this.answered.has(id) || this.#applied.has(id)) throw new Error(`Transfer ${id} was lost.`);
    });
    const expected = { accounts: new Float64Array(ACCOUNTS), wallets: new Float64Array(ACCOUNTS) };
    const timers = new Uint32Array(ACCOUNTS);
    for (const id of this.#applied) {
      const { kind, from, to, amount } = transferOf(this.#seed, id);
      if (kind !== 'transaction') timers[id % ACCOUNTS]++;
      if (kind !== 'transaction' && isRefused(amount)) continue;
      const balances = expected[kind === 'transaction' ? 'wallets' : 'accounts'];
      balances[from] -= amount;
      balances[to] += amount;
    }
    for (const [name, found] of Object.entries({ accounts, wallets })) {
      if (found.join() !== expected[name as keyof typeof expected].join())
        throw new Error(`The ${name} do not hold what the applied transfers add up to: ${found.join()}.`);
    }
    if (stamps.join() !== timers.join())
      throw new Error(`Timers have fired ${stamps.join()} times, and were set ${timers.join()} times.`);
  }
}
