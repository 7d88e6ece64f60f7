// The queries on days.
import { DAY_MS, MINUTE_MS, startOf } from '../../../examples/nexmark/rules.js';
import type { PlainQuery } from './rows.js';
import { windowsOf } from './windows.js';

const [LOW, MIDDLE, HIGH] = [1, 2, 4];
const bitOf = (price: number): number => (price < 10_000 ? LOW : price < 1_000_000 ? MIDDLE : HIGH);

const noCounts = () => ({ all: 0, low: 0, middle: 0, high: 0 });
type Counts = ReturnType<typeof noCounts>;

function countIn(counts: Counts, bit: number): void {
  if (bit === LOW) counts.low++;
  else if (bit === MIDDLE) counts.middle++;
  else counts.high++;
}

/** Each id has a bit for each band that it was seen in. */
function countOnce(counts: Counts, seen: Map<number, number>, id: number, bit: number): void {
  const bits = seen.get(id) ?? 0;
  if (bits & bit) return;
  seen.set(id, bits | bit);
  if (bits === 0) counts.all++;
  countIn(counts, bit);
}

class Tally {
  readonly bids = noCounts();
  readonly bidders = noCounts();
  readonly auctions = noCounts();
  readonly #seenBidders = new Map<number, number>();
  readonly #seenAuctions = new Map<number, number>();

  count(auction: number, bidder: number, price: number): void {
    const bit = bitOf(price);
    this.bids.all++;
    countIn(this.bids, bit);
    countOnce(this.bidders, this.#seenBidders, bidder, bit);
    countOnce(this.auctions, this.#seenAuctions, auction, bit);
  }
}

export const q15: PlainQuery = (slices, give) => {
  for (const [dayMs, day] of windowsOf(slices, DAY_MS)) {
    const tally = new Tally();
    for (const { bids } of day) {
      const { auction, bidder, price } = bids;
      for (let row = 0; row < auction.length; row++) tally.count(auction[row], bidder[row], price[row]);
    }
    if (tally.bids.all > 0) give([{ dayMs, ...tally }]);
  }
};

export const q16: PlainQuery = (slices, give) => {
  for (const [dayMs, day] of windowsOf(slices, DAY_MS)) {
    const channels = new Map<string, { tally: Tally; lastMs: number }>();
    for (const { bids } of day) {
      const { auction, bidder, price, channel, timeMs } = bids;
      for (let row = 0; row < auction.length; row++) {
        let entry = channels.get(channel[row]);
        if (!entry) channels.set(channel[row], (entry = { tally: new Tally(), lastMs: timeMs[row] }));
        entry.lastMs = timeMs[row];
        entry.tally.count(auction[row], bidder[row], price[row]);
      }
    }
    give(
      [...channels].map(([channel, { tally, lastMs }]) => ({
        channel,
        dayMs,
        minuteMs: startOf(lastMs, MINUTE_MS),
        ...tally,
      })),
    );
  }
};

export const q17: PlainQuery = (slices, give) => {
  type Summary = Record<'auction' | 'dayMs' | 'mean' | 'least' | 'greatest' | 'total', number> & { bids: Counts };
  for (const [dayMs, day] of windowsOf(slices, DAY_MS)) {
    const summaries = new Map<number, Summary>();
    for (const { bids } of day) {
      for (let row = 0; row < bids.auction.length; row++) {
        const auction = bids.auction[row];
        const price = bids.price[row];
        let summary = summaries.get(auction);
        if (!summary) {
          summary = { auction, dayMs, mean: NaN, bids: noCounts(), least: price, greatest: price, total: 0 };
          summaries.set(auction, summary);
        }
        summary.bids.all++;
        countIn(summary.bids, bitOf(price));
        if (price < summary.least) summary.least = price;
        if (price > summary.greatest) summary.greatest = price;
        summary.total += price;
      }
    }
    const rows = [...summaries.values()];
    for (const summary of rows) summary.mean = summary.total / summary.bids.all;
    give(rows);
  }
};
