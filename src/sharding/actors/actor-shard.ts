import { clearInterval, setInterval } from 'node:timers';
import { startCore, stopCore, type Core, type CoreSetting } from '../../actors/core.js';
import type { Program } from '../../actors/options.js';
import { systemClock } from '../../base/clock.js';
import { expiryError, unstoredError, watch, type Expiry } from '../../base/deadline.js';
import type { GpuActorsError } from '../../base/errors.js';
import type { AnyBackend } from '../../device/backend.js';
import { WorkOrder } from '../../device/work-order.js';
import { KEPT_DEAD_LETTERS } from '../../engine/code/delivery.js';
import type { Method, RecordType, TypePlan } from '../../engine/plan.js';
import type { Store, StoreWrite } from '../../storage/store.js';
import { continueTrace } from '../../telemetry/trace-context.js';
import {
  answerOf,
  plainError,
  revivedError,
  type Answer,
  type Envelope,
  type Reply,
  type Shard,
} from '../links/envelope.js';
import { Ledger, type Entry } from '../links/ledger.js';
import { shardsOf, type Network, type Pool } from '../links/network.js';
import { isUnnamed, SWEEP_EVERY_MS } from '../links/readers.js';
import { Customs, translate } from './customs.js';
import { EventDesk } from './event-desk.js';
import { Inbox } from './inbox.js';
import { Operations } from './operations.js';
import { markOf, Outbox, type Run } from './outbox.js';
import type { ActorRequest, ConsumerRequest, Mail } from './requests.js';
import { labelIn, mismatched, type Signature } from './signatures.js';
import { isTableWrite, relayOf } from './table-relay.js';

/** Committed sends outlast any outage. Only a chain that has crossed this often is dropped once its caller has given up. */
const SURE_CROSSINGS = 1000;
/** The requests that the engine stops partway once their time is up. */
const INTERRUPTIBLE = ['calls', 'call', 'many', 'all', 'query'];
const UPGRADE = { batch: { name: 'upgrade', now: 0, caller: '', after: {} }, leftMs: 0, crossings: 0 };

export interface ActorShardParts {
  readonly name: string;
  readonly network: Network;
  readonly backend: AnyBackend;
  readonly program: Program;
  /** With none, the shard lasts as long as its process. */
  readonly store: Store | undefined;
  readonly setting: CoreSetting;
  poolOf(type: string): Pool;
  /** It cannot go on, and has to be abandoned. */
  onFailure?(error: unknown): void;
}

/** A shard knows the types of other pools, which its own may send to, but stores nothing of them. */
export function coreSettingOf({ name, setting, poolOf }: Omit<ActorShardParts, 'network'>): CoreSetting {
  const isStored = (type: string): boolean => shardsOf(poolOf(type)).includes(name);
  return { ...setting, durability: { minLogBytes: 1 << 20, ...setting.durability, isStored } };
}

/** An engine with a slice of the keys. A request is noted, and its mail filed, in the same commit as its changes. */
export class ActorShard implements Shard {
  readonly core: Core;
  readonly #parts: ActorShardParts;
  readonly #ledger: Ledger;
  readonly #outbox: Outbox;
  readonly #customs: Customs;
  readonly #inbox: Inbox;
  readonly #operations: Operations;
  readonly #desk: EventDesk | undefined;
  readonly #sweeper: NodeJS.Timeout;
  readonly #ending = new AbortController();
  #isMailDue = false;
  #closing: Promise<void> | undefined;

  static async open(parts: ActorShardParts): Promise<ActorShard> {
    const { name, network, backend, program, store, setting } = parts;
    const ledger = await Ledger.open(store);
    const outbox = await Outbox.open(store, {
      shard: name,
      network,
      ledger,
      durable: (then) => shard.#durable(then),
      onEnd: (batch, aftermath) => shard.#operations.keepAftermath(batch, aftermath),
    });
    const customs = new Customs(name, parts.poolOf);
    const rider = (): StoreWrite[] => {
      outbox.addUnattended(outgoingOf(customs, { ...UPGRADE, batch: { ...UPGRADE.batch, now: Date.now() } }));
      return [...ledger.takeWrites(), ...outbox.takeWrites()];
    };
    const durability = { ...coreSettingOf(parts).durability, rider };
    const telemetry = {
      ...network.telemetry,
      deadLetters: { note: network.announceDeadLetter.bind(network), latest: () => [] },
    };
    const core = await startCore(backend, program, { ...setting, store, border: customs, durability, telemetry });
    const shard: ActorShard = new ActorShard(parts, core, ledger, outbox, customs);
    outbox.start();
    return shard;
  }

  private constructor(parts: ActorShardParts, core: Core, ledger: Ledger, outbox: Outbox, customs: Customs) {
    this.core = core;
    this.#parts = parts;
    this.#ledger = ledger;
    this.#outbox = outbox;
    this.#customs = customs;
    this.#inbox = new Inbox(parts.name, parts.network, ledger, () => this.#scheduleMail());
    this.#operations = new Operations(core, new WorkOrder(parts.backend));
    this.#desk = core.durability && new EventDesk(core.durability, parts.network);
    this.#sweeper = setInterval(() => this.#desk?.sweep(), SWEEP_EVERY_MS).unref();
  }

  receive(envelope: Envelope): Promise<Reply> {
    const request = envelope.request as ActorRequest | Mail;
    const isOpen = this.#closing === undefined;
    if ('consumer' in request && envelope.seq === 0)
      return isOpen ? this.#serveReader(request) : Promise.resolve('again');
    const hasRoom = request.op === 'mail' || !this.#outbox.isFull || this.#inbox.waitsFor(envelope.from);
    return this.#ledger.receive(envelope, isOpen && hasRoom, (entry) => {
      const { name: shard, network } = this.#parts;
      const { tracer } = network.telemetry;
      const take = (): Promise<Answer> => this.#take(entry, request, envelope.leftMs);
      if (!tracer || !envelope.trace) return take();
      return continueTrace(envelope.trace, () => tracer.around(`shard ${request.op}`, { shard, kind: 'shard' }, take));
    });
  }

  async #take(entry: Entry, request: ActorRequest | Mail, leftMs: number): Promise<Answer> {
    const { notes } = entry;
    if (notes.answer) await ('batch' in request && (this.#outbox.endOf(request.batch.name, entry) ?? this.#durable()));
    else if (request.op === 'mail') await this.#inbox.add(entry, request, leftMs);
    else if (request.op === 'query') return this.#query(entry, request, leftMs);
    else if (request.op === 'listen' && this.#isInProcess(request)) return this.#subscribe(entry, request);
    else await this.#schedule(() => this.#run(entry, request, leftMs));
    return { ...notes.answer, aftermath: notes.aftermath };
  }

  /** Settles once it has no mail under way. */
  delivered(): Promise<void> {
    return this.#outbox.emptied();
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  abandon(): Promise<void> {
    this.#ending.abort();
    this.#ledger.refuseAll();
    return this.close();
  }

  async #close(): Promise<void> {
    clearInterval(this.#sweeper);
    this.#inbox.close();
    this.#outbox.close();
    this.core.consumers.stopHolding();
    await stopCore(this.core).catch(() => {});
    this.#desk?.polls.wake();
    this.#ledger.refuseAll();
  }

  /** The job ends with the engine's part. What it gives, which is what remains, is passed on. */
  #schedule<T>(job: () => Promise<{ rest: Promise<T> }>): Promise<T> {
    return new Promise((resolve, reject) => {
      const run = async (): Promise<void> => {
        this.#ending.signal.throwIfAborted();
        resolve((await job()).rest);
      };
      this.core.scheduler.add({ run: () => run().catch(reject).finally(this.#inbox.review), linger() {}, cancel() {} });
    });
  }

  async #run(entry: Entry, request: ActorRequest, leftMs: number): Promise<{ rest: Promise<unknown> }> {
    const answer = await this.#attempt(request, leftMs);
    this.#ledger.note(entry, 'answer', answer);
    if (!('batch' in request)) return { rest: this.#durable() };
    const { batch } = request;
    const kept = await this.#operations.keptAftermath(batch.name);
    if (kept) this.#ledger.note(entry, 'aftermath', kept);
    const outgoing =
      isTableWrite(request) && !answer.error
        ? relayOf(
            request,
            shardsOf(this.#parts.poolOf(this.#operations.require<TypePlan>(request.signature).actor.name)),
          )
        : outgoingOf(this.#customs, { batch, leftMs, crossings: 0 });
    const run = {
      batch: batch.name,
      entries: [entry],
      isMail: false,
      sends: this.#customs.sends,
      outgoing,
      failedSends: 0,
    };
    return { rest: this.#conclude(run)[0] };
  }

  /** Its answer may be large and is not stored, so a new owner runs it again. */
  #query(entry: Entry, request: ActorRequest, leftMs: number): Promise<Answer> {
    return this.#schedule(async () => {
      const answer = await this.#attempt(request, leftMs);
      this.#ledger.note(entry, 'open', true);
      return { rest: this.#durable().then(() => answer) };
    });
  }

  async #attempt(request: ActorRequest, leftMs: number): Promise<Answer> {
    const givingUp = new AbortController();
    const timeoutMs = Math.ceil(Math.max(0, leftMs));
    const unwatch = watch(systemClock, { timeoutMs, signal: this.#ending.signal }, (why) => givingUp.abort(why));
    this.#customs.sends = 0;
    const gate = this.core.durability?.gate;
    const answer = await answerOf(async () => {
      if (gate?.failure) await gate.recover();
      if ('consumer' in request)
        return this.#desk?.[request.op as 'listen' | 'forget'](this.#operations.require(request.signature), request);
      const { signal } = givingUp;
      const cutShort = () =>
        expiryError("A shard's part of this call", signal.reason as Expiry, request.op !== 'query');
      // A query that is stopped throws the signal's reason.
      const value = await this.#operations
        .run(request, signal)
        ?.catch((error) => Promise.reject(signal.aborted && error === signal.reason ? cutShort() : error));
      // The engine has left the rest out, and a caller whose timer is late would take this for the whole answer.
      if (signal.aborted && INTERRUPTIBLE.includes(request.op)) throw cutShort();
      return value;
    });
    unwatch();
    return this.#unlessLost(answer);
  }

  /** What a lost device has run is not durable, so another can run it again. */
  #unlessLost(answer: Answer): Answer {
    if (answer.error?.code === 'DEVICE_LOST') this.#parts.onFailure?.(revivedError(answer.error));
    return answer;
  }

  #scheduleMail(): void {
    if (this.#isMailDue) return;
    this.#isMailDue = true;
    this.#schedule(() => this.#runMail()).catch(() => {});
  }

  async #runMail(): Promise<{ rest: Promise<void> }> {
    this.#isMailDue = false;
    const deliveries = this.#inbox.take();
    if (deliveries.length === 0) return { rest: Promise.resolve() };
    const mails = deliveries.map(({ mail }) => mail);
    const greatest = (field: 'rounds' | 'crossings'): number =>
      mails.reduce((most, mail) => Math.max(most, mail[field]), 0);
    const [{ batch, write }, { deadlineMs }, crossings] = [mails[0], deliveries[0], greatest('crossings')];
    const isAbandoned = (): boolean => performance.now() > deadlineMs || this.#ending.signal.aborted;
    let refused = 0;
    const { value = 0, error } = this.#unlessLost(
      await answerOf(async () => {
        if (write) return this.#operations.run(write, this.#ending.signal);
        const methods = mails.flatMap(({ subjects }) =>
          subjects.flatMap((each) => this.#operations.find<Method>(each) ?? []),
        );
        const format = await this.core.engine.formatFor([...new Set(methods)]);
        const letters = translate(mails, format, (signature) => refused++ < KEPT_DEAD_LETTERS && this.#bury(signature));
        const spent = { rounds: greatest('rounds'), sends: (this.#customs.sends = this.#outbox.sendsOf(batch.name)) };
        const isDropped = crossings > SURE_CROSSINGS && isAbandoned();
        return this.core.engine.runMessages({ records: letters, spent, now: batch.now, isDropped, isAbandoned });
      }),
    ) as Answer<number>;
    const entries = deliveries.map(({ entry }) => entry);
    for (const entry of entries) this.#ledger.note(entry, 'answer', { value: markOf(batch) });
    const outgoing = outgoingOf(this.#customs, { batch, leftMs: deadlineMs - performance.now(), crossings });
    const run = {
      batch: batch.name,
      entries,
      isMail: true,
      sends: this.#customs.sends,
      outgoing,
      failedSends: value + refused,
      error,
    };
    this.#conclude(run).forEach((end, i) => deliveries[i].resolve(end));
    return { rest: Promise.resolve() };
  }

  /** Gives, for each of a run's requests, when it may be answered. */
  #conclude(run: Run): Promise<void>[] {
    const dispatch = this.#outbox.note(run);
    const durable = this.#durable(dispatch);
    return run.entries.map((entry) => this.#outbox.endOf(run.batch, entry) ?? durable);
  }

  /** It waits through failed commits: on a disk a later one may succeed, and in a cluster the shard is abandoned. */
  #durable(then?: () => void): Promise<void> {
    const gate = this.core.durability?.gate;
    return new Promise((resolve) => {
      const release = (): void => (then?.(), this.#desk?.polls.wake(), resolve());
      if (!gate) return release();
      gate.hold({ release }, true);
      gate.hold({ release() {}, fail: this.#onUnstored }, true);
    });
  }

  readonly #onUnstored = (error: GpuActorsError): void => {
    if (this.#parts.onFailure) this.#parts.onFailure(error);
    else this.#ledger.failCallers(plainError(unstoredError('This call', error, true)));
  };

  /** A reader in this process takes events as they come, unless it has a position to keep. */
  #isInProcess({ consumer }: ConsumerRequest): boolean {
    return this.#parts.network.isLocal && (!this.#desk || isUnnamed(consumer));
  }

  #subscribe(entry: Entry, { signature }: ConsumerRequest): Promise<Answer> {
    const feed = this.core.consumers.subscribe(this.#operations.require<RecordType>(signature), undefined);
    return this.#schedule(
      async () => (this.#ledger.note(entry, 'open', true), { rest: Promise.resolve({ value: feed }) }),
    );
  }

  async #serveReader(request: ConsumerRequest): Promise<Reply> {
    const answer = await answerOf(() => {
      const subject = this.#operations.require<RecordType>(request.signature);
      return request.op === 'read'
        ? this.#desk!.read(subject, request)
        : this.core.durability!.forget(subject, request.consumer);
    });
    return this.#closing || answer.error?.code === 'STATE_CONFLICT' ? 'again' : answer;
  }

  #bury(signature: Signature): void {
    const [, actor, message] = /^(.*)\.(.*)$/s.exec(labelIn(signature))!;
    (this.core.durability ?? this.core.consumers).deadLetter({
      actor,
      key: undefined,
      message,
      error: mismatched(signature),
    });
  }
}

function outgoingOf(
  customs: Customs,
  { batch, leftMs, crossings }: Pick<Mail, 'batch' | 'leftMs' | 'crossings'>,
): Run['outgoing'] {
  return customs
    .take()
    .map(([shard, consignment]) => [shard, { op: 'mail', batch, leftMs, crossings: crossings + 1, ...consignment }]);
}
