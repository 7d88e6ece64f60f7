// Distinct counts over the whole stream. One actor sees every bid, and its maps go with it at midnight.
import { actor, f64, u8 } from 'gpu-actors';
import type { Query } from '../query.js';
import { DAY_MS, endOf } from '../rules.js';
import { count, COUNTED, COUNTS, TALLY } from './distinct.js';

const Day = actor('Day', {
  key: u8,
  state: TALLY,
  timers: ['midnight'],
  messages: { bid: { args: COUNTED } },
  events: { counted: { dayMs: f64, ...COUNTS } },
});

const days = Day.implement({
  bid({ state, timers }, bid) {
    if (state.bids.all === 0) timers.midnight.set(endOf(bid.timeMs, DAY_MS));
    count(state, bid);
  },
  midnight({ state: { bids, bidders, auctions }, emit, remove }, { atMs }) {
    emit.counted({ dayMs: atMs - DAY_MS, bids, bidders, auctions });
    remove();
  },
});

export const q15: Query = {
  gives: 'For each day, the counts of bids, distinct bidders and distinct auctions, by price band',
  actors: [days],
  feed: (silo, { bids: { auction, bidder, price, timeMs } }) => [
    silo.many(Day, new Uint8Array(price.length)).bid({ auction, bidder, price, timeMs }),
  ],
  events: (silo, options) => silo.events(Day, 'counted', options),
};
