// How the leader decides which device of which silo each shard should be on.

import { describe } from '../../base/describe.js';
import type { PlainError } from '../../base/plain-error.js';
import { reused } from '../../engine/reuse.js';
import { isPreferred, suits, type WantedDevice } from '../../schema/wanted-device.js';
import { shardsOf, STREAMS, type ShardGroup } from '../../sharding/links/network.js';
import type { Candidate, Placement } from '../types.js';
import type { Announcement, Layout } from './announcement.js';
import { covers, type SupportedType } from './supported-types.js';

/** A silo that is busier than this is given no more shards while another is not. */
const BUSY = 0.9;

/** The items that pass a test, or all of them if none does. */
const preferring = <T>(items: readonly T[], test: (item: T) => boolean): readonly T[] =>
  items.some(test) ? items.filter(test) : items;

/** Spreads a shard group by capacity over the devices that it prefers, and moves a shard only if that makes it more even. */
export const evenPlacement: Placement = (_, candidates) => {
  const shareOf = ({ shards, capacity }: Candidate): number => (shards + 1) / capacity;
  // Like loads trade places at each heartbeat, which would send a shard back and forth while it is being opened.
  const levelOf = ({ load }: Candidate): number => Math.round(10 * load);
  const preferred = preferring(candidates, (candidate) => candidate.isPreferred);
  const [best] = preferring(preferred, ({ load }) => load < BUSY).toSorted(
    (a, b) => shareOf(a) - shareOf(b) || levelOf(a) - levelOf(b),
  );
  return preferred.find((candidate) => candidate.isCurrent && shareOf(candidate) <= shareOf(best)) ?? best;
};

/** One device of one silo, with how many of a shard group's shards it has been given. */
interface Target {
  readonly silo: Announcement;
  readonly device: number;
  shards: number;
}

/** Places every shard. `silos` are the live ones, the oldest first. */
export function layOut(silos: readonly Announcement[], placement: Placement): Layout {
  const staying = silos.filter(({ isLeaving }) => !isLeaving);
  const layout = { silos: silos.map(({ member }) => member), places: {}, problems: {} };
  const groups = new Map(staying.flatMap(({ offers }) => offers.map(({ pool }) => [pool.name, pool] as const)));
  for (const group of groups.values()) {
    const supporters = staying.filter((silo) => typesIn(silo, group).length > 0);
    layOutGroup(group, supporters, placement, layout);
  }
  return layout;
}

const typesIn = ({ offers }: Announcement, group: ShardGroup): SupportedType[] =>
  offers.filter((type) => type.pool.name === group.name);

function layOutGroup(group: ShardGroup, silos: readonly Announcement[], placement: Placement, layout: Layout): void {
  const targets: Target[] = silos.flatMap((silo) =>
    silo.devices.flatMap((traits, device) =>
      !traits.isLost && typesIn(silo, group).every(({ wanted }) => suits(traits, wanted))
        ? [{ silo, device, shards: 0 }]
        : [],
    ),
  );
  const shards = shardsOf(group).map((name, index) => {
    const holders = targets.filter(({ silo, device }) => silo.holdings[name]?.device === device);
    const current = holders.sort((a, b) => b.silo.holdings[name].epoch - a.silo.holdings[name].epoch).at(0);
    return { name, index, current, turn: current ? ++current.shards : 0 };
  });
  const newest = newestOf(targets, group);
  // Shards with no owner go first, since that may even the rest out. Then devices take turns to give one up.
  for (const { name, index, current } of shards.toSorted((a, b) => a.turn - b.turn)) {
    if (current) current.shards--;
    const able = targets.filter(({ silo }) => !silo.failures[name]);
    const eligible = able.length === targets.length ? newest : newestOf(able, group);
    if (eligible.length === 0) {
      layout.problems[name] = targets[0]?.silo.failures[name] ?? noDevice(typesIn(silos[0], group), silos);
      continue;
    }
    const types = typesIn(eligible[0].silo, group);
    const wanted: WantedDevice = Object.assign({}, ...types.map((type) => type.wanted));
    const candidates = eligible.map((target) => candidateOf(target, wanted, target === current));
    const names = types.map((type) => (type.name === STREAMS ? 'streams' : type.name));
    const shard = { types: names, wanted, index, count: group.size };
    const chosen = eligible[candidates.indexOf(placement(shard, candidates))];
    chosen.shards++;
    const isUrgent = current !== undefined && !eligible.includes(current);
    layout.places[name] = { silo: chosen.silo.member, device: chosen.device, isUrgent };
  }
}

/** The targets whose silos have the newest contracts. If neither of two covers the other, more types win, and then the youngest. */
function newestOf(targets: readonly Target[], group: ShardGroup): Target[] {
  const { name } = group;
  const versions = [...new Map(targets.map(({ silo }) => [versionOf(silo.offers), silo.offers])).values()];
  const isSuperseded = (types: readonly SupportedType[]): boolean =>
    versions.some((other) => covers(other, types, name) && !covers(types, other, name));
  const current = new Set(versions.filter((types) => !isSuperseded(types)).map(versionOf));
  const best = preferring(targets, ({ silo }) => current.has(versionOf(silo.offers)))
    .toSorted((a, b) => typesIn(a.silo, group).length - typesIn(b.silo, group).length)
    .at(-1);
  const fit = new Set(versions.filter((types) => covers(types, best!.silo.offers, name)).map(versionOf));
  return targets.filter(({ silo }) => fit.has(versionOf(silo.offers)));
}

/** A text that is equal for silos that run the same program, as most do, so that each program is compared only once. */
const versionOf = (types: readonly SupportedType[]): string => reused([versionOf, types], () => JSON.stringify(types));

function candidateOf({ silo, device, shards }: Target, wanted: WantedDevice, isCurrent: boolean): Candidate {
  const traits = silo.devices[device];
  const { member, capacity, load } = silo;
  return { silo: member, device: traits, capacity, load, shards, isCurrent, isPreferred: isPreferred(traits, wanted) };
}

function noDevice(types: readonly SupportedType[], silos: readonly Announcement[]): PlainError {
  const { name, wanted } = types.find((type) => Object.keys(type.wanted).length > 0) ?? types[0];
  const devices = silos
    .flatMap((silo) => silo.devices)
    .map(({ id, memoryBytes, isLost }) => `${id} (${isLost ? 'lost' : `${memoryBytes} bytes`})`);
  return {
    code: 'DEVICE_NOT_FOUND',
    message: `No silo can host ${name || 'streams'}, which needs the device ${describe(wanted)}. Those that list it have ${[...new Set(devices)].join(', ')}. Start one with such a device.`,
  };
}
