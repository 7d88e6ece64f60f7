// A window of the last ten values. Timers fire by time and then by key, so sales come in the order of closing.
// That order holds only within a shard, so this query needs a silo with one device.
import { actor, array, f64, u32 } from 'gpu-actors';
import type { Query } from '../query.js';
import { isValid } from '../rules.js';

const LAST = 10;
const terms = { seller: u32, timeMs: f64, expiresMs: f64 };

const Lot = actor('Lot', {
  key: u32,
  state: { ...terms, highest: u32 },
  timers: ['close'],
  messages: { open: { args: terms }, bid: { args: { price: u32, timeMs: f64 } } },
});

const Seller = actor('Seller', {
  key: u32,
  state: { sales: u32, prices: array(u32, LAST) },
  messages: { sold: { args: { auction: u32, price: u32 } } },
  events: { averaged: { seller: u32, auction: u32, mean: f64 } },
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
  close({ key, state, send, remove }) {
    if (state.highest > 0) send(Seller, state.seller).sold({ auction: key, price: state.highest });
    remove();
  },
});

const sellers = Seller.implement({
  sold({ key, state, emit }, { auction, price }) {
    state.prices[state.sales++ % LAST] = price;
    const total = state.prices.reduce((sum, each) => sum + each, 0);
    emit.averaged({ seller: key, auction, mean: total / Math.min(state.sales, LAST) });
  },
});

export const q6: Query = {
  gives: "As each auction with a valid bid closes, the mean winning price of its seller's last ten",
  actors: [lots, sellers],
  feed: (silo, { auctions: { id, seller, timeMs, expiresMs }, bids }) => [
    silo.many(Lot, id).open({ seller, timeMs, expiresMs }),
    silo.many(Lot, bids.auction).bid({ price: bids.price, timeMs: bids.timeMs }),
  ],
  events: (silo, options) => silo.events(Seller, 'averaged', options),
};
