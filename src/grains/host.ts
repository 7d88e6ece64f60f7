import { every, type Clock } from '../base/clock.js';
import { GpuActorsError } from '../base/errors.js';
import { Lifecycle } from '../base/lifecycle.js';
import type { Random } from '../base/random.js';
import type { Store } from '../storage/store.js';
import { NO_TELEMETRY, type GrainCensus, type Telemetry } from '../telemetry/telemetry.js';
import { releaseOverlapTracking } from './activation.js';
import { Attempt } from './attempt.js';
import { CallTable, SWEEP_MS } from './call-table.js';
import { hostedReference, type Catalog } from './catalog.js';
import { Collector } from './collector.js';
import { Context, type ContextParts } from './context.js';
import { Coordinator } from './coordinator.js';
import { breakCycles } from './cycles.js';
import { Dispatcher } from './dispatcher.js';
import { grainTypesOf } from './grain-type.js';
import type { Mailbox } from './mailbox.js';
import { censusOf, observe } from './observe.js';
import { References, unhostedReference } from './reference.js';
import { Reminders } from './reminders.js';
import { Router } from './router.js';
import { StateStore } from './saved-state.js';
import type { Settings } from './settings.js';
import { Streams, type StreamAccess } from './streams/streams.js';
import { Subscriptions, type SubscriptionsHost } from './streams/subscriptions.js';

/** During a stop, `onDeactivate` can wake other grains, whose own hooks can wake more, for this many generations. */
export const MAX_STOP_ROUNDS = 8;
/** How long a stop keeps idle grains active, for the sake of the calls that are still running. */
const IDLE_AT_STOP_MS = 1000;

/** How a host that has only some of a cluster's grains reaches the rest. Even calls to its own grains go this way. */
export interface RemoteGrains {
  readonly references: References;
  readonly streams: StreamAccess;
}

export interface HostParts extends Pick<ContextParts, 'siloSeenBy'>, Pick<SubscriptionsHost, 'eventsOf'> {
  readonly store: Store;
  /** Whether the store outlives the process. */
  readonly durable: boolean;
  readonly clock: Clock;
  readonly random: Random;
  readonly settings: Settings;
  readonly remoteGrains?: RemoteGrains;
  readonly telemetry?: Telemetry;
}

/** Builds the parts that run a silo's or a shard's grains, and starts and stops them. None of them refers back to it. */
export class Host {
  readonly store: Store;
  readonly catalog: Catalog;
  readonly references: References;
  readonly calls: CallTable;
  readonly router: Router;
  readonly collector: Collector;
  readonly streams: Streams;
  readonly transactions: Coordinator<Attempt>;
  readonly census: GrainCensus;
  readonly #parts: HostParts;
  readonly #reminders: Reminders;
  readonly #subscriptions: Subscriptions;
  readonly #lifecycle = new Lifecycle();
  #backgroundStopped: Promise<unknown> | undefined;
  #lastCycleSearchMs = 0;

  constructor(classes: readonly unknown[], parts: HostParts) {
    const { store, clock, random, settings, remoteGrains, telemetry = NO_TELEMETRY } = (this.#parts = parts);
    const [lifecycle, { counters, tracer }] = [this.#lifecycle, telemetry];
    const types = grainTypesOf(classes, settings.idleMs, settings.filters);
    const directory = Array.from(types, () => new Map<string, Mailbox>());
    const references = (this.references =
      remoteGrains?.references ??
      new References((id) => (types.has(id) ? hostedReference(router, types.get(id)!) : unhostedReference(id))));
    const catalog = (this.catalog = { types, referenceClass: (id: string) => references.referenceClass(id) });
    const states = new StateStore((this.store = store), catalog, random);
    const calls = (this.calls = new CallTable({ clock, lifecycle, onSweep: (nowMs) => this.#onSweep(nowMs) }));
    const collector = (this.collector = new Collector({ clock, types: [...types.values()], directory, settings }));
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
      observe: counters && ((call) => observe(call, clock, counters, tracer)),
      // An empty commit fails once another silo owns the store.
      confirmOwner: remoteGrains && (() => store.commit([])),
    }));
    const streams = (this.streams = new Streams({
      store,
      durable: parts.durable,
      clock,
      telemetry,
      catalog,
      dispatcher,
      get stopping() {
        return !lifecycle.isRunning;
      },
      requireLateCaller: (what, sender) => router.admitWhileStopping(what, sender),
    }));
    const subscriptions = (this.#subscriptions = new Subscriptions({
      store,
      clock,
      random,
      catalog,
      streams,
      abroad: remoteGrains,
      get stopping() {
        return !lifecycle.isRunning;
      },
      eventsOf: parts.eventsOf,
      deliver: router.deliver.bind(router),
      report: settings.report,
    }));
    const reminders = (this.#reminders = new Reminders({ clock, store, catalog, router }));
    const contextParts: ContextParts = { clock, router, reminders, subscriptions, siloSeenBy: parts.siloSeenBy };
    this.transactions = this.#ownCoordinator();
    this.census = censusOf(types, directory, states);
    lifecycle.use(calls);
    lifecycle.defer(releaseOverlapTracking);
    lifecycle.defer(() => telemetry.grainHosts?.delete(this.census));
  }

  get stopping(): boolean {
    return !this.#lifecycle.isRunning;
  }

  async load(): Promise<void> {
    await this.streams.load();
    await this.#reminders.load();
    await this.#subscriptions.load();
  }

  start(): void {
    this.#parts.telemetry?.grainHosts?.add(this.census);
    this.#reminders.start();
    this.#subscriptions.start();
  }

  /** From now on, no reminder or subscription wakes a grain. It settles once the calls that they have made are over. */
  stopBackgroundCalls(): Promise<unknown> {
    return (this.#backgroundStopped ??= Promise.all([this.#reminders.stop(), this.#subscriptions.stop()]));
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
    for (const activation of this.collector.activations()) activation.discard();
    void this.#lifecycle.close();
  }

  /** A lone silo's transactions have one participant, which is this host. */
  #ownCoordinator(): Coordinator<Attempt> {
    const { store, clock } = this.#parts;
    return new Coordinator({
      clock,
      references: this.references,
      open: (call, caller, request) => {
        if (this.stopping) this.router.admitWhileStopping(call.label, caller);
        const age = this.calls.nextId();
        return () => new Attempt({ age, arrival: age, request, caller });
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
    this.streams.stopHolding();
    const backgroundStopped = this.stopBackgroundCalls();
    // One error for all, since an error takes more memory than an activation does.
    const reason = new GpuActorsError('STOPPED', 'The grain is deactivating, because its silo is stopping.');
    for (const activation of collector.activations()) activation.endLifetime(reason);
    // If the stop runs out of time, one slow call must not have cost every other grain its onDeactivate.
    const stopRetiring = every(this.#parts.clock, IDLE_AT_STOP_MS, () => collector.retireIdle());
    await this.#idle();
    stopRetiring();
    for (let round = 1; collector.count > 0; round++) {
      if (round >= MAX_STOP_ROUNDS) router.maxStopDepth = 0;
      collector.retireAll();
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
