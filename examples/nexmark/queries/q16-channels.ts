// Distinct counts for each of many text keys.
import { actor, f64 } from 'gpu-actors';
import { Channel } from '../model.js';
import type { Query } from '../query.js';
import { DAY_MS, endOf, MINUTE_MS, startOf } from '../rules.js';
import { count, COUNTED, COUNTS, TALLY } from './distinct.js';

const ChannelDay = actor('ChannelDay', {
  key: Channel,
  state: { ...TALLY, lastMs: f64 },
  timers: ['midnight'],
  messages: { bid: { args: COUNTED } },
  events: { counted: { channel: Channel, dayMs: f64, minuteMs: f64, ...COUNTS } },
});

const channels = ChannelDay.implement({
  bid({ state, timers }, bid) {
    if (state.bids.all === 0) timers.midnight.set(endOf(bid.timeMs, DAY_MS));
    state.lastMs = bid.timeMs;
    count(state, bid);
  },
  midnight({ key, state: { lastMs, bids, bidders, auctions }, emit, remove }, { atMs }) {
    emit.counted({ channel: key, dayMs: atMs - DAY_MS, minuteMs: startOf(lastMs, MINUTE_MS), bids, bidders, auctions });
    remove();
  },
});

export const q16: Query = {
  gives: 'For each channel and day, the counts of query 15 and the latest minute',
  actors: [channels],
  feed: (silo, { bids: { channel, ...bids } }) => [silo.many(ChannelDay, channel).bid(bids)],
  events: (silo, options) => silo.events(ChannelDay, 'counted', options),
};
