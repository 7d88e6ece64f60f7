import { KEEP_ALIVE, type Clock } from '../../base/clock.js';
import { expiryError } from '../../base/deadline.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { plainError, type PlainError } from '../../base/plain-error.js';
import type { DeviceTraits } from '../../schema/wanted-device.js';
import type { Envelope, Reply, Shard } from '../../sharding/links/envelope.js';
import { isShardOf } from '../../sharding/links/network.js';
import { ownershipLost } from '../../sharding/store/commits.js';
import { DurableLog } from '../../sharding/store/durable-log.js';
import { LogStore } from '../../sharding/store/log-store.js';
import type { Environment } from '../environment.js';
import type { ClusterOptions } from '../types.js';
import type { Layout, Place } from './announcement.js';
import { addClusterChecks } from './health.js';
import type { Member, ShardHost } from './member.js';
import { evenPlacement, layOut } from './placement.js';
import type { SupportedType } from './supported-types.js';
import { windDown } from './wind-down.js';

/** How long a silo leaves a shard alone after losing it, failing to open it, or finding it too busy to move. */
const PAUSE_MS = { lost: 500, failed: 10_000, busy: 30_000 };
const HANDOVER_LIMIT_MS = 30_000;

/** Whether opening a shard would fail in the same way each time, for this silo's code. */
export const isPermanent = ({ code }: PlainError): boolean =>
  code === 'STORAGE_INCOMPATIBLE' || code === 'UPGRADE_FAILED';

export interface ShardManagerParts {
  readonly environment: Environment;
  readonly member: Member;
  readonly devices: readonly DeviceTraits[];
  readonly types: readonly SupportedType[];
  readonly isManual: boolean;
  readonly cluster: Pick<ClusterOptions, 'capacity' | 'placement'>;
  /** Starts a shard on its store. The shard calls `onFailure` if it cannot go on. */
  open(name: string, device: number, store: LogStore, onFailure: (error: unknown) => void): Promise<Shard>;
}

/** A shard on this silo, from its claim until it has closed. */
interface HostedShard {
  readonly device: number;
  /** Aborts all its requests to its log. */
  readonly ending: AbortController;
  epoch: number;
  /** It is not moved before then. */
  staysUntilMs: number;
  store?: LogStore;
  shard?: Shard;
  /** Settles once it is open, or never will be. */
  opened: Promise<void>;
  closing?: Promise<void>;
}

/** Opens the shards that the layout gives a silo, and gives up the others. On the leader, it also makes the layout. */
export class ShardManager implements ShardHost {
  /** Why each shard that this silo tried to open could not be. */
  readonly failures: Record<string, PlainError> = {};
  readonly #parts: ShardManagerParts;
  readonly #clock: Clock;
  readonly #startedMs: number;
  readonly #hosted = new Map<string, HostedShard>();
  /** The shards that it leaves alone for now, each with what cancels its timer. */
  readonly #paused = new Map<string, () => void>();
  readonly #lostDevices = new Set<number>();
  readonly #lifecycle = new Lifecycle();
  #hasStarted = false;
  #layout: Layout | undefined;
  #announced = { text: '', revision: 0 };
  #isAnnouncementDue = false;
  #hasWarned = false;
  #isWindingDown = false;

  constructor(parts: ShardManagerParts) {
    this.#parts = parts;
    this.#clock = parts.environment.clock;
    this.#startedMs = this.#clock.now();
    this.#lifecycle.defer(() => this.#releaseAll());
    const { member, devices } = parts;
    const health = member.telemetry.counters?.health;
    if (health)
      addClusterChecks(health, member, {
        lostDevices: () => [...this.#lostDevices].map((i) => devices[i].id),
        waitingShards: (limitMs) =>
          [...this.#hosted].flatMap(([name, { store }]) => (store && store.waitingMs >= limitMs ? name : [])),
      });
  }

  /** Starts taking shards, once the silo has had time to hear of the others. */
  start(): void {
    this.#hasStarted = true;
    this.reconcile();
  }

  announcement(): ReturnType<ShardHost['announcement']> {
    const { environment, devices, types, cluster, isManual } = this.#parts;
    const holdings = Array.from(this.#hosted, ([name, { device, epoch }]) => [name, { device, epoch }]);
    const state = {
      host: environment.host,
      startedMs: this.#startedMs,
      isLeaving: !this.#lifecycle.isRunning,
      isWindingDown: this.#isWindingDown,
      isManual,
      capacity: cluster.capacity ?? 1,
      devices: devices.map((traits, device) => ({ ...traits, isLost: this.#lostDevices.has(device) })),
      holdings: Object.fromEntries(holdings),
      failures: { ...this.failures },
      layout: this.#lifecycle.isRunning ? this.#layout : undefined,
    };
    const text = JSON.stringify(state);
    if (text !== this.#announced.text) this.#announced = { text, revision: this.#announced.revision + 1 };
    return { ...state, offers: types, revision: this.#announced.revision, load: environment.measureLoad() };
  }

  serve(envelope: Envelope): Promise<Reply> {
    return this.#hosted.get(envelope.shard)?.shard?.receive(envelope) ?? Promise.resolve('again');
  }

  reconcile(): void {
    const { member } = this.#parts;
    const self = member.member;
    for (const [name, hosted] of this.#hosted)
      if (hosted.epoch > 0 && (member.ownerOf(name)?.epoch ?? 0) > hosted.epoch)
        this.#lose(name, hosted, ownershipLost());
    if (!this.#hasStarted || !this.#lifecycle.isRunning) return;
    this.#updateLayout();
    const layout = this.#layout ?? member.leader?.layout;
    // A leader that has not heard of this silo knows nothing of what it has.
    if (!layout?.silos.includes(self)) return;
    for (const [name, hosted] of this.#hosted) {
      const place = layout.places[name];
      if (place && (place.silo !== self || place.device !== hosted.device)) this.#move(name, hosted, place);
    }
    for (const [name, { silo, device }] of Object.entries(layout.places)) {
      if (silo !== self || this.#hosted.has(name) || this.#paused.has(name) || this.failures[name]) continue;
      if (!member.silos.some((other) => other.member !== self && other.holdings[name])) this.#take(name, device);
    }
  }

  /** Hands every shard over, once its grains have wound down. */
  stop(): Promise<void> {
    return this.#lifecycle.stop(async () => {
      const [{ member }, hosted] = [this.#parts, [...this.#hosted.values()]];
      const step = (): boolean => this.#setIdle(hosted.map(({ shard }) => shard?.windDown?.() ?? true).every(Boolean));
      this.#isWindingDown = true;
      member.announce();
      await windDown(member, [...this.#hosted.keys()], this.#lifecycle, step);
      this.#setIdle(true);
    });
  }

  /** Drops every shard with no handover. `stop` then settles as soon as they have closed. */
  close(): void {
    for (const { ending, shard } of this.#hosted.values()) {
      void shard?.close();
      ending.abort();
    }
    // `stop` reports any error.
    this.#lifecycle.close().catch(() => {});
  }

  /** Grains go first, since they may call actors and streams until they have deactivated. */
  async #releaseAll(): Promise<void> {
    const all = [...this.#hosted];
    await Promise.all(all.filter(([name]) => isShardOf('grain', name)).map((each) => this.#release(...each)));
    await Promise.all(all.map((each) => this.#release(...each)));
    for (const cancel of this.#paused.values()) cancel();
  }

  #setIdle(isIdle: boolean): boolean {
    if (this.#isWindingDown === isIdle) this.#announceSoon();
    this.#isWindingDown = !isIdle;
    return isIdle;
  }

  #updateLayout(): void {
    const { member, cluster } = this.#parts;
    const before = this.#layout;
    const { silos, leader } = member;
    try {
      this.#layout = leader?.member === member.member ? layOut(silos, cluster.placement ?? evenPlacement) : undefined;
    } catch (error) {
      if (!this.#hasWarned)
        process.emitWarning(
          `cluster.placement threw or gave no candidate, so shards are spread evenly: ${String(error)}`,
        );
      this.#hasWarned = true;
      this.#layout = layOut(silos, evenPlacement);
    }
    if (JSON.stringify(this.#layout) === JSON.stringify(before)) return;
    const problems = Object.entries(this.#layout?.problems ?? {}).filter(([shard]) => !before?.problems[shard]);
    for (const message of new Set(problems.map(([, problem]) => problem.message)))
      member.telemetry.logger.warn({}, `Some shards have no silo. Calls to them fail, and sends wait. ${message}`);
    this.#announceSoon();
  }

  #take(name: string, device: number): void {
    const { environment, open, member } = this.#parts;
    const ending = new AbortController();
    const hosted: HostedShard = { device, ending, epoch: 0, staysUntilMs: 0, opened: Promise.resolve() };
    const onFailure = (error: unknown): void => this.#lose(name, hosted, error);
    const opening = async (): Promise<void> => {
      const { logger, counters } = member.telemetry;
      const blocked = `JetStream does not take the changes of ${name}, so its calls wait`;
      const onBlocked = (err: Error): void => logger.error({ shard: name, err }, `${blocked}: ${err.message}`);
      const log = new DurableLog(environment, name, ending.signal, onBlocked);
      const store = (hosted.store = await LogStore.open(log, onFailure));
      hosted.shard = await open(name, device, store, onFailure);
      store.endRecovery();
      hosted.epoch = store.epoch;
      if (counters) counters.shardMoves++;
      logger.info({ shard: name, epoch: store.epoch }, `This silo has taken the shard ${name}.`);
      this.#announceSoon();
    };
    this.#hosted.set(name, hosted);
    hosted.opened = opening().catch(onFailure);
    this.#announceSoon();
  }

  /** Gives a shard up for another place. Unless that is urgent, a shard whose calls would be cut off stays for now. */
  #move(name: string, hosted: HostedShard, { isUrgent }: Place): void {
    if (hosted.closing) return;
    if (isUrgent) return void this.#release(name, hosted);
    if (this.#clock.monotonicMs() < hosted.staysUntilMs) return;
    hosted.staysUntilMs = Infinity;
    void Promise.resolve(hosted.shard?.pause?.() ?? true).then((isPaused) => {
      if (isPaused) void this.#release(name, hosted);
      else hosted.staysUntilMs = this.#clock.monotonicMs() + PAUSE_MS.busy;
    });
  }

  /** Stops a shard, and drops it if that takes too long. */
  #release(name: string, hosted: HostedShard): Promise<void> {
    if (!hosted.shard) return this.#end(name, hosted, true);
    const check = (): void => {
      // Grains may take long to deactivate, but a shard that cannot commit has nothing to hand over.
      if (isShardOf('grain', name) && hosted.store!.waitingMs < HANDOVER_LIMIT_MS / 2) cancel = wait();
      else this.#lose(name, hosted, expiryError('Its handover', { timeoutMs: HANDOVER_LIMIT_MS }, false));
    };
    const wait = (): (() => void) => this.#clock.after(HANDOVER_LIMIT_MS, check, KEEP_ALIVE);
    let cancel = wait();
    return this.#end(name, hosted, false).finally(() => cancel());
  }

  /** Drops a shard that has failed or been taken over, and leaves it alone for a while. */
  #lose(name: string, hosted: HostedShard, cause: unknown): void {
    if (hosted.ending.signal.aborted) return;
    const error = plainError(cause);
    const hasFailed = !hosted.shard && error.code !== 'STATE_CONFLICT';
    if (error.code === 'DEVICE_LOST') this.#lostDevices.add(hosted.device);
    if (hasFailed) this.failures[name] = error;
    const { logger } = this.#parts.member.telemetry;
    logger[hasFailed || error.code === 'STORAGE_DAMAGED' ? 'error' : 'warn'](
      { shard: name, err: cause },
      `This silo ${hasFailed ? 'could not open' : 'has lost'} the shard ${name}. ${error.message}`,
    );
    void this.#end(name, hosted, true);
    if (isPermanent(error) || !this.#lifecycle.isRunning) return;
    const resume = (): void => (this.#paused.delete(name), delete this.failures[name], this.reconcile());
    this.#paused.set(name, this.#clock.after(hasFailed ? PAUSE_MS.failed : PAUSE_MS.lost, resume));
  }

  #end(name: string, hosted: HostedShard, atOnce: boolean): Promise<void> {
    if (atOnce) {
      void hosted.shard?.close();
      hosted.ending.abort();
      hosted.epoch = 0;
    }
    return (hosted.closing ??= hosted.opened.then(async () => {
      await (hosted.ending.signal.aborted ? hosted.shard?.close() : hosted.shard?.stop());
      hosted.ending.abort();
      this.#hosted.delete(name);
      this.#parts.member.telemetry.logger.debug({ shard: name }, `This silo has let the shard ${name} go.`);
      this.#announceSoon();
    }));
  }

  /** Announces in the next turn, so that changes to many shards share one heartbeat. */
  #announceSoon(): void {
    if (this.#isAnnouncementDue) return;
    this.#isAnnouncementDue = true;
    this.#clock.immediate(() => {
      this.#isAnnouncementDue = false;
      this.#parts.member.announce();
      this.reconcile();
    });
  }
}
