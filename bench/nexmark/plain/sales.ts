// The queries on auctions' winning bids.
import type { Slice } from '../../../examples/nexmark/model.js';
import { auctionAt, bidAt, type PlainQuery } from './rows.js';

/** An open auction. It points to its row and to its best bid's, so that only what a query needs is ever copied. */
interface Lot {
  readonly id: number;
  readonly timeMs: number;
  readonly expiresMs: number;
  readonly auctions: Slice['auctions'];
  readonly row: number;
  price: number;
  bids: Slice['bids'];
  bidRow: number;
}

/** For each slice, the auctions with a valid bid that close in it, by id. */
function* salesIn(slices: readonly Slice[]): Generator<Lot[]> {
  const open = new Map<number, Lot>();

  function closeBefore(endMs: number): Lot[] {
    const sold = [];
    for (const lot of open.values()) {
      if (lot.expiresMs >= endMs) continue;
      open.delete(lot.id);
      if (lot.price > 0) sold.push(lot);
    }
    return sold;
  }

  function take({ auctions, bids }: Slice): void {
    for (let row = 0; row < auctions.id.length; row++) {
      const [id, timeMs, expiresMs] = [auctions.id[row], auctions.timeMs[row], auctions.expiresMs[row]];
      open.set(id, { id, timeMs, expiresMs, auctions, row, price: 0, bids, bidRow: 0 });
    }
    const { auction, price, timeMs } = bids;
    for (let row = 0; row < auction.length; row++) {
      const lot = open.get(auction[row]);
      if (!lot || price[row] <= lot.price || timeMs[row] < lot.timeMs || timeMs[row] > lot.expiresMs) continue;
      lot.price = price[row];
      lot.bids = bids;
      lot.bidRow = row;
    }
  }

  for (const slice of slices) {
    take(slice);
    yield closeBefore(slice.endMs);
  }
  yield closeBefore(Infinity);
}

export const q4: PlainQuery = (slices, give) => {
  const categories = new Map<number, { total: number; sales: number }>();
  for (const sold of salesIn(slices)) {
    for (const { auctions, row, price } of sold) {
      let sums = categories.get(auctions.category[row]);
      if (!sums) categories.set(auctions.category[row], (sums = { total: 0, sales: 0 }));
      sums.total += price;
      sums.sales++;
    }
  }
  give([...categories].map(([category, { total, sales }]) => ({ category, mean: total / sales })));
};

export const q6: PlainQuery = (slices, give) => {
  const sellers = new Map<number, { total: number; sales: number; prices: number[] }>();
  for (const sold of salesIn(slices)) {
    const rows = [];
    for (const { id, auctions, row, price } of sold.sort((a, b) => a.expiresMs - b.expiresMs)) {
      const seller = auctions.seller[row];
      let last = sellers.get(seller);
      if (!last) sellers.set(seller, (last = { total: 0, sales: 0, prices: [] }));
      const oldest = last.sales++ % 10;
      last.total += last.sales > 10 ? price - last.prices[oldest] : price;
      last.prices[oldest] = price;
      rows.push({ seller, auction: id, mean: last.total / last.prices.length });
    }
    give(rows);
  }
};

export const q9: PlainQuery = (slices, give) => {
  for (const sold of salesIn(slices))
    give(sold.map((lot) => ({ auction: auctionAt(lot.auctions, lot.row), bid: bidAt(lot.bids, lot.bidRow) })));
};
