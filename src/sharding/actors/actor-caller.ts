import type { ActorCallOptions } from '../../actors/client-types.js';
import type { EventColumns } from '../../actors/event-feed.js';
import { queryMethods } from '../../actors/queries.js';
import { referenceClass, type Caller, type Reach, type ReferenceClass } from '../../actors/reference.js';
import { checkName } from '../../actors/repeatable.js';
import { onAbort } from '../../base/abort.js';
import { systemClock } from '../../base/clock.js';
import { ACTOR_CALL_OPTIONS, checkOptions, expiryError, watch, type CallOptions } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Feed } from '../../base/feed.js';
import { stopped } from '../../base/lifecycle.js';
import type { WorkOrder } from '../../device/work-order.js';
import { withPinnedCaptures } from '../../engine/plan.js';
import type { EventSources } from '../../grains/streams/stream.js';
import { actorShapeOf, behaviourOf } from '../../schema/actor.js';
import { requireEvent } from '../../schema/contract.js';
import { Courier } from '../links/courier.js';
import { shardsOf, tell, uniqueName, type Network } from '../links/network.js';
import { isUnnamed, nameForReader } from '../links/readers.js';
import { allWork, manyWork, onceWork, type Calling } from './bulk-calls.js';
import { outlineOf, type Message } from './contracts.js';
import { MergedEvents } from './event-feed.js';
import { fanOut, type Work } from './fan-out.js';
import { Order } from './order.js';
import { queryWork } from './queries.js';
import type { ConsumerRequest, ReplaceRequest } from './requests.js';
import { eventSignature } from './signatures.js';
import { SingleCaller } from './single-calls.js';
import { patchTableWork, setTablesWork } from './tables.js';

const typeOf = (type: unknown) => outlineOf(actorShapeOf(type)).type;

/** One caller's way to the actors of all shards. */
export class ActorCaller implements EventSources {
  readonly queries = queryMethods(typeOf, (query) =>
    this.#submit(query.label, query.options, () => queryWork(this.#courier, query)),
  );
  readonly #courier: Courier;
  readonly #device: WorkOrder | undefined;
  readonly #order: Order;
  readonly #singles: SingleCaller;
  readonly #keepsConsumers: boolean;
  readonly #references = new WeakMap<object, Record<Reach, ReferenceClass>>();
  /** By event and consumer. */
  readonly #feeds = new Map<string, MergedEvents>();
  #isStopping = false;

  /** Where nothing is durable, consumers' names mean nothing. */
  constructor(network: Network, keepsConsumers: boolean, device?: WorkOrder) {
    this.#device = device;
    this.#courier = new Courier(network);
    this.#order = new Order(this.#courier);
    this.#singles = new SingleCaller(this.#courier, this.#order);
    this.#keepsConsumers = keepsConsumers;
  }

  reference(reach: Reach, type: unknown, target: unknown, options: CallOptions | undefined): object {
    return new (this.#references.get(type as object) ?? this.#makeReferences(type))[reach](target, options);
  }

  setTables(type: unknown, tables: unknown, options?: CallOptions): Promise<void> {
    return this.#submit('setTables()', options, () =>
      setTablesWork({ courier: this.#courier, order: this.#order, device: this.#device }, typeOf(type), tables),
    );
  }

  patchTable(type: unknown, name: unknown, rows: unknown, values: unknown, options?: CallOptions): Promise<void> {
    return this.#submit('patchTable()', options, () =>
      patchTableWork(
        { courier: this.#courier, order: this.#order, device: this.#device },
        typeOf(type),
        name,
        rows,
        values,
      ),
    );
  }

  replace(implementation: unknown, options?: CallOptions): Promise<void> {
    return this.#submit('replace()', options, () => {
      if (!this.#courier.network.isLocal)
        throw new GpuActorsError(
          'UNSUPPORTED',
          "A cluster's handlers cannot be replaced from one silo. Start silos with the new ones, and stop the old.",
        );
      const behaviour = withPinnedCaptures(behaviourOf(implementation));
      const request: ReplaceRequest = { op: 'replace', behaviour };
      const shards = shardsOf(this.#courier.network.poolOf('actor', behaviour.actor.name));
      const requests = shards.map((shard) => [shard, request] as const);
      this.#courier.network.noteReplacement!(behaviour);
      return { changesState: true, start: async (wish) => void (await fanOut(this.#courier, requests, wish, true)) };
    });
  }

  open(type: unknown, name: unknown, options: { consumer?: string; signal?: AbortSignal } = {}): Feed<EventColumns> {
    const { signature, shards } = this.#eventOf(type, name, 'events()');
    const { signal } = checkOptions(options, 'events()', ['consumer']);
    const named = checkName(options.consumer, 'events(): consumer');
    const { network } = this.#courier;
    const request = {
      signature,
      consumer: (this.#keepsConsumers && named) || nameForReader(network),
      token: uniqueName(network),
    };
    const id = signature + request.consumer;
    this.#feeds.get(id)?.end();
    const joining = this.#inOrder(shards, { ...request, op: 'listen' });
    const feed = new MergedEvents(network, request, () => {
      unwatch?.();
      this.#feeds.delete(id);
      if (isUnnamed(request.consumer) && !network.isLocal)
        void joining
          .catch(() => {})
          .then(() => shards.forEach((shard) => tell(network, shard, { ...request, op: 'forget' })));
    });
    this.#feeds.set(id, feed);
    feed.follow(shards, joining);
    const unwatch = signal && onAbort(signal, () => feed.end());
    if (signal?.aborted) feed.end();
    return feed;
  }

  async forget(type: unknown, name: string, consumer: string): Promise<void> {
    const { signature, shards } = this.#eventOf(type, name, 'forget()');
    this.#feeds.get(signature + consumer)?.end();
    await this.#inOrder(shards, { op: 'forget', signature, consumer });
  }

  /** Finishes the calls already made, and refuses any more. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    this.#singles.flush();
    await this.#order.idle();
    const unwatch = watch(systemClock, {}, () => this.cutOff());
    await Promise.all(Array.from(this.#feeds.values(), (feed) => feed.drain())).finally(unwatch);
    this.#courier.close();
  }

  /** A reader may itself be waiting for the caller to stop, so from here on none holds a shard up. */
  stopHolding(): void {
    for (const feed of this.#feeds.values()) feed.stopHolding();
  }

  cutOff(): void {
    this.#isStopping = true;
    this.#singles.flush();
    this.#singles.cancel('stopped');
    for (const feed of this.#feeds.values()) feed.end();
    this.#courier.close();
  }

  #eventOf(type: unknown, name: unknown, what: string): { signature: string; shards: string[] } {
    if (this.#isStopping) throw stopped(what);
    const actor = actorShapeOf(type);
    requireEvent(actor, name);
    const signature = eventSignature(outlineOf(actor).events.find((event) => event.name === name)!);
    return { signature, shards: shardsOf(this.#courier.network.poolOf('actor', actor.name)) };
  }

  #inOrder(shards: readonly string[], request: ConsumerRequest): Promise<(Feed<EventColumns> | undefined)[]> {
    const requests = shards.map((shard) => [shard, request] as const);
    const start: Work<never[]>['start'] = async (wish) =>
      (await fanOut<never>(this.#courier, requests, wish, false)).values;
    return this.#enqueue('events()', undefined, { changesState: false, start });
  }

  #makeReferences(type: unknown): Record<Reach, ReferenceClass> {
    const actor = actorShapeOf(type);
    const { messages } = outlineOf(actor);
    const make = (reach: Reach, caller: (message: Message) => Caller): ReferenceClass =>
      referenceClass(actor, reach, (position) => caller(messages[position]), this.#courier.network.telemetry);
    const references = {
      get: make('get', (message) => this.#singleCaller(message)),
      many: make(
        'many',
        (message) => (keys, options, args, output) =>
          this.#call(message, options, (calling) => manyWork(calling, keys, args, output)),
      ),
      all: make(
        'all',
        (message) => (_, options, args) => this.#call(message, options, (calling) => allWork(calling, args)),
      ),
    };
    this.#references.set(type as object, references);
    return references;
  }

  #singleCaller(message: Message): Caller {
    return (key, options, args) => {
      if (options && (options as ActorCallOptions).idempotencyKey !== undefined)
        return this.#call(message, options, (calling) => onceWork(calling, key, args));
      try {
        return this.#singles.call(message, key, args, this.#admit(message.method.label, options));
      } catch (error) {
        return Promise.reject(error);
      }
    };
  }

  #call<T>(message: Message, options: ActorCallOptions | undefined, make: (calling: Calling) => Work<T>): Promise<T> {
    const { label } = message.method;
    return this.#submit(label, options, () => {
      const idempotencyKey = checkName(options?.idempotencyKey, `${label}: idempotencyKey`);
      return make({
        courier: this.#courier,
        order: this.#order,
        device: this.#device,
        message,
        now: this.#order.now(),
        idempotencyKey,
      });
    });
  }

  /** The work takes its place in the order before this returns. */
  #submit<T>(label: string, given: CallOptions | undefined, make: () => Work<T>): Promise<T> {
    try {
      const options = this.#admit(label, given);
      this.#order.requireRoom();
      return this.#enqueue(label, options, make());
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #enqueue<T>(label: string, options: CallOptions | undefined, work: Work<T>): Promise<T> {
    const { changesState, holds = false } = work;
    this.#singles.flush();
    return this.#courier.call(
      label,
      options,
      changesState,
      (wish) =>
        new Promise<T>((resolve, reject) => {
          let isRefused = false;
          const prepare =
            work.prepare && (() => work.prepare!().catch((error: unknown) => ((isRefused = true), reject(error))));
          const run = async (): Promise<void> => {
            if (!isRefused && !wish.isAbandoned!()) await work.start(wish).then(resolve, reject);
            work.release?.();
          };
          this.#order.add({ holds, prepare, run });
        }),
    );
  }

  #admit(label: string, given: CallOptions | undefined): CallOptions | undefined {
    if (this.#isStopping) throw stopped(label);
    const options = given === undefined ? undefined : checkOptions(given, label, ACTOR_CALL_OPTIONS);
    if (options?.signal?.aborted) throw expiryError(label, { aborted: options.signal.reason }, false);
    return options;
  }
}
