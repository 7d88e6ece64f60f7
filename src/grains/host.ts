import { realClockError } from '../actors/advance.js';
import { every, systemClock, type Clock } from '../base/clock.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { Lifecycle } from '../base/lifecycle.js';
import { systemRandom, type Random } from '../base/random.js';
import { requireSuitable } from '../schema/wanted-device.js';
import { MemoryStore } from '../storage/memory-store.js';
import type { Store } from '../storage/store.js';
import type { ClockKind } from '../storage/stored-time.js';
import { timedStore } from '../storage/timed-store.js';
import { NO_TELEMETRY, type GrainHostView, type Telemetry } from '../telemetry/telemetry.js';
import { releaseOverlapTracking } from './activation.js';
import { Attempt } from './attempt.js';
import { CallTable, SWEEP_MS } from './call-table.js';
import { Collector, type CollectorParts } from './collector.js';
import { Context, type ContextParts } from './context.js';
import { Coordinator } from './coordinator.js';
import { breakCycles } from './cycles.js';
import { Dispatcher } from './dispatcher.js';
import { grainTypesOf, type Catalog } from './grain-type.js';
import type { Mailbox } from './mailbox.js';
import { ManualTicks } from './manual-ticks.js';
import { hostViewOf, observe } from './observe.js';
import { References, unhostedReference, type GrainAccess } from './reference.js';
import { Reminders } from './reminders.js';
import { hostedReference, Router } from './router.js';
import { StateStore } from './saved-state.js';
import { settingsOf } from './settings.js';
import { openTime } from './stored-time.js';
import type { EventSources, EventStream } from './streams/stream.js';
import { Streams, type StreamAccess } from './streams/streams.js';
import { Subscriptions } from './streams/subscriptions.js';
import { RealTicks } from './ticks.js';
import type { Silo } from './types.js';

/** During a stop, `onDeactivate` can wake other grains, whose own hooks can wake more, for this many generations. */
export const MAX_STOP_ROUNDS = 8;
/** How long a stop keeps idle grains active, for the sake of the calls that are still running. */
export const IDLE_AT_STOP_MS = 1000;

/** What a silo's options say of its grains. `options` is its `grains` option. */
export interface HostedGrains {
  readonly classes: readonly unknown[];
  readonly actors: readonly { readonly name: string }[];
  readonly options: unknown;
  readonly clockKind?: ClockKind;
}

/** What a silo gives its grain host. */
export interface SiloParts {
  readonly silo: Silo & { readonly eventSources: EventSources };
  /** The silo's durable store, which its owner closes after `stop`. With none, everything is kept in memory. */
  readonly store?: Store;
  readonly clock?: Clock;
  readonly random?: Random;
  readonly telemetry?: Telemetry;
}

export interface HostParts extends HostedGrains, SiloParts {
  readonly grains: GrainAccess;
  /** How a shard reaches the cluster's grains and streams. Even calls to its own grains go this way. */
  readonly remoteGrains?: { references: References; streams: StreamAccess; silo: CollectorParts['silo'] };
}

/** Builds the parts that run a silo's or a shard's grains, and starts and stops them. None of them refers back to it. */
export class Host {
  readonly catalog: Catalog;
  readonly references: References;
  readonly calls: CallTable;
  readonly router: Router;
  readonly collector: Collector;
  readonly streams: Streams;
  readonly transactions: Coordinator<Attempt>;
  readonly view: GrainHostView;
  readonly #parts: HostParts;
  readonly #clock: Clock;
  readonly #store: Store;
  readonly #manualTicks: ManualTicks | undefined;
  readonly #reminders: Reminders;
  readonly #subscriptions: Subscriptions;
  readonly #lifecycle = new Lifecycle();
  #lastCycleSearchMs = 0;

  constructor(parts: HostParts) {
    const { clock = systemClock, random = systemRandom, telemetry = NO_TELEMETRY, remoteGrains, silo, grains } = parts;
    const [lifecycle, { counters, tracer, logger }] = [this.#lifecycle, telemetry];
    const store = parts.store ? timedStore(parts.store, telemetry) : new MemoryStore();
    const settings = settingsOf(parts.options, logger);
    const types = grainTypesOf(parts.classes, settings.idleMs, settings.filters);
    for (const type of types.values()) requireSuitable(type.id, type.device, silo.device.info);
    const directory = Array.from(types, () => new Map<string, Mailbox>());
    const references = (this.references =
      remoteGrains?.references ??
      new References((id) => (types.has(id) ? hostedReference(router, types.get(id)!) : unhostedReference(id))));
    const catalog = (this.catalog = { types, referenceClass: (id: string) => references.referenceClass(id) });
    const states = new StateStore(store, catalog, random);
    const calls = (this.calls = new CallTable({ clock, lifecycle, onSweep: (nowMs) => this.#onSweep(nowMs) }));
    const shared = remoteGrains?.silo ?? { activations: 0 };
    const collector = new Collector({ clock, types: [...types.values()], directory, silo: shared, settings });
    const dispatcher = new Dispatcher(clock, () => collector.checkHeap());
    const router: Router = (this.router = new Router({
      calls,
      states,
      settings,
      lifecycle,
      tracer,
      directory,
      dispatcher,
      collector,
      contextOf: (activation) => new Context(contextParts, activation),
      counters,
      observe: counters && ((call) => observe(call, clock, counters, tracer)),
      // An empty commit fails once another silo owns the store.
      confirmOwner: remoteGrains && (() => store.commit([])),
    }));
    this.streams = new Streams({ store: parts.store && store, clock, logger, catalog, dispatcher, lifecycle }, router);
    const background = { clock, random, store, catalog, settings, router };
    if (parts.clockKind === 'manual') this.#manualTicks = new ManualTicks({ clock, store, scope: grains.scope });
    const ticks = this.#manualTicks ?? new RealTicks(clock);
    const reminders = (this.#reminders = new Reminders({ ...background, ticks }));
    const subscriptions = (this.#subscriptions = new Subscriptions({
      ...background,
      streams: (remoteGrains ?? this).streams,
      isShard: remoteGrains !== undefined,
      eventsOf: (actor, event) => eventStreamOf(parts, actor, event),
    }));
    const contextParts: ContextParts = { clock, ticks, router, reminders, subscriptions, silo, grains };
    this.#parts = parts;
    this.#clock = clock;
    this.#store = store;
    this.collector = collector;
    this.transactions = this.#ownCoordinator(store);
    this.view = hostViewOf(catalog, directory, states);
    lifecycle.use(calls);
    lifecycle.defer(releaseOverlapTracking);
    lifecycle.defer(() => telemetry.grainHosts?.delete(this.view));
  }

  get stopping(): boolean {
    return !this.#lifecycle.isRunning;
  }

  /** Its manual clock. It throws if it has the real one. */
  get manualTicks(): ManualTicks {
    if (!this.#manualTicks) throw realClockError();
    return this.#manualTicks;
  }

  /** Reads the stored time, streams, reminders and subscriptions. Nothing wakes a grain before `start`. */
  async load(): Promise<void> {
    // A host with no classes has only streams, and is not advanced.
    const time = this.catalog.types.size > 0 && (await openTime(this.#store, this.#parts.clockKind));
    if (time) this.manualTicks.restore(time);
    for (const part of [this.streams, this.#reminders, this.#subscriptions]) await part.load();
  }

  start(): void {
    this.#parts.telemetry?.grainHosts?.add(this.view);
    this.#reminders.start();
    this.#manualTicks?.start();
    this.#subscriptions.start();
  }

  /** From now on, no reminder or subscription wakes a grain. It settles once the calls that they have made are over. */
  stopBackgroundCalls(): Promise<unknown> {
    return Promise.all([this.#reminders.stop(), this.#subscriptions.stop(), this.#manualTicks?.stop()]);
  }

  /** Finishes the calls so far and those that they make, and deactivates every grain. */
  stop(): Promise<void> {
    return this.#lifecycle.stop(() => this.#finish());
  }

  /** Rejects every call and discards every activation, so that the stop ends at once. */
  close(): void {
    void this.stop();
    this.router.maxStopDepth = 0;
    this.transactions.close();
    for (const call of this.calls.list()) call.expire('stopped');
    for (const activation of this.collector.activations()) activation.close();
    void this.#lifecycle.close();
  }

  /** A lone silo's transactions have one participant, which is this host. */
  #ownCoordinator(store: Store): Coordinator<Attempt> {
    return new Coordinator({
      clock: this.#clock,
      references: this.references,
      open: (call, request, caller) => {
        if (this.stopping) this.router.admitWhileStopping(call.label, caller);
        const age = this.calls.nextId();
        return () => new Attempt(age, age, request, caller);
      },
      participantsOf: (attempt, call) => {
        const commit = (): Promise<void> => {
          call.begin();
          return attempt.save((writes) => (writes.length > 0 ? store.commit(writes) : undefined));
        };
        return [{ name: '', commit }];
      },
    });
  }

  #onSweep(nowMs: number): void {
    // A search takes time in proportion to the calls, so it is made less often when they are many. A shard has its own.
    if (!this.#parts.remoteGrains && nowMs - this.#lastCycleSearchMs >= this.calls.count / 100) {
      this.#lastCycleSearchMs = nowMs;
      breakCycles(this.calls.list(), nowMs - SWEEP_MS);
    }
    releaseOverlapTracking();
    this.collector.checkHeap();
  }

  async #finish(): Promise<void> {
    const { collector, router } = this;
    collector.close();
    this.streams.wakeAll();
    const backgroundStopped = this.stopBackgroundCalls();
    // One error for all, since an error takes more memory than an activation does.
    const reason = new GpuActorsError('STOPPED', 'The grain is deactivating, because its silo is stopping.');
    for (const activation of collector.activations()) activation.endLifetime(reason);
    // If the stop runs out of time, one slow call must not have cost every other grain its onDeactivate.
    const stopDeactivating = every(this.#clock, IDLE_AT_STOP_MS, () => collector.deactivateIdle());
    await this.#idle();
    stopDeactivating();
    for (let round = 1; collector.count > 0; round++) {
      if (round >= MAX_STOP_ROUNDS) router.maxStopDepth = 0;
      collector.deactivateAll();
      await collector.drained();
      await this.#idle();
    }
    router.maxStopDepth = 0;
    await backgroundStopped;
    await this.streams.stop();
  }

  async #idle(): Promise<void> {
    while (this.calls.count > 0 || this.transactions.isBusy) {
      await this.transactions.idle();
      await this.calls.empty();
    }
  }
}

function eventStreamOf({ actors, grains }: HostParts, actor: string, event: string): EventStream {
  const type = actors.find(({ name }) => name === actor);
  if (!type) throw invalidArgument(`A grain subscribes to ${actor}, which this silo does not host. Host it again.`);
  return grains.stream([type, event]) as EventStream;
}
