// The top ten for each key, as a list that is kept in order.
import { actor, list, u32 } from 'gpu-actors';
import { Bid, BID } from '../model.js';
import type { Query } from '../query.js';

const TOP = 10;
const PAGE = 100_000;

const Lot = actor('Lot', {
  key: u32,
  state: { top: list(Bid) },
  messages: { bid: { args: BID } },
});

const lots = Lot.implement({
  bid({ state: { top } }, bid) {
    // Of two bids at one price, the earlier stays ahead.
    const place = top.findLastIndex(({ price }) => price >= bid.price) + 1;
    if (place === TOP) return;
    if (top.length === TOP) top.pop();
    top.splice(place, 0, bid);
  },
});

export const q19: Query = {
  gives: "Each auction's ten highest bids",
  actors: [lots],
  feed: (silo, { bids }) => [silo.many(Lot, bids.auction).bid(bids)],
  async *state(silo) {
    for (let after: number | undefined; ;) {
      const { keys, state } = await silo.scan(Lot, undefined, { after, limit: PAGE });
      if (keys.length === 0) return;
      yield { auction: keys, top: state.top };
      after = keys.at(-1);
    }
  },
};
