import type { Clock } from '../base/clock.js';
import { expiryError } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { latest, pendingPromise } from '../base/hot-path.js';
import { stopped } from '../base/lifecycle.js';
import { randomId, systemRandom, type Random } from '../base/random.js';
import type { Store } from '../storage/store.js';
import { NO_TELEMETRY, type GrainCensus, type Telemetry } from '../telemetry/telemetry.js';
import { Call, NO_REQUEST, type Receipt } from './call.js';
import { Catalog } from './catalog.js';
import { FLAG, MAX_GRAIN_KEY_BYTES, OBJECT, requireName, requireOptions, SIGNAL, TIMEOUT } from './checks.js';
import { Collector } from './collector.js';
import { copy, copyEach } from './copy.js';
import { deliver } from './deliver.js';
import { Dispatcher } from './dispatcher.js';
import type { GrainType, Method } from './grain-type.js';
import { Mailbox } from './mailbox.js';
import { censusOf, observe } from './observe.js';
import type { Heritage, Origin, ReferenceClass } from './reference.js';
import { Reminders } from './reminders.js';
import type { Settings } from './settings.js';
import type { EventStream } from './streams/stream.js';
import { Streams, type StreamAccess } from './streams/streams.js';
import { Subscriptions } from './streams/subscriptions.js';
import { Transactions } from './transactions.js';
import type { GrainCallOptions, RequestContext, Silo } from './types.js';
import { Watchdog } from './watchdog.js';

const MAX_CALLS = 1_000_000;
/** Once the silo is stopping, a chain of calls can grow by this many, and deactivation can wake grains this many times. */
const MAX_LATENESS = 100;
const MAX_STOP_ROUNDS = 8;
/** How long a stop keeps idle grains active, for the sake of the calls that are still running. */
const IDLE_AT_STOP_MS = 1000;
export const CALL_RULES = { timeoutMs: TIMEOUT, signal: SIGNAL, request: OBJECT, detached: FLAG };

/** What a host that has only some of the grains needs of the cluster around it. */
export interface Abroad {
  readonly streams: StreamAccess;
  /** Every reference is one of these, even to a grain that is here. */
  referenceClass(typeId: string): ReferenceClass;
  /** Settles once it is sure that no other host had taken over when it was called. */
  confirm(): Promise<void>;
}

export interface HostParts {
  readonly store: Store;
  /** Whether the store outlives the process. */
  readonly durable: boolean;
  readonly clock: Clock;
  readonly random?: Random;
  readonly settings: Settings;
  readonly siloSeenBy: (origin: Origin) => Silo;
  readonly eventsOf: (actor: string, event: string) => EventStream;
  readonly abroad?: Abroad;
  readonly telemetry?: Telemetry;
}

export function requestOf(sender: Heritage | undefined, added: RequestContext | undefined): RequestContext {
  const inherited = sender?.request ?? NO_REQUEST;
  if (inherited === NO_REQUEST && !added) return NO_REQUEST;
  return Object.freeze(copy({ ...inherited, ...added }, 'The request context'));
}

/** Hosts a silo's grains, streams and transactions. */
export class Host implements HostParts {
  readonly store: Store;
  readonly durable: boolean;
  readonly clock: Clock;
  readonly settings: Settings;
  readonly siloSeenBy: HostParts['siloSeenBy'];
  readonly eventsOf: HostParts['eventsOf'];
  readonly abroad: Abroad | undefined;
  readonly telemetry: Telemetry;
  readonly random: Random;
  readonly catalog: Catalog;
  readonly streams = new Streams(this);
  readonly subscriptions = new Subscriptions(this);
  readonly dispatcher = new Dispatcher(this, () => this.collector.checkHeap());
  readonly watchdog = new Watchdog(this);
  readonly collector: Collector = new Collector(this);
  readonly reminders = new Reminders(this);
  readonly transactions = new Transactions(this);
  /** The monotonic clock as it was last read, which is within a patrol of now while any call runs. */
  recentMs = 0;
  stopping = false;
  /** Not even grains may call any more. */
  #closed = false;
  #lastId = 0;
  readonly #etagPrefix: string;
  #upkeepStopped: Promise<unknown> | undefined;
  readonly #census: GrainCensus = censusOf(this);

  constructor(classes: readonly unknown[], parts: HostParts) {
    this.store = parts.store;
    this.durable = parts.durable;
    this.clock = parts.clock;
    this.random = parts.random ?? systemRandom;
    this.#etagPrefix = randomId(this.random).slice(0, 24);
    this.settings = parts.settings;
    this.siloSeenBy = parts.siloSeenBy;
    this.eventsOf = parts.eventsOf;
    this.abroad = parts.abroad;
    this.telemetry = parts.telemetry ?? NO_TELEMETRY;
    this.catalog = new Catalog(this, classes);
  }

  /** Calls and transactions share one series of ids, which is also their order of arrival. */
  nextId(): number {
    return ++this.#lastId;
  }

  newEtag(): string {
    return this.#etagPrefix + this.nextId().toString(36).padStart(12, '0');
  }

  async load(): Promise<void> {
    await this.streams.load();
    await this.reminders.load();
    await this.subscriptions.load();
  }

  start(): void {
    this.telemetry.grainHosts?.add(this.#census);
    this.reminders.start();
    this.subscriptions.start();
  }

  get(type: unknown, key: unknown, options: unknown, origin: Origin | undefined): object {
    return new (this.catalog.referenceTo(type))(key, options as GrainCallOptions, origin);
  }

  /** A call through a reference. It takes over `args`. */
  call(
    type: GrainType,
    method: Method,
    key: unknown,
    args: unknown[],
    options: GrainCallOptions | undefined,
    origin: Origin | undefined,
  ): Promise<unknown> {
    const reply = pendingPromise();
    const { resolve, reject } = latest;
    try {
      const call = new Call(
        this.nextId(),
        type,
        method,
        keyOf(key, type),
        args,
        (this.recentMs = this.clock.monotonicMs()),
      );
      call.resolve = resolve;
      call.reject = reject;
      call.origin = origin;
      copyEach(args, method.label, call, method.borrows);
      const sender = origin?.sender();
      if (this.stopping) call.lateness = this.requireLateCaller(method.label, sender);
      if (sender !== undefined || options !== undefined) inherit(call, sender, options);
      this.route(call);
      if (options && !call.ended) this.watchdog.watch(call, options.timeoutMs, options.signal);
    } catch (error) {
      reject(this.refused(error, options, origin));
    }
    return reply;
  }

  /** A call that is refused as it is made ends its transaction, as any other failed call does. */
  refused(error: unknown, options: GrainCallOptions | undefined, origin: Origin | undefined): unknown {
    const transaction = options?.detached ? undefined : origin?.sender()?.transaction;
    if (transaction) this.transactions.attempts.get(transaction.id)?.abort(error);
    return error;
  }

  /** The one way to a grain: every call, tick and delivery passes here. It throws if the call is refused. */
  route(call: Call): void {
    const { type, key } = call;
    let mailbox = type.mailboxes.get(key);
    if (this.watchdog.count >= MAX_CALLS) throw overloaded('This silo', MAX_CALLS);
    if (!mailbox) requireName(key, `The key of a ${type.id}`, MAX_GRAIN_KEY_BYTES, true);
    else if (mailbox.length >= type.mailboxLimit) throw overloaded(`${type.id}(${describe(key)})`, mailbox.length);
    if (call.transaction) this.transactions.admit(call);
    if (!mailbox) type.mailboxes.set(key, (mailbox = new Mailbox(this, type, key)));
    if (this.telemetry.counters) observe(call, this.telemetry.counters, this.telemetry.tracer);
    this.watchdog.add(call);
    mailbox.add(call);
  }

  deliver(type: GrainType, key: string, method: Method, receipt?: Receipt): Promise<boolean> {
    const call = new Call(this.nextId(), type, method, key, [], (this.recentMs = this.clock.monotonicMs()));
    return this.outsideTraces(() => deliver(this, call, receipt));
  }

  outsideTraces<T>(action: () => T): T {
    const { tracer } = this.telemetry;
    return tracer ? tracer.detached(action) : action();
  }

  /** While the silo stops, only the work that it is waiting for may start more. This gives that work's lateness. */
  requireLateCaller(what: string, sender: Heritage | undefined): number {
    const lateness = sender instanceof Call ? sender.lateness + 1 : 1;
    if (!sender || this.#closed || lateness > MAX_LATENESS) throw stopped(what);
    return lateness;
  }

  report(error: unknown, { type, key }: { type: GrainType; key: string }, method: string): void {
    try {
      this.settings.onError(error, { grain: type.id, key, method });
    } catch (thrown) {
      process.emitWarning(`grains.onError threw ${describe(thrown)}.`);
    }
  }

  /** No reminder or subscription wakes a grain from now on. */
  stopUpkeep(): Promise<unknown> {
    return (this.#upkeepStopped ??= Promise.all([this.reminders.stop(), this.subscriptions.stop()]));
  }

  async stop(): Promise<void> {
    this.stopping = true;
    this.collector.stop();
    this.streams.stopHolding();
    const upkeep = this.stopUpkeep();
    // One error for all, since an error takes more memory than an activation does.
    const reason = new GpuActorsError('STOPPED', 'The grain is deactivating, because its silo is stopping.');
    for (const activation of this.collector.activations()) activation.endLifetime(reason);
    // If the stop is cut off, one slow call must not have cost every other grain its onDeactivate.
    const sweepLater = (): (() => void) =>
      this.clock.after(IDLE_AT_STOP_MS, () => {
        this.collector.retireIdle();
        cancel = sweepLater();
      });
    let cancel = sweepLater();
    await this.#quiet();
    cancel();
    for (let round = 1; this.collector.count > 0; round++) {
      this.#closed ||= round >= MAX_STOP_ROUNDS;
      this.collector.retireAll();
      await this.collector.rested();
      await this.#quiet();
    }
    this.#closed = true;
    await upkeep;
    await this.streams.stop();
    this.watchdog.stop();
    this.telemetry.grainHosts?.delete(this.#census);
  }

  cutOff(): void {
    this.stopping = this.#closed = true;
    this.telemetry.grainHosts?.delete(this.#census);
    this.transactions.cutOff();
    for (const call of this.watchdog.calls()) this.watchdog.expire(call, 'stopped');
    for (const activation of this.collector.activations()) activation.discard();
  }

  async #quiet(): Promise<void> {
    while (this.watchdog.count > 0 || this.transactions.busy) {
      await this.transactions.finished();
      await this.watchdog.empty();
    }
  }
}

export function keyOf(key: unknown, type: { readonly id: string }): string {
  if (typeof key === 'string') return key;
  throw invalidArgument(`The key of a ${type.id} is ${describe(key)}. Pass a string or a finite number.`);
}

function inherit(call: Call, sender: Heritage | undefined, options: GrainCallOptions | undefined): void {
  if (options !== undefined) {
    const { timeoutMs, signal } = requireOptions<GrainCallOptions>(options, call.method.label, CALL_RULES);
    if (signal?.aborted) throw expiryError(call.method.label, { aborted: signal.reason }, false);
    if (timeoutMs !== undefined) call.deadlineMs = call.madeMs + (call.timeoutMs = timeoutMs);
  }
  call.request = requestOf(sender, options?.request);
  if (!sender || options?.detached) return;
  call.callerId = sender.id;
  call.freesMemory = sender instanceof Call && sender.freesMemory;
  call.transaction = sender.transaction;
}

const overloaded = (who: string, count: number): Error =>
  new GpuActorsError('OVERLOADED', `${who} has ${count} grain calls waiting already. Await some before making more.`);
