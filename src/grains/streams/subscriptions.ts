import { onAbort } from '../../base/abort.js';
import { sleep, type Clock } from '../../base/clock.js';
import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { randomId, type Random } from '../../base/random.js';
import { entriesOf, SMALL_ENTRIES } from '../../storage/ranges.js';
import type { Store, StoreKey } from '../../storage/store.js';
import { nameOfGrain, type GrainAddress, type Receipt } from '../call.js';
import { commitError } from '../checks.js';
import { decode, encode } from '../encoding.js';
import type { Catalog, Method } from '../grain-type.js';
import { retryDelayMs, type Router } from '../router.js';
import type { Settings } from '../settings.js';
import { BATCH_BYTES, copyItems } from './chunk.js';
import { EventStream, NamedStream } from './stream.js';
import type { StreamAccess } from './streams.js';

export interface SubscriptionParts {
  readonly clock: Clock;
  readonly random: Random;
  readonly store: Store;
  readonly catalog: Catalog;
  readonly settings: Pick<Settings, 'report'>;
  readonly router: Pick<Router, 'deliver'>;
  readonly streams: StreamAccess;
  /** In a cluster, the streams are on other shards. */
  readonly isShard: boolean;
  eventsOf(actor: string, event: string): EventStream;
}

/** A stream's name, or an actor type's name and its event's. */
type Address = [stream: string] | [actor: string, event: string];

interface Subscriber extends GrainAddress {
  readonly address: Address;
  method: string;
  /** Its name as a consumer, which no later subscription of the same grain shares. */
  readonly consumer: string;
  readonly ending: AbortController;
}

const PREFIX = ['stream', 'subscriber'];
const storeKeyOf = ({ type, key }: GrainAddress, address: Address): StoreKey => [...PREFIX, type.id, key, ...address];
const idOf = (grain: GrainAddress, address: Address): string => JSON.stringify(storeKeyOf(grain, address));

function addressOf(stream: unknown): Address {
  if (stream instanceof NamedStream) return [stream.name];
  if (stream instanceof EventStream) return [stream.actorName, stream.event];
  throw invalidArgument(`${describe(stream)} is not a stream. Pass what silo.stream() gives.`);
}

/** Grains' subscriptions. Each is a named consumer whose items become calls, one batch at a time. */
export class Subscriptions {
  readonly #parts: SubscriptionParts;
  readonly #lifecycle = new Lifecycle();
  readonly #subscribers = new Map<string, Subscriber>();
  readonly #running = new Set<Promise<void>>();

  constructor(parts: SubscriptionParts) {
    this.#parts = parts;
  }

  async load(): Promise<void> {
    const { store, catalog } = this.#parts;
    for (const type of catalog.types.values()) {
      for await (const entry of entriesOf(store, [...PREFIX, type.id], SMALL_ENTRIES)) {
        const [key, ...address] = entry.key.slice(3) as [string, ...Address];
        const [method, consumer] = decode(entry.value, `A subscription of ${type.id}`, catalog) as string[];
        this.#put({ type, key }, address, method, consumer);
      }
    }
  }

  start(): void {
    for (const subscriber of this.#subscribers.values()) this.#run(subscriber);
  }

  /** Subscribes a grain, or changes its method. The record is stored before the consumer, so a crash leaves no orphan. */
  async add(grain: GrainAddress, stream: unknown, method: string): Promise<void> {
    const { random, streams, isShard } = this.#parts;
    const address = addressOf(stream);
    const known = this.#subscribers.get(idOf(grain, address));
    const subscriber = known ?? this.#put(grain, address, method, randomId(random));
    subscriber.method = method;
    const record = encode([method, subscriber.consumer], 'A subscription');
    const recorded = this.#commit(storeKeyOf(grain, address), record, 'subscribe()');
    // In a cluster the consumer is in another shard's store, whose commits are not ordered with these.
    if (isShard) await recorded;
    if (!known) this.#run(subscriber);
    await Promise.all([recorded, address.length === 1 && streams.sync(address[0])]);
  }

  async remove(grain: GrainAddress, stream: unknown): Promise<void> {
    const address = addressOf(stream);
    const id = idOf(grain, address);
    const subscriber = this.#subscribers.get(id);
    this.#subscribers.delete(id);
    subscriber?.ending.abort();
    if (subscriber && address.length === 1) await this.#parts.streams.unfollow(address[0], subscriber.consumer);
    else if (subscriber) await (stream as EventStream).forget(subscriber.consumer);
    if (!this.#subscribers.has(id)) await this.#commit(storeKeyOf(grain, address), undefined, 'unsubscribe()');
  }

  /** Starts no more deliveries, even for later subscriptions, and waits for those that have begun. */
  stop(): Promise<void> {
    return this.#lifecycle.stop(() => {
      for (const { ending } of this.#subscribers.values()) ending.abort();
      return Promise.all(this.#running);
    });
  }

  #put({ type, key }: GrainAddress, address: Address, method: string, consumer: string): Subscriber {
    const subscriber = { type, key, address, method, consumer, ending: new AbortController() };
    this.#subscribers.set(idOf(subscriber, address), subscriber);
    return subscriber;
  }

  async #commit(key: StoreKey, value: Uint8Array | undefined, what: string): Promise<void> {
    await this.#parts.store.commit([{ key, value }]).catch((error) => Promise.reject(commitError(what, error)));
  }

  /** Reads for a subscriber until it ends, starting again after each failure. */
  #run(subscriber: Subscriber): void {
    if (!this.#lifecycle.isRunning) subscriber.ending.abort();
    const { signal } = subscriber.ending;
    const follow = async (): Promise<void> => {
      for (let failures = 1; ; failures++) {
        try {
          return await (subscriber.address.length === 1 ? this.#followLog(subscriber) : this.#followEvents(subscriber));
        } catch (error) {
          if (!signal.aborted) this.#parts.settings.report(error, subscriber, subscriber.method);
          await this.#pause(failures, signal);
          if (signal.aborted) return;
        }
      }
    };
    const running: Promise<void> = follow().then(() => void this.#running.delete(running));
    this.#running.add(running);
  }

  async #followLog(subscriber: Subscriber): Promise<void> {
    const { address, consumer, ending } = subscriber;
    const { reader, receiptFor } = await this.#parts.streams.follow(address[0], consumer, nameOfGrain(subscriber));
    const unwatch = onAbort(ending.signal, () => reader.close());
    try {
      for (let batch; !ending.signal.aborted && (batch = await reader.take(BATCH_BYTES));)
        await this.#deliver(subscriber, batch.items, receiptFor(batch.end));
      if (!ending.signal.aborted)
        throw new GpuActorsError(
          'STATE_CONFLICT',
          'Another silo was reading for this subscription, which now reads again.',
        );
    } finally {
      unwatch();
      reader.close();
    }
  }

  async #followEvents(subscriber: Subscriber): Promise<void> {
    const { address, consumer, ending } = subscriber;
    // A handler that throws leaves its batch unacknowledged.
    const handle = async (batch: unknown): Promise<void> => {
      if (!(await this.#deliver(subscriber, [batch]))) ending.signal.throwIfAborted();
    };
    const { done, close } = this.#parts.eventsOf(address[0], address[1]!).subscribe(handle, { consumer });
    if (ending.signal.aborted) return close();
    await done.finally(onAbort(ending.signal, () => void close()));
  }

  /** Calls the grain until it has handled the items, and gives false if the subscription ends first. */
  async #deliver(subscriber: Subscriber, items: readonly unknown[], receipt?: Receipt): Promise<boolean> {
    const { type, address, ending } = subscriber;
    const id = idOf(subscriber, address);
    for (let failures = 1; !ending.signal.aborted; failures++) {
      const method = type.methods.get(subscriber.method);
      if (!method) throw invalidArgument(`${type.id} has no async method ${subscriber.method}(). Restore it.`);
      const run: Method['run'] = (grain, call) => {
        if (this.#subscribers.get(id) !== subscriber) return undefined;
        call.args = [copyItems(items, call)];
        return method.run(grain, call);
      };
      if (await this.#parts.router.deliver(subscriber, { ...method, run }, receipt)) return true;
      await this.#pause(failures, ending.signal);
    }
    return false;
  }

  /** Waits before a retry, or until the subscription ends. */
  #pause(failures: number, signal: AbortSignal): Promise<void> {
    return sleep(this.#parts.clock, retryDelayMs(failures), { signal, keepsAlive: false });
  }
}
