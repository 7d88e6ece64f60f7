import { hostname } from 'node:os';
import { performance } from 'node:perf_hooks';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { expiryError } from '../../base/deadline.js';
import { plainError, type PlainError } from '../../base/plain-error.js';
import type { DeviceTraits } from '../../schema/wanted-device.js';
import type { Envelope, Reply, Shard } from '../../sharding/links/envelope.js';
import { isShardOf } from '../../sharding/links/network.js';
import { deposed } from '../nats/commits.js';
import type { Nats } from '../nats/connection.js';
import { JetStreamLog } from '../nats/log.js';
import { LogStore } from '../nats/log-store.js';
import type { Placement } from '../types.js';
import type { Layout, Place } from './announcement.js';
import type { Member, Tenant } from './member.js';
import type { Offer } from './offers.js';
import { evenPlacement, layOut } from './placement.js';
import { windDown } from './wind-down.js';

/** How long a silo leaves a shard alone after losing it, failing to open it, or finding it too busy to move. */
const PAUSE_MS = { lost: 500, failed: 10_000, busy: 30_000 };
const HANDOVER_LIMIT_MS = 30_000;
/** The weight of the last second in a silo's load. */
const LOAD_PER_SECOND = 0.1;

/** Whether this silo's code would fail in the same way each time. */
export const isLasting = ({ code }: PlainError): boolean =>
  code === 'STORAGE_INCOMPATIBLE' || code === 'UPGRADE_FAILED';

export interface LandlordParts {
  readonly nats: Nats;
  readonly member: Member;
  readonly devices: readonly DeviceTraits[];
  readonly offers: readonly Offer[];
  readonly capacity: number;
  readonly placement: Placement;
  /** `onFailure` is for a shard that cannot go on. */
  open(name: string, device: number, store: LogStore, onFailure: (error: unknown) => void): Promise<Shard>;
}

interface Tenancy {
  readonly device: number;
  /** Stops all that it is waiting for from JetStream. */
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

/** Opens the shards that the layout gives a silo, and gives up the others. The oldest silo's also makes the layout. */
export class Landlord implements Tenant {
  readonly failures: Record<string, PlainError> = {};
  readonly #parts: LandlordParts;
  readonly #startedMs = Date.now();
  readonly #tenancies = new Map<string, Tenancy>();
  readonly #paused = new Map<string, NodeJS.Timeout>();
  readonly #lostDevices = new Set<number>();
  #phase: 'listening' | 'hosting' | 'leaving' = 'listening';
  #layout: Layout | undefined;
  #load = { value: 0, last: performance.eventLoopUtilization() };
  #said = { text: '', revision: 0 };
  #isAnnouncementDue = false;
  #hasWarned = false;
  #isWindingDown = false;
  #isCutOff = false;

  constructor(parts: LandlordParts) {
    this.#parts = parts;
  }

  get shards(): [name: string, shard: Shard, device: number][] {
    return [...this.#tenancies].flatMap(([name, { shard, device }]) => (shard ? [[name, shard, device]] : []));
  }

  /** For once it has had time to hear of the other silos. */
  start(): void {
    this.#phase = 'hosting';
    this.review();
  }

  announcement(): ReturnType<Tenant['announcement']> {
    const { devices, offers, capacity } = this.#parts;
    const holdings = Array.from(this.#tenancies, ([name, { device, epoch }]) => [name, { device, epoch }]);
    const said = {
      host: hostname(),
      startedMs: this.#startedMs,
      isLeaving: this.#phase === 'leaving',
      isWindingDown: this.#isWindingDown,
      capacity,
      devices: devices.map((traits, device) => ({ ...traits, isLost: this.#lostDevices.has(device) })),
      offers,
      holdings: Object.fromEntries(holdings),
      failures: { ...this.failures },
      layout: this.#layout,
    };
    const text = JSON.stringify({ ...said, offers: undefined });
    if (text !== this.#said.text) this.#said = { text, revision: this.#said.revision + 1 };
    return { ...said, revision: this.#said.revision, load: this.#measureLoad() };
  }

  serve(envelope: Envelope): Promise<Reply> {
    return this.#tenancies.get(envelope.shard)?.shard?.receive(envelope) ?? Promise.resolve('again');
  }

  review(): void {
    const { member: self, directory } = this.#parts.member;
    for (const [name, tenancy] of this.#tenancies)
      if (tenancy.epoch > 0 && (directory.ownerOf(name)?.epoch ?? 0) > tenancy.epoch)
        this.#lose(name, tenancy, deposed());
    if (this.#phase !== 'hosting') return;
    this.#plan();
    const layout = this.#layout ?? directory.planner?.layout;
    // A planner that has not heard of this silo knows nothing of what it has.
    if (!layout?.silos.includes(self)) return;
    for (const [name, tenancy] of this.#tenancies) {
      const place = layout.places[name];
      if (place && (place.silo !== self || place.device !== tenancy.device)) this.#move(name, tenancy, place);
    }
    for (const [name, { silo, device }] of Object.entries(layout.places)) {
      if (silo !== self || this.#tenancies.has(name) || this.#paused.has(name) || this.failures[name]) continue;
      if (!directory.silos.some(({ member, holdings }) => member !== self && holdings[name])) this.#take(name, device);
    }
  }

  /** Grains go first, since they may call actors and streams until they have deactivated. */
  async leave(): Promise<void> {
    this.#phase = 'leaving';
    this.#layout = undefined;
    this.#isWindingDown = true;
    const [{ member }, tenancies] = [this.#parts, [...this.#tenancies]];
    member.announce();
    await windDown({
      shards: [...this.#tenancies.keys()],
      others: () => member.directory.silos.filter((silo) => silo.member !== member.member),
      isCutOff: () => this.#isCutOff,
      step: () => this.#noteRest(this.shards.map(([, shard]) => shard.windDown?.() ?? true).every(Boolean)),
    });
    this.#noteRest(true);
    await Promise.all(tenancies.filter(([name]) => isShardOf('grain', name)).map((each) => this.#release(...each)));
    await Promise.all(tenancies.map((each) => this.#release(...each)));
    for (const timer of this.#paused.values()) clearTimeout(timer);
  }

  /** Makes `leave` give up on whatever is left. */
  cutOff(): void {
    this.#isCutOff = true;
    for (const { ending, shard } of this.#tenancies.values()) {
      void shard?.close();
      ending.abort();
    }
  }

  #noteRest(isAtRest: boolean): boolean {
    if (this.#isWindingDown === isAtRest) this.#announceSoon();
    this.#isWindingDown = !isAtRest;
    return isAtRest;
  }

  #plan(): void {
    const { member, placement } = this.#parts;
    const before = this.#layout;
    const { silos, planner } = member.directory;
    try {
      this.#layout = planner?.member === member.member ? layOut(silos, placement) : undefined;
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
    const { nats, open, member } = this.#parts;
    const tenancy: Tenancy = {
      device,
      ending: new AbortController(),
      epoch: 0,
      staysUntilMs: 0,
      opened: Promise.resolve(),
    };
    const onFailure = (error: unknown): void => this.#lose(name, tenancy, error);
    const opening = async (): Promise<void> => {
      const { logger, counters } = member.telemetry;
      const onTrouble = (err: Error): void =>
        logger.error(
          { shard: name, err },
          `JetStream does not take the changes of ${name}, so its calls wait: ${err.message}`,
        );
      const store = await LogStore.open(new JetStreamLog(nats, name, tenancy.ending.signal, onTrouble), onFailure);
      tenancy.store = store;
      tenancy.shard = await open(name, device, store, onFailure);
      store.shed();
      tenancy.epoch = store.epoch;
      if (counters) counters.shardMoves++;
      logger.info({ shard: name, epoch: store.epoch }, `This silo has taken the shard ${name}.`);
      this.#announceSoon();
    };
    this.#tenancies.set(name, tenancy);
    tenancy.opened = opening().catch(onFailure);
    this.#announceSoon();
  }

  /** No call is cut off only to even shards out. */
  #move(name: string, tenancy: Tenancy, { isUrgent }: Place): void {
    if (tenancy.closing) return;
    if (isUrgent) return void this.#release(name, tenancy);
    if (performance.now() < tenancy.staysUntilMs) return;
    tenancy.staysUntilMs = Infinity;
    void Promise.resolve(tenancy.shard?.pause?.() ?? true).then((isPaused) => {
      if (isPaused) void this.#release(name, tenancy);
      else tenancy.staysUntilMs = performance.now() + PAUSE_MS.busy;
    });
  }

  #release(name: string, tenancy: Tenancy): Promise<void> {
    if (!tenancy.shard) return this.#end(name, tenancy, true);
    const check = (): void => {
      // Grains may take long to deactivate, but a shard that cannot commit has nothing to hand over.
      if (isShardOf('grain', name) && tenancy.store!.waitingMs < HANDOVER_LIMIT_MS / 2) timer.refresh();
      else this.#lose(name, tenancy, expiryError('Its handover', { timeoutMs: HANDOVER_LIMIT_MS }, false));
    };
    const timer = setTimeout(check, HANDOVER_LIMIT_MS);
    return this.#end(name, tenancy, false).finally(() => clearTimeout(timer));
  }

  #lose(name: string, tenancy: Tenancy, cause: unknown): void {
    if (tenancy.ending.signal.aborted) return;
    const error = plainError(cause);
    const hasFailed = !tenancy.shard && error.code !== 'STATE_CONFLICT';
    if (error.code === 'DEVICE_LOST') this.#lostDevices.add(tenancy.device);
    if (hasFailed) this.failures[name] = error;
    const { logger } = this.#parts.member.telemetry;
    logger[hasFailed || error.code === 'STORAGE_DAMAGED' ? 'error' : 'warn'](
      { shard: name, err: cause },
      `This silo ${hasFailed ? 'could not open' : 'has lost'} the shard ${name}. ${error.message}`,
    );
    void this.#end(name, tenancy, true);
    if (isLasting(error) || this.#phase === 'leaving') return;
    const resume = (): void => (this.#paused.delete(name), delete this.failures[name], this.review());
    this.#paused.set(name, setTimeout(resume, hasFailed ? PAUSE_MS.failed : PAUSE_MS.lost));
  }

  #end(name: string, tenancy: Tenancy, atOnce: boolean): Promise<void> {
    if (atOnce) {
      void tenancy.shard?.close();
      tenancy.ending.abort();
      tenancy.epoch = 0;
    }
    return (tenancy.closing ??= tenancy.opened.then(async () => {
      await (tenancy.ending.signal.aborted ? tenancy.shard?.close() : tenancy.shard?.stop());
      tenancy.ending.abort();
      this.#tenancies.delete(name);
      this.#parts.member.telemetry.logger.debug({ shard: name }, `This silo has let the shard ${name} go.`);
      this.#announceSoon();
    }));
  }

  /** Shards often change together, and then one announcement has them all. */
  #announceSoon(): void {
    if (this.#isAnnouncementDue) return;
    this.#isAnnouncementDue = true;
    setImmediate(() => {
      this.#isAnnouncementDue = false;
      this.#parts.member.announce();
      this.review();
    });
  }

  #measureLoad(): number {
    const now = performance.eventLoopUtilization();
    const { utilization, idle, active } = performance.eventLoopUtilization(now, this.#load.last);
    const weight = 1 - (1 - LOAD_PER_SECOND) ** ((idle + active) / 1000);
    this.#load = { value: this.#load.value + weight * ((utilization || 0) - this.#load.value), last: now };
    return this.#load.value;
  }
}
