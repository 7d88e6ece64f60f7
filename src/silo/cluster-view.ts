// What the dashboard and the metrics see of a cluster.

import { expiryError, type CallOptions } from '../base/deadline.js';
import type { Announcement } from '../cluster/members/announcement.js';
import type { Member } from '../cluster/members/member.js';
import { MAX_GRAIN_KEY_BYTES, requireName } from '../grains/checks.js';
import { hashOfText, shardOf } from '../sharding/actors/keys.js';
import type { GrainSummary } from '../sharding/grains/requests.js';
import { valueOf } from '../sharding/links/envelope.js';
import { ask, shardName, shardsOf, timeoutSignal } from '../sharding/links/network.js';
import type { SiloSummary, SiloView } from './view.js';

const SUMMARY_MS = 5000;

/** Counts and states are the whole cluster's. `lone` already has that for actors, since it uses the public methods. */
export function clusterView(lone: SiloView, member: Member): Partial<SiloView> {
  const isGrain = (type: string): boolean => lone.types.some(({ name, kind }) => name === type && kind === 'grain');
  async function grainsOn(shard: string, type: string, options: CallOptions, key?: string): Promise<GrainSummary> {
    const timeoutMs = Math.min(options.timeoutMs ?? Infinity, SUMMARY_MS);
    const answer = await ask(member, shard, { op: 'census', type, key }, timeoutSignal(member.clock, timeoutMs));
    if (!answer) throw expiryError(`Reading the grains of ${type}`, { timeoutMs }, false);
    return valueOf(answer);
  }
  return {
    async count(type, options) {
      if (!isGrain(type)) return lone.count(type, options);
      const counts = await Promise.all(
        shardsOf(member.groupOf('grain', type)).map((shard) => grainsOn(shard, type, options)),
      );
      return counts.reduce((sum, { active }) => sum + active, 0);
    },
    async stateOf(type, key, options) {
      if (!isGrain(type)) return lone.stateOf(type, key, options);
      const group = member.groupOf('grain', type);
      const hash = hashOfText(requireName(key, `The key of a ${type}`, MAX_GRAIN_KEY_BYTES, true));
      const shard = shardName(group, shardOf(hash, group.size));
      const { state } = await grainsOn(shard, type, options, key);
      return state === undefined ? undefined : { state };
    },
    silos: () => member.silos.map((silo) => summaryOf(silo, member.member)),
  };
}

function summaryOf({ member, host, isLeaving, devices, holdings, offers }: Announcement, self: string): SiloSummary {
  const typesIn = (shard: string): string[] =>
    offers.filter(({ pool }) => shardsOf(pool).includes(shard)).map(({ name }) => name || 'streams');
  return {
    id: member,
    host,
    isSelf: member === self,
    isLeaving,
    devices: devices.map(({ id, name, kind, memoryBytes }) => ({ id, name, kind, memoryBytes })),
    shards: Object.entries(holdings)
      .filter(([, { epoch }]) => epoch > 0)
      .sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }))
      .map(([name, { device }]) => ({ name, device: devices[device].id, types: typesIn(name) })),
  };
}
