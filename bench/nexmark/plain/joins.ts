// The joins that have no window, and the look-up.
import { LABELS } from '../../../examples/nexmark/rules.js';
import { append, auctionAt, bidAt, type AuctionRow, type BidRow, type PlainQuery } from './rows.js';

export const q3: PlainQuery = (slices, give) => {
  /** Those from other states are `null`. */
  const locals = new Map<number, { name: string; city: string; state: string } | null>();
  const waiting = new Map<number, number[]>();
  for (const { people, auctions } of slices) {
    const rows = [];
    for (let row = 0; row < people.id.length; row++) {
      const [id, name, city, state] = [people.id[row], people.name[row], people.city[row], people.state[row]];
      const isLocal = state === 'OR' || state === 'ID' || state === 'CA';
      locals.set(id, isLocal ? { name, city, state } : null);
      const early = waiting.get(id);
      if (!early) continue;
      waiting.delete(id);
      if (isLocal) for (const auction of early) rows.push({ name, city, state, auction });
    }
    const { id, seller, category } = auctions;
    for (let row = 0; row < id.length; row++) {
      if (category[row] !== 10) continue;
      const person = locals.get(seller[row]);
      if (person) rows.push({ name: person.name, city: person.city, state: person.state, auction: id[row] });
      else if (person === undefined) append(waiting, seller[row], id[row]);
    }
    give(rows);
  }
};

export const q13: PlainQuery = (slices, give) => {
  for (const { bids } of slices) {
    const { auction } = bids;
    const label = new Array<string>(auction.length);
    for (let row = 0; row < auction.length; row++) label[row] = LABELS[auction[row] % LABELS.length];
    give({ ...bids, label });
  }
};

export const q20: PlainQuery = (slices, give) => {
  /** Those of other categories are `null`. */
  const known = new Map<number, AuctionRow | null>();
  const waiting = new Map<number, BidRow[]>();
  for (const { auctions, bids } of slices) {
    const rows = [];
    for (let row = 0; row < auctions.id.length; row++) {
      const id = auctions.id[row];
      const auction = auctions.category[row] === 10 ? auctionAt(auctions, row) : null;
      known.set(id, auction);
      const early = waiting.get(id);
      if (!early) continue;
      waiting.delete(id);
      if (auction) for (const bid of early) rows.push({ auction, bid });
    }
    const ids = bids.auction;
    for (let row = 0; row < ids.length; row++) {
      const auction = known.get(ids[row]);
      if (auction) rows.push({ auction, bid: bidAt(bids, row) });
      else if (auction === undefined) append(waiting, ids[row], bidAt(bids, row));
    }
    give(rows);
  }
};
