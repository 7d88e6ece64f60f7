// When a cluster's last silos stop, no shard that closes will open again. So none closes while some grain may call it.

import { sleep } from '../../base/clock.js';
import { DEFAULT_TIMEOUT_MS } from '../../base/deadline.js';
import type { Lifecycle } from '../../base/lifecycle.js';
import { isShardOf, shardsOf } from '../../sharding/links/network.js';
import type { Member } from './member.js';

/** As long as a lone silo lets a grain take to deactivate. */
const LIMIT_MS = DEFAULT_TIMEOUT_MS;
/** Long enough to hear of what another silo has just done. */
const PROPAGATION_MS = 50;
const POLL_MS = 5;

/**
 * Settles once no grain is active on any leaving silo, or soon if silos that stay will take all these shards. `step` goes
 * on with deactivating this silo's grains, tells the others, and gives whether none is left.
 */
export async function windDown(member: Member, shards: string[], owner: Lifecycle, step: () => boolean): Promise<void> {
  const { clock } = member;
  const others = () => member.silos.filter((silo) => silo.member !== member.member);
  const held = [...shards, ...others().flatMap(({ holdings }) => Object.keys(holdings))];
  if (!held.some((shard) => isShardOf('grain', shard))) return;
  const propagationMs = others().length > 0 ? PROPAGATION_MS : 0;
  await sleep(clock, propagationMs);
  const groups = others().flatMap(({ isLeaving, offers }) => (isLeaving ? [] : offers.map(({ pool }) => pool)));
  const wanted = new Set(groups.flatMap(shardsOf));
  if (shards.every((shard) => wanted.has(shard))) return;

  const startMs = clock.monotonicMs();
  for (let busyMs = startMs; !owner.isClosed && clock.monotonicMs() - startMs < LIMIT_MS; await sleep(clock, POLL_MS)) {
    if (!step() || others().some(({ isWindingDown }) => isWindingDown)) busyMs = clock.monotonicMs();
    else if (clock.monotonicMs() - busyMs >= propagationMs) return;
  }
}
