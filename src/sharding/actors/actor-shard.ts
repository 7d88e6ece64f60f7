import { startCore, stopCore, type Core, type CoreSetting } from '../../actors/direct/core.js';
import type { Program } from '../../actors/program.js';
import { every, type Clock } from '../../base/clock.js';
import { DEFAULT_TIMEOUT_MS, expiryError, unstoredError, watch, type Expiry } from '../../base/deadline.js';
import type { GpuActorsError } from '../../base/errors.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { plainError, revivedError } from '../../base/plain-error.js';
import { isOutOfMemory } from '../../device/allocator.js';
import type { AnyBackend } from '../../device/backend.js';
import { WorkOrder } from '../../device/work-order.js';
import { DeadLetterWriter } from '../../engine/dead-letters.js';
import type { Method, RecordType, TypePlan } from '../../engine/plan.js';
import type { Store, StoreWrite } from '../../storage/store.js';
import { continueTrace } from '../../telemetry/trace-context.js';
import { answerOf, type Answer, type Envelope, type Reply, type Shard } from '../links/envelope.js';
import { RequestTable, type Entry } from '../links/request-table.js';
import { shardsOf, uniqueName, type Network, type ShardGroup } from '../links/network.js';
import { isUnnamed, SWEEP_EVERY_MS } from '../links/readers.js';
import { Arrivals, type Refuse } from './arrivals.js';
import { EventServer } from './event-server.js';
import { Inbox } from './inbox.js';
import { batchHashOf, ShardOutbox, type Run } from './outbox.js';
import { RequestRunner } from './request-runner.js';
import type { ActorRequest, ConsumerRequest, MessageBatch, TablesRequest } from './requests.js';
import { ShardRouter } from './router.js';

/** Committed sends outlast any outage. A chain is dropped only past this many hops between shards, and its deadline. */
const MIN_HOPS_TO_DROP = 1000;
/** The requests that the engine stops partway once their time is up. */
const INTERRUPTIBLE = ['calls', 'sends', 'call', 'many', 'all', 'query', 'advance'];
/** For the batches that an upgrade's sends belong to, and those of timers. */
const NO_CALLER = { caller: '', after: {} };
const NO_MESSAGES = { rounds: 0, crossings: 0, subjects: [], stride: 0, letters: new Uint8Array() };

export interface ActorShardParts {
  readonly name: string;
  readonly network: Network;
  readonly backend: AnyBackend;
  readonly program: Program;
  /** With none, the shard lasts as long as its process. */
  readonly store: Store | undefined;
  readonly setting: CoreSetting;
  groupOf(type: string): ShardGroup;
  /** Called when the shard cannot go on, and has to be closed. */
  onFailure?(error: unknown): void;
}

/** A shard knows the types of other shard groups, which its own may send to, but stores nothing of them. */
export function coreSettingOf({ name, setting, groupOf }: Omit<ActorShardParts, 'network'>): CoreSetting {
  const isStored = (type: string): boolean => shardsOf(groupOf(type)).includes(name);
  return { ...setting, durability: { minLogBytes: 1 << 20, ...setting.durability, isStored } };
}

/** An engine with a slice of the keys. A request's answer and its messages to other shards commit with its changes. */
export class ActorShard implements Shard {
  readonly core: Core;
  readonly #parts: ActorShardParts;
  readonly #requestTable: RequestTable;
  readonly #outbox: ShardOutbox;
  readonly #router: ShardRouter;
  readonly #inbox: Inbox;
  readonly #runner: RequestRunner;
  readonly #arrivals = new Arrivals((signature) => this.#runner.find<Method>(signature));
  readonly #events: EventServer | undefined;
  readonly #stopSweeping: () => void;
  readonly #clock: Clock;
  readonly #lifecycle = new Lifecycle();
  /** Fires on `close`, and cuts short what is running. */
  readonly #ending = new AbortController();
  #isInboxDue = false;

  static async open(parts: ActorShardParts): Promise<ActorShard> {
    const { name, network, backend, program, store } = parts;
    const { clock } = network;
    const requestTable = await RequestTable.open(store, clock);
    const outbox = await ShardOutbox.open(store, {
      shard: name,
      network,
      requestTable,
      durable: (then) => shard.#durable(then),
      onEnd: (batch, outcome) => shard.#runner.keepSendOutcome(batch, outcome),
    });
    const router = new ShardRouter(name, parts.groupOf);
    const extraWrites = (): StoreWrite[] => {
      outbox.addFromUpgrade(
        router.take({ batch: { ...NO_CALLER, name: 'upgrade', now: clock.now() }, leftMs: 0, crossings: 0 }),
      );
      return [...requestTable.takeWrites(), ...outbox.takeWrites()];
    };
    const setting = coreSettingOf(parts);
    const durability = { ...setting.durability, extraWrites };
    const timers = {
      ...setting.timers,
      isBlocked: () => outbox.isFull || Boolean(setting.timers?.isBlocked?.()),
      onFired: () => shard.#sendForTimers(),
      onFailure: parts.onFailure,
    };
    const own = { clock, store, router, durability, timers, telemetry: network.telemetry };
    const onDeadLetters = network.announceDeadLetters.bind(network);
    const core = await startCore(backend, program, { ...setting, ...own, onDeadLetters });
    const shard: ActorShard = new ActorShard(parts, core, requestTable, outbox, router);
    outbox.start();
    return shard;
  }

  private constructor(
    parts: ActorShardParts,
    core: Core,
    requestTable: RequestTable,
    outbox: ShardOutbox,
    router: ShardRouter,
  ) {
    this.core = core;
    this.#parts = parts;
    this.#requestTable = requestTable;
    this.#outbox = outbox;
    this.#router = router;
    this.#inbox = new Inbox(parts.name, parts.network, requestTable, () => this.#scheduleInbox());
    this.#runner = new RequestRunner(core, new WorkOrder(parts.backend));
    this.#events =
      core.durability &&
      new EventServer(core.durability, parts.network, (signature) => this.#runner.require(signature));
    this.#clock = parts.network.clock;
    this.#stopSweeping = every(this.#clock, SWEEP_EVERY_MS, () => this.#events?.sweep());
  }

  receive(envelope: Envelope): Promise<Reply> {
    const request = envelope.request as ActorRequest | MessageBatch;
    const isOpen = this.#lifecycle.isRunning;
    if ('consumer' in request && envelope.seq === 0)
      return isOpen ? this.#serveReader(request) : Promise.resolve('again');
    const hasRoom = request.op === 'mail' || !this.#outbox.isFull || this.#inbox.waitsFor(envelope.from);
    return this.#requestTable.receive(envelope, isOpen && hasRoom, (entry) => {
      const { name: shard, network } = this.#parts;
      const { tracer } = network.telemetry;
      const take = (): Promise<Answer> => this.#take(entry, request, envelope.leftMs);
      if (!tracer || !envelope.trace) return take();
      return continueTrace(envelope.trace, () => tracer.around(`shard ${request.op}`, { shard, kind: 'shard' }, take));
    });
  }

  async #take(entry: Entry, request: ActorRequest | MessageBatch, leftMs: number): Promise<Answer> {
    const { notes } = entry;
    if (notes.answer) await ('batch' in request && (this.#outbox.endOf(request.batch.name, entry) ?? this.#durable()));
    else if (request.op === 'mail') await this.#inbox.add(entry, request, leftMs);
    else if (request.op === 'query') return this.#query(entry, request, leftMs);
    else if (request.op === 'listen' && this.#isInProcess(request)) return this.#subscribe(entry, request);
    else await this.#schedule(() => this.#run(entry, request, leftMs), 'consumer' in request);
    return { ...notes.answer, aftermath: notes.aftermath };
  }

  /** Settles once all its messages to other shards have run. */
  delivered(): Promise<void> {
    return this.#outbox.emptied();
  }

  stop(): Promise<void> {
    return this.#lifecycle.stop(async () => {
      this.#stopSweeping();
      this.#inbox.close();
      this.#outbox.close();
      this.core.consumers.stopHolding();
      await stopCore(this.core).catch(() => {});
      this.#requestTable.refuseAll();
    });
  }

  close(): Promise<void> {
    this.#ending.abort();
    this.core.timers.cancel();
    this.#requestTable.refuseAll();
    return this.stop();
  }

  /**
   * Runs `job` in the scheduler, which goes on once the engine's part is over. It settles with the job's `rest`. A reader's
   * job skips timers, so that all who join together get the events of those that are due.
   */
  #schedule<T>(job: () => Promise<{ rest: Promise<T> }>, skipsTimers = false): Promise<T> {
    return new Promise((resolve, reject) => {
      const run = async (): Promise<void> => {
        this.#ending.signal.throwIfAborted();
        resolve((await job()).rest);
      };
      this.core.scheduler.add({ skipsTimers, run: () => run().catch(reject).finally(this.#inbox.review) });
    });
  }

  async #run(entry: Entry, request: ActorRequest, leftMs: number): Promise<{ rest: Promise<unknown> }> {
    const answer = await this.#attempt(request, leftMs);
    if ('batch' in request) await this.#fireOverdue();
    this.#requestTable.note(entry, 'answer', answer);
    if (!('batch' in request)) return { rest: this.#durable() };
    const { batch } = request;
    // If the error is that the reply has been dropped, the outcome of its sends may have gone with it.
    const kept = answer.error ? undefined : await this.#runner.keptSendOutcome(batch.name);
    if (kept) this.#requestTable.note(entry, 'aftermath', kept);
    const isRelayed = (request.op === 'setTables' || request.op === 'patchTable') && !answer.error;
    const outgoing = [
      ...(isRelayed ? this.#relay(request) : []),
      ...this.#router.take({ batch, leftMs, crossings: 0 }),
    ];
    const run = { batch: batch.name, entries: [entry], isFromShards: false, outgoing, failedSends: 0 };
    return { rest: this.#conclude(run)[0] };
  }

  /** With a manual clock, timers that a run leaves overdue count as part of its batch, which so waits for what they send. */
  async #fireOverdue(): Promise<void> {
    const { time, timers } = this.core;
    while (time.isManual && timers.isDue) {
      // If they cannot fire now, the scheduler tries again before the next job.
      const { error } = this.#unlessLost(await answerOf(() => timers.advance(time.nowMs, this.#ending)));
      if (error) return;
    }
  }

  /** Sends what timers that fired by themselves have sent, as a batch that no one waits for. */
  #sendForTimers(): void {
    const batch = { ...NO_CALLER, name: uniqueName(this.#parts.network), now: this.core.time.nowMs };
    const outgoing = this.#router.take({ batch, leftMs: DEFAULT_TIMEOUT_MS, crossings: 0 });
    if (outgoing.length > 0)
      void this.#conclude({ batch: batch.name, entries: [], isFromShards: false, outgoing, failedSends: 0 });
  }

  /** The first shard has the others make a write to tables too. These requests are stored, and so outlast the caller. */
  #relay({ batch, ...write }: TablesRequest): Run['outgoing'] {
    const { actor } = this.#runner.require<TypePlan>(write.signature);
    const [, ...others] = shardsOf(this.#parts.groupOf(actor.name));
    return others.map((shard) => [shard, { op: 'mail', batch, leftMs: Infinity, write, ...NO_MESSAGES }]);
  }

  /** A query's answer may be large and is not stored, so a new owner runs the query again. */
  #query(entry: Entry, request: ActorRequest, leftMs: number): Promise<Answer> {
    return this.#schedule(async () => {
      const answer = await this.#attempt(request, leftMs);
      this.#requestTable.note(entry, 'open', true);
      return { rest: this.#durable().then(() => answer) };
    });
  }

  /** Runs a request on the engine, until its time is up. */
  async #attempt(request: ActorRequest, leftMs: number): Promise<Answer> {
    const givingUp = new AbortController();
    const timeoutMs = Math.ceil(Math.max(0, leftMs));
    const unwatch = watch(this.#clock, { timeoutMs, signal: this.#ending.signal }, (why) => givingUp.abort(why));
    this.#router.sends = 0;
    const gate = this.core.durability?.gate;
    const answer = await answerOf(async () => {
      if (gate?.failure) await gate.recover();
      if ('consumer' in request) return this.#events?.[request.op as Exclude<ConsumerRequest['op'], 'read'>](request);
      const { signal } = givingUp;
      const cutShort = () =>
        expiryError("A shard's part of this call", signal.reason as Expiry, request.op !== 'query');
      // A query that is stopped throws the signal's reason.
      const value = await this.#runner
        .run(request, signal)
        ?.catch((error) => Promise.reject(signal.aborted && error === signal.reason ? cutShort() : error));
      // The engine has left the rest out, and a caller whose timer is late would take this for the whole answer.
      if (signal.aborted && INTERRUPTIBLE.includes(request.op)) throw cutShort();
      return value;
    });
    unwatch();
    return this.#unlessLost(answer);
  }

  /** Gives the shard up if its device is lost. What that device ran is not durable, so the next owner can run it again. */
  #unlessLost(answer: Answer): Answer {
    if (answer.error?.code === 'DEVICE_LOST') this.#parts.onFailure?.(revivedError(answer.error));
    return answer;
  }

  #scheduleInbox(): void {
    if (this.#isInboxDue) return;
    this.#isInboxDue = true;
    this.#schedule(() => this.#runInbox()).catch(() => {});
  }

  async #runInbox(): Promise<{ rest: Promise<void> }> {
    this.#isInboxDue = false;
    const deliveries = this.#inbox.take();
    if (deliveries.length === 0) return { rest: Promise.resolve() };
    const arrivals = deliveries.map(({ messages }) => messages);
    const greatest = (field: 'rounds' | 'crossings'): number =>
      arrivals.reduce((most, each) => Math.max(most, each[field]), 0);
    const [{ batch, write }, { deadlineMs }, crossings] = [arrivals[0], deliveries[0], greatest('crossings')];
    const isAbandoned = (): boolean => this.#clock.monotonicMs() > deadlineMs || this.#ending.signal.aborted;
    const [rounds, refused] = [greatest('rounds'), new DeadLetterWriter()];
    const { value = 0, error } = this.#unlessLost(
      await answerOf(async () => {
        if (write) return this.#runner.run(write, this.#ending.signal);
        let shortage: GpuActorsError | undefined;
        const format = await this.core.engine.formatFor(this.#arrivals.specsOf(arrivals)).catch((error) => {
          if (!isOutOfMemory(error)) throw error;
          shortage = error;
          return this.core.engine.formatFor([]);
        });
        const refuse: Refuse = (position, description, record, why) => {
          const shard = deliveries[position].entry.from;
          if (description.onError) this.#router.answerRefused(description, record, why.code, { shard, rounds });
          else refused.add(description.layout, record, 0, why);
        };
        const records = this.#arrivals.translate(arrivals, format, refuse, shortage);
        const usage = { rounds, sends: (this.#router.sends = this.#outbox.sendsOf(batch.name)) };
        const isDropped = crossings > MIN_HOPS_TO_DROP && isAbandoned();
        return this.core.engine.runMessages({
          records,
          usage,
          now: this.#runner.nowOf(batch.now),
          isDropped,
          isAbandoned,
        });
      }),
    ) as Answer<number>;
    const failedSends = value + refused.flushTo(this.core.durability ?? this.core.consumers);
    await this.#fireOverdue();
    const entries = deliveries.map(({ entry }) => entry);
    for (const entry of entries) this.#requestTable.note(entry, 'answer', { value: batchHashOf(batch) });
    const outgoing = this.#router.take({ batch, leftMs: deadlineMs - this.#clock.monotonicMs(), crossings });
    const run = { batch: batch.name, entries, isFromShards: true, outgoing, failedSends, error };
    this.#conclude(run).forEach((end, i) => deliveries[i].resolve(end));
    return { rest: Promise.resolve() };
  }

  /** Stores a run's outgoing messages, and gives a promise for each of its requests of when that may be answered. */
  #conclude(run: Omit<Run, 'sends'>): Promise<void>[] {
    const dispatch = this.#outbox.note({ ...run, sends: this.#router.sends });
    const durable = this.#durable(dispatch);
    return run.entries.map((entry) => this.#outbox.endOf(run.batch, entry) ?? durable);
  }

  /** Settles once all so far is stored. It outwaits a failed commit: a disk may recover, and a cluster moves the shard. */
  #durable(then?: () => void): Promise<void> {
    const gate = this.core.durability?.gate;
    return new Promise((resolve) => {
      const release = (): void => (then?.(), resolve());
      if (!gate) return release();
      gate.hold({ release }, true);
      gate.hold({ release() {}, fail: this.#onUnstored }, true);
    });
  }

  readonly #onUnstored = (error: GpuActorsError): void => {
    if (this.#parts.onFailure) this.#parts.onFailure(error);
    else this.#requestTable.failCallers(plainError(unstoredError('This call', error, true)));
  };

  /** A reader in this process takes events as they come, unless it has a position to keep. */
  #isInProcess({ consumer }: ConsumerRequest): boolean {
    return this.#parts.network.isLocal && (!this.#events || isUnnamed(consumer));
  }

  #subscribe(entry: Entry, { signature }: ConsumerRequest): Promise<Answer> {
    const feed = this.core.consumers.subscribe(this.#runner.require<RecordType>(signature));
    return this.#schedule(
      async () => (this.#requestTable.note(entry, 'open', true), { rest: Promise.resolve({ value: feed }) }),
      true,
    );
  }

  async #serveReader(request: ConsumerRequest): Promise<Reply> {
    const answer = await answerOf(() =>
      request.op === 'read'
        ? this.#events!.read(request)
        : this.core.durability!.forget(this.#runner.require(request.signature), request.consumer),
    );
    return !this.#lifecycle.isRunning || answer.error?.code === 'STATE_CONFLICT' ? 'again' : answer;
  }
}
