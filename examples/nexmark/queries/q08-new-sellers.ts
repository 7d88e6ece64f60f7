// A join within a tumbling window. Both sides go to one actor, which gives its verdict when the window ends.
import { actor, bool, f64, optional, u32 } from 'gpu-actors';
import { Name } from '../model.js';
import type { Query } from '../query.js';
import { endOf, WINDOW_MS } from '../rules.js';

const Member = actor('Member', {
  key: u32,
  state: { name: optional(Name), hasOpened: bool },
  timers: ['close'],
  messages: { join: { args: { name: Name, timeMs: f64 } }, open: { args: { timeMs: f64 } } },
  events: { started: { person: u32, name: Name, startMs: f64 } },
});

const members = Member.implement({
  join({ state, timers }, { name, timeMs }) {
    state.name = name;
    timers.close.set(endOf(timeMs, WINDOW_MS));
  },
  open({ state, timers }, { timeMs }) {
    state.hasOpened = true;
    timers.close.set(endOf(timeMs, WINDOW_MS));
  },
  close({ key, state: { name, hasOpened }, emit, remove }, { atMs }) {
    if (name !== undefined && hasOpened) emit.started({ person: key, name, startMs: atMs - WINDOW_MS });
    remove();
  },
});

export const q8: Query = {
  gives: 'People who joined and opened an auction within the same window of 10 s',
  actors: [members],
  feed: (silo, { people, auctions }) => [
    silo.many(Member, people.id).join({ name: people.name, timeMs: people.timeMs }),
    silo.many(Member, auctions.seller).open({ timeMs: auctions.timeMs }),
  ],
  events: (silo, options) => silo.events(Member, 'started', options),
};
