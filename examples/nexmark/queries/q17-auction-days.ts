// Running aggregates for each of very many keys, which all end at midnight.
import { actor, f64, u32 } from 'gpu-actors';
import type { Query } from '../query.js';
import { bandOf, DAY_MS, endOf } from '../rules.js';
import { ByBand } from './distinct.js';

const summary = { bids: ByBand, least: u32, greatest: u32, total: f64 };

const Lot = actor('Lot', {
  key: u32,
  state: summary,
  timers: ['midnight'],
  messages: { bid: { args: { price: u32, timeMs: f64 } } },
  events: { summed: { auction: u32, dayMs: f64, mean: f64, ...summary } },
});

const lots = Lot.implement({
  bid({ state, timers }, { price, timeMs }) {
    if (state.bids.all++ === 0) {
      state.least = price;
      timers.midnight.set(endOf(timeMs, DAY_MS));
    }
    state.bids[bandOf(price)]++;
    state.least = Math.min(state.least, price);
    state.greatest = Math.max(state.greatest, price);
    state.total += price;
  },
  midnight({ key, state, emit, remove }, { atMs }) {
    emit.summed({ auction: key, dayMs: atMs - DAY_MS, mean: state.total / state.bids.all, ...state });
    remove();
  },
});

export const q17: Query = {
  gives: 'For each auction and day, the counts of bids by price band, and the least, greatest, mean and total price',
  actors: [lots],
  feed: (silo, { bids: { auction, price, timeMs } }) => [silo.many(Lot, auction).bid({ price, timeMs })],
  events: (silo, options) => silo.events(Lot, 'summed', options),
};
