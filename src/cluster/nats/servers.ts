// The check that NATS is fit to hold a cluster's state, which a silo makes before it stores anything.

import { errors, type ServerInfo } from '@nats-io/transport-node';
import { every, sleep } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Logger } from '../../telemetry/logger.js';
import type { ClusterOptions } from '../types.js';
import type { Nats } from './connection.js';
import { isRecentEnough, OLDEST_SERVER } from './server-version.js';

/** Every server answers this with its JetStream settings. It belongs to the system account, which has to export it. */
const QUERY = '$SYS.REQ.SERVER.PING.JSZ';
const ROUND_MS = 1500;
const RETRY_MS = 100;
export const SERVER_LIMITS = { timeoutMs: 30_000, recheckMs: 60_000 };

const SYNC_CONFIG = 'jetstream { sync_interval: always }';
const QUERY_CONFIG = `accounts {
  APP {
    jetstream: enabled
    users: [{ user: app, password: $APP_PASSWORD }]
    imports: [{ service: { account: SYS, subject: "${QUERY}" } }]
  }
  SYS { exports: [{ service: "${QUERY}", response_type: stream }] }
}
system_account: SYS`;
const OFF = "To accept that a power cut loses answered calls, set cluster.sync: 'off'.";
const ASSUMED = "If you know that every server syncs, set cluster.sync: 'assumed'.";

/** One server's answer to the query. */
interface Report {
  readonly server: { readonly id: string; readonly name: string; readonly ver: string; readonly domain?: string };
  readonly data?: {
    readonly disabled?: boolean;
    readonly config?: { readonly sync_always?: boolean };
    readonly meta_cluster?: { readonly cluster_size: number };
  };
}

/** `Environment.checkServers` for NATS: they must be recent enough, and sync to disk as the option demands. */
export async function requireSafeServers(
  nats: Nats,
  sync: ClusterOptions['sync'],
  confirmedBefore: () => Promise<readonly string[]>,
): Promise<string[] | undefined> {
  const { server_name: name, version } = nats.connection.info!;
  requireRecent(name, version);
  for (const endMs = nats.clock.monotonicMs() + SERVER_LIMITS.timeoutMs; ; await sleep(nats.clock, RETRY_MS)) {
    const { reports, outcome } = await askServers(nats);
    requireSafe(reports, sync);
    const names = reports.map(({ server }) => server.name).sort();
    if (sync !== 'confirmed') return undefined;
    if (outcome === 'complete') return names;
    if (outcome === 'refused')
      throw new GpuActorsError(
        'UNSUPPORTED',
        `This silo may not ask the NATS servers whether they sync to disk before they answer. Put this in the configuration of each, and log in as that user with cluster.nats:\n\n${SYNC_CONFIG}\n${QUERY_CONFIG}\n\n${ASSUMED} ${OFF}`,
      );
    const known = names.length > 0 ? await confirmedBefore() : [];
    if (known.length === sizeOf(reports) && names.every((each) => known.includes(each))) return undefined;
    if (nats.clock.monotonicMs() < endMs) continue;
    const count =
      names.length > 0 ? `Of ${sizeOf(reports)} NATS servers, only ${names.join(' and ')}` : 'No NATS server';
    throw new GpuActorsError(
      'STORAGE_ERROR',
      `${count} confirmed within ${SERVER_LIMITS.timeoutMs} ms that JetStream syncs to disk. Check that all are up, and have this in their configuration:\n\n${SYNC_CONFIG}\n${QUERY_CONFIG}\n\n${ASSUMED}`,
    );
  }
}

/** Logs an error for as long as a server that was restarted or added is unsafe, until the connection closes. */
export function watchServers(nats: Nats, logger: Logger): void {
  const recheck = (): void =>
    void askServers(nats)
      .then(({ reports }) => requireSafe(reports, 'confirmed'))
      .catch((err: Error) => logger.error({ err }, err.message));
  void nats.connection.closed().then(every(nats.clock, SERVER_LIMITS.recheckMs, recheck));
}

function requireSafe(reports: readonly Report[], sync: ClusterOptions['sync']): void {
  for (const { server } of reports) requireRecent(server.name, server.ver);
  const unsafe = reports.filter(({ data }) => data?.config?.sync_always !== true).map(({ server }) => server.name);
  if (sync !== 'off' && unsafe.length > 0)
    throw new GpuActorsError(
      'UNSUPPORTED',
      `NATS acknowledges writes before they are on a disk, on ${unsafe.sort().join(' and ')}. Add this to the configuration of each server, and restart it:\n\n${SYNC_CONFIG}\n\n${OFF}`,
    );
}

function requireRecent(name: string, version: string): void {
  if (!isRecentEnough(version))
    throw new GpuActorsError(
      'UNSUPPORTED',
      `The NATS server ${name} is version ${version}, which can lose what it has acknowledged. Upgrade every server to ${OLDEST_SERVER} or later.`,
    );
}

/** How many servers JetStream runs on, by their own account. */
const sizeOf = (reports: readonly Report[]): number =>
  Math.max(1, ...reports.map(({ data }) => data?.meta_cluster?.cluster_size ?? 1));

/** Gathers the reports of the servers that could hold this connection's streams, until all are in or a round is over. */
async function askServers({ connection }: Nats): Promise<{ reports: Report[]; outcome?: 'complete' | 'refused' }> {
  const reports: Report[] = [];
  const own: (ServerInfo & { domain?: string }) | undefined = connection.info;
  try {
    for await (const reply of await connection.requestMany(QUERY, '', { maxWait: ROUND_MS })) {
      const report = reply.json<Report>();
      // A leaf node's hub may answer too, for a JetStream that is not this one.
      if (!report.data || report.data.disabled || (own?.jetstream && report.server.domain !== own.domain)) continue;
      if (reports.every(({ server }) => server.id !== report.server.id)) reports.push(report);
      const anchor = own?.jetstream ? reports.find(({ server }) => server.id === own.server_id) : report;
      if (!anchor) continue;
      const group = anchor.data?.meta_cluster ? reports.filter(({ data }) => data?.meta_cluster) : [anchor];
      if (group.length >= sizeOf(group)) return { reports: group, outcome: 'complete' };
    }
  } catch (error) {
    const isRefused = [error, (error as Error).cause].some(
      (each) => each instanceof errors.NoRespondersError || each instanceof errors.PermissionViolationError,
    );
    if (isRefused) return { reports, outcome: 'refused' };
  }
  return { reports };
}
