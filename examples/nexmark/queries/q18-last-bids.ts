// The latest row for each key of two fields. The results are the state itself, read a page at a time.
import { actor, f64, struct, u32 } from 'gpu-actors';
import { Channel } from '../model.js';
import type { Query } from '../query.js';

/** Each page takes a pass over all the actors, so pages are long. */
const PAGE = 5_000_000;
const rest = { price: u32, channel: Channel, timeMs: f64 };

const LastBid = actor('LastBid', {
  key: struct({ auction: u32, bidder: u32 }),
  state: rest,
  messages: { bid: { args: rest } },
});

const lastBids = LastBid.implement({
  bid: ({ state }, bid) => void Object.assign(state, bid),
});

export const q18: Query = {
  gives: 'The last bid of each bidder on each auction',
  actors: [lastBids],
  feed: (silo, { bids: { auction, bidder, ...bids } }) => [silo.many(LastBid, { auction, bidder }).bid(bids)],
  async *state(silo) {
    for (let after: { auction: number; bidder: number } | undefined; ;) {
      const { keys, state } = await silo.scan(LastBid, undefined, { after, limit: PAGE });
      if (keys.auction.length === 0) return;
      yield { ...keys, ...state };
      after = { auction: keys.auction.at(-1)!, bidder: keys.bidder.at(-1)! };
    }
  },
};
