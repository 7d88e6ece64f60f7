import { localArrays, type BorrowedColumns, type DeviceArrays } from '../../actors/borrowed-columns.js';
import type { DeadLetters } from '../../actors/dead-letters.js';
import type { Operation, Replacement } from '../../actors/operations.js';
import type { ActorPort, TypeLayout } from '../../actors/port.js';
import { watch, type CallOptions } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import type { Feed } from '../../base/feed.js';
import { PendingCall } from '../../base/pending-call.js';
import type { WorkOrder } from '../../device/work-order.js';
import type { DeadLetter } from '../../engine/dead-letters.js';
import { withPinnedCaptures, type RecordType } from '../../engine/plan.js';
import type { ActorShape } from '../../schema/contract.js';
import { tell, uniqueName, type Network } from '../links/network.js';
import { isUnnamed, nameForReader } from '../links/readers.js';
import { failCall, RequestSender, type SendOptions } from '../links/request-sender.js';
import { advanceFanOut } from './advance.js';
import { allFanOut, keyedFanOut, manyFanOut } from './bulk-calls.js';
import { outlineOf, type ShardEndpoint } from './contracts.js';
import { DEAD_LETTER_STEPS, oneByOne } from './dead-letters.js';
import { fanOut, shardsOfType, toEach, type FanOut, type ShardCaller } from './fan-out.js';
import { EVENT_STEPS, MergedEvents, type StepReader } from './merged-events.js';
import { Order } from './order.js';
import { peekFanOut, queryFanOut } from './queries.js';
import { DEAD_LETTERS, type ConsumerRequest, type ReplaceRequest } from './requests.js';
import { sendsFanOut } from './sends.js';
import { eventSignature, type Signature } from './signatures.js';
import { SingleCaller } from './single-calls.js';
import { tablesFanOut } from './tables.js';

/** The port to actors that are split into shards. It splits each call's rows by key, and merges the answers. */
export class ShardedPort implements ActorPort {
  readonly arrays: DeviceArrays;
  readonly #caller: ShardCaller;
  readonly #requestSender: RequestSender;
  readonly #order: Order;
  readonly #singles: SingleCaller;
  readonly #deadLetters: DeadLetters;
  readonly #keepsConsumers: boolean;
  /** By event and consumer. */
  readonly #feeds = new Map<string, MergedEvents<unknown>>();
  /** How many calls have yet to write their replies into a column, which a later call could be reading. */
  #writers = 0;

  /** `device` is the one whose arrays calls may use. Where nothing is durable, consumers' names mean nothing. */
  constructor(network: Network, parts: { deadLetters: DeadLetters; isDurable: boolean; device?: WorkOrder }) {
    this.arrays = localArrays(parts.device);
    this.#requestSender = new RequestSender(network);
    this.#order = new Order(this.#requestSender);
    this.#caller = { requestSender: this.#requestSender, order: this.#order, device: parts.device };
    this.#singles = new SingleCaller(this.#requestSender, this.#order);
    this.#deadLetters = parts.deadLetters;
    this.#keepsConsumers = parts.isDurable;
  }

  layoutOf(actor: ActorShape): TypeLayout {
    return outlineOf(actor);
  }

  call(endpoint: ShardEndpoint, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    return this.#singles.call(endpoint, key, args, options);
  }

  endBatch(): void {
    this.#singles.flush();
  }

  submit(operation: Operation, call: PendingCall, columns: BorrowedColumns): void {
    this.#order.requireRoom();
    const work = this.#workFor(operation, columns);
    const writes = Number(operation.op === 'many' && operation.into !== undefined);
    this.#enqueue(call, work, () => (columns.release(), (this.#writers -= writes)));
    this.#writers += writes;
  }

  subscribe(event: RecordType, named?: string, signal?: AbortSignal): MergedEvents {
    const shards = shardsOfType(this.#requestSender.network, event.type);
    return this.#follow(eventSignature(event), shards, EVENT_STEPS, named).endOn(signal);
  }

  #follow<T>(
    signature: Signature,
    shards: string[],
    reader: StepReader<T>,
    named: string | undefined,
  ): MergedEvents<T> {
    const { network } = this.#requestSender;
    const consumer = (this.#keepsConsumers && named) || nameForReader(network);
    const request = { signature, consumer, token: uniqueName(network) };
    this.#feeds.get(signature + consumer)?.end();
    const joining = this.#askAll<Feed<T> | undefined>(shards, { ...request, op: 'listen' });
    const feed = new MergedEvents(network, request, shards, joining, reader);
    const forget = (): void => shards.forEach((shard) => tell(network, shard, { ...request, op: 'forget' }));
    this.#feeds.set(signature + consumer, feed);
    return feed.onEnd(() => {
      this.#feeds.delete(signature + consumer);
      if (isUnnamed(consumer) && !network.isLocal) joining.then(forget, forget);
    });
  }

  forget(event: RecordType, consumer: string): Promise<unknown> {
    const signature = eventSignature(event);
    this.#feeds.get(signature + consumer)?.end();
    return this.#askAll(shardsOfType(this.#requestSender.network, event.type), { op: 'forget', signature, consumer });
  }

  deadLetters(consumer?: string, signal?: AbortSignal): AsyncIterableIterator<DeadLetter> {
    if (!consumer || !this.#keepsConsumers) return this.#deadLetters.read(signal);
    const shards = this.#requestSender.network.shardsOf('actor');
    // If this is lost, the consumer only gets some again.
    const acknowledge = (shard: string, read: number): void =>
      void this.#askAll([shard], { op: 'acknowledge', signature: DEAD_LETTERS, consumer, read }).catch(() => {});
    return oneByOne(this.#follow(DEAD_LETTERS, shards, DEAD_LETTER_STEPS, consumer).endOn(signal), acknowledge);
  }

  stopHolding(): void {
    for (const feed of this.#feeds.values()) feed.stopHolding();
  }

  async stop(): Promise<void> {
    await this.#order.idle();
    const unwatch = watch(this.#requestSender.network.clock, {}, () => this.close());
    await Promise.all(Array.from(this.#feeds.values(), (feed) => feed.stop()))
      .then(() => this.#order.idle())
      .finally(unwatch);
    this.#requestSender.close();
  }

  close(): void {
    this.#singles.flush();
    this.#singles.cancel('stopped');
    for (const feed of this.#feeds.values()) feed.end();
    this.#requestSender.close();
  }

  #workFor(operation: Operation, columns: BorrowedColumns): FanOut<unknown> {
    switch (operation.op) {
      case 'call':
        return keyedFanOut(this.#caller, operation);
      case 'sends':
        return sendsFanOut(this.#caller, operation);
      case 'many':
        return manyFanOut(this.#caller, operation, columns);
      case 'all':
        return allFanOut(this.#caller, operation);
      case 'query':
        return queryFanOut(this.#requestSender, operation);
      case 'peek':
        return peekFanOut(this.#requestSender, operation);
      case 'snapshot':
        // Each shard commits its own part of a batch. With `prepare`, this starts only once no call is under way.
        return { prepare: async () => {}, start: async () => operation.take() };
      case 'tables':
        return tablesFanOut(this.#caller, operation, columns);
      case 'replace':
        return this.#replacement(operation);
      case 'advance':
        return advanceFanOut(this.#caller, operation);
    }
  }

  #replacement({ type, behaviour }: Replacement): FanOut<void> {
    const { network } = this.#requestSender;
    if (!network.isLocal)
      throw new GpuActorsError(
        'UNSUPPORTED',
        "A cluster's handlers cannot be replaced from one silo. Start silos with the new ones, and stop the old.",
      );
    const request: ReplaceRequest = { op: 'replace', behaviour: withPinnedCaptures(behaviour) };
    const requests = toEach(shardsOfType(network, type), request);
    network.noteReplacement!(request.behaviour);
    return { start: async (sendOptions) => void (await fanOut(this.#requestSender, requests, sendOptions, true)) };
  }

  #askAll<T>(shards: readonly string[], request: ConsumerRequest): Promise<T[]> {
    const call = new PendingCall<T[]>(this.#requestSender.network.clock, 'events()', undefined, false);
    const start = async (sendOptions: SendOptions) =>
      (await fanOut<T>(this.#requestSender, toEach(shards, request), sendOptions, false)).values;
    this.#enqueue(call, { start });
    return call.result;
  }

  #enqueue<T>(call: PendingCall<T>, { holds = false, prepare, claim, start }: FanOut<T>, release?: () => void): void {
    const fail = (error: unknown): void => failCall(call, error);
    const run = (sendOptions: SendOptions) =>
      new Promise<T>((resolve, reject) => {
        // Claims go out at once, so that those of many calls share a commit, unless the inputs are not final yet.
        const claimsLate = claim && (prepare !== undefined || this.#writers > 0);
        const prepareAll = async (): Promise<unknown> => (await prepare?.(), claim?.(sendOptions));
        this.#order.add({
          holds,
          ready: claimsLate ? undefined : claim?.(sendOptions).catch(fail),
          prepare: prepare || claimsLate ? () => prepareAll().catch(fail) : undefined,
          async run() {
            if (call.isOver) resolve(undefined as T);
            else await start(sendOptions).then(resolve, reject);
            release?.();
          },
        });
      });
    this.#requestSender.run(call, run);
  }
}
