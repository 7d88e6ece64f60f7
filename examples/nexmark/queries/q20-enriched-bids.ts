// A join of each bid to its auction, with no window. A bid that comes before its auction waits in a list.
import { actor, list, optional, u32 } from 'gpu-actors';
import { Auction, AUCTION, Bid, BID } from '../model.js';
import type { Query } from '../query.js';

const Lot = actor('Lot', {
  key: u32,
  state: { auction: optional(Auction), early: list(Bid) },
  messages: { open: { args: AUCTION }, bid: { args: BID } },
  events: { joined: { auction: Auction, bid: Bid } },
});

const lots = Lot.implement({
  open({ state, emit }, auction) {
    state.auction = auction;
    if (auction.category === 10) for (const bid of state.early) emit.joined({ auction, bid });
    state.early.length = 0;
  },
  bid({ state: { auction, early }, emit }, bid) {
    if (!auction) early.push(bid);
    else if (auction.category === 10) emit.joined({ auction, bid });
  },
});

export const q20: Query = {
  gives: "Each bid with its auction's fields, where the category is 10",
  actors: [lots],
  feed: (silo, { auctions, bids }) => [
    silo.many(Lot, auctions.id).open(auctions),
    silo.many(Lot, bids.auction).bid(bids),
  ],
  events: (silo, options) => silo.events(Lot, 'joined', options),
};
