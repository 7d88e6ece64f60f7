import { onAbort } from '../../base/abort.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { PendingCall } from '../../base/pending-call.js';
import { randomBelow } from '../../base/random.js';
import { requestOf } from '../../grains/call.js';
import { requireCallOptions, requireKey } from '../../grains/checks.js';
import { Coordinator } from '../../grains/coordinator.js';
import { decode, encode } from '../../grains/encoding.js';
import { GrainScope } from '../../grains/grain-scope.js';
import {
  KEY,
  openReference,
  OPTIONS,
  ORIGIN,
  References,
  type GrainAccess,
  type GrainReference,
} from '../../grains/reference.js';
import type { Origin, Sender } from '../../grains/sender.js';
import { streamOf, type EventSources } from '../../grains/streams/stream.js';
import type { RequestContext } from '../../grains/types.js';
import type { Store } from '../../storage/store.js';
import { isExpiry } from '../../telemetry/counters.js';
import { hashOfText, shardOf } from '../actors/keys.js';
import { valueOf } from '../links/envelope.js';
import { shardName, tell, uniqueName, type ClusterNetwork } from '../links/network.js';
import { answered, RequestSender, requireSendable, type SendOptions } from '../links/request-sender.js';
import { StreamCaller } from '../streams/stream-caller.js';
import { ClusterAttempt, nameOfWaiter, type ShardAccess } from './cluster-attempt.js';
import type { GrainAdvanceRequest, GrainRequest, GrainValue } from './requests.js';

const OF_GRAINS = '.grains';
/** Whether a sender is a shard's grains, whose calls another shard may need in order to finish its own. */
export const isOfGrains = (from: string): boolean => from.endsWith(OF_GRAINS);

/** What the grain shards of one silo share. */
interface SiloState {
  activations: number;
  readonly scope: GrainScope;
  /** The lifecycle of the silo's own caller, which stops before its shards do. */
  caller?: Lifecycle;
}
const siloStates = new WeakMap<ClusterNetwork, SiloState>();

/** Sends one caller's calls, streams and transactions to a cluster's shards. */
export class GrainCaller implements GrainAccess, ShardAccess {
  readonly name: string;
  readonly member: ClusterNetwork;
  readonly requestSender: RequestSender;
  readonly streams: StreamCaller;
  readonly silo: SiloState;
  readonly references = new References((typeId) =>
    openReference(typeId, (reference, method, args) => {
      try {
        return this.#call(typeId, reference, method, args);
      } catch (error) {
        this.member.telemetry.counters?.addCall(typeId, method, true, isExpiry(error));
        throw error;
      }
    }),
  );
  readonly #coordinator: Coordinator<ClusterAttempt>;
  readonly #events: () => EventSources;
  readonly #lifecycle = new Lifecycle();

  /** `store` is given only for a shard's own grains, and is that shard's. */
  constructor(member: ClusterNetwork, events: () => EventSources, store?: Store) {
    this.name = uniqueName(member) + (store ? OF_GRAINS : '');
    this.member = member;
    siloStates.set(member, (this.silo = siloStates.get(member) ?? { activations: 0, scope: new GrainScope() }));
    if (!store) this.silo.caller = this.#lifecycle;
    this.requestSender = this.#lifecycle.use(new RequestSender(member, this.name));
    this.streams = new StreamCaller(this.requestSender, this.references, store);
    this.#events = events;
    this.#coordinator = new Coordinator({
      clock: member.clock,
      references: this.references,
      open: (...args) => this.#openTransaction(...args),
      participantsOf: (attempt, call) => attempt.participants(call),
    });
  }

  get scope(): GrainScope {
    return this.silo.scope;
  }

  get hasClasses(): boolean {
    return this.member.shardsOf('grain').length > 0;
  }

  get(type: unknown, key: unknown, options: unknown, origin?: Origin): object {
    return this.references.get(type, key, options, origin);
  }

  stream(args: unknown[], origin?: Origin): object {
    return streamOf(args, (action) => action(this.streams), this.#events(), origin);
  }

  transaction([work, options]: unknown[], origin?: Origin): Promise<unknown> {
    return this.#coordinator.run(work, options, origin);
  }

  advance(toMs: number, call: PendingCall<void>): void {
    const { member, requestSender, scope } = this;
    const request: GrainAdvanceRequest = { op: 'advance', toMs, waits: !scope.isInside };
    const advance = async (shard: string, sendOptions: SendOptions): Promise<void> => {
      while (!valueOf<boolean>(answered(await requestSender.send(shard, request, sendOptions))) && !call.isOver);
    };
    requestSender.run(call, async (sendOptions) => {
      await Promise.all(member.shardsOf('grain').map((shard) => advance(shard, sendOptions)));
    });
  }

  stop(): Promise<void> | undefined {
    const reading = this.streams.stop();
    if (!reading && this.requestSender.isIdle && !this.#coordinator.isBusy) return void this.#lifecycle.close();
    return this.#lifecycle.stop(async () => {
      await reading;
      await this.#coordinator.idle();
      await this.requestSender.idle();
    });
  }

  close(): void {
    this.#coordinator.close();
    void this.#lifecycle.close();
    this.streams.close();
  }

  /** Lists a transaction in this member's heartbeat for as long as it is open. */
  #openTransaction(call: PendingCall, request: RequestContext, sender?: Sender): (run: number) => ClusterAttempt {
    this.#lifecycle.requireRunning(call.label);
    const { member } = this;
    const number = ++member.lastTransaction;
    const age = member.clock.now() * 1000 + randomBelow(member.random, 1000);
    const caller = sender && nameOfWaiter(this, sender);
    const end = (): unknown => member.transactions.delete(number);
    member.transactions.add(number);
    call.result.then(end, end);
    return (run) => new ClusterAttempt(this, { member: member.member, number, run, age, caller }, request);
  }

  #call(type: string, reference: GrainReference, method: string, args: unknown[]): Promise<unknown> {
    const { member, requestSender } = this;
    const [label, origin, given] = [`${type}.${method}()`, reference[ORIGIN], reference[OPTIONS]];
    const key = requireKey(reference[KEY], type);
    const options = given === undefined ? {} : requireCallOptions(given, label);
    const sender = origin?.sender();
    const waiter = options.detached ? undefined : sender;
    const attempt = waiter?.transaction as ClusterAttempt | undefined;
    if (!attempt) this.#lifecycle.requireRunning(label);
    const group = member.groupOf('grain', type);
    const shard = shardName(group, shardOf(hashOfText(key), group.size));
    const payload = encode([args, requestOf(sender, options.request)], label, true);
    requireSendable(label, payload.length);
    requestSender.requireRoom();
    const name = options.signal && uniqueName(member);
    const caller = waiter && nameOfWaiter(this, waiter);
    const request: GrainRequest = { op: 'grain', type, key, method, payload, name, caller, transaction: attempt?.tag };
    const send = (): Promise<unknown> => {
      const unwatch = options.signal && onAbort(options.signal, () => tell(member, shard, { op: 'cancel', name }));
      const call = new PendingCall(member.clock, label, options, !attempt);
      let isAnswered = false;
      requestSender.run(call, async (sendOptions) => {
        const answer = valueOf<GrainValue>(answered(await requestSender.send(shard, request, sendOptions)));
        isAnswered = true;
        attempt?.addMarks(answer.shares ?? []);
        const value = decode(answer.outcome, `The outcome of ${label}`, this.references, origin);
        if (answer.hasFailed) throw value;
        return value;
      });
      const { counters } = member.telemetry;
      // A call that was answered has been counted by the silo that ran it.
      const count = (error: unknown): Promise<never> => {
        if (!isAnswered) counters!.addCall(type, method, true, call.signal.aborted || isExpiry(error));
        return Promise.reject(error);
      };
      const reply = counters ? call.result.catch(count) : call.result;
      return unwatch ? reply.finally(unwatch) : reply;
    };
    return attempt ? attempt.call(waiter!, label, shard, send) : send();
  }
}
