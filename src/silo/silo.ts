import { allWork, manyWork } from '../actors/bulk-work.js';
import { endpointOf, type Endpoint } from '../actors/call-batch.js';
import type { ActorCallOptions, Silo } from '../actors/client-types.js';
import { stopCore, type Core } from '../actors/core.js';
import { endedWhenDropped } from '../actors/dropped-feeds.js';
import { makeHostColumn } from '../actors/host-column.js';
import { timedCaller } from '../actors/observed-caller.js';
import { queriesOf } from '../actors/queries.js';
import { RecentReplies } from '../actors/recent-replies.js';
import { referenceClass, type Caller, type Reach, type ReferenceClass } from '../actors/reference.js';
import { checkName, onceFor, singleWork, type Once, type ReplyKeeper } from '../actors/repeatable.js';
import { SingleLane } from '../actors/single-lane.js';
import { patchTableWork, setTablesWork } from '../actors/table-work.js';
import { Task, type Work } from '../actors/task.js';
import { systemClock } from '../base/clock.js';
import { ACTOR_CALL_OPTIONS, checkOptions, expiryError, watch, type CallOptions } from '../base/deadline.js';
import { stopped } from '../base/lifecycle.js';
import { LocalDevice } from '../device/device.js';
import type { Device } from '../device/device-types.js';
import type { WorkOrder } from '../device/work-order.js';
import { findType, requireType, type Method, type RecordType, type TypePlan } from '../engine/plan.js';
import type { Grains } from '../grains/hosting.js';
import type { EventSources } from '../grains/streams/stream.js';
import { actorShapeOf, behaviourOf } from '../schema/actor.js';
import { requireEvent, type ActorShape } from '../schema/contract.js';
import type { Store } from '../storage/store.js';

interface References {
  readonly One: ReferenceClass;
  readonly Many: ReferenceClass;
  readonly All: ReferenceClass;
}

export interface SiloParts extends Core {
  /** For the device's own arrays and kernels. */
  readonly order: WorkOrder;
  readonly grains: Grains;
  /** The store that it opened, and closes last of all. */
  readonly folder: Store | undefined;
}

/** A silo with one engine, in this process. */
export class LocalSilo implements Silo {
  readonly device: Device;
  readonly #parts: SiloParts;
  readonly #singles: SingleLane;
  readonly #references = new WeakMap<object, References>();
  readonly #ending = new AbortController();
  readonly lifetime = this.#ending.signal;
  #replies: ReplyKeeper | undefined;
  #draining: Promise<void> | undefined;

  readonly #queries = queriesOf({
    typeOf: (type) => this.#typeOf(actorShapeOf(type)),
    inspect: (type, label, options, work) =>
      this.#submit(label, options, () => ({
        label,
        changesState: false,
        run: async (_, signal) => work(await this.#parts.engine.open(type), signal),
      })),
  });
  readonly scan = this.#queries.scan;
  readonly count = this.#queries.count;
  readonly sum = this.#queries.sum;
  readonly min = this.#queries.min;
  readonly max = this.#queries.max;
  readonly top = this.#queries.top;

  constructor(parts: SiloParts, reason: string) {
    this.#parts = parts;
    this.#singles = new SingleLane(parts.engine, parts.scheduler, parts.durability?.gate, parts.telemetry.counters);
    this.#replies = parts.durability?.journal.replies;
    this.device = new LocalDevice(parts.order, reason, () => this.#drain());
  }

  get(type: unknown, key: unknown, options?: CallOptions): never {
    if (typeof type === 'function') return this.#parts.grains.get(type, key, options) as never;
    return new (this.#referencesTo(type).One)(key, options) as never;
  }

  stream(...args: unknown[]): never {
    return this.#parts.grains.stream(args) as never;
  }

  transaction(...args: unknown[]): never {
    return this.#parts.grains.transaction(args) as never;
  }

  many(type: unknown, keys: unknown, options?: CallOptions): never {
    return new (this.#referencesTo(type).Many)(keys, options) as never;
  }

  all(type: unknown, options?: CallOptions): never {
    return new (this.#referencesTo(type).All)(undefined, options) as never;
  }

  setTables(type: unknown, tables: unknown, options?: CallOptions): Promise<void> {
    const { engine, order } = this.#parts;
    return this.#submit('setTables()', options, () =>
      setTablesWork(engine, order, this.#typeOf(actorShapeOf(type)), tables),
    );
  }

  patchTable(type: unknown, name: unknown, rows: unknown, values: unknown, options?: CallOptions): Promise<void> {
    const { engine, order } = this.#parts;
    return this.#submit('patchTable()', options, () =>
      patchTableWork(engine, order, this.#typeOf(actorShapeOf(type)), name, rows, values),
    );
  }

  replace(implementation: unknown, options?: CallOptions): Promise<void> {
    return this.#submit('replace()', options, () => {
      const behaviour = behaviourOf(implementation);
      const run = this.#parts.engine.prepareReplacement(this.#typeOf(behaviour.actor), behaviour);
      return { label: `replace(${behaviour.actor.name})`, changesState: true, run };
    });
  }

  events(type: unknown, name: unknown, options: { consumer?: string; signal?: AbortSignal } = {}): never {
    const subject = this.#eventOf(type, name, 'events()');
    const { signal } = checkOptions(options, 'events()', ['consumer']);
    const consumer = checkName(options.consumer, 'events(): consumer');
    const { consumers, durability } = this.#parts;
    this.#singles.close();
    return endedWhenDropped<unknown>(
      durability && consumer ? durability.subscribe(subject, consumer, signal) : consumers.subscribe(subject, signal),
    ) as never;
  }

  /** The same, as streams see them. */
  readonly eventSources: EventSources = {
    open: (type, name, options) => this.events(type, name, options),
    forget: async (type, name, consumer) =>
      this.#parts.durability?.forget(this.#eventOf(type, name, 'forget()'), consumer),
  };

  deadLetters(): ReturnType<Silo['deadLetters']> {
    return endedWhenDropped(this.#parts.consumers.readDeadLetters());
  }

  column(type: unknown, length: number): never {
    if (this.#draining) throw stopped('column()');
    const { order, scheduler } = this.#parts;
    return makeHostColumn(order.backend, type, length, (free) => scheduler.after(free)) as never;
  }

  async stop(options: { timeoutMs?: number } = {}): Promise<void> {
    const { timeoutMs = Infinity } = checkOptions(options, 'stop()');
    const unwatch = watch(systemClock, { timeoutMs }, () => {
      this.#parts.grains.cutOff();
      this.#parts.scheduler.cancelAll('stopped');
      this.#parts.durability?.gate.cancelAll('stopped');
    });
    await this.device.close().finally(unwatch);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** Grains go first, since they may call actors and the device until they have deactivated. */
  #drain(): Promise<void> {
    this.#parts.consumers.stopHolding();
    return this.#parts.grains.stop()?.then(() => this.#drainActors()) ?? this.#drainActors();
  }

  #drainActors(): Promise<void> {
    this.#draining = stopCore(this.#parts).finally(() => this.#parts.folder?.close());
    this.#ending.abort();
    return this.#draining;
  }

  #typeOf(actor: ActorShape): TypePlan {
    return requireType(this.#parts.plan, actor);
  }

  #eventOf(type: unknown, name: unknown, what: string): RecordType {
    if (this.#draining) throw stopped(what);
    const hosted = this.#typeOf(actorShapeOf(type));
    requireEvent(hosted.actor, name);
    return this.#parts.plan.events.find((event) => event.type === hosted && event.name === name)!;
  }

  #referencesTo(type: unknown): References {
    return this.#references.get(type as object) ?? this.#makeReferences(type);
  }

  #makeReferences(type: unknown): References {
    const { plan, engine, order, telemetry } = this.#parts;
    const actor = actorShapeOf(type);
    const hosted = findType(plan, actor);
    const methods = plan.methods.filter((method) => method && method.type === hosted) as Method[];
    // For a type that is not hosted, each call rejects with the reason.
    const make = (reach: Reach, caller: (method: Method) => Caller): ReferenceClass =>
      referenceClass(
        actor,
        reach,
        (position) => (hosted ? caller(methods[position]) : async () => this.#typeOf(actor)),
        telemetry,
      );
    const references = {
      One: make('get', (method) => this.#singleCaller(method)),
      Many: make(
        'many',
        (method) => (keys, options, args, output) =>
          this.#submit(method.label, options, () =>
            manyWork(engine, order, method, keys, args, output, this.#once(method, options)),
          ),
      ),
      All: make(
        'all',
        (method) => (_, options, args) =>
          this.#submit(method.label, options, () => allWork(engine, method, args, this.#once(method, options))),
      ),
    };
    this.#references.set(type as object, references);
    return references;
  }

  #singleCaller(method: Method): Caller {
    const endpoint = endpointOf(method);
    const once: Caller = (key, options, args) => this.#callOnce(endpoint, key, options!, args);
    const callOnce = timedCaller(once, 'single', this.#parts.telemetry.counters);
    return (key, options, args) => {
      if (options && (options as ActorCallOptions).idempotencyKey !== undefined)
        return callOnce(key, options, args, undefined);
      try {
        return this.#singles.call(endpoint, key, args, this.#admit(method.label, options));
      } catch (error) {
        return Promise.reject(error);
      }
    };
  }

  #callOnce(endpoint: Endpoint, key: unknown, options: CallOptions, args: unknown): Promise<unknown> {
    const { method } = endpoint;
    return this.#submit(method.label, options, () =>
      singleWork(this.#parts.engine, endpoint, key, args, this.#once(method, options)!),
    );
  }

  #once({ label }: Method, options: ActorCallOptions | undefined): Once | undefined {
    const key = checkName(options?.idempotencyKey, `${label}: idempotencyKey`);
    return key === undefined ? undefined : onceFor((this.#replies ??= new RecentReplies()), key);
  }

  /** The work takes its place in the order before this returns. */
  #submit<T>(label: string, options: CallOptions | undefined, makeWork: () => Work<T>): Promise<T> {
    const { scheduler } = this.#parts;
    try {
      const admitted = this.#admit(label, options) ?? {};
      scheduler.requireRoom();
      const task = new Task(makeWork(), admitted, this.#parts.durability?.gate);
      this.#singles.close();
      scheduler.add(task);
      return task.result;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #admit(label: string, given: CallOptions | undefined): CallOptions | undefined {
    if (this.#draining) throw stopped(label);
    if (given === undefined) return undefined;
    const options = checkOptions(given, label, ACTOR_CALL_OPTIONS);
    if (options.signal?.aborted) throw expiryError(label, { aborted: options.signal.reason }, false);
    return options;
  }
}
