// Session windows. Each bid puts off the timer that ends its bidder's session.
import { actor, f64, u32 } from 'gpu-actors';
import type { Query } from '../query.js';

const SILENCE_MS = 10_000;

const Bidder = actor('Bidder', {
  key: u32,
  state: { startMs: f64, bids: u32 },
  timers: ['silence'],
  messages: { bid: { args: { timeMs: f64 } } },
  events: { ended: { bidder: u32, startMs: f64, endMs: f64, bids: u32 } },
});

const bidders = Bidder.implement({
  bid({ key, state, timers, emit }, { timeMs }) {
    // The clock moves between slices, so a session may have ended earlier in this one.
    if (timers.silence.atMs <= timeMs) {
      emit.ended({ bidder: key, ...state, endMs: timers.silence.atMs });
      state.bids = 0;
    }
    if (state.bids++ === 0) state.startMs = timeMs;
    timers.silence.set(timeMs + SILENCE_MS);
  },
  silence({ key, state, emit, remove }, { atMs }) {
    emit.ended({ bidder: key, ...state, endMs: atMs });
    remove();
  },
});

export const q11: Query = {
  gives: "Each bidder's sessions, which 10 s of silence ends",
  actors: [bidders],
  feed: (silo, { bids }) => [silo.many(Bidder, bids.bidder).bid({ timeMs: bids.timeMs })],
  events: (silo, options) => silo.events(Bidder, 'ended', options),
};
