import { onAbort } from '../../base/abort.js';
import { sleep } from '../../base/clock.js';
import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { randomId, type Random } from '../../base/random.js';
import { entriesOf, SMALL_ENTRIES } from '../../storage/ranges.js';
import type { StoreKey } from '../../storage/store.js';
import type { Receipt } from '../call.js';
import { commitError } from '../checks.js';
import { decode, encode } from '../encoding.js';
import type { GrainType, Method } from '../grain-type.js';
import type { StreamsHost } from './host.js';
import { retryDelayMs } from '../router.js';
import { BATCH_BYTES, copyItems } from './chunk.js';
import { EventStream, NamedStream } from './stream.js';
import type { StreamAccess } from './streams.js';

/** What subscriptions need of their grains' host. */
export interface SubscriptionsHost extends Pick<StreamsHost, 'store' | 'clock' | 'stopping'> {
  readonly catalog: StreamsHost['catalog'] & { readonly types: ReadonlyMap<unknown, GrainType> };
  readonly random: Random;
  readonly streams: StreamAccess;
  /** In a cluster, the streams are on other shards. */
  readonly remoteGrains: { readonly streams: StreamAccess } | undefined;
  eventsOf(actor: string, event: string): EventStream;
  /** Calls a grain, and gives whether the call succeeded. */
  deliver(type: GrainType, key: string, method: Method, receipt?: Receipt): Promise<boolean>;
  report(error: unknown, grain: { type: GrainType; key: string }, method: string): void;
}

/** A stream's name, or an actor type's name and its event's. */
type Address = [stream: string] | [actor: string, event: string];

interface Subscriber {
  readonly type: GrainType;
  readonly key: string;
  readonly address: Address;
  method: string;
  /** Its name as a consumer, which no later subscription of the same grain shares. */
  readonly consumer: string;
  readonly ending: AbortController;
}

const PREFIX = ['stream', 'subscriber'];
const storeKeyOf = (type: GrainType, key: string, address: Address): StoreKey => [...PREFIX, type.id, key, ...address];

function addressOf(stream: unknown): Address {
  if (stream instanceof NamedStream) return [stream.name];
  if (stream instanceof EventStream) return [stream.actorName, stream.event];
  throw invalidArgument(`${describe(stream)} is not a stream. Pass what silo.stream() gives.`);
}

/** Grains' subscriptions. Each is a named consumer whose items become calls, one batch at a time. */
export class Subscriptions {
  readonly #host: SubscriptionsHost;
  readonly #subscribers = new Map<string, Subscriber>();
  readonly #running = new Set<Promise<void>>();

  constructor(host: SubscriptionsHost) {
    this.#host = host;
  }

  async load(): Promise<void> {
    const { store, catalog } = this.#host;
    for (const type of catalog.types.values()) {
      for await (const entry of entriesOf(store, [...PREFIX, type.id], SMALL_ENTRIES)) {
        const [key, ...address] = entry.key.slice(3) as [string, ...Address];
        const [method, consumer] = decode(entry.value, `A subscription of ${type.id}`, catalog) as string[];
        const subscriber = { type, key, address, method, consumer, ending: new AbortController() };
        this.#subscribers.set(JSON.stringify(entry.key), subscriber);
      }
    }
  }

  start(): void {
    for (const subscriber of this.#subscribers.values()) this.#run(subscriber);
  }

  /** Subscribes a grain, or changes its method. The record is stored before the consumer, so a crash leaves no orphan. */
  async add(stream: unknown, type: GrainType, key: string, method: string): Promise<void> {
    const address = addressOf(stream);
    const storeKey = storeKeyOf(type, key, address);
    const known = this.#subscribers.get(JSON.stringify(storeKey));
    const subscriber = known ?? {
      type,
      key,
      address,
      method,
      consumer: randomId(this.#host.random),
      ending: new AbortController(),
    };
    const recorded = this.#commit(storeKey, encode([method, subscriber.consumer], 'A subscription'), 'subscribe()');
    subscriber.method = method;
    this.#subscribers.set(JSON.stringify(storeKey), subscriber);
    // In a cluster the consumer is in another shard's store, whose commits are not ordered with these.
    if (this.#host.remoteGrains) await recorded;
    if (!known) this.#run(subscriber);
    await Promise.all([recorded, address.length === 1 && this.#streams.sync(address[0])]);
  }

  async remove(stream: unknown, type: GrainType, key: string): Promise<void> {
    const address = addressOf(stream);
    const storeKey = storeKeyOf(type, key, address);
    const subscriber = this.#subscribers.get(JSON.stringify(storeKey));
    this.#subscribers.delete(JSON.stringify(storeKey));
    subscriber?.ending.abort();
    if (subscriber && address.length === 1) await this.#streams.unfollow(address[0], subscriber.consumer);
    else if (subscriber) await (stream as EventStream).forget(subscriber.consumer);
    if (!this.#subscribers.has(JSON.stringify(storeKey))) await this.#commit(storeKey, undefined, 'unsubscribe()');
  }

  /** Starts no more deliveries, and waits for those that have begun. */
  async stop(): Promise<void> {
    for (const { ending } of this.#subscribers.values()) ending.abort();
    await Promise.all(this.#running);
  }

  get #streams(): StreamAccess {
    return (this.#host.remoteGrains ?? this.#host).streams;
  }

  async #commit(key: StoreKey, value: Uint8Array | undefined, what: string): Promise<void> {
    await this.#host.store.commit([{ key, value }]).catch((error) => Promise.reject(commitError(what, error)));
  }

  /** Reads for a subscriber until it ends, starting again after each failure. */
  #run(subscriber: Subscriber): void {
    if (this.#host.stopping) subscriber.ending.abort();
    const { signal } = subscriber.ending;
    const follow = async (): Promise<void> => {
      for (let failures = 1; ; failures++) {
        try {
          return await (subscriber.address.length === 1 ? this.#followLog(subscriber) : this.#followEvents(subscriber));
        } catch (error) {
          if (!signal.aborted) this.#host.report(error, subscriber, subscriber.method);
          await this.#pause(failures, signal);
          if (signal.aborted) return;
        }
      }
    };
    const running: Promise<void> = follow().then(() => void this.#running.delete(running));
    this.#running.add(running);
  }

  async #followLog(subscriber: Subscriber): Promise<void> {
    const { type, key, address, consumer, ending } = subscriber;
    const following = await this.#streams.follow(address[0], consumer, `${type.id}(${describe(key)})`, ending.signal);
    if (!following) return;
    const { reader, receiptFor } = following;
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
    const { done, close } = this.#host.eventsOf(address[0], address[1]!).subscribe(handle, { consumer });
    if (ending.signal.aborted) return close();
    await done.finally(onAbort(ending.signal, () => void close()));
  }

  /** Calls the grain until it has handled the items, and gives false if the subscription ends first. */
  async #deliver(subscriber: Subscriber, items: readonly unknown[], receipt?: Receipt): Promise<boolean> {
    const { type, key, address, ending } = subscriber;
    const id = JSON.stringify(storeKeyOf(type, key, address));
    for (let failures = 1; !ending.signal.aborted; failures++) {
      const method = type.methods.get(subscriber.method);
      if (!method) throw invalidArgument(`${type.id} has no async method ${subscriber.method}(). Restore it.`);
      const run: Method['run'] = (grain, call) => {
        if (this.#subscribers.get(id) !== subscriber) return undefined;
        call.args = [copyItems(items, call)];
        return method.run(grain, call);
      };
      if (await this.#host.deliver(type, key, { ...method, run }, receipt)) return true;
      await this.#pause(failures, ending.signal);
    }
    return false;
  }

  /** Waits before a retry, or until the subscription ends. */
  #pause(failures: number, signal: AbortSignal): Promise<void> {
    return sleep(this.#host.clock, retryDelayMs(failures), { signal, keepsAlive: false });
  }
}
