// What the silos host while they are being broken.

import { actor, f64, Grain, list, u32 } from 'gpu-actors';

/** Each increment gives the new count, which shows the order in which they all took effect. It is the last of a list. */
export const Counter = actor('Counter', {
  key: u32,
  state: { counts: list(f64) },
  messages: { increment: { returns: f64 }, read: { readonly: true, returns: f64 } },
  events: { counted: { count: f64 } },
});

/** A payment is handed on through some accounts before the last keeps it. */
export const Account = actor('Account', {
  key: u32,
  state: { balance: f64 },
  messages: {
    pay: { args: { amount: u32, to: u32, hops: u32 } },
    pass: { args: { amount: u32, to: u32, hops: u32 } },
    credit: { args: { amount: u32 } },
    read: { readonly: true, returns: f64 },
  },
});

/** An account refuses to be credited with these. */
export const isRefused = (amount: number): boolean => amount % 3 === 0;
/** These orders also send what is refused without asking for an answer, which makes a dead letter. */
export const isCareless = (order: number): boolean => order % 4 === 0;

/** When its timer fires, it pays the amount of its key to an account, and gets one answer. */
export const Order = actor('Order', {
  key: u32,
  state: { balance: f64, firings: u32, answers: u32 },
  timers: ['due'],
  messages: { place: { args: { afterMs: u32 } }, settle: { args: { refund: u32 } } },
});

export class Wallet extends Grain<{ balance: number }> {
  static readonly id = 'Wallet';
  static readonly options = { readonly: ['read'] };
  protected override state = { balance: 0 };

  async add(amount: number): Promise<number> {
    this.state.balance += amount;
    await this.context.save();
    return this.state.balance;
  }

  async give(to: string, amount: number): Promise<void> {
    this.state.balance -= amount;
    await this.context.silo.get(Wallet, to).add(amount);
  }

  async read(): Promise<number> {
    return this.state.balance;
  }
}

/** Follows the stream of its key, whose items are rising numbers. */
export class Listener extends Grain<{ last: number; count: number; repeats: number }> {
  static readonly id = 'Listener';
  protected override state = { last: 0, count: 0, repeats: 0 };

  async listen(): Promise<void> {
    await this.context.subscribe(this.context.silo.stream(this.context.key), 'hear');
  }

  async hear(items: number[]): Promise<void> {
    for (const item of items) {
      this.state[item > this.state.last ? 'count' : 'repeats']++;
      this.state.last = item;
    }
    await this.context.save();
  }

  async read(): Promise<{ last: number; count: number; repeats: number }> {
    return this.state;
  }
}

export const HOSTED = [
  Counter.implement({
    increment({ state, emit }) {
      const count = (state.counts.at(-1) ?? 0) + 1;
      state.counts.push(count);
      emit.counted({ count });
      return count;
    },
    read: ({ state }) => state.counts.at(-1) ?? 0,
  }),
  Account.implement({
    pay({ state, send, key }, payment) {
      state.balance -= payment.amount;
      send(Account, key + 1000).pass(payment);
    },
    pass({ state, send, key }, { amount, to, hops }) {
      if (key === to) state.balance += amount;
      else send(Account, hops > 0 ? key + 1000 : to).pass({ amount, to, hops: Math.max(0, hops - 1) });
    },
    credit({ state }, { amount }) {
      state.balance += amount;
      if (isRefused(amount)) throw new Error('refused');
    },
    read: ({ state }) => state.balance,
  }),
  Order.implement({
    place: ({ timers, now }, { afterMs }) => timers.due.set(now + afterMs),
    due({ state, key, send }) {
      const payee = 600 + (key % 7);
      state.firings++;
      state.balance -= key;
      send(Account, payee).credit(
        { amount: key },
        { onReply: { settle: { refund: 0 } }, onError: { settle: { refund: key } } },
      );
      if (isCareless(key)) send(Account, payee).credit({ amount: 0 });
    },
    settle({ state }, { refund }) {
      state.answers++;
      state.balance += refund;
    },
  }),
  Wallet,
  Listener,
];
