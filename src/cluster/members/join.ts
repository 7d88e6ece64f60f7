// What a new member waits for before it takes calls.

import { sleep } from '../../base/clock.js';
import { DEFAULT_TIMEOUT_MS } from '../../base/deadline.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { revivedError } from '../../base/plain-error.js';
import { GRAIN_LIMITS } from '../../sharding/grains/grain-shard.js';
import { isShardOf } from '../../sharding/links/network.js';
import type { Member } from './member.js';
import { isPermanent, type ShardManager } from './shard-manager.js';

/** How long a new member listens for a first silo, and then for the rest. */
const LISTEN_MS = { first: 1000, rest: 100 };
const POLL_MS = 5;

/** Gives whether the condition came to hold in time. */
async function until({ clock }: Member, condition: () => boolean, limitMs: number): Promise<boolean> {
  for (const endMs = clock.monotonicMs() + limitMs; !condition(); await sleep(clock, POLL_MS))
    if (clock.monotonicMs() > endMs) return false;
  return true;
}

/** Whether the member has heard from as many silos as the leader has. */
const knowsAllSilos = ({ leader, silos }: Member): boolean => leader?.layout?.silos.length === silos.length;

/** Settles once a member that only calls knows the silos. */
export async function joinAsClient(member: Member, clusterName = 'default'): Promise<void> {
  if (!(await until(member, () => member.silos.length > 0, DEFAULT_TIMEOUT_MS)))
    throw new GpuActorsError(
      'TIMEOUT',
      `No silo of the cluster ${JSON.stringify(clusterName)} answered within ${DEFAULT_TIMEOUT_MS} ms. Start one, or check cluster.name.`,
    );
  await until(member, () => knowsAllSilos(member), LISTEN_MS.first);
}

/** A silo with another clock would stop or speed up the time of each shard that it took. */
function requireSameClock({ silos, leader, member }: Member): void {
  const { isManual } = silos.find((silo) => silo.member === member)!;
  // One that has no shards and does not lead may itself be about to be refused.
  const running = silos.filter((silo) => !silo.isLeaving && (silo === leader || Object.keys(silo.holdings).length > 0));
  if (running.every((silo) => !silo.isManual === !isManual)) return;
  const [own, theirs] = isManual ? ['manual', 'real'] : ['real', 'manual'];
  throw invalidArgument(
    `This silo has the ${own} clock, and the cluster's other silos the ${theirs} one. Pass clock: '${theirs}', or stop them all first.`,
  );
}

/** Settles once the shards are where the layout has them, or after a while. It rejects if this code cannot read them. */
export async function joinAsSilo(member: Member, manager: ShardManager, isFounder: boolean): Promise<void> {
  const { clock } = member;
  member.host(manager);
  // A silo that took itself for the only one would take every shard from the others, which is safe but slow.
  if (!isFounder && (await until(member, () => member.silos.length > 1, LISTEN_MS.first)))
    await until(member, () => knowsAllSilos(member), LISTEN_MS.rest);
  requireSameClock(member);
  manager.start();
  const startMs = clock.monotonicMs();
  const refusal = () => Object.values(manager.failures).find(isPermanent);
  // Grains with long calls may stay where they are for a good while.
  const mayStay = (shard: string): boolean =>
    isShardOf('grain', shard) && clock.monotonicMs() - startMs > GRAIN_LIMITS.handoverMs;
  const isSettled = (): boolean => {
    const layout = member.leader?.layout;
    if (!layout?.silos.includes(member.member)) return false;
    return Object.entries(layout.places).every(([shard, { silo, isUrgent }]) => {
      const owner = member.ownerOf(shard);
      return owner !== undefined && (owner.silo === silo || (!isUrgent && mayStay(shard)));
    });
  };
  await until(member, () => refusal() !== undefined || isSettled(), DEFAULT_TIMEOUT_MS);
  if (refusal()) throw revivedError(refusal()!);
}
