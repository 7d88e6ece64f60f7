import type { GpuActorsError } from '../base/errors.js';
import type { Behaviour } from '../schema/actor.js';
import type { TypedArray } from '../schema/storage.js';
import type { AllKeys, ColumnPart } from './columns.js';
import type { Recorder } from './changes/recorder.js';
import type { Method, RecordType, TypePlan } from './plan.js';
import type { Population } from './population.js';
import type { Tables } from './store/tables.js';
import type { RecordFormat } from './analysis.js';

export type { ColumnPart };

/**
 * What runs batches on one device. The caller lets each one end before it starts the next. A batch ends once all that
 * it caused has run. If a limit or a lack of memory stops it once it has begun, it fails with `PARTLY_APPLIED`.
 */
export interface Engine {
  /** Fills in each record's failure and reply. It gives a promise only if it could not finish at once. */
  runCalls(batch: CallBatch): Promise<void> | undefined;
  /** The error for the failure in a call's record. */
  callError(failure: number, method: Method): GpuActorsError;
  /** Whether a method's turns leave no trace at all. */
  changesNothing(method: Method): boolean;
  /** Whether a method's handler reads any of its arguments. */
  readsArguments(method: Method): boolean;
  /** Gives the rows that failed, in any order. */
  runBulk(call: BulkCall): Promise<{ errors: RowFailure[]; failedSends: number }>;
  /** The keys of a type's actors, for a bulk call to all of them. */
  keysOf(type: TypePlan): Promise<AllKeys>;
  /** How records have to be laid out for `runMessages`, once it can take those of these methods too. */
  formatFor(methods: readonly Method[]): Promise<RecordFormat<Method>>;
  /** Runs records that other shards sent, as the next round of their batch. Gives how many became dead letters. */
  runMessages(messages: IncomingMessages): Promise<number>;
  /** A type's actors and tables, with nothing running on them until the next batch. */
  open(type: TypePlan): Promise<Population & { readonly tables: Tables; readonly recorder: Recorder | undefined }>;
  /** Compiles other handlers for a type now. The function that it gives puts them in place between two batches. */
  prepareReplacement(type: TypePlan, behaviour: Behaviour): () => Promise<void>;
  close(): Promise<void>;
}

/** Who gets what a batch tells the host. */
export interface EventSink {
  /** Whether anyone wants events. It does not change during a batch. */
  readonly listening: boolean;
  /** Takes records in order, and keeps the bytes. */
  events(format: RecordFormat, records: Uint8Array<ArrayBuffer>): void;
  /** The events that it wants, unless it can only take records. It does not change during a batch either. */
  readonly wantedAsColumns: ReadonlySet<RecordType> | undefined;
  /** Takes some of those, as an array for the key and one for each leaf of the values, and keeps the arrays. */
  eventColumns(recordType: RecordType, arrays: TypedArray[]): void;
  deadLetter(dead: { actor: string; key: unknown; message: string; error: GpuActorsError }): void;
}

/** What a batch has used of its limits. */
export interface BatchUsage {
  readonly rounds: number;
  readonly sends: number;
}

/** Where a shard's keys end. Every round's records pass it before they run. */
export interface MessageRouter {
  /** Takes out the records for other shards, and moves the rest to the front. Gives how many bytes those are. */
  route(format: RecordFormat<Method>, records: Uint8Array, spent: BatchUsage): number;
}

export interface IncomingMessages {
  readonly records: Uint8Array;
  /** Before these records. */
  readonly spent: BatchUsage;
  readonly now: number;
  /** They are not to run, and all become dead letters. */
  readonly isDropped: boolean;
  /** Whether the batch's callers have all given up. */
  isAbandoned(): boolean;
}

export interface CallBatch {
  /** Call records, which take up the first `byteLength` bytes. */
  readonly words: Int32Array;
  readonly byteLength: number;
  readonly now: number;
  /** Once it is set, no one wants the calls that are left. */
  readonly abandoned: boolean;
}

export interface BulkCall {
  readonly method: Method;
  readonly rows: number;
  readonly now: number;
  readonly keys: ColumnPart;
  /** Set if the keys are those of `keysOf`: no actor is new, and no key comes twice. */
  readonly isToAll?: boolean;
  /** In the order declared. One that is not `perRow` has a single row, which every message gets. */
  readonly args: readonly { readonly parts: readonly ColumnPart[]; readonly perRow: boolean }[];
  /** They overlap no input. */
  readonly replies: readonly ColumnPart[];
  /** Once it is aborted, no one wants the rows that are left. */
  readonly signal: AbortSignal;
}

export interface RowFailure {
  index: number;
  error: GpuActorsError;
}
