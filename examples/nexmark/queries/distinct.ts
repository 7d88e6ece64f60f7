// Counts of bids, and of distinct bidders and auctions, in all and by price band.
import { f64, map, struct, u32, u8, type Value, type Values } from 'gpu-actors';
import { bandOf, type Band } from '../rules.js';

export const ByBand = struct({ all: u32, low: u32, middle: u32, high: u32 });

export const COUNTS = { bids: ByBand, bidders: ByBand, auctions: ByBand };
/** Each id has a bit for each band that it was seen in, so one map does the work of four sets. */
export const TALLY = { ...COUNTS, seenBidders: map(u32, u8), seenAuctions: map(u32, u8) };
export const COUNTED = { auction: u32, bidder: u32, price: u32, timeMs: f64 };

const BITS = { low: 1, middle: 2, high: 4 };

function countOnce(counts: Value<typeof ByBand>, seen: Map<number, number>, id: number, band: Band): void {
  const bits = seen.get(id) ?? 0;
  if (bits & BITS[band]) return;
  seen.set(id, bits | BITS[band]);
  if (bits === 0) counts.all++;
  counts[band]++;
}

export function count(tally: Values<typeof TALLY>, { auction, bidder, price }: Values<typeof COUNTED>): void {
  const band = bandOf(price);
  tally.bids.all++;
  tally.bids[band]++;
  countOnce(tally.bidders, tally.seenBidders, bidder, band);
  countOnce(tally.auctions, tally.seenAuctions, auction, band);
}
