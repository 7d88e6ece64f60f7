// The program under test: transfers between accounts, as actors and as transacting grains. Each leaves a mark.
import { setTimeout as sleep } from 'node:timers/promises';
import { actor, dense, f64, Grain, list, u32, type Client } from 'gpu-actors';

export const ACCOUNTS = 32;

const MAX_DELAY_MS = 30;

/** An account refuses these amounts, which then go back to the payer. */
export const isRefused = (amount: number): boolean => amount % 5 === 0;

/** A payment's mark, made by its answer. A little later, its timer stamps an account with its number. */
export const Receipt = actor('Receipt', { key: u32, state: { times: u32 }, timers: ['file'], messages: { note: {} } });

export const Account = actor('Account', {
  key: dense(ACCOUNTS),
  state: { balance: f64, payments: u32, stamps: list(u32) },
  messages: {
    /** Gives how many payments the account has made, which places this one in its history. */
    pay: { args: { id: u32, to: dense(ACCOUNTS), amount: u32 }, returns: u32 },
    receive: { args: { amount: u32 } },
    settle: { args: { id: u32, refund: u32 } },
    stamp: { args: { id: u32 } },
    payments: { readonly: true, returns: u32 },
  },
});

export class Wallet extends Grain<{ balance: number }> {
  static readonly id = 'Wallet';
  static readonly options = { readonly: ['balance'] };
  protected override state = { balance: 0 };

  async add(amount: number): Promise<void> {
    this.state.balance += amount;
  }

  async balance(): Promise<number> {
    return this.state.balance;
  }
}

export class Stub extends Grain<{ times: number }> {
  static readonly id = 'Stub';
  static readonly options = { readonly: ['times'], idleMs: 1000 };
  protected override state = { times: 0 };

  async note(): Promise<void> {
    this.state.times++;
  }

  async times(): Promise<number> {
    return this.state.times;
  }
}

export const BANK = [
  Account.implement({
    pay({ state, send }, { id, to, amount }) {
      state.balance -= amount;
      send(Account, to).receive(
        { amount },
        { onReply: { settle: { id, refund: 0 } }, onError: { settle: { id, refund: amount } } },
      );
      return ++state.payments;
    },
    receive({ state }, { amount }) {
      state.balance += amount;
      if (isRefused(amount)) throw new Error('refused');
    },
    settle({ state, send }, { id, refund }) {
      state.balance += refund;
      send(Receipt, id).note();
    },
    stamp: ({ state }, { id }) => void state.stamps.push(id),
    payments: ({ state }) => state.payments,
  }),
  Receipt.implement({
    note({ state, key, timers, now }) {
      state.times++;
      timers.file.set(now + (key % MAX_DELAY_MS));
    },
    file: ({ key, send }) => send(Account, key % ACCOUNTS).stamp({ id: key }),
  }),
  Wallet,
  Stub,
];

/** Whole numbers below a bound, the same for the same seed. */
export function seeded(seed: number): (below: number) => number {
  return (below) => {
    let bits = (seed = (seed + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) % below;
  };
}

const KINDS = ['single', 'bulk', 'keyed', 'transaction'] as const;

export interface Transfer {
  readonly id: number;
  /** A `keyed` one has an idempotency key, and is made again if its outcome is unknown. */
  readonly kind: (typeof KINDS)[number];
  readonly from: number;
  readonly to: number;
  readonly amount: number;
}

export function transferOf(seed: number, id: number): Transfer {
  const draw = seeded(Math.imul(seed, 1_000_003) + Math.imul(id, 7919));
  return { id, kind: KINDS[draw(KINDS.length)], from: draw(ACCOUNTS), to: draw(ACCOUNTS), amount: 1 + draw(1000) };
}

/** Gives the payment's place in its account's history, or nothing for a transaction. */
export async function perform(client: Client, { id, kind, from, to, amount }: Transfer): Promise<number | undefined> {
  if (kind === 'transaction') {
    await client.transaction((tx) =>
      Promise.all([tx.get(Wallet, from).add(-amount), tx.get(Wallet, to).add(amount), tx.get(Stub, id).note()]),
    );
    return undefined;
  }
  if (kind === 'bulk') return (await client.many(Account, Uint32Array.of(from)).pay({ id, to, amount })).values[0];
  return client.get(Account, from, kind === 'keyed' ? { idempotencyKey: `${id}` } : undefined).pay({ id, to, amount });
}

/** What the bank holds. */
export interface Audit {
  readonly accounts: number[];
  readonly wallets: number[];
  /** How often each transfer from the first that was asked about has been applied. */
  readonly times: number[];
  /** For each account, how often timers have stamped it. */
  readonly stamps: number[];
}

export async function audit(client: Client, seed: number, first: number, end: number): Promise<Audit> {
  // Every timer is then overdue.
  await sleep(2 * MAX_DELAY_MS);
  const [accounts, stamps] = [new Array<number>(ACCOUNTS).fill(0), new Array<number>(ACCOUNTS).fill(0)];
  const scanned = await client.scan(Account);
  scanned.keys.forEach((key, row) => {
    const ids = scanned.state.stamps[row];
    if (new Set(ids).size < ids.length || ids.some((id) => id % ACCOUNTS !== key))
      throw new Error(`Account ${key} has a stamp twice, or another's: ${ids.join()}.`);
    [accounts[key], stamps[key]] = [scanned.state.balance[row], ids.length];
  });
  const wallets = await Promise.all(accounts.map((_, key) => client.get(Wallet, key).balance()));
  const times = await Promise.all(
    Array.from({ length: end - first }, (_, i) =>
      transferOf(seed, first + i).kind === 'transaction' ? client.get(Stub, first + i).times() : 0,
    ),
  );
  const receipts = await client.scan(Receipt, ({ key }) => key >= first);
  receipts.keys.forEach((id, row) => (times[id - first] = receipts.state.times[row]));
  return { accounts, wallets, times, stamps };
}
