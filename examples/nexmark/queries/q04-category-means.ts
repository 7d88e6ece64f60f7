// Two levels of aggregation. An auction lives until it expires, and then sends its highest bid to its category.
import { actor, f64, u32, u8 } from 'gpu-actors';
import type { Query } from '../query.js';
import { isValid } from '../rules.js';

const terms = { category: u8, timeMs: f64, expiresMs: f64 };

const Lot = actor('Lot', {
  key: u32,
  state: { ...terms, highest: u32 },
  timers: ['close'],
  messages: { open: { args: terms }, bid: { args: { price: u32, timeMs: f64 } } },
});

const Category = actor('Category', {
  key: u8,
  state: { total: f64, sales: u32 },
  messages: { sold: { args: { price: u32 } }, mean: { readonly: true, returns: f64 } },
});

const lots = Lot.implement({
  open({ state, timers }, auction) {
    Object.assign(state, auction);
    timers.close.set(auction.expiresMs + 1);
  },
  bid({ state, timers, remove }, { price, timeMs }) {
    // A bid on an auction that is not open must leave no actor behind.
    if (timers.close.atMs === Infinity) remove();
    else if (isValid(timeMs, state)) state.highest = Math.max(state.highest, price);
  },
  close({ state, send, remove }) {
    if (state.highest > 0) send(Category, state.category).sold({ price: state.highest });
    remove();
  },
});

const categories = Category.implement({
  sold({ state }, { price }) {
    state.total += price;
    state.sales++;
  },
  mean: ({ state }) => state.total / state.sales,
});

export const q4: Query = {
  gives: "For each category, the mean of its auctions' highest valid bids",
  actors: [lots, categories],
  feed: (silo, { auctions: { id, category, timeMs, expiresMs }, bids }) => [
    silo.many(Lot, id).open({ category, timeMs, expiresMs }),
    silo.many(Lot, bids.auction).bid({ price: bids.price, timeMs: bids.timeMs }),
  ],
  async *state(silo) {
    const { keys, values } = await silo.all(Category).mean();
    yield { category: keys, mean: values };
  },
};
