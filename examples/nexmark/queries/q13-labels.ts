// A look-up in a table that all actors share. The message is `readonly`, so no actor is ever created.
import { actor, array, text, u32 } from 'gpu-actors';
import type { Query } from '../query.js';
import { LABELS } from '../rules.js';

const Label = text(12);

const Lot = actor('Lot', {
  key: u32,
  state: {},
  tables: { labels: array(Label) },
  messages: { label: { readonly: true, returns: Label } },
});

const lots = Lot.implement({
  label: ({ key, tables: { labels } }) => labels[key % labels.length],
});

export const q13: Query = {
  gives: 'Each bid with a text from a fixed table',
  actors: [lots],
  prepare: (silo) => silo.setTables(Lot, { labels: LABELS }),
  feed: (silo, { bids }) => [silo.many(Lot, bids.auction).label()],
  replies: ({ bids }, label) => ({ ...bids, label }),
};
