// A sliding window, kept as a count for each step. At each step every auction reports to one actor, which keeps the leaders.
import { actor, array, f64, list, u32 } from 'gpu-actors';
import type { Query } from '../query.js';
import { endOf, STEP_MS, WINDOW_MS } from '../rules.js';

const STEPS = WINDOW_MS / STEP_MS;

const Lot = actor('Lot', {
  key: u32,
  /** The newest step is first. */
  state: { bids: array(u32, STEPS) },
  timers: ['step'],
  messages: { bid: { args: { timeMs: f64 } } },
});

/** Its key is the number of the step that it ends at. */
const Window = actor('Window', {
  key: u32,
  state: { bids: u32, leaders: list(u32) },
  timers: ['close'],
  messages: { report: { args: { auction: u32, bids: u32 } } },
  events: { hot: { startMs: f64, auction: u32, bids: u32 } },
});

const lots = Lot.implement({
  bid({ state, timers }, { timeMs }) {
    if (state.bids[0]++ === 0) timers.step.set(endOf(timeMs, STEP_MS));
  },
  step({ key, state, timers, send, remove }, { atMs }) {
    const bids = state.bids.reduce((sum, count) => sum + count, 0);
    send(Window, atMs / STEP_MS).report({ auction: key, bids });
    if (bids === state.bids[STEPS - 1]) return remove();
    state.bids.copyWithin(1, 0);
    state.bids[0] = 0;
    timers.step.set(atMs + STEP_MS);
  },
});

const windows = Window.implement({
  report({ key, state, timers }, { auction, bids }) {
    if (bids < state.bids) return;
    if (bids > state.bids) state.leaders.length = 0;
    state.bids = bids;
    state.leaders.push(auction);
    // Every report has run by the time that the clock moves on from the window's end.
    timers.close.set(key * STEP_MS + 1);
  },
  close({ key, state: { bids, leaders }, emit, remove }) {
    for (const auction of leaders) emit.hot({ startMs: key * STEP_MS - WINDOW_MS, auction, bids });
    remove();
  },
});

export const q5: Query = {
  gives: 'For each window of 10 s, stepping by 2 s, the auctions with the most bids',
  actors: [lots, windows],
  feed: (silo, { bids }) => [silo.many(Lot, bids.auction).bid({ timeMs: bids.timeMs })],
  events: (silo, options) => silo.events(Window, 'hot', options),
};
