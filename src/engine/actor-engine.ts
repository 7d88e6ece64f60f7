import { systemClock, type Clock } from '../base/clock.js';
import type { GpuActorsError } from '../base/errors.js';
import { DisposableStack } from '../base/lifecycle.js';
import type { AnyBackend } from '../device/backend.js';
import type { Behaviour } from '../schema/actor.js';
import type { Counters, StateMemory } from '../telemetry/counters.js';
import { NO_TELEMETRY, type Telemetry } from '../telemetry/telemetry.js';
import { analysePlan, type RecordFormat } from './analysis.js';
import { BatchRunner } from './batch-runner.js';
import { countingCalls, countRows } from './call-counts.js';
import { allocateStaging } from './changes/staging.js';
import type { AllKeys } from './columns.js';
import type {
  BulkCall,
  CallBatch,
  Engine,
  EventSink,
  IncomingMessages,
  InlineRunner,
  MessageRouter,
  TimerOutcome,
  TimerSlice,
} from './engine.js';
import { EngineDevice } from './engine-device.js';
import type { MakeExecutor, RunnerContext } from './executor.js';
import { runLoad } from './load.js';
import { messageTypeOf, type MessageType } from './message-type.js';
import { withBehaviour, type MessageSpec, type Method, type Plan, type TypePlan } from './plan.js';
import { reused } from './reuse.js';
import { ActorStore } from './store/actor-store.js';
import { Spill } from './store/spill.js';
import { NextTimer } from './timers/next-timer.js';

export type { MakeExecutor };

export interface EngineSetting {
  readonly sink: EventSink;
  readonly makeExecutor: MakeExecutor;
  /** Present if the engine is a shard, whose handlers may send to other shards. */
  readonly router?: MessageRouter;
  /** The file for cold actors that host memory cannot hold. */
  readonly spillPath?: string;
  readonly telemetry?: Telemetry;
  readonly clock?: Clock;
}

/** The engine. It owns the actors' memory, and a `BatchRunner` that is swapped when handlers are replaced. */
export class ActorEngine implements Engine {
  readonly #shared: Pick<RunnerContext, 'device' | 'sink' | 'router'> & { readonly stores: ActorStore[] };
  readonly #makeExecutor: MakeExecutor;
  readonly #spill: Spill | undefined;
  readonly #counters: Counters | undefined;
  /** The same, if it is for the engine to count calls. */
  readonly #callCounters: Counters | undefined;
  readonly #runCounted: Engine['runCalls'] | undefined;
  readonly #resources = new DisposableStack();
  #runner!: BatchRunner;
  #nextTimer!: NextTimer;
  /** Whether the last slice of timers left some overdue. */
  #isCatchingUp = false;

  static start(backend: AnyBackend, plan: Plan, setting: EngineSetting): Promise<Engine> {
    const engine = new ActorEngine(backend, plan, setting);
    return engine.#resources.closeOnError(() => engine.#open(plan));
  }

  private constructor(backend: AnyBackend, plan: Plan, setting: EngineSetting) {
    const { sink, makeExecutor, router, spillPath, telemetry = NO_TELEMETRY, clock = systemClock } = setting;
    this.#counters = telemetry.counters;
    const counters = (this.#callCounters = telemetry.counters?.isClustered ? telemetry.counters : undefined);
    this.#shared = { device: new EngineDevice(backend, telemetry, clock), stores: [], sink, router };
    this.#makeExecutor = makeExecutor;
    this.#spill = spillPath === undefined ? undefined : this.#resources.use(new Spill(spillPath));
    this.#runCounted = counters && countingCalls((batch) => this.#runner.runCalls(batch), plan, counters);
  }

  async #open(plan: Plan): Promise<Engine> {
    const { device, stores } = this.#shared;
    const analysis = reused([plan, analysePlan], () => analysePlan(plan));
    const budget = { ...plan.limits, spill: this.#spill };
    const staging = plan.types.some(({ tracking }) => tracking) ? await allocateStaging(device) : undefined;
    // Dense types go first: the plan has reserved their room, and key tables adapt to what is left.
    for (const type of plan.types.toSorted((a, b) => Number(a.hashed) - Number(b.hashed)))
      stores[type.id] = await new ActorStore(type, device, budget, staging).open();
    this.#nextTimer = new NextTimer(stores, device.backend);
    this.#runner = await BatchRunner.open({ ...this.#shared, analysis }, this.#makeExecutor);
    this.#resources.defer(() => this.#runner.close());
    await this.#runner.executor.open?.();
    this.#counters?.engines.add(this);
    return this;
  }

  get inline(): InlineRunner | undefined {
    // A turn that stalls there runs again with a later `now`, for which V8 would have to call its handler twice.
    return this.#counters || this.#runner.host ? undefined : this.#runner.executor.inline;
  }

  runCalls(batch: CallBatch): Promise<void> | undefined {
    this.#nextTimer.noteCalls(this.#runner.analysis, batch);
    return this.#runCounted ? this.#runCounted(batch) : this.#runner.runCalls(batch);
  }

  callError(...call: Parameters<Engine['callError']>): GpuActorsError {
    return this.#runner.callError(...call);
  }

  changesNothing({ id, message }: Method): boolean {
    const { sends, emits } = this.#runner.analysis;
    return message.readonly && !sends[id] && !emits[id];
  }

  readsArguments({ id }: Method): boolean {
    return this.#runner.analysis.readsArguments[id];
  }

  runSends(batch: CallBatch): number | Promise<number> {
    this.#nextTimer.noteCalls(this.#runner.analysis, batch);
    const running = this.#runner.runSends(batch);
    if (!this.#callCounters) return running;
    const counted = countingCalls(async () => void (await running), this.#runner.analysis.plan, this.#callCounters);
    return counted(batch)!.then(() => running);
  }

  runBulk(call: BulkCall): ReturnType<Engine['runBulk']> {
    const counters = this.#callCounters;
    this.#nextTimer.noteMethod(this.#runner.analysis, call.method);
    if (call.method.isLoad)
      return runLoad(
        call,
        () => this.open(call.method.type),
        (pass) => this.#runner.runBulk(pass),
      );
    const running = this.#runner.runBulk(call);
    const { method, rows } = call;
    if (!counters || method.upgrades) return running;
    return Promise.resolve(running).then(
      (outcome) => (countRows(counters, method, rows, outcome.errors.length), outcome),
      (error) => (countRows(counters, method, rows, rows), Promise.reject(error)),
    );
  }

  async keysOf(type: TypePlan): Promise<AllKeys> {
    return (await this.open(type)).keys.get();
  }

  stateMemory(): StateMemory[] {
    return this.#shared.stores.map(({ type, slots, heap, coldRecords }) => ({
      type: type.actor.name,
      deviceBytes: slots.byteLength + (heap?.byteLength ?? 0),
      hostBytes: (coldRecords?.count ?? 0) * type.slotBytes + (heap?.cold.byteLength ?? 0),
    }));
  }

  async formatFor(specs: readonly MessageSpec[]): Promise<RecordFormat<MessageType>> {
    const { plan, messages } = this.#runner.analysis;
    const missing = specs.filter((spec) => !messages.recordTypes.includes(messageTypeOf(plan, spec)));
    if (missing.length > 0) await this.#switchTo({ ...plan, received: [...plan.received!, ...missing] });
    return this.#runner.analysis.messages;
  }

  runMessages(messages: IncomingMessages): Promise<number> {
    this.#nextTimer.noteMethod(this.#runner.analysis);
    return this.#runner.runMessages(messages);
  }

  get hasAnswers(): boolean {
    return this.#runner.analysis.hasAnswers;
  }

  get nextTimerMs(): number {
    return this.#nextTimer.atMs;
  }

  async runTimers(slice: TimerSlice): Promise<TimerOutcome> {
    const next = this.#nextTimer;
    let outcome: TimerOutcome = { nowMs: slice.nowMs, hasFired: false };
    try {
      await this.#runner.executor.calls.pause();
      if (!next.isUnknown) outcome = await this.#runner.runTimers(slice, !this.#isCatchingUp);
      await next.read();
    } catch (failure) {
      return { ...outcome, failure };
    }
    this.#isCatchingUp = (outcome.hasFired || this.#isCatchingUp) && next.atMs <= outcome.nowMs;
    return outcome;
  }

  async open(type: TypePlan): Promise<ActorStore> {
    this.#spill?.requireWhole();
    await this.#runner.executor.calls.pause();
    this.#runner.host?.forgetTables();
    return this.#shared.stores[type.id];
  }

  population(type: TypePlan): ActorStore {
    return this.#shared.stores[type.id];
  }

  prepareReplacement(type: TypePlan, behaviour: Behaviour): () => Promise<void> {
    const { plan } = analysePlan(withBehaviour(this.#runner.analysis.plan, type, behaviour));
    return () => {
      // Another type's handlers may have been replaced in the meantime.
      const present = this.#runner.analysis.plan;
      const methods = present.methods.map((method, id) => (method?.type === type ? plan.methods[id] : method));
      return this.#switchTo({ ...present, methods });
    };
  }

  async #switchTo(plan: Plan): Promise<void> {
    const old = this.#runner;
    await old.executor.calls.pause();
    const analysis = analysePlan(plan, old.analysis);
    this.#runner = await BatchRunner.open({ ...this.#shared, analysis }, this.#makeExecutor);
    await old.close();
    await this.#runner.executor.open?.();
  }

  close(): Promise<void> {
    this.#counters?.engines.delete(this);
    return this.#resources.close();
  }
}
