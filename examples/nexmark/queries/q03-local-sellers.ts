// A join with no window. Either side may come first, so auctions wait in a list for a seller who has yet to join.
import { actor, list, optional, u32, u8 } from 'gpu-actors';
import { Name, Person, PERSON } from '../model.js';
import type { Query } from '../query.js';

const Seller = actor('Seller', {
  key: u32,
  state: { person: optional(Person), waiting: list(u32) },
  messages: { join: { args: PERSON }, open: { args: { auction: u32, category: u8 } } },
  events: { offered: { name: Name, city: Name, state: PERSON.state, auction: u32 } },
});

const isLocal = ({ state }: { state: string }): boolean => state === 'OR' || state === 'ID' || state === 'CA';

const sellers = Seller.implement({
  join({ state, emit }, person) {
    state.person = person;
    if (isLocal(person)) for (const auction of state.waiting) emit.offered({ ...person, auction });
    state.waiting.length = 0;
  },
  open({ state: { person, waiting }, emit }, { auction, category }) {
    if (category !== 10) return;
    if (!person) waiting.push(auction);
    else if (isLocal(person)) emit.offered({ ...person, auction });
  },
});

export const q3: Query = {
  gives: 'Auctions in category 10 whose seller is in OR, ID or CA',
  actors: [sellers],
  feed: (silo, { people, auctions }) => [
    silo.many(Seller, people.id).join(people),
    silo.many(Seller, auctions.seller).open({ auction: auctions.id, category: auctions.category }),
  ],
  events: (silo, options) => silo.events(Seller, 'offered', options),
};
