import { onAbort } from '../../base/abort.js';
import { expiryError } from '../../base/deadline.js';
import { stopped } from '../../base/lifecycle.js';
import { requireOptions } from '../../base/options.js';
import { MAX_GRAIN_KEY_BYTES, requireGrainClass, requireName } from '../../grains/checks.js';
import { decode, encode, type GrainTypes } from '../../grains/encoding.js';
import { CALL_RULES, keyOf, requestOf } from '../../grains/host.js';
import { streamOf, type GrainAccess } from '../../grains/hosting.js';
import {
  KEY,
  openReference,
  OPTIONS,
  ORIGIN,
  type GrainReference,
  type Heritage,
  type Origin,
  type ReferenceClass,
} from '../../grains/reference.js';
import type { EventSources } from '../../grains/streams/stream.js';
import type { GrainCallOptions } from '../../grains/types.js';
import type { Store } from '../../storage/store.js';
import { hashOfText, shardOf } from '../actors/keys.js';
import { valueOf } from '../links/envelope.js';
import { shardName, tell, uniqueName, type ClusterNetwork } from '../links/network.js';
import { answered, RequestSender, requireSendable } from '../links/request-sender.js';
import { StreamCaller } from '../streams/stream-caller.js';
import { branches } from './branch.js';
import { Run, runTransaction } from './coordinator.js';
import { nameOfTransaction, type GrainRequest, type GrainValue } from './requests.js';

const OF_GRAINS = '.grains';
/** Whether a sender is a shard's grains, and so may be needed by the calls that another shard is finishing. */
export const isOfGrains = (from: string): boolean => from.endsWith(OF_GRAINS);

/** The name of a running call, or of a transaction, in the cluster's graph of who waits for whom. */
export const nameOfWaiter = ({ member }: ClusterNetwork, waiter: { readonly id: number }): string =>
  waiter instanceof Run ? nameOfTransaction(waiter.branch.tag) : `${member}.${waiter.id}`;

/** One caller's way to a cluster's grains, streams and transactions. */
export class GrainCaller implements GrainAccess, GrainTypes {
  readonly requestSender: RequestSender;
  readonly streams: StreamCaller;
  readonly #member: ClusterNetwork;
  readonly #events: () => EventSources;
  readonly #classes = new Map<string, ReferenceClass>();
  #isStopping = false;

  /** The caller of a shard's own grains has that shard's store. */
  constructor(member: ClusterNetwork, events: () => EventSources, store?: Store) {
    this.requestSender = new RequestSender(member, uniqueName(member) + (store ? OF_GRAINS : ''));
    this.streams = new StreamCaller(this.requestSender, this, store);
    this.#member = member;
    this.#events = events;
  }

  referenceClass(typeId: string): ReferenceClass {
    if (!this.#classes.has(typeId))
      this.#classes.set(
        typeId,
        openReference(typeId, async (reference, method, args) => this.#callOrRefuse(typeId, reference, method, args)),
      );
    return this.#classes.get(typeId)!;
  }

  get(type: unknown, key: unknown, options: unknown, origin?: Origin): object {
    return new (this.referenceClass(requireGrainClass(type).id))(key, options as GrainCallOptions, origin);
  }

  stream(args: unknown[], origin?: Origin): object {
    return streamOf(args, (action) => action(this.streams), this.#events(), origin);
  }

  async transaction([work, options]: unknown[], origin?: Origin): Promise<unknown> {
    if (this.#isStopping) throw stopped('transaction()');
    const member = this.#member;
    const parts = {
      member,
      requestSender: this.requestSender,
      types: this,
      get: this.get.bind(this),
      nameOf: (sender: Heritage) => nameOfWaiter(member, sender),
    };
    return runTransaction(parts, work, options, origin);
  }

  stop(): Promise<void> | undefined {
    this.#isStopping = true;
    const reading = this.streams.stop();
    if (!reading && this.requestSender.isIdle) return void this.requestSender.close();
    return Promise.resolve(reading)
      .then(() => this.requestSender.idle())
      .then(() => this.requestSender.close());
  }

  close(): void {
    this.#isStopping = true;
    this.requestSender.close();
    this.streams.cutOff();
  }

  /** A call that is refused as it is made ends its transaction, as any other failed call does. */
  #callOrRefuse(type: string, reference: GrainReference, method: string, args: unknown[]): Promise<unknown> {
    try {
      return this.#call(type, reference, method, args);
    } catch (error) {
      const transaction = reference[OPTIONS]?.detached ? undefined : reference[ORIGIN]?.sender()?.transaction;
      if (transaction) branches.get(transaction)?.fail(error);
      throw error;
    }
  }

  #call(type: string, reference: GrainReference, method: string, args: unknown[]): Promise<unknown> {
    const [member, label, origin] = [this.#member, `${type}.${method}()`, reference[ORIGIN]];
    const key = requireName(keyOf(reference[KEY], { id: type }), `The key of a ${type}`, MAX_GRAIN_KEY_BYTES, true);
    const options = requireOptions<GrainCallOptions>(reference[OPTIONS] ?? {}, label, CALL_RULES);
    const { signal } = options;
    const sender = origin?.sender();
    const waiter = options.detached ? undefined : sender;
    const branch = waiter?.transaction && branches.get(waiter.transaction);
    const start = (): Promise<unknown> => {
      if (this.#isStopping && !branch) throw stopped(label);
      if (signal?.aborted) throw expiryError(label, { aborted: signal.reason }, false);
      const payload = encode([args, requestOf(sender, options.request)], label, true);
      requireSendable(label, payload.length);
      this.requestSender.requireRoom();
      const name = signal && uniqueName(member);
      const request: GrainRequest = {
        op: 'grain',
        type,
        key,
        method,
        payload,
        name,
        caller: waiter && nameOfWaiter(member, waiter),
        transaction: branch?.tag,
      };
      const unwatch = signal && onAbort(signal, () => tell(member, shard, { op: 'cancel', name }));
      const reply = this.requestSender.call(label, options, !branch, async (sendOptions) => {
        const {
          outcome,
          hasFailed,
          shares = [],
        } = valueOf<GrainValue>(answered(await this.requestSender.send(shard, request, sendOptions)));
        branch?.learn(shares);
        const value = decode(outcome, `The outcome of ${label}`, this, origin);
        if (hasFailed) throw value;
        return value;
      });
      return unwatch ? reply.finally(unwatch) : reply;
    };
    const pool = member.groupOf('grain', type);
    const shard = shardName(pool, shardOf(hashOfText(key), pool.size));
    return branch ? branch.call(waiter, label, shard, start) : start();
  }
}
