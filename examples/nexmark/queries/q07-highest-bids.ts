// A tumbling window over the whole stream. One actor sees every bid, and is removed when its window ends.
import { actor, list, u32, u8 } from 'gpu-actors';
import { Bid, BID } from '../model.js';
import type { Query } from '../query.js';
import { endOf, WINDOW_MS } from '../rules.js';

const Window = actor('Window', {
  key: u8,
  state: { price: u32, highest: list(Bid) },
  timers: ['close'],
  messages: { bid: { args: BID } },
  events: { highest: BID },
});

const windows = Window.implement({
  bid({ state, timers }, bid) {
    if (bid.price < state.price) return;
    if (bid.price > state.price) state.highest.length = 0;
    state.price = bid.price;
    state.highest.push(bid);
    timers.close.set(endOf(bid.timeMs, WINDOW_MS));
  },
  close({ state, emit, remove }) {
    for (const bid of state.highest) emit.highest(bid);
    remove();
  },
});

export const q7: Query = {
  gives: 'For each window of 10 s, the bids at its highest price',
  actors: [windows],
  feed: (silo, { bids }) => [silo.many(Window, new Uint8Array(bids.price.length)).bid(bids)],
  events: (silo, options) => silo.events(Window, 'highest', options),
};
