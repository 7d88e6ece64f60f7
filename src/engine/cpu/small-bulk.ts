import { isOutOfMemory } from '../../device/allocator.js';
import type { CpuBackend, LaunchArguments, Memory, Program } from '../../device/backend.js';
import { copyBytes } from '../../device/cpu/bytes.js';
import type { Routine } from '../../device/routine.js';
import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf, roundUp } from '../../schema/layout.js';
import { bytesOf, columnClass, viewOf, type TypedArray } from '../../schema/storage.js';
import { columnsArgument, sourceOf } from '../bulk-job.js';
import type { ColumnPart } from '../columns.js';
import type { BulkCall, BulkRows, RowFailure } from '../engine.js';
import type { RunnerContext, SmallBulkRunner } from '../executor.js';
import { undoBytesOf, type Method } from '../plan.js';
import { TurnErrors } from '../turn-errors.js';
import { failuresOf } from '../turn-reports.js';
import { runInline, wordsAt, type CpuCalls } from './calls.js';
import { RECENT_SLOTS } from './recent-slots.js';
import { CONTROL, smallBulkRoutine } from './small-bulk-kernel.js';

/** The room for one call's columns. It is about the size of a core's cache. */
const COLUMN_BYTES = 1 << 20;
/** The share of that room, and of the rows, that is allocated until a call needs more. */
const FIRST_SHARE = 1 / 8;
/** Where the parts of the memory start. The time is first, and the failures and the undo log come after the columns. */
const [CONTROL_OFFSET, RECENT_OFFSET] = [8, 64];
const COLUMNS_OFFSET = RECENT_OFFSET + 4 * RECENT_SLOTS;
/** About the most of a heap that stays in the caches. */
const LARGE_HEAP_BYTES = 32 << 20;
/** How many calls on such a heap go to the workers, after one here missed the cache of slots for over a quarter of its rows. */
const CALLS_FOR_WORKERS = 64;
/** From here on `copyBytes` is faster than `set`, for all the views that it needs. */
const SET_BYTES = 16 << 10;

/** One leaf of a column, in the backend's memory. */
interface Staged {
  readonly whole: TypedArray;
  readonly perRow: number;
  /** As much of it as the last call used. */
  used: TypedArray;
}

/** One method's kernel, with its view of the memory. */
interface Prepared {
  readonly routine: Routine;
  readonly program: Program;
  readonly maxRows: number;
  /** The keys, the arguments and the replies. */
  readonly leaves: readonly Staged[];
  /** How many more calls on a large heap go to the workers, since the last that ran here had scattered actors. */
  callsForWorkers: number;
  /** The launch's arguments, which hold for this version of the memory and these kinds of argument. */
  launch: { args: LaunchArguments; version: number; perRow: boolean[] } | undefined;
}

/** Runs small bulk calls on the calling thread, with nothing made for a call that could be kept from the last. */
export class CpuSmallBulk implements SmallBulkRunner {
  /** It holds nothing that the next call needs. */
  memory: Memory | undefined;
  stall = 0;
  readonly #backend: CpuBackend;
  readonly #context: RunnerContext;
  readonly #calls: CpuCalls;
  readonly #maxRows: number;
  /** By the id of their method. */
  #prepared: Prepared[] = [];
  #share = FIRST_SHARE;
  #control!: Uint32Array;
  #now!: Float64Array;

  constructor(backend: CpuBackend, context: RunnerContext, calls: CpuCalls, maxRows: number) {
    this.#backend = backend;
    this.#context = context;
    this.#calls = calls;
    this.#maxRows = maxRows;
  }

  /** The turns and loop iterations of the last run. */
  get work(): number {
    return this.memory ? this.#control[CONTROL.work] : 0;
  }

  run(call: BulkRows, replies: BulkCall['replies'], now: number, errors: RowFailure[], first = 0): number {
    const { method, rows, args } = call;
    this.stall = 0;
    const store = this.#context.stores[method.type.id];
    if (rows > this.#maxRows || !store.isReadyFor(rows, method.message.readonly)) return first;
    let prepared: Prepared | undefined = this.#prepared[method.id];
    if (!prepared || rows > prepared.maxRows) prepared = this.#prepare(method, rows);
    if (!prepared) return first;
    // Rows for scattered actors on a large heap wait for memory, and only the workers' kernel looks ahead.
    const mayWait = 2 * rows > this.#maxRows && (store.heap?.byteLength ?? 0) > LARGE_HEAP_BYTES;
    if (mayWait && prepared.callsForWorkers-- > 0) return first;
    const { leaves } = prepared;
    let leaf = 0;
    if (!copyIn(leaves[leaf++], call.keys, rows)) return first;
    for (const { parts, perRow } of args)
      for (const part of parts) if (!copyIn(leaves[leaf++], part, perRow ? rows : 1)) return first;
    for (let i = 0; i < replies.length; i++) if (!fits(leaves[leaf + i], replies[i], rows)) return first;

    const control = this.#control;
    control[CONTROL.rows] = rows;
    control[CONTROL.done] = first;
    this.#now[0] = now;
    runInline(this.#backend, prepared.program, this.#argumentsFor(prepared, call), this.#context.stopWord);
    const done = control[CONTROL.done];
    this.stall = control[CONTROL.stall];
    prepared.callsForWorkers = 4 * control[CONTROL.hits] < 3 * (done - first) ? CALLS_FOR_WORKERS : 0;
    void this.#context.reports.printLines();
    if (control[CONTROL.failed] > 0) this.#readFailures(prepared, method, errors);
    for (let i = 0; i < replies.length; i++) copyOut(leaves[leaf + i], replies[i] as TypedArray, first, done);
    return done;
  }

  close(): void {
    this.memory?.free();
  }

  /** Gives nothing if that many rows or the device have no room, or the method is a load's, which has no id. */
  #prepare({ id, isLoad }: Method, rows: number): Prepared | undefined {
    if (isLoad) return undefined;
    const [backend, { analysis, routines }] = [this.#backend, this.#context];
    const method = analysis.plan.methods[id]!;
    const { args, returns } = method.message;
    const shapes = [method.type.actor.key, ...Object.values(args.fields), ...(returns ? [returns] : [])];
    const leaves = shapes.flatMap((shape) => layoutOf(shape).leaves);
    const rowBytes = leaves.reduce((sum, leaf) => sum + rowBytesOf(leaf), 0);
    const rowsIn = (share: number): number =>
      Math.floor(Math.min(share * this.#maxRows, (share * COLUMN_BYTES - 8 * leaves.length) / rowBytes));
    const share = rows <= rowsIn(this.#share) ? this.#share : 1;
    const maxRows = rowsIn(share);
    if (maxRows < Math.max(1, rows) || method.upgrades) return undefined;
    try {
      const { address } = this.memory && share === this.#share ? this.memory : this.#allocate(share);
      const source = sourceOf(analysis, method);
      const routine = routines.get([source, smallBulkRoutine], () => smallBulkRoutine(analysis, method, source));
      let next = address + COLUMNS_OFFSET;
      const staged = leaves.map((leaf): Staged => {
        const whole = new (columnClass(leaf.scalar.storage))(this.#control.buffer, next, maxRows * leaf.count);
        next += roundUp(whole.byteLength, 8);
        return { whole, perRow: leaf.count, used: whole };
      });
      const program = routine.programOn(backend);
      return (this.#prepared[id] = {
        routine,
        program,
        maxRows,
        leaves: staged,
        callsForWorkers: 0,
        launch: undefined,
      });
    } catch (error) {
      if (isOutOfMemory(error)) return undefined;
      throw error;
    }
  }

  #allocate(share: number): Memory {
    const undoBytes = undoBytesOf(this.#context.analysis.plan.types);
    const memory = this.#backend.allocate(this.#offsetsFor(share).undo + undoBytes);
    this.memory?.free();
    [this.memory, this.#share, this.#prepared] = [memory, share, []];
    this.#control = wordsAt(this.#backend, memory.address + CONTROL_OFFSET, CONTROL.words);
    this.#now = new Float64Array(this.#control.buffer, memory.address, 1);
    return memory;
  }

  #offsetsFor(share: number): { failures: number; undo: number } {
    const failures = COLUMNS_OFFSET + share * COLUMN_BYTES;
    return { failures, undo: failures + 8 * Math.ceil(share * this.#maxRows) };
  }

  #argumentsFor(prepared: Prepared, call: BulkRows): LaunchArguments {
    const [{ launch }, version] = [prepared, this.#calls.memoryVersion];
    let isCurrent = launch?.version === version;
    for (let i = 0; isCurrent && i < call.args.length; i++) isCurrent = launch!.perRow[i] === call.args[i].perRow;
    if (isCurrent) return launch!.args;
    const [{ address }, offsets] = [this.memory!, this.#offsetsFor(this.#share)];
    const args = prepared.routine.arguments({
      ...this.#calls.serialArguments(),
      columns: columnsArgument(
        call,
        prepared.leaves.map(({ whole }) => whole.byteOffset),
      ),
      now: address,
      control: address + CONTROL_OFFSET,
      failures: address + offsets.failures,
      recent: address + RECENT_OFFSET,
      undo: address + offsets.undo,
    });
    prepared.launch = { args, version, perRow: call.args.map(({ perRow }) => perRow) };
    return args;
  }

  #readFailures({ routine, leaves: [keys] }: Prepared, method: Method, errors: RowFailure[]): void {
    const address = this.memory!.address + this.#offsetsFor(this.#share).failures;
    const entries = wordsAt(this.#backend, address, 2 * this.#control[CONTROL.failed]);
    const failureOf = failuresOf(routine, this.#context.reports.takeValues() as Uint32Array);
    const [made, view, keyBytes] = [new TurnErrors(), viewOf(keys.whole), keys.perRow * keys.whole.BYTES_PER_ELEMENT];
    for (let i = 0; i < entries.length; i += 2) {
      const index = entries[i];
      errors.push({ index, error: made.of(failureOf(entries[i + 1]), method, view, index * keyBytes) });
    }
  }
}

/** A device array does not fit, nor an array that has been detached or resized since its call was made. */
const fits = ({ perRow }: Staged, part: ColumnPart, rows: number): part is TypedArray =>
  typeof part !== 'number' && part.length === rows * perRow;

function copyIn(leaf: Staged, part: ColumnPart, rows: number): boolean {
  if (!fits(leaf, part, rows)) return false;
  if (part.byteLength < SET_BYTES) leaf.whole.set(part as never);
  else copyBytes(bytesOf(leaf.whole).subarray(0, part.byteLength), bytesOf(part));
  return true;
}

function copyOut(leaf: Staged, column: TypedArray, first: number, end: number): void {
  if (leaf.used.length !== end * leaf.perRow) leaf.used = leaf.whole.subarray(0, end * leaf.perRow);
  const source = first === 0 ? leaf.used : leaf.used.subarray(first * leaf.perRow);
  const target = first === 0 ? column : column.subarray(first * leaf.perRow);
  if (source.byteLength < SET_BYTES) target.set(source as never);
  else copyBytes(bytesOf(target).subarray(0, source.byteLength), bytesOf(source));
}
