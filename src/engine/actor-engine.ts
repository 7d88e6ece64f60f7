import type { GpuActorsError } from '../base/errors.js';
import type { AnyBackend } from '../device/backend.js';
import type { Behaviour } from '../schema/actor.js';
import type { StateMemory } from '../telemetry/counters.js';
import { NO_TELEMETRY, type Telemetry } from '../telemetry/telemetry.js';
import { BatchRunner } from './batch-runner.js';
import { countingCalls, countRows } from './call-counts.js';
import { allocateStaging } from './changes/recorder.js';
import type { AllKeys, EventSink, MessageRouter, BulkCall, CallBatch, Engine, IncomingMessages } from './engine.js';
import type { Executor, RunnerContext } from './executor.js';
import { withBehaviour, type Method, type Plan, type TypePlan } from './plan.js';
import { reused } from './reuse.js';
import { ActorStore } from './store/actor-store.js';
import { Spill } from './store/spill.js';
import { analysePlan, type RecordFormat, type Analysis } from './analysis.js';
import { EngineDevice } from './engine-device.js';

export type MakeExecutor = (parts: RunnerContext) => Executor;

export interface EngineSetting {
  readonly sink: EventSink;
  readonly makeExecutor: MakeExecutor;
  /** A shard has one. */
  readonly router?: MessageRouter;
  /** The file for cold actors that host memory cannot hold. */
  readonly spillPath?: string;
  readonly telemetry?: Telemetry;
}

/** Keeps the actors, and a runner for their handlers that can be replaced env them. */
export class ActorEngine implements Engine {
  readonly #device: EngineDevice;
  readonly #stores: readonly ActorStore[];
  readonly #sink: EventSink;
  readonly #makeExecutor: MakeExecutor;
  readonly #router: MessageRouter | undefined;
  readonly #spill: Spill | undefined;
  readonly #runCounted: Engine['runCalls'] | undefined;
  #runner: BatchRunner;

  static async start(backend: AnyBackend, plan: Plan, setting: EngineSetting): Promise<Engine> {
    await backend.whenLaunching?.();
    const engine = new ActorEngine(backend, plan, setting);
    try {
      await engine.#runner.executor.open();
    } catch (error) {
      await engine.close();
      throw error;
    }
    return engine;
  }

  private constructor(backend: AnyBackend, plan: Plan, setting: EngineSetting) {
    const { sink, makeExecutor, router, spillPath, telemetry = NO_TELEMETRY } = setting;
    const analysis = reused([plan, analysePlan], () => analysePlan(plan));
    this.#spill = spillPath === undefined ? undefined : new Spill(spillPath);
    const budget = { ...plan.limits, spill: this.#spill };
    this.#device = new EngineDevice(backend, telemetry);
    const staging = plan.types.some(({ tracking }) => tracking) ? allocateStaging(this.#device) : undefined;
    // Dense types were promised their room, and key tables make do with what is left.
    this.#stores = [...plan.types]
      .sort((a, b) => Number(a.hashed) - Number(b.hashed))
      .map((type) => new ActorStore(type, this.#device, budget, staging))
      .sort((a, b) => a.type.id - b.type.id);
    this.#sink = sink;
    this.#makeExecutor = makeExecutor;
    this.#router = router;
    this.#runner = this.#runnerFor(analysis);
    const { counters } = telemetry;
    this.#runCounted = counters && countingCalls((batch) => this.#runner.runCalls(batch), plan, counters);
    counters?.engines.add(this);
  }

  runCalls(batch: CallBatch): Promise<void> | undefined {
    return this.#runCounted ? this.#runCounted(batch) : this.#runner.runCalls(batch);
  }

  callError(failure: number, method: Method): GpuActorsError {
    return this.#runner.callError(failure, method);
  }

  changesNothing({ id, message }: Method): boolean {
    const { sends, emits } = this.#runner.analysis;
    return message.readonly && !sends[id] && !emits[id];
  }

  readsArguments({ id }: Method): boolean {
    return this.#runner.analysis.readsArguments[id];
  }

  runBulk(call: BulkCall): ReturnType<Engine['runBulk']> {
    const { counters } = this.#device.telemetry;
    const running = this.#runner.runBulk(call);
    const { method, rows } = call;
    if (!counters || method.upgrades) return running;
    return running.then(
      (outcome) => (countRows(counters, method, rows, outcome.errors.length), outcome),
      (error) => (countRows(counters, method, rows, rows), Promise.reject(error)),
    );
  }

  async keysOf(type: TypePlan): Promise<AllKeys> {
    return (await this.open(type)).keys.get();
  }

  stateMemory(): StateMemory[] {
    return this.#stores.map(({ type, slots, coldRecords }) => ({
      type: type.actor.name,
      deviceBytes: slots.byteLength,
      hostBytes: (coldRecords?.count ?? 0) * type.slotBytes,
    }));
  }

  async formatFor(methods: readonly Method[]): Promise<RecordFormat<Method>> {
    const { plan, messages } = this.#runner.analysis;
    const missing = methods
      .map(({ id }) => id)
      .filter((id) => !messages.recordTypes.some((recordType) => recordType.id === id));
    if (missing.length > 0) await this.#rewire({ ...plan, received: [...plan.received!, ...missing] });
    return this.#runner.analysis.messages;
  }

  runMessages(messages: IncomingMessages): Promise<number> {
    return this.#runner.runMessages(messages);
  }

  async open(type: TypePlan): Promise<ActorStore> {
    this.#spill?.requireWhole();
    await this.#runner.executor.calls.pause();
    return this.#stores[type.id];
  }

  prepareReplacement(type: TypePlan, behaviour: Behaviour): () => Promise<void> {
    const { plan } = analysePlan(withBehaviour(this.#runner.analysis.plan, type, behaviour));
    return () => {
      // Another type's handlers may have been replaced in the meantime.
      const present = this.#runner.analysis.plan;
      const methods = present.methods.map((method, id) => (method?.type === type ? plan.methods[id] : method));
      return this.#rewire({ ...present, methods });
    };
  }

  async #rewire(plan: Plan): Promise<void> {
    const old = this.#runner;
    await old.executor.calls.pause();
    await this.#device.backend.whenLaunching?.();
    this.#runner = this.#runnerFor(analysePlan(plan, old.analysis));
    await old[Symbol.asyncDispose]();
    await this.#runner.executor.open();
  }

  close(): Promise<void> {
    this.#device.telemetry.counters?.engines.delete(this);
    return this.#runner[Symbol.asyncDispose]().finally(() => this.#spill?.[Symbol.dispose]());
  }

  #runnerFor(analysis: Analysis): BatchRunner {
    for (const { type, slots } of this.#stores) if (analysis.draws[type.id]) slots.countDraws();
    return new BatchRunner(
      { analysis, device: this.#device, stores: this.#stores, sink: this.#sink, router: this.#router },
      this.#makeExecutor,
    );
  }
}
