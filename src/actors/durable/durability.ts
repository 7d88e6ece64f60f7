import type { Clock } from '../../base/clock.js';
import type { RecordFormat } from '../../engine/analysis.js';
import { DEAD_LETTER_BYTES, type DeadLetter, type DeadLetterBlock } from '../../engine/dead-letters.js';
import type { Engine, EventSink } from '../../engine/engine.js';
import type { Plan, RecordType } from '../../engine/plan.js';
import { Iteration, iteratorOnceOpen, type IterationOptions } from '../../log/iteration.js';
import { Log } from '../../log/log.js';
import type { Behaviour } from '../../schema/actor.js';
import type { TypedArray } from '../../schema/storage.js';
import { Journal, type JournalSettings } from '../../storage/actors/journal.js';
import type { Sealed, Store } from '../../storage/store.js';
import type { StoredTime } from '../../storage/stored-time.js';
import type { Consumers } from '../direct/consumers.js';
import type { Scheduler } from '../direct/scheduler.js';
import type { KeptReply } from '../idempotency.js';
import { DurableDeadLetters, MissedCounter } from './dead-letters.js';
import { EVENT_BATCH_BYTES, EventLog } from './event-log.js';
import { GATE_LIMITS, OutputGate, type GateLimits } from './output-gate.js';

/** The last two say how far a named consumer of events may fall behind, and how many bytes of dead letters are kept. */
export type DurabilitySettings = Partial<
  JournalSettings & GateLimits & { keptEventBytes: number; keptDeadLetterBytes: number }
>;

interface CoreParts {
  readonly scheduler: Scheduler;
  readonly consumers: Consumers;
}

/** Makes one engine durable: its journal, the logs of its events, and the gate through which all its output passes. */
export class Durability implements EventSink {
  readonly journal: Journal<KeptReply>;
  readonly gate: OutputGate;
  readonly eventLogs: EventLog[] = [];
  deadLetterLog!: DurableDeadLetters;
  readonly #scheduler: Scheduler;
  readonly #consumers: Consumers;
  readonly #settings: DurabilitySettings;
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
    this.#settings = settings;
  }

  /** Gives a fresh engine all that is stored. */
  async recover(engine: Engine, plan: Plan, time: StoredTime): Promise<void> {
    const [{ store }, onDirty] = [this.journal, () => this.#saveConsumers()];
    const { keptEventBytes = 1 << 30, keptDeadLetterBytes = DEAD_LETTER_BYTES } = this.#settings;
    for (const event of plan.events)
      this.eventLogs.push(await EventLog.open(store, event, { keptBytes: keptEventBytes, onDirty }));
    this.deadLetterLog = await DurableDeadLetters.open(store, { keptBytes: keptDeadLetterBytes, onDirty });
    await this.journal.recover(engine, plan, this.logs, time);
    this.#isRecovering = false;
    this.#updateKeeping();
  }

  get logs(): Log[] {
    return [...this.eventLogs, this.deadLetterLog];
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

  /** An upgrade that makes any fails, and stores nothing. */
  deadLetters(block: DeadLetterBlock): void {
    if (this.#isRecovering) return;
    this.deadLetterLog.add(block);
    this.gate.hold({ release: () => this.#consumers.deadLetters(block) }, true, block.entries.length);
  }

  logOf(event: RecordType): EventLog {
    return this.eventLogs.find((log) => log.event === event)!;
  }

  subscribe(event: RecordType, consumer: string, signal: AbortSignal | undefined): AsyncIterableIterator<unknown> {
    const log = this.logOf(event);
    return this.#read(log, consumer, signal, {
      batchBytes: EVENT_BATCH_BYTES,
      stepsOf: (items) => [log.columnsOf(items)],
    });
  }

  readDeadLetters(consumer: string, signal: AbortSignal | undefined): AsyncIterableIterator<DeadLetter> {
    const [log, counter] = [this.deadLetterLog, new MissedCounter()];
    const stepsOf = (items: readonly unknown[]): DeadLetter[] => counter.lettersOf(items, log.readBy(consumer));
    return this.#read(log, consumer, signal, { batchBytes: 0, stepsOf }) as AsyncIterableIterator<DeadLetter>;
  }

  /** Reads for a named consumer, which joins in order with the calls so far. It ends any other reader of that name. */
  #read(log: Log, consumer: string, signal: AbortSignal | undefined, options: IterationOptions) {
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
    for (const log of this.logs) for (const { reader } of log.cursors) reader?.close();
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
