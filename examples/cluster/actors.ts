import { actor, f64, u32 } from 'gpu-actors';

export const Account = actor('Account', {
  key: u32,
  state: { balance: f64, payments: u32, refunds: u32 },
  messages: {
    pay: { args: { to: u32, amount: u32 } },
    receive: { args: { amount: u32 } },
    refund: { args: { amount: u32 } },
  },
});

export const isClosed = (account: number): boolean => account % 100 === 0;

export const accounts = Account.implement({
  pay({ state, send }, { to, amount }) {
    state.balance -= amount;
    state.payments++;
    // The payee is usually on another silo. The money arrives or comes back, once, whichever of the two dies meanwhile.
    send(Account, to).receive({ amount }, { onError: { refund: { amount } } });
  },
  receive({ key, state }, { amount }) {
    if (isClosed(key)) throw new Error('the account takes no payments');
    state.balance += amount;
  },
  refund({ state }, { amount }) {
    state.balance += amount;
    state.refunds++;
  },
});
