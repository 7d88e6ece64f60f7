// When a cluster's last silos stop, no shard that closes will open again. So none closes while some grain may call it.

import { setTimeout } from 'node:timers/promises';
import { DEFAULT_TIMEOUT_MS } from '../../base/deadline.js';
import { isShardOf, shardsOf } from '../../sharding/links/network.js';
import type { Announcement } from './announcement.js';

/** As long as a lone silo lets a grain take to deactivate. */
const LIMIT_MS = DEFAULT_TIMEOUT_MS;
/** Long enough to hear of what another silo has just done. */
const NEWS_MS = 50;
const LOOK_MS = 5;

export interface Leaver {
  readonly shards: readonly string[];
  others(): readonly Announcement[];
  isCutOff(): boolean;
  /** Goes on with deactivating its grains, tells the others, and gives whether none is left. */
  step(): boolean;
}

export async function windDown({ shards, others, isCutOff, step }: Leaver): Promise<void> {
  const held = [...shards, ...others().flatMap(({ holdings }) => Object.keys(holdings))];
  if (isCutOff() || !held.some((shard) => isShardOf('grain', shard))) return;
  const newsMs = others().length > 0 ? NEWS_MS : 0;
  await setTimeout(newsMs);
  const pools = others().flatMap(({ isLeaving, offers }) => (isLeaving ? [] : offers.map(({ pool }) => pool)));
  const wanted = new Set(pools.flatMap(shardsOf));
  if (shards.every((shard) => wanted.has(shard))) return;

  const startMs = performance.now();
  for (let busyMs = startMs; !isCutOff() && performance.now() - startMs < LIMIT_MS; await setTimeout(LOOK_MS)) {
    if (!step() || others().some(({ isWindingDown }) => isWindingDown)) busyMs = performance.now();
    else if (performance.now() - busyMs >= newsMs) return;
  }
}
