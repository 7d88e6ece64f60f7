import type { Clock } from '../../base/clock.js';
import type { RecordFormat } from '../../engine/analysis.js';
import type { Engine, EventSink } from '../../engine/engine.js';
import type { Plan, RecordType } from '../../engine/plan.js';
import { Iteration, iteratorOnceOpen } from '../../log/iteration.js';
import type { Behaviour } from '../../schema/actor.js';
import type { TypedArray } from '../../schema/storage.js';
import { Journal, type JournalSettings } from '../../storage/actors/journal.js';
import type { Sealed, Store } from '../../storage/store.js';
import type { Consumers } from '../direct/consumers.js';
import type { Scheduler } from '../direct/scheduler.js';
import type { KeptReply } from '../idempotency.js';
import type { DeadLetter } from '../types.js';
import { EVENT_BATCH_BYTES, EventLog } from './event-log.js';
import { GATE_LIMITS, OutputGate, type GateLimits } from './output-gate.js';

/** `keptEventBytes` is how far a named consumer of events may fall behind. */
export type DurabilitySettings = Partial<JournalSettings & GateLimits & { keptEventBytes: number }>;

interface CoreParts {
  readonly scheduler: Scheduler;
  readonly consumers: Consumers;
}

/** Makes one engine durable: its journal, the logs of its events, and the gate through which all its output passes. */
export class Durability implements EventSink {
  readonly journal: Journal<KeptReply>;
  readonly gate: OutputGate;
  readonly eventLogs: EventLog[] = [];
  readonly #scheduler: Scheduler;
  readonly #consumers: Consumers;
  readonly #keptEventBytes: number;
  /** What an upgrade emits during recovery is committed with it, and only named consumers can want it. */
  #isRecovering = true;
  /** Whether some event has a named consumer. The engine reads it during a batch, so it changes only between two. */
  #isKeeping = true;

  static async open(
    store: Store,
    behaviours: readonly Behaviour[],
    parts: CoreParts,
    clock: Clock,
    settings: DurabilitySettings = {},
  ): Promise<Durability> {
    return new Durability(await Journal.open<KeptReply>(store, behaviours, clock, settings), parts, clock, settings);
  }

  private constructor(journal: Journal<KeptReply>, parts: CoreParts, clock: Clock, settings: DurabilitySettings) {
    const limits = { ...GATE_LIMITS, ...settings };
    this.journal = journal;
    const changes = { seal: () => this.#seal(), widelyChangedBytes: () => journal.widelyChangedBytes() };
    this.gate = new OutputGate(journal.store, changes, parts.scheduler, clock, limits);
    this.#scheduler = parts.scheduler;
    this.#consumers = parts.consumers;
    this.#keptEventBytes = settings.keptEventBytes ?? 1 << 30;
  }

  /** Gives a fresh engine all that is stored. */
  async recover(engine: Engine, plan: Plan): Promise<void> {
    const options = { keptBytes: this.#keptEventBytes, onDirty: () => this.#saveConsumers() };
    for (const event of plan.events) this.eventLogs.push(await EventLog.open(this.journal.store, event, options));
    await this.journal.recover(engine, plan, this.eventLogs);
    this.#isRecovering = false;
    this.#updateKeeping();
  }

  get listening(): boolean {
    return this.#isKeeping || this.#consumers.listening;
  }

  events(format: RecordFormat, records: Uint8Array<ArrayBuffer>): void {
    for (const log of this.eventLogs) log.add(format, records);
    if (this.#isRecovering) return;
    this.gate.hold({ release: this.#consumers.deliveryOf(format, records) }, true, records.length);
  }

  /** The logs store records, so no event may come as columns while any is kept. */
  get wantedAsColumns(): ReadonlySet<RecordType> | undefined {
    return this.#isKeeping ? undefined : this.#consumers.wantedAsColumns;
  }

  eventColumns(event: RecordType, arrays: TypedArray[]): void {
    const bytes = arrays.reduce((sum, { byteLength }) => sum + byteLength, 0);
    this.gate.hold({ release: this.#consumers.columnDeliveryOf(event, arrays) }, true, bytes);
  }

  deadLetter(letter: DeadLetter): void {
    if (!this.#isRecovering) this.gate.hold({ release: () => this.#consumers.deadLetter(letter) }, true);
  }

  logOf(event: RecordType): EventLog {
    return this.eventLogs.find((log) => log.event === event)!;
  }

  /** Reads for a named consumer, which joins in order with the calls so far. It ends any other reader of that name. */
  subscribe(event: RecordType, consumer: string, signal: AbortSignal | undefined): AsyncIterableIterator<unknown> {
    const log = this.logOf(event);
    const options = { batchBytes: EVENT_BATCH_BYTES, stepsOf: (items: readonly unknown[]) => [log.columnsOf(items)] };
    const open = async (): Promise<Iteration> => new Iteration(log, log.join(consumer), options).closeOn(signal);
    log.named.get(consumer)?.reader?.close();
    return iteratorOnceOpen(new Promise((resolve) => this.#scheduler.after(() => resolve(open()))));
  }

  /** Ends a named consumer, and drops the events that were kept only for it. It settles once that is durable. */
  forget(event: RecordType, consumer: string): Promise<void> {
    const log = this.logOf(event);
    log.named.get(consumer)?.reader?.close();
    return new Promise((release, fail) =>
      this.#scheduler.after(() => {
        log.forget(consumer);
        this.gate.hold({ release, fail }, true);
      }),
    );
  }

  /** Commits what is left and ends the readers. The scheduler must have run its last job. */
  async stop(): Promise<void> {
    await this.gate.flush();
    for (const log of this.eventLogs) for (const { reader } of log.cursors) reader?.close();
    // They may have acknowledged more during the first flush.
    await this.gate.flush();
  }

  async #seal(): Promise<Sealed> {
    const sealed = await this.journal.seal();
    this.#updateKeeping();
    return sealed;
  }

  #saveConsumers(): void {
    if (!this.#isKeeping) this.#scheduler.next(() => void this.#updateKeeping());
    this.gate.hold({ release() {} }, true);
  }

  #updateKeeping(): void {
    this.#isKeeping = this.eventLogs.some((log) => log.isWanted);
  }
}
