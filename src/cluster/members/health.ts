// What a cluster's silo tells the dashboard and the metrics of its health.

import type { Health } from '../../telemetry/health.js';
import type { Member } from './member.js';

/** A commit that has waited this long is reported. */
const BLOCKED_MS = 3000;
const LISTED_SHARDS = 4;

/** What a silo's shard manager knows of its own devices and shards. */
export interface HostedState {
  lostDevices(): string[];
  /** The shards whose commits have waited for at least this long. */
  waitingShards(limitMs: number): string[];
}

const listOf = (shards: readonly string[]): string =>
  shards.slice(0, LISTED_SHARDS).join(', ') +
  (shards.length > LISTED_SHARDS ? ` and ${shards.length - LISTED_SHARDS} more` : '');

export function addClusterChecks(health: Health, member: Member, hosted: HostedState): void {
  health.add('cluster', () =>
    member.isCutOff ? 'The cluster is lost: NATS does not answer. Calls wait, and fail at their deadlines.' : undefined,
  );
  health.add('shards', () => {
    const shards = [...member.shardsOf('actor'), ...member.shardsOf('grain')].filter((name) => !member.ownerOf(name));
    if (shards.length === 0) return undefined;
    const cause = shards.map((name) => member.problemOf(name)).find(Boolean)?.message;
    return `No silo has ${listOf(shards)}. ${cause ?? 'Their calls wait until one takes them.'}`;
  });
  health.add('storage', () => {
    const shards = hosted.waitingShards(BLOCKED_MS);
    return shards.length > 0
      ? `JetStream does not take the changes of ${listOf(shards)}. Their calls wait.`
      : undefined;
  });
  health.add('device', () => {
    const devices = hosted.lostDevices();
    return devices.length > 0 ? `This silo has lost ${devices.join(' and ')}. Start it again.` : undefined;
  });
}
