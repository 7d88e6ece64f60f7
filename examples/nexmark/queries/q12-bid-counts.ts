// A tumbling window for each key. The first bid sets the timer, and the actor goes when that fires.
import { actor, f64, u32 } from 'gpu-actors';
import type { Query } from '../query.js';
import { endOf, WINDOW_MS } from '../rules.js';

const Bidder = actor('Bidder', {
  key: u32,
  state: { bids: u32 },
  timers: ['close'],
  messages: { bid: { args: { timeMs: f64 } } },
  events: { counted: { bidder: u32, startMs: f64, bids: u32 } },
});

const bidders = Bidder.implement({
  bid({ state, timers }, { timeMs }) {
    if (state.bids++ === 0) timers.close.set(endOf(timeMs, WINDOW_MS));
  },
  close({ key, state, emit, remove }, { atMs }) {
    emit.counted({ bidder: key, startMs: atMs - WINDOW_MS, bids: state.bids });
    remove();
  },
});

export const q12: Query = {
  gives: "Each bidder's count of bids in each window of 10 s",
  actors: [bidders],
  feed: (silo, { bids }) => [silo.many(Bidder, bids.bidder).bid({ timeMs: bids.timeMs })],
  events: (silo, options) => silo.events(Bidder, 'counted', options),
};
