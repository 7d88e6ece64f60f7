import { actor, f64, u32 } from 'gpu-actors';

export const Account = actor('Account', {
  key: u32,
  state: { balance: f64, payments: u32 },
  messages: { pay: { args: { to: u32, amount: u32 } }, receive: { args: { amount: u32 } } },
});

export const accounts = Account.implement({
  pay({ state, send }, { to, amount }) {
    state.balance -= amount;
    state.payments++;
    // The payee is usually on another silo. The money arrives once, whichever of the two dies meanwhile.
    send(Account, to).receive({ amount });
  },
  receive: ({ state }, { amount }) => void (state.balance += amount),
});
