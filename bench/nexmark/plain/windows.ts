// The queries on windows of some seconds. No slice spans two, so a window's end is looked for only between slices.
import type { Slice } from '../../../examples/nexmark/model.js';
import { startOf, STEP_MS, WINDOW_MS } from '../../../examples/nexmark/rules.js';
import { append, bidAt, type BidRow, type PlainQuery } from './rows.js';

/** The slices of each tumbling window, by the time that it starts at. */
export function windowsOf(slices: readonly Slice[], lengthMs: number): Map<number, Slice[]> {
  const windows = new Map<number, Slice[]>();
  for (const slice of slices) append(windows, startOf(slice.startMs, lengthMs), slice);
  return windows;
}

/** Each step's counts are added to running totals, and taken off again when the window has passed them. */
export const q5: PlainQuery = (slices, give) => {
  const totals = new Map<number, { auction: number; bids: number }>();
  const steps: Map<number, { bids: number }>[] = [];
  const windows = windowsOf(slices, STEP_MS);

  function countIn(window: readonly Slice[]): Map<number, { bids: number }> {
    const counts = new Map<number, { bids: number }>();
    for (const { bids } of window) {
      const { auction } = bids;
      for (let row = 0; row < auction.length; row++) {
        const count = counts.get(auction[row]);
        if (count) count.bids++;
        else counts.set(auction[row], { bids: 1 });
      }
    }
    return counts;
  }

  function slide(counts: Map<number, { bids: number }>): void {
    counts.forEach(({ bids }, auction) => {
      const total = totals.get(auction);
      if (total) total.bids += bids;
      else totals.set(auction, { auction, bids });
    });
    if (steps.push(counts) <= WINDOW_MS / STEP_MS) return;
    steps.shift()!.forEach(({ bids }, auction) => {
      if ((totals.get(auction)!.bids -= bids) === 0) totals.delete(auction);
    });
  }

  function leadersOf(startMs: number): object[] {
    let [rows, most]: [object[], number] = [[], 0];
    for (const { auction, bids } of totals.values()) {
      if (bids < most) continue;
      if (bids > most) rows = [];
      most = bids;
      rows.push({ startMs, auction, bids });
    }
    return rows;
  }

  for (let stepMs = slices[0].startMs; stepMs < slices.at(-1)!.endMs + WINDOW_MS; stepMs += STEP_MS) {
    slide(countIn(windows.get(stepMs) ?? []));
    give(leadersOf(stepMs + STEP_MS - WINDOW_MS));
  }
};

export const q7: PlainQuery = (slices, give) => {
  for (const window of windowsOf(slices, WINDOW_MS).values()) {
    let rows: BidRow[] = [];
    let highest = 0;
    for (const { bids } of window) {
      const { price } = bids;
      for (let row = 0; row < price.length; row++) {
        if (price[row] < highest) continue;
        if (price[row] > highest) rows = [];
        highest = price[row];
        rows.push(bidAt(bids, row));
      }
    }
    give(rows);
  }
};

export const q8: PlainQuery = (slices, give) => {
  for (const [startMs, window] of windowsOf(slices, WINDOW_MS)) {
    const [names, sellers] = [new Map<number, string>(), new Set<number>()];
    for (const { people, auctions } of window) {
      for (let row = 0; row < people.id.length; row++) names.set(people.id[row], people.name[row]);
      for (let row = 0; row < auctions.seller.length; row++) sellers.add(auctions.seller[row]);
    }
    const rows = [];
    for (const person of sellers) {
      const name = names.get(person);
      if (name !== undefined) rows.push({ person, name, startMs });
    }
    give(rows);
  }
};

/** A timing wheel has an entry for each session, which is moved only if it comes up too early. */
export const q11: PlainQuery = (slices, give) => {
  const SILENCE_MS = 10_000;
  type Session = { bidder: number; startMs: number; endMs: number; bids: number };
  const [sessions, wheel] = [new Map<number, Session>(), new Map<number, Session[]>()];
  const tickOf = (timeMs: number): number =>
    Math.ceil((timeMs - slices[0].startMs) / (slices[0].endMs - slices[0].startMs));

  for (const { bids, endMs } of slices) {
    const rows = [];
    const { bidder, timeMs } = bids;
    for (let row = 0; row < bidder.length; row++) {
      let session = sessions.get(bidder[row]);
      if (!session || session.endMs <= timeMs[row]) {
        session = { bidder: bidder[row], startMs: timeMs[row], endMs: timeMs[row] + SILENCE_MS, bids: 0 };
        sessions.set(session.bidder, session);
        append(wheel, tickOf(session.endMs), session);
      }
      session.endMs = timeMs[row] + SILENCE_MS;
      session.bids++;
    }
    for (const session of wheel.get(tickOf(endMs)) ?? []) {
      if (session.endMs > endMs) {
        append(wheel, tickOf(session.endMs), session);
      } else {
        rows.push(session);
        if (sessions.get(session.bidder) === session) sessions.delete(session.bidder);
      }
    }
    wheel.delete(tickOf(endMs));
    give(rows);
  }
  give([...sessions.values()]);
};

export const q12: PlainQuery = (slices, give) => {
  for (const [startMs, window] of windowsOf(slices, WINDOW_MS)) {
    const counts = new Map<number, { bidder: number; startMs: number; bids: number }>();
    for (const { bids } of window) {
      const { bidder } = bids;
      for (let row = 0; row < bidder.length; row++) {
        const count = counts.get(bidder[row]);
        if (count) count.bids++;
        else counts.set(bidder[row], { bidder: bidder[row], startMs, bids: 1 });
      }
    }
    give([...counts.values()]);
  }
};
