// A join within an interval that each auction gives, which ends by a timer.
import { actor, u32 } from 'gpu-actors';
import { Auction, AUCTION, Bid, BID } from '../model.js';
import type { Query } from '../query.js';
import { isValid } from '../rules.js';

const Lot = actor('Lot', {
  key: u32,
  state: { auction: Auction, bid: Bid },
  timers: ['close'],
  messages: { open: { args: AUCTION }, bid: { args: BID } },
  events: { won: { auction: Auction, bid: Bid } },
});

const lots = Lot.implement({
  open({ state, timers }, auction) {
    state.auction = auction;
    timers.close.set(auction.expiresMs + 1);
  },
  bid({ state, timers, remove }, bid) {
    // A bid on an auction that is not open must leave no actor behind.
    if (timers.close.atMs === Infinity) remove();
    else if (bid.price > state.bid.price && isValid(bid.timeMs, state.auction)) state.bid = bid;
  },
  close({ state, emit, remove }) {
    if (state.bid.price > 0) emit.won(state);
    remove();
  },
});

export const q9: Query = {
  gives: 'Each auction with its winning bid',
  actors: [lots],
  feed: (silo, { auctions, bids }) => [
    silo.many(Lot, auctions.id).open(auctions),
    silo.many(Lot, bids.auction).bid(bids),
  ],
  events: (silo, options) => silo.events(Lot, 'won', options),
};
