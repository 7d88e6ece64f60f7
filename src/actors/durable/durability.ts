import { onAbort } from '../../base/abort.js';
import type { Clock } from '../../base/clock.js';
import type { EventSink } from '../../engine/engine.js';
import type { RecordType } from '../../engine/plan.js';
import type { RecordFormat } from '../../engine/analysis.js';
import type { Behaviour } from '../../schema/actor.js';
import type { TypedArray } from '../../schema/storage.js';
import type { EventLog } from '../../storage/actors/event-log.js';
import { Journal, type JournalSettings, type Sealed } from '../../storage/actors/journal.js';
import type { Store } from '../../storage/store.js';
import type { Consumers } from '../direct/consumers.js';
import type { DeadLetter } from '../types.js';
import type { KeptReply } from '../idempotency.js';
import type { Scheduler } from '../direct/scheduler.js';
import { OutputGate, GATE_LIMITS, type GateLimits } from './output-gate.js';
import { NamedFeed } from './named-feed.js';

export type DurabilitySettings = Partial<JournalSettings & GateLimits>;

/** What makes one engine durable, given only a store: its journal, and the gate through which all its output passes. */
export class Durability implements EventSink {
  readonly journal: Journal<KeptReply>;
  readonly gate: OutputGate;
  readonly #scheduler: Scheduler;
  readonly #consumers: Consumers;
  readonly #feeds = new Map<EventLog, Map<string, NamedFeed>>();
  /** What an upgrade emits. It is committed with the upgrade, and no one but named consumers can want it. */
  #isRecovering = true;
  /** Whether some event has a named consumer, as it was between the last two batches. */
  #isKeeping = true;

  static async open(
    store: Store,
    behaviours: readonly Behaviour[],
    { scheduler, consumers }: { scheduler: Scheduler; consumers: Consumers },
    clock: Clock,
    settings?: DurabilitySettings,
  ): Promise<Durability> {
    const journal = await Journal.open<KeptReply>(store, behaviours, clock, settings);
    return new Durability(journal, scheduler, consumers, clock, { ...GATE_LIMITS, ...settings });
  }

  private constructor(
    journal: Journal<KeptReply>,
    scheduler: Scheduler,
    consumers: Consumers,
    clock: Clock,
    limits: GateLimits,
  ) {
    this.journal = journal;
    this.gate = new OutputGate(
      journal.store,
      () => this.#seal(),
      scheduler,
      () => clock.monotonicMs(),
      limits,
    );
    this.#scheduler = scheduler;
    this.#consumers = consumers;
  }

  async recover(...engineAndPlan: Parameters<Journal['recover']>): Promise<void> {
    await this.journal.recover(...engineAndPlan);
    this.#isRecovering = false;
    this.#review();
  }

  get listening(): boolean {
    return this.#isKeeping || this.#consumers.listening;
  }

  events(format: RecordFormat, letters: Uint8Array<ArrayBuffer>): void {
    for (const log of this.journal.events) log.append(format, letters);
    if (this.#isRecovering) return;
    this.gate.hold({ release: this.#consumers.deliveryOf(format, letters) }, true, letters.length);
  }

  /** The logs of named consumers store letters. */
  get wantedAsColumns(): ReadonlySet<RecordType> | undefined {
    return this.#isKeeping ? undefined : this.#consumers.wantedAsColumns;
  }

  eventColumns(subject: RecordType, arrays: TypedArray[]): void {
    const bytes = arrays.reduce((sum, { byteLength }) => sum + byteLength, 0);
    this.gate.hold({ release: this.#consumers.columnDeliveryOf(subject, arrays) }, true, bytes);
  }

  deadLetter(letter: DeadLetter): void {
    if (!this.#isRecovering) this.gate.hold({ release: () => this.#consumers.deadLetter(letter) }, true);
  }

  /** It takes over from any other feed of that name. */
  subscribe(subject: RecordType, consumer: string, signal: AbortSignal | undefined): NamedFeed {
    const log = this.logOf(subject);
    if (!this.#feeds.has(log)) this.#feeds.set(log, new Map());
    const feeds = this.#feeds.get(log)!;
    const joining = new Promise<Error | undefined>((resolve) =>
      this.#scheduler.after(() => {
        resolve(this.join(subject, consumer));
        this.#save();
      }),
    );
    feeds.get(consumer)?.end();
    const feed = new NamedFeed(log, consumer, joining, this.#onFeedChange, () => {
      unwatch?.();
      feeds.delete(consumer);
    });
    feeds.set(consumer, feed);
    const unwatch = signal && onAbort(signal, () => feed.end());
    if (signal?.aborted) feed.end();
    return feed;
  }

  /** For a job of the scheduler. It gives the error for a consumer that cannot just go on. */
  join(subject: RecordType, consumer: string): Error | undefined {
    const refusal = this.logOf(subject).join(consumer);
    this.#review();
    return refusal;
  }

  /** Ends a named consumer, and drops the events that were kept only for it. */
  forget(subject: RecordType, consumer: string): Promise<void> {
    const log = this.logOf(subject);
    this.#feeds.get(log)?.get(consumer)?.end();
    return new Promise((release, fail) =>
      this.#scheduler.after(() => {
        log.forget(consumer);
        this.#review();
        this.gate.hold({ release, fail }, true);
      }),
    );
  }

  /** For once the scheduler has run its last job. */
  async close(): Promise<void> {
    await this.gate.flush();
    for (const feed of this.#allFeeds()) feed.end();
    // They may have acknowledged more in the meantime.
    await this.gate.flush();
  }

  async #seal(): Promise<Sealed> {
    const { writes, onDurable } = await this.journal.seal();
    this.#review();
    return {
      writes,
      onDurable: () => {
        onDurable();
        for (const feed of this.#allFeeds()) feed.wake();
      },
    };
  }

  logOf(subject: RecordType): EventLog {
    return this.journal.events.find((each) => each.subject === subject)!;
  }

  #allFeeds(): NamedFeed[] {
    return [...this.#feeds.values()].flatMap((feeds) => [...feeds.values()]);
  }

  /** A consumer has moved on, or has been told that it missed events and starts again. */
  readonly #onFeedChange = (): void => {
    if (!this.#isKeeping) this.#scheduler.next(() => void this.#review());
    this.#save();
  };

  #save(): void {
    this.gate.hold({ release() {} }, true);
  }

  #review(): void {
    this.#isKeeping = this.journal.events.some((log) => log.isWanted);
  }
}
