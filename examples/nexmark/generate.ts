// A seeded auction site. Of every 50 events, the first is a person, the next 3 are auctions and the rest are bids.
import type { Owned } from 'gpu-actors';
import type { Slice } from './model.js';
import { MINUTE_MS, STEP_MS } from './rules.js';

export interface Load {
  readonly events: number;
  readonly seed?: number;
  /** For each second of event time. A lower rate lets a few events span many windows. */
  readonly rate?: number;
  /** It has to divide the two seconds by which windows step. */
  readonly sliceMs?: number;
}

const START_MS = Date.UTC(2025, 0, 1) - MINUTE_MS;
const FIRST_ID = 1000;

/** Where each kind of event is among 50. */
const PEOPLE = { first: 0, count: 1 };
const AUCTIONS = { first: 1, count: 3 };
const BIDS = { first: 4, count: 46 };
type Kind = typeof PEOPLE;

const STATES = ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY'] as const;
const CITIES = ['Tucson', 'Fresno', 'Boise', 'Eugene', 'Spokane', 'Laramie', 'Sacramento', 'Idaho Falls'];
const HOT_CHANNELS = ['web', 'phone', 'tablet', 'partner'];
const CHANNELS = Array.from({ length: 10_000 }, (_, index) => `channel-${index}`);

/** How many of the events before this one are of a kind. */
const countBefore = (event: number, { first, count }: Kind): number =>
  count * Math.floor(event / 50) + Math.min(Math.max((event % 50) - first, 0), count);

/** The place among all events of one that has this place in its kind. */
const eventOf = (index: number, { first, count }: Kind): number =>
  50 * Math.floor(index / count) + first + (index % count);

/** The draws for one kind of event. Each kind has its own, so that the events do not depend on how they are sliced. */
class Draws {
  #state: number;

  constructor(seed: number, kind: Kind) {
    this.#state = Math.imul(50 * seed + kind.first, 0x2c1b3c6d);
  }

  /** A counter, through MurmurHash3's final mix. */
  uniform(): number {
    let bits = (this.#state = (this.#state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  below(limit: number): number {
    return Math.floor(limit * this.uniform());
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }

  letters(most: number): string {
    return String.fromCharCode(...Array.from({ length: 6 + this.below(most - 5) }, () => 97 + this.below(26)));
  }

  price(): number {
    return Math.round(100 * 10 ** (6 * this.uniform()));
  }

  /** The hot id, which is the newest multiple of 100, or else one of the `recent` newest or of the next 10. */
  id(existing: number, hotShare: number, recent: number): number {
    if (this.uniform() < hotShare) return FIRST_ID + 100 * Math.floor((existing - 1) / 100);
    const oldest = Math.max(existing - recent, 0);
    return FIRST_ID + oldest + this.below(existing - oldest + 10);
  }

  person(event: number): number {
    return this.id(countBefore(event, PEOPLE), 3 / 4, 1000);
  }

  auction(event: number): number {
    return this.id(countBefore(event, AUCTIONS), 1 / 2, 100);
  }
}

/** The events as columns, a slice at a time. They start a minute before a midnight. */
export function* generate({ events, seed = 1, rate = 100_000, sliceMs = 100 }: Load): Generator<Slice> {
  if (!Number.isInteger(sliceMs) || sliceMs < 1 || STEP_MS % sliceMs !== 0)
    throw new RangeError(`A slice of ${sliceMs} ms could span two windows. Give a length that divides ${STEP_MS}.`);
  const timeOf = (event: number): number => START_MS + Math.floor((1000 * event) / rate);
  const longestMs = (2 * 100 * (50 / AUCTIONS.count) * 1000) / rate;
  const [forPeople, forAuctions, forBids] = [PEOPLE, AUCTIONS, BIDS].map((kind) => new Draws(seed, kind));

  /** The places of a kind's events, from `first` to just before `end`. */
  function among(first: number, end: number, kind: Kind): Float64Array {
    const before = countBefore(first, kind);
    return new Float64Array(countBefore(end, kind) - before).map((_, row) => eventOf(before + row, kind));
  }

  for (let first = 0, startMs = START_MS; first < events; startMs += sliceMs) {
    const end = Math.min(Math.ceil(((startMs + sliceMs - START_MS) * rate) / 1000), events);
    yield {
      startMs,
      endMs: startMs + sliceMs,
      people: peopleOf(among(first, end, PEOPLE), forPeople, timeOf),
      auctions: auctionsOf(among(first, end, AUCTIONS), forAuctions, timeOf, longestMs),
      bids: bidsOf(among(first, end, BIDS), forBids, timeOf),
    };
    first = end;
  }
}

type TimeOf = (event: number) => number;

function peopleOf(events: Float64Array, draws: Draws, timeOf: TimeOf): Slice['people'] {
  const { length } = events;
  const people: Owned<Slice['people']> = {
    id: new Uint32Array(length),
    name: [],
    city: [],
    state: [],
    timeMs: events.map(timeOf),
  };
  events.forEach((event, row) => {
    people.id[row] = FIRST_ID + countBefore(event, PEOPLE);
    people.name[row] = draws.letters(16);
    people.city[row] = draws.pick(CITIES);
    people.state[row] = draws.pick(STATES);
  });
  return people;
}

function auctionsOf(events: Float64Array, draws: Draws, timeOf: TimeOf, longestMs: number): Slice['auctions'] {
  const { length } = events;
  const auctions: Owned<Slice['auctions']> = {
    id: new Uint32Array(length),
    item: [],
    initialBid: new Uint32Array(length),
    reserve: new Uint32Array(length),
    timeMs: events.map(timeOf),
    expiresMs: new Float64Array(length),
    seller: new Uint32Array(length),
    category: new Uint8Array(length),
  };
  events.forEach((event, row) => {
    auctions.id[row] = FIRST_ID + countBefore(event, AUCTIONS);
    auctions.item[row] = draws.letters(20);
    auctions.initialBid[row] = draws.price();
    auctions.reserve[row] = auctions.initialBid[row] + draws.price();
    auctions.expiresMs[row] = auctions.timeMs[row] + 1 + draws.below(Math.floor(longestMs));
    auctions.seller[row] = draws.person(event);
    auctions.category[row] = 10 + draws.below(5);
  });
  return auctions;
}

function bidsOf(events: Float64Array, draws: Draws, timeOf: TimeOf): Slice['bids'] {
  const { length } = events;
  const bids: Owned<Slice['bids']> = {
    auction: new Uint32Array(length),
    bidder: new Uint32Array(length),
    price: new Uint32Array(length),
    channel: new Array<string>(length).fill(''),
    timeMs: events.map(timeOf),
  };
  events.forEach((event, row) => {
    bids.auction[row] = draws.auction(event);
    bids.bidder[row] = draws.person(event);
    bids.price[row] = draws.price();
    bids.channel[row] = draws.pick(draws.uniform() < 1 / 2 ? HOT_CHANNELS : CHANNELS);
  });
  return bids;
}
