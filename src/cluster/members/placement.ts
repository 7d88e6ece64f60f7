import { describe } from '../../base/describe.js';
import type { PlainError } from '../../base/plain-error.js';
import { isPreferred, suits, type WantedDevice } from '../../schema/wanted-device.js';
import { shardsOf, STREAMS, type ShardGroup } from '../../sharding/links/network.js';
import type { Candidate, Placement } from '../types.js';
import type { Announcement, Layout } from './announcement.js';
import { covers, type Offer } from './offers.js';

/** A silo that is busier than this is given no more shards while another is not. */
const BUSY = 0.9;

const orAll = <T>(items: readonly T[], test: (item: T) => boolean): readonly T[] =>
  items.some(test) ? items.filter(test) : items;

/** Spreads a pool by capacity over the devices that it prefers, and moves a shard only if that makes it more even. */
export const evenPlacement: Placement = (_, candidates) => {
  const shareOf = ({ shards, capacity }: Candidate): number => (shards + 1) / capacity;
  const preferred = orAll(candidates, (candidate) => candidate.isPreferred);
  const [best] = orAll(preferred, ({ load }) => load < BUSY).toSorted(
    (a, b) => shareOf(a) - shareOf(b) || a.load - b.load,
  );
  return preferred.find((candidate) => candidate.isCurrent && shareOf(candidate) <= shareOf(best)) ?? best;
};

/** One device of one silo, with how many of a pool's shards it has been given. */
interface Seat {
  readonly silo: Announcement;
  readonly device: number;
  shards: number;
}

/** `silos` are the live ones, the oldest first. */
export function layOut(silos: readonly Announcement[], placement: Placement): Layout {
  const staying = silos.filter(({ isLeaving }) => !isLeaving);
  const layout = { silos: silos.map(({ member }) => member), places: {}, problems: {} };
  const pools = new Map(staying.flatMap(({ offers }) => offers.map(({ pool }) => [pool.name, pool] as const)));
  for (const pool of pools.values())
    layOutPool(
      pool,
      staying.filter((silo) => offersIn(silo, pool).length > 0),
      placement,
      layout,
    );
  return layout;
}

const offersIn = ({ offers }: Announcement, pool: ShardGroup): Offer[] =>
  offers.filter((offer) => offer.pool.name === pool.name);

function layOutPool(
  pool: ShardGroup,
  silos: readonly Announcement[],
  placement: Placement,
  { places, problems }: Layout,
): void {
  const seats: Seat[] = silos.flatMap((silo) =>
    silo.devices.flatMap((traits, device) =>
      !traits.isLost && offersIn(silo, pool).every(({ wanted }) => suits(traits, wanted))
        ? [{ silo, device, shards: 0 }]
        : [],
    ),
  );
  const shards = shardsOf(pool).map((name, index) => {
    const holders = seats.filter(({ silo, device }) => silo.holdings[name]?.device === device);
    const [current] = holders.sort((a, b) => b.silo.holdings[name].epoch - a.silo.holdings[name].epoch) as (
      Seat | undefined
    )[];
    return { name, index, current, turn: current ? ++current.shards : 0 };
  });
  const newest = newestOf(seats, pool);
  // Those with no home go first, since that may even the rest out. Then devices take turns to give one up.
  for (const { name, index, current } of shards.toSorted((a, b) => a.turn - b.turn)) {
    if (current) current.shards--;
    const able = seats.filter(({ silo }) => !silo.failures[name]);
    const eligible = able.length === seats.length ? newest : newestOf(able, pool);
    if (eligible.length === 0) {
      problems[name] = seats[0]?.silo.failures[name] ?? noDevice(offersIn(silos[0], pool), silos);
      continue;
    }
    const offers = offersIn(eligible[0].silo, pool);
    const wanted: WantedDevice = Object.assign({}, ...offers.map((offer) => offer.wanted));
    const candidates = eligible.map((seat) => candidateOf(seat, wanted, seat === current));
    const types = offers.map((offer) => (offer.name === STREAMS ? 'streams' : offer.name));
    const chosen = eligible[candidates.indexOf(placement({ types, wanted, index, count: pool.size }, candidates))];
    chosen.shards++;
    const isUrgent = current !== undefined && !eligible.includes(current);
    places[name] = { silo: chosen.silo.member, device: chosen.device, isUrgent };
  }
}

/** The seats of the silos with the newest contracts. Of two that neither covers, the one with more types, or else the later, has those. */
function newestOf(seats: readonly Seat[], pool: ShardGroup): Seat[] {
  const { name } = pool;
  const versions = [...new Map(seats.map(({ silo }) => [versionOf(silo.offers), silo.offers])).values()];
  const isOutdone = (offers: readonly Offer[]): boolean =>
    versions.some((other) => covers(other, offers, name) && !covers(offers, other, name));
  const current = new Set(versions.filter((offers) => !isOutdone(offers)).map(versionOf));
  const leader = orAll(seats, ({ silo }) => current.has(versionOf(silo.offers)))
    .toSorted((a, b) => offersIn(a.silo, pool).length - offersIn(b.silo, pool).length)
    .at(-1);
  const fit = new Set(versions.filter((offers) => covers(offers, leader!.silo.offers, name)).map(versionOf));
  return seats.filter(({ silo }) => fit.has(versionOf(silo.offers)));
}

const texts = new WeakMap<object, string>();
/** Most silos run the same program, and are compared once for all. */
const versionOf = (offers: readonly Offer[]): string =>
  texts.get(offers) ?? texts.set(offers, JSON.stringify(offers)).get(offers)!;

function candidateOf({ silo, device, shards }: Seat, wanted: WantedDevice, isCurrent: boolean): Candidate {
  const traits = silo.devices[device];
  const { member, capacity, load } = silo;
  return { silo: member, device: traits, capacity, load, shards, isCurrent, isPreferred: isPreferred(traits, wanted) };
}

function noDevice(offers: readonly Offer[], silos: readonly Announcement[]): PlainError {
  const { name, wanted } = offers.find((offer) => Object.keys(offer.wanted).length > 0) ?? offers[0];
  const devices = silos
    .flatMap((silo) => silo.devices)
    .map(({ id, memoryBytes, isLost }) => `${id} (${isLost ? 'lost' : `${memoryBytes} bytes`})`);
  return {
    code: 'DEVICE_NOT_FOUND',
    message: `No silo can host ${name || 'streams'}, which needs the device ${describe(wanted)}. Those that list it have ${[...new Set(devices)].join(', ')}. Start one with such a device.`,
  };
}
