// A type with every kind of collection, random messages to it, and a model that runs its handler on Node's own.

import { actor, bool, f64, i16, i32, list, map, set, struct, text, u16, u32, u64, u8 } from 'gpu-actors';

const NAMES = ['', 'a', 'ab', 'né', 'abcdef', 'b', 'ba', '😀'];

const STATE = {
  turns: u32,
  numbers: list(i32),
  orders: list(struct({ id: u32, amount: u16, tag: text(6) })),
  counts: map(i16, f64),
  accounts: map(u64, struct({ balance: i32, flags: u8 })),
  names: set(text(6), 6),
};

export const Bag = actor('Bag', {
  key: u32,
  state: STATE,
  messages: {
    churn: { args: { seed: u32, steps: u16, growth: u8, fails: bool }, returns: f64 },
    relay: { args: { seed: u32, to: u32 } },
    size: { readonly: true, returns: f64 },
  },
});

/** Makes one change, which `pick` chooses, and gives a number that depends on what it found. */
function change(state, pick, n, adds) {
  const { numbers, orders, counts, accounts, names } = state;
  const [small, wide] = [(n % 300) - 100, BigInt(n % 40) << 33n];
  switch (pick) {
    case 0:
    case 1:
      return adds ? numbers.push(n | 0) : (numbers.shift() ?? -1);
    case 2:
      return adds ? numbers.unshift(small, 7) : (numbers.pop() ?? -1);
    case 3:
      return adds
        ? numbers.splice(small % 9, n & 1, 5, 6).length
        : numbers.splice(small % 9, n & 3).reduce((a, b) => a ^ b, 0);
    case 4:
      return numbers.length > 0 ? (numbers[n % numbers.length] = small) : -1;
    case 5: {
      if (adds) return orders.push({ id: n, amount: n & 0xff, tag: NAMES[n & 7] });
      const [first, second] = [orders.shift(), orders[0]];
      return (first?.id ?? 1) + (second?.amount ?? 2);
    }
    case 6: {
      const at = orders.findIndex(({ id }) => id % 3 === 0);
      if (at < 0) return -1;
      const [order, last] = [orders[at], orders[orders.length - 1]];
      if (!adds) orders.splice(at, 1);
      order.amount = (order.amount + 1) & 0xff;
      return last.amount + order.id;
    }
    case 7:
    case 8:
      return adds ? counts.set(small, (counts.get(small) ?? 0) + 0.5).size : Number(counts.delete(small));
    case 9: {
      const account = accounts.get(wide);
      if (!adds) accounts.delete(accounts.keys().next().value);
      else if (!account) accounts.set(wide, { balance: small, flags: 1 });
      return account ? ++account.balance : -1;
    }
    default:
      return names.size < 6 && adds ? names.add(NAMES[n & 7]).size : Number(names.delete(NAMES[n & 7]));
  }
}

export const handlers = {
  churn({ state, remove }, { seed, steps, growth, fails }) {
    let [n, digest] = [seed, 0];
    for (let i = 0; i < steps; i++) {
      n = (Math.imul(n, 1664525) + 1013904223) >>> 0;
      digest = (digest * 31 + change(state, (n >>> 24) % 11, n >>> 4, (n >>> 12) % 100 < growth)) % 1_000_003;
    }
    const ending = seed % 37;
    if (ending === 0) remove();
    if (ending === 1) state.numbers = state.numbers.filter((each) => each % 3 !== 0);
    if (ending === 2) state.orders.sort((a, b) => a.amount - b.amount);
    if (ending === 3) state.counts.clear();
    if (ending === 4) state.numbers.length >>= 1;
    if (ending === 5) for (const [key] of state.counts) if (key % 4 !== 0) state.counts.delete(key);
    state.turns++;
    if (fails) throw new Error('no');
    return digest;
  },
  relay({ state, send }, { seed, to }) {
    state.numbers.push(seed >>> 1);
    for (let i = 0; i < 3; i++) send(Bag, to + i).churn({ seed: seed >>> i, steps: 9, growth: 70, fails: i === 1 });
  },
  size: ({ state }) => state.numbers.length + state.counts.size + Number(state.names.has('né')),
};
export const bags = Bag.implement(handlers);

const empty = () => ({ turns: 0, numbers: [], orders: [], counts: new Map(), accounts: new Map(), names: new Set() });

/** A state with its maps and sets as arrays, since equality would otherwise ignore their order. */
export const listed = (state) =>
  state &&
  Object.fromEntries(Object.entries(state).map(([name, field]) => [name, field[Symbol.iterator] ? [...field] : field]));

export class Model {
  states = new Map();

  /** Runs some calls as one batch, and gives their outcomes. */
  run(calls) {
    const sent = [];
    const outcomes = calls.map((call) => this.#turn(call, sent));
    for (const call of sent) this.#turn(call, []);
    return outcomes;
  }

  get all() {
    return [...this.states].sort(([a], [b]) => a - b).map(([key, state]) => [key, listed(state)]);
  }

  #turn({ key, name, args }, sent) {
    const [state, own] = [structuredClone(this.states.get(key)) ?? empty(), []];
    let isRemoved = false;
    const send = (_, to) => ({ churn: (given) => own.push({ key: to, name: 'churn', args: given }) });
    try {
      const value = handlers[name]({ state, send, remove: () => (isRemoved = true) }, args);
      if (isRemoved) this.states.delete(key);
      else if (name !== 'size') this.states.set(key, state);
      sent.push(...own);
      return { value };
    } catch ({ message }) {
      return { error: { code: 'HANDLER_THREW', reason: message } };
    }
  }
}

/** All of a silo's actors, in the form of `Model.all`. */
export async function allOf(silo, options?) {
  const { keys, state } = await silo.scan(Bag, undefined, options);
  const rowAt = (row) => Object.fromEntries(Object.entries(state).map(([name, column]) => [name, column[row]]));
  return Array.from(keys, (key, row) => [key, listed(rowAt(row))]);
}

/** Seeded batches of calls, each with one kind of message. A few turns are long enough to outgrow the undo log. */
export function* batchesOf(seed, { batches, rows, keys, longSteps }) {
  const below = (count) => (((seed = (Math.imul(seed, 1103515245) + 12345) >>> 0) / 2 ** 32) * count) >>> 0;
  for (let batch = 0; batch < batches; batch++) {
    const name = ['churn', 'churn', 'relay', 'churn', 'size'][batch % 5];
    const growth = batch < batches / 2 ? 75 : batch % 4 === 0 ? 60 : 25;
    const argsOf = {
      churn: () => ({
        seed: below(2 ** 31),
        steps: below(below(8) === 0 ? longSteps : 8),
        growth,
        fails: below(4) === 0,
      }),
      relay: () => ({ seed: below(2 ** 31), to: below(keys) }),
      size: () => ({}),
    }[name];
    const length = 1 + below(batch % 3 === 0 ? 6 : rows);
    yield {
      isBulk: batch % 2 === 1,
      calls: Array.from({ length }, () => ({ key: below(below(3) ? keys : 3), name, args: argsOf() })),
    };
  }
}

/** Makes a batch's calls, and gives their outcomes in the form that the model does. */
export async function perform(silo, { isBulk, calls }, options?) {
  const briefly = ({ code, reason }) => ({ error: { code, reason } });
  if (!isBulk)
    return Promise.all(
      calls.map(({ key, name, args }) => {
        const bag = silo.get(Bag, key, options);
        return bag[name](args).then((value) => ({ value }), briefly);
      }),
    );
  const bag = silo.many(
    Bag,
    calls.map(({ key }) => key),
    options,
  );
  const { values, errors } = await (calls[0].name === 'size'
    ? bag.size()
    : bag[calls[0].name](calls.map(({ args }) => args)));
  const outcomes = calls.map((_, row) => ({ value: values?.[row] }));
  for (const { index, error } of errors) outcomes[index] = briefly(error);
  return outcomes;
}
