import type { GpuActorsError } from '../base/errors.js';
import type { Behaviour } from '../schema/actor.js';
import type { CollectionColumn } from '../schema/collection-column.js';
import type { TypedArray } from '../schema/storage.js';
import type { RecordFormat } from './analysis.js';
import type { Recorder } from './changes/recorder.js';
import type { Heap } from './heap/heap.js';
import type { AllKeys, ColumnPart } from './columns.js';
import type { DeadLetterBlock } from './dead-letters.js';
import type { MessageType } from './message-type.js';
import type { MessageSpec, Method, RecordType, TypePlan } from './plan.js';
import type { Population } from './population.js';
import type { Tables } from './store/tables.js';
import type { TurnErrors } from './turn-errors.js';

export type { ColumnPart };

/**
 * Runs batches on one device. The caller lets each one end before it starts the next. A batch ends once all the
 * messages that it caused have run. If a limit or a lack of memory stops it after it has begun, it fails with
 * `PARTLY_APPLIED`.
 */
export interface Engine {
  /** Absent on a GPU, and when calls are counted. It is replaced along with any handlers. */
  readonly inline: InlineRunner | undefined;
  /** Runs single calls, and fills in each record's failure and reply. It gives a promise only if it has to wait. */
  runCalls(batch: CallBatch): Promise<void> | undefined;
  /** The error for the failure in the call record at an offset. It is the call's own, unless `errors` makes it. */
  callError(failure: number, method: Method, records: DataView, offset: number, errors?: TurnErrors): GpuActorsError;
  /** Whether a method is readonly, and neither sends nor emits. */
  changesNothing(method: Method): boolean;
  /** Whether a method's handler reads any of its arguments. */
  readsArguments(method: Method): boolean;
  /** Runs one-way calls, and gives how many failed. Those become dead letters. */
  runSends(batch: CallBatch): number | Promise<number>;
  /** It gives a promise only if it could not finish at once, and only then may the failed rows be out of order. */
  runBulk(call: BulkCall): BulkOutcome | Promise<BulkOutcome>;
  /** The keys of a type's actors, for a bulk call to all of them. */
  keysOf(type: TypePlan): Promise<AllKeys>;
  /** Prepares to receive these messages from other shards, and gives the record layout that `runMessages` then takes. */
  formatFor(specs: readonly MessageSpec[]): Promise<RecordFormat<MessageType>>;
  /** Runs messages from other shards as the next round of their batch, and gives how many became dead letters. */
  runMessages(messages: IncomingMessages): Promise<number>;
  /** Whether any of its messages asks for an answer. */
  readonly hasAnswers: boolean;
  /** No timer is due before this. It is `-Infinity` while a GPU has yet to be asked, which `runTimers` does. */
  readonly nextTimerMs: number;
  /** Fires some of the timers that are due, in order and as whole batches. It never rejects. */
  runTimers(slice: TimerSlice): Promise<TimerOutcome>;
  /** Gives access to a type's actors and tables. Nothing runs on them until the next batch. */
  open(type: TypePlan): Promise<OpenType>;
  /** A type's actors. Only on a CPU, where nothing runs between batches, may they be read without `open`. */
  population(type: TypePlan): Population;
  /** Compiles new handlers for a type. Call the result between two batches to switch to them. */
  prepareReplacement(type: TypePlan, behaviour: Behaviour): () => Promise<void>;
  close(): Promise<void>;
}

/** An actor's state with only the first entries of each collection, and by name how many each really has. */
export interface StatePreview {
  readonly state: object;
  readonly lengths: Readonly<Record<string, number>>;
}

export interface OpenType extends Population {
  readonly tables: Tables;
  readonly recorder: Recorder | undefined;
  readonly heap: Heap | undefined;
  stateOf(key: unknown): Promise<object | undefined>;
  previewOf(key: unknown, maxEntries: number): Promise<StatePreview | undefined>;
  /** Builds the timer index afresh, once the recorder has restored actors. */
  indexTimers(): Promise<void>;
}

/**
 * Runs calls at once on the calling thread, which saves most of their cost. No batch may be under way. Each method stops at
 * the first turn that needs more than that, and which has then changed nothing, so that an ordinary batch can go on from it.
 */
export interface InlineRunner {
  /** By a method's id, whether `runCall` and `runRows` take it. */
  readonly takes: readonly boolean[];
  /** Where `runCall` finds its call record, and leaves the reply. */
  readonly record: DataView;
  /** The turns and loop iterations of the last run. */
  readonly work: number;
  /** Gives the record's failure word, which may be a stall. */
  runCall(method: Method): number;
  /** Runs a bulk call's first rows, adds their failures to `errors`, and gives their number. */
  runRows(call: BulkRows, replies: readonly ColumnPart[], errors: RowFailure[]): number;
  /** Runs one-way calls up to the first that would send, and gives the size of their records. It fills in their failures. */
  runSends(words: Int32Array, byteLength: number, now: number): number;
  /** Whether it is certain that none of those failed. */
  readonly noneFailed: boolean;
}

/** Receives a batch's events and dead letters. */
export interface EventSink {
  /** Whether anyone wants events. It does not change during a batch. */
  readonly listening: boolean;
  /** Receives event records in order, and takes ownership of the bytes. */
  events(format: RecordFormat, records: Uint8Array<ArrayBuffer>): void;
  /** The event types to deliver as columns, or nothing if it needs records. It does not change during a batch. */
  readonly wantedAsColumns: ReadonlySet<RecordType> | undefined;
  /** Receives events as an array for the key and one for each leaf of the values, and takes ownership of the arrays. */
  eventColumns(recordType: RecordType, arrays: TypedArray[]): void;
  deadLetters(block: DeadLetterBlock): void;
}

/** What a batch has used of its limits. */
export interface BatchUsage {
  readonly rounds: number;
  readonly sends: number;
}

/** Sends a shard's messages to the shards that own their keys. Every round passes through it before it runs. */
export interface MessageRouter {
  /** Takes out the records for other shards, moves the rest to the front, and gives the size of the rest in bytes. */
  route(format: RecordFormat<MessageType>, records: Uint8Array, usage: BatchUsage): number;
}

export interface IncomingMessages {
  readonly records: Uint8Array;
  /** What the batch had used before these messages. */
  readonly usage: BatchUsage;
  readonly now: number;
  /** If set, the messages do not run, and all become dead letters. */
  readonly isDropped: boolean;
  /** Whether the batch's callers have all given up. */
  isAbandoned(): boolean;
}

export interface TimerSlice {
  /** The time reached. A timer that is due by `untilMs`, and is later than this, moves it on. */
  readonly nowMs: number;
  readonly untilMs: number;
  /** Whether no one wants the rest. */
  isAbandoned(): boolean;
}

export interface TimerOutcome {
  readonly nowMs: number;
  /** Whether any turn may have run. */
  readonly hasFired: boolean;
  /** What cut its last batch short. The timers that did not fire are still set. */
  readonly failure?: unknown;
}

export interface CallBatch {
  /** Call records, which take up the first `byteLength` bytes. */
  readonly words: Int32Array;
  readonly byteLength: number;
  readonly now: number;
  /** Set once all the callers have given up, so that the remaining calls can be skipped. */
  readonly abandoned: boolean;
  /** No one reads the replies. */
  readonly isOneWay?: boolean;
}

/** The inputs of a bulk call. */
export interface BulkRows {
  readonly method: Method;
  readonly rows: number;
  readonly keys: ColumnPart;
  /** In the order declared. One that is not `perRow` has a single row, which every message gets. */
  readonly args: readonly { readonly parts: readonly ColumnPart[]; readonly perRow: boolean }[];
}

export interface BulkCall extends BulkRows {
  readonly now: number;
  /** Set if the keys are those of `keysOf`: no actor is new, and no key comes twice. */
  readonly isToAll?: boolean;
  /** Only for a load: a column for each of the state's collections, by its name. */
  readonly collections?: Readonly<Record<string, CollectionColumn>>;
  /** Where the replies go. They overlap no input. */
  readonly replies: readonly ColumnPart[];
  /** Once it is aborted, the remaining rows are skipped. */
  readonly signal: AbortSignal;
  /** The first rows, if an `InlineRunner` has run some. */
  readonly done?: { readonly rows: number; readonly errors: RowFailure[] };
}

export interface BulkOutcome {
  readonly errors: RowFailure[];
  readonly failedSends: number;
}

export interface RowFailure {
  index: number;
  error: GpuActorsError;
}
