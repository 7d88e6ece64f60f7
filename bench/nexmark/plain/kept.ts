// The queries that keep bids until the end.
import { bidAt, type BidRow, type PlainQuery } from './rows.js';

export const q18: PlainQuery = (slices, give) => {
  const auctions = new Map<number, Map<number, BidRow>>();
  for (const { bids } of slices) {
    const { auction, bidder, price, channel, timeMs } = bids;
    for (let row = 0; row < auction.length; row++) {
      let bidders = auctions.get(auction[row]);
      if (!bidders) auctions.set(auction[row], (bidders = new Map()));
      const last = bidders.get(bidder[row]);
      if (last) {
        last.price = price[row];
        last.channel = channel[row];
        last.timeMs = timeMs[row];
      } else {
        bidders.set(bidder[row], bidAt(bids, row));
      }
    }
  }
  const rows = [];
  for (const bidders of auctions.values()) for (const bid of bidders.values()) rows.push(bid);
  give(rows);
};

export const q19: PlainQuery = (slices, give) => {
  const auctions = new Map<number, { auction: number; top: BidRow[] }>();
  for (const { bids } of slices) {
    const { auction, price } = bids;
    for (let row = 0; row < auction.length; row++) {
      let lot = auctions.get(auction[row]);
      if (!lot) auctions.set(auction[row], (lot = { auction: auction[row], top: [] }));
      const { top } = lot;
      if (top.length === 10 && price[row] <= top[9].price) continue;
      let place = Math.min(top.length, 9);
      for (; place > 0 && top[place - 1].price < price[row]; place--) top[place] = top[place - 1];
      top[place] = bidAt(bids, row);
    }
  }
  give([...auctions.values()]);
};
