// Nexmark's three kinds of event, without the original's padding, URL, e-mail and card fields.
import { f64, oneOf, struct, text, u32, u8, type Columns } from 'gpu-actors';

export const Name = text(16);
export const Channel = text(12);

export const PERSON = {
  id: u32,
  name: Name,
  city: Name,
  state: oneOf('AZ', 'CA', 'ID', 'OR', 'WA', 'WY'),
  timeMs: f64,
};
export const AUCTION = {
  id: u32,
  item: text(20),
  initialBid: u32,
  reserve: u32,
  timeMs: f64,
  expiresMs: f64,
  seller: u32,
  category: u8,
};
export const BID = { auction: u32, bidder: u32, price: u32, channel: Channel, timeMs: f64 };

export const Person = struct(PERSON);
export const Auction = struct(AUCTION);
export const Bid = struct(BID);

/** The events from `startMs` to just before `endMs`, each kind in time order. No slice spans two windows. */
export interface Slice {
  readonly startMs: number;
  readonly endMs: number;
  readonly people: Columns<typeof PERSON>;
  readonly auctions: Columns<typeof AUCTION>;
  readonly bids: Columns<typeof BID>;
}
