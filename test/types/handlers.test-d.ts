import { actor, array, bool, f32, struct, u32, u64 } from 'gpu-actors';
import type { Handlers, ReadonlyTurn, Sequence, Turn, View } from 'gpu-actors';
import { expectTypeOf } from 'vitest';

const Order = struct({ price: f32, fills: array(u32, 2) });
const Book = actor('Book', {
  key: u64,
  state: { n: u32, open: bool, window: array(f32, 2), orders: array(Order, 4) },
  messages: {
    tick: {},
    put: { args: { xs: array(f32, 2), open: bool }, returns: u32 },
    peek: { returns: array(f32, 2), readonly: true },
  },
  tables: { weights: array(f32), orders: array(Order) },
  events: { seen: { xs: array(f32, 2) } },
});
type C = typeof Book.contract;

const PAIR = [1, 2] as const;
const sum = (xs: View<number>): number => xs.reduce((total, x) => total + x, 0);
const first = (xs: Sequence<number>): number => xs[0];
const count = ({ state }: Turn<C>): number => state.n;
const look = ({ state }: ReadonlyTurn<C>): number => state.n;
first(PAIR);
sum([1, 2]);
sum(new Float32Array(2));

const handlers: Handlers<C> = {
  tick: ({ state }) => {
    state.n++;
  },
  put(turn, { xs, open }) {
    const { key, state, tables, send, emit, remove } = turn;
    expectTypeOf(key).toEqualTypeOf<bigint>();
    expectTypeOf(xs).toEqualTypeOf<View<number>>();
    expectTypeOf(open).toEqualTypeOf<boolean>();
    state.window.fill(0).set(xs, 0);
    state.window = [...xs];
    state.orders[0] = { ...tables.orders[1] };
    state.orders[1] = { price: 1, fills: [1, 2] };
    send(Book, key + 1n).put({ xs: PAIR, open });
    emit.seen({ xs: tables.weights });
    remove();
    // @ts-expect-error a table cannot be replaced
    tables.weights = xs;
    // @ts-expect-error a table cannot be written
    tables.weights[0] = 1;
    // @ts-expect-error a table cannot be filled
    tables.weights.fill(0);
    // @ts-expect-error a table cannot be set
    tables.weights.set?.(xs);
    // @ts-expect-error a field in a table cannot be written
    tables.orders[0].price++;
    // @ts-expect-error an array in a table cannot be written
    tables.orders[0].fills[0] = 1;
    state.window = state.window.toSorted((a, b) => a - b).map((x, i) => x + i);
    state.n = state.orders.sort((a, b) => a.price - b.price).filter((order) => order.price > 1).length;
    state.n = Math.max(...tables.orders.map((order) => order.price).slice(1));
    // @ts-expect-error a table cannot be sorted
    tables.weights.sort();
    // @ts-expect-error nor written through what a filter gives
    tables.orders.filter(Boolean)[0].price++;
    // @ts-expect-error arrays do not grow
    state.window.push(1);
    // @ts-expect-error a key of the wrong type
    send(Book, 1).tick();
    // @ts-expect-error a field of the event is missing
    emit.seen({});
    return sum(xs) + sum(tables.weights) + count(turn) + look(turn);
  },
  peek(turn) {
    const { state, remove } = turn;
    // @ts-expect-error a readonly message cannot write a field
    state.n++;
    // @ts-expect-error nor an element
    state.window[0] = 1;
    // @ts-expect-error nor a field of an element
    state.orders[0].price = 1;
    // @ts-expect-error nor one that it iterates over
    for (const order of state.orders) order.price = 1;
    // @ts-expect-error nor fill an array
    state.window.fill(0);
    // @ts-expect-error nor remove the actor
    remove();
    return state.open ? state.window : [sum(state.window), count(turn) + look(turn)];
  },
};

Book.implement(handlers, { init: ({ state }) => state.window.fill(1), upgrade: ({ state }, from) => (state.n = from) });
Book.implement({ ...handlers, tick: ({ state }) => state.n++, peek: () => PAIR });
Book.implement({
  ...handlers,
  tick: (turn: Turn<C>): void => turn.remove(),
  peek: (turn: Turn<C>) => turn.state.window,
});

// @ts-expect-error a handler is missing
Book.implement({ tick() {} });
// @ts-expect-error a handler for no message
Book.implement({ ...handlers, tock() {} });
// @ts-expect-error an async handler
Book.implement({ ...handlers, put: async () => 1 });
// @ts-expect-error an async handler with no reply
Book.implement({ ...handlers, async tick() {} });
// @ts-expect-error an async init
Book.implement(handlers, { async init() {} });
// @ts-expect-error an async upgrade
Book.implement(handlers, { async upgrade() {} });
// @ts-expect-error a missing reply
Book.implement({ ...handlers, put() {} });
// @ts-expect-error a reply of the wrong type
Book.implement({ ...handlers, put: () => 1n });
// @ts-expect-error a misspelt option
Book.implement(handlers, { fastmath: true });
