// When a cluster's last silos stop, no shard that closes will open again. So none closes while some grain may call it.

import { sleep, type Clock } from '../../base/clock.js';
import { DEFAULT_TIMEOUT_MS } from '../../base/deadline.js';
import { isShardOf, shardsOf } from '../../sharding/links/network.js';
import type { Announcement } from './announcement.js';

/** As long as a lone silo lets a grain take to deactivate. */
const LIMIT_MS = DEFAULT_TIMEOUT_MS;
/** Long enough to hear of what another silo has just done. */
const PROPAGATION_MS = 50;
const POLL_MS = 5;

interface LeavingSilo {
  readonly clock: Clock;
  readonly shards: readonly string[];
  others(): readonly Announcement[];
  isClosed(): boolean;
  /** Goes on with deactivating its grains, tells the others, and gives whether none is left. */
  step(): boolean;
}

/** Settles once no grain is active on any leaving silo, or soon if silos that stay will take all these shards. */
export async function windDown({ clock, shards, others, isClosed, step }: LeavingSilo): Promise<void> {
  const held = [...shards, ...others().flatMap(({ holdings }) => Object.keys(holdings))];
  if (isClosed() || !held.some((shard) => isShardOf('grain', shard))) return;
  const propagationMs = others().length > 0 ? PROPAGATION_MS : 0;
  await sleep(clock, propagationMs);
  const groups = others().flatMap(({ isLeaving, offers }) => (isLeaving ? [] : offers.map(({ pool }) => pool)));
  const wanted = new Set(groups.flatMap(shardsOf));
  if (shards.every((shard) => wanted.has(shard))) return;

  const startMs = clock.monotonicMs();
  for (let busyMs = startMs; !isClosed() && clock.monotonicMs() - startMs < LIMIT_MS; await sleep(clock, POLL_MS)) {
    if (!step() || others().some(({ isWindingDown }) => isWindingDown)) busyMs = clock.monotonicMs();
    else if (clock.monotonicMs() - busyMs >= propagationMs) return;
  }
}
