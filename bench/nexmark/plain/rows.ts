// What the queries in plain JavaScript share.
import type { Slice } from '../../../examples/nexmark/model.js';
import type { Results } from '../../../examples/nexmark/results.js';

/** As the actors do, it gives each result by the end of the slice that settles it, and forgets a window that has ended. */
export type PlainQuery = (slices: readonly Slice[], give: (results: Results) => void) => void;

export type BidRow = ReturnType<typeof bidAt>;
export type AuctionRow = ReturnType<typeof auctionAt>;

export const bidAt = (bids: Slice['bids'], row: number) => ({
  auction: bids.auction[row],
  bidder: bids.bidder[row],
  price: bids.price[row],
  channel: bids.channel[row],
  timeMs: bids.timeMs[row],
});

export const auctionAt = (auctions: Slice['auctions'], row: number) => ({
  id: auctions.id[row],
  item: auctions.item[row],
  initialBid: auctions.initialBid[row],
  reserve: auctions.reserve[row],
  timeMs: auctions.timeMs[row],
  expiresMs: auctions.expiresMs[row],
  seller: auctions.seller[row],
  category: auctions.category[row],
});

export function append<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}
