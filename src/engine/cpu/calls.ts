import type { CpuBackend, LaunchArguments, Memory, Program } from '../../device/backend.js';
import { copyBytes } from '../../device/cpu/bytes.js';
import type { Routine } from '../../device/routine.js';
import { bytesOf } from '../../schema/storage.js';
import { FAILURE_WORD, METHOD_WORD } from '../call-record.js';
import { ROUND_STATE_FIELDS, STATUS, type LaneLimits } from '../code/delivery.js';
import type { CallBatch } from '../engine.js';
import type { CallRunner, Halt, RunnerContext } from '../executor.js';
import { undoBytesOf, type Method } from '../plan.js';
import { STALL } from '../stall.js';
import { STOP, type StopWord } from '../stop-word.js';
import { failuresOf, type FailureOf } from '../turn-reports.js';
import { callsRoutine, CURSOR } from './calls-kernel.js';
import { WORK_PER_SLICE } from './settings.js';

const FIRST_RECORD_BYTES = 64 << 10;
/** Up to this many words are copied in a loop, which is faster than making views for a bulk copy. */
const LOOPED_WORDS = 64;
/** The undo log comes after the time and the cursor. */
const UNDO_OFFSET = 64;
const [STATUS_WORD, EVENTS_WORD, ROUNDS_WORD, SENDS_WORD] = (['status', 'events', 'rounds', 'sends'] as const).map(
  (name) => ROUND_STATE_FIELDS.indexOf(name),
);

export function wordsAt(backend: CpuBackend, address: number, count: number): Uint32Array {
  const { buffer, byteOffset } = backend.view(address, count * 4);
  return new Uint32Array(buffer, byteOffset, count);
}

/**
 * Runs a kernel on the calling thread. No timer could interrupt a long turn there, so the stop word is set throughout:
 * such a turn stalls at its first poll, and the caller runs it again on a worker.
 */
export function runInline(backend: CpuBackend, program: Program, args: LaunchArguments, stopWord?: StopWord): void {
  const before = stopWord?.set(STOP.everything);
  backend.runHere(program, 1, args);
  stopWord?.set(before!);
}

/** Runs batches of single calls on the calling thread, and moves a batch to a worker if it turns out to be long. */
export class CpuCalls implements CallRunner {
  readonly routine: Routine;
  /** It changes whenever memory may have moved, after which a kernel's arguments have to be made again. */
  memoryVersion = 0;
  /** The first of the records. */
  record!: DataView;
  failureOf!: FailureOf;
  readonly #backend: CpuBackend;
  readonly #context: RunnerContext;
  readonly #program: Program;
  readonly #fixed: Memory;
  readonly #addresses: { cursor: number; now: number; undo: number };
  readonly #cursor: Uint32Array;
  readonly #roundState: Uint32Array;
  readonly #now: Float64Array;
  #records = new Int32Array<ArrayBufferLike>(new ArrayBuffer(0));
  #recordMemory: Memory | undefined;
  #batch!: CallBatch;
  /** The kernel's arguments, cached until memory may have moved: building them costs more than a call does. */
  #arguments: LaunchArguments | undefined;

  constructor(backend: CpuBackend, context: RunnerContext, laneLimits: LaneLimits) {
    const { analysis, routines } = context;
    this.routine = routines.get([analysis, callsRoutine, laneLimits.smallRound], () =>
      callsRoutine(analysis, laneLimits),
    );
    this.#backend = backend;
    this.#context = context;
    this.#program = this.routine.programOn(backend);
    // Allocating on a CPU never waits, so it needs no `await`.
    const { address } = (this.#fixed = backend.allocate(UNDO_OFFSET + undoBytesOf(analysis.plan.types)));
    this.#addresses = { now: address, cursor: address + 8, undo: address + UNDO_OFFSET };
    this.#cursor = wordsAt(backend, this.#addresses.cursor, CURSOR.words);
    this.#roundState = wordsAt(backend, context.outboxes.stateAddress, ROUND_STATE_FIELDS.length);
    this.#now = new Float64Array(this.#cursor.buffer, this.#addresses.now, 1);
    // Allocated now, so that actors can still be called once the device is full.
    this.#growRecords(
      Math.max(
        FIRST_RECORD_BYTES,
        ...analysis.plan.methods.map((method) => (method?.upgrades ? 0 : (method?.recordBytes ?? 0))),
      ),
    );
  }

  start(batch: CallBatch): Halt | undefined | Promise<Halt | undefined> {
    if (batch.byteLength > this.#records.byteLength) this.#growRecords(batch.byteLength);
    copyWords(this.#records, batch.words, batch.byteLength >>> 2);
    this.#batch = batch;
    this.#now[0] = batch.now;
    this.#rewind(batch.byteLength, 0);
    return this.resume(false);
  }

  /** As in `InlineRunner`. */
  runCall({ recordBytes }: Method): number {
    this.#rewind(recordBytes, 1);
    this.#runHere();
    const failure = this.#records[FAILURE_WORD];
    if (failure !== 0) this.#takeFailures();
    return failure;
  }

  /** As in `InlineRunner`. */
  runSends(words: Int32Array, byteLength: number, now: number): number {
    const cursor = this.#cursor;
    if (byteLength > this.#records.byteLength) return 0;
    copyWords(this.#records, words, byteLength >>> 2);
    this.#now[0] = now;
    this.#rewind(byteLength, 1);
    // Handing over the events makes room for more, unless one turn alone has too many.
    do this.#runHere();
    while (this.#endRounds() && cursor[CURSOR.stall] === STALL.eventsFull);
    if (this.noneFailed) return cursor[CURSOR.next];
    copyWords(words, this.#records, cursor[CURSOR.next] >>> 2);
    this.#takeFailures();
    return cursor[CURSOR.next];
  }

  resume(skip: boolean): Halt | undefined | Promise<Halt | undefined> {
    const cursor = this.#cursor;
    if (skip)
      cursor[CURSOR.next] +=
        this.#context.analysis.plan.methods[this.#records[cursor[CURSOR.next] / 4 + METHOD_WORD]]!.recordBytes;
    this.#runHere();
    return this.#hasMoreToRun() ? this.#goOnInWorker() : this.#outcome();
  }

  get noneFailed(): boolean {
    return this.#cursor[CURSOR.hasFailed] === 0;
  }

  get work(): number {
    return this.#cursor[CURSOR.work];
  }

  async pause(): Promise<void> {
    this.#forgetArguments();
  }

  /** The `SerialTargets` that kernels take. */
  serialArguments(): object {
    const { stores, outboxes, stopWord, reports } = this.#context;
    const roundBuffers = outboxes.argument();
    return {
      stores: stores.map((store) => store.argument()),
      roundBuffers,
      stopWord: stopWord?.address,
      ...reports.addresses,
    };
  }

  #rewind(byteLength: number, mayNotSend: number): void {
    const cursor = this.#cursor;
    cursor[CURSOR.next] = cursor[CURSOR.hasFailed] = 0;
    cursor[CURSOR.end] = byteLength;
    cursor[CURSOR.mayNotSend] = mayNotSend;
  }

  #runHere(): void {
    this.#cursor[CURSOR.allowance] = WORK_PER_SLICE.here;
    runInline(this.#backend, this.#program, this.#arguments ?? this.#launchArguments(), this.#context.stopWord);
  }

  #takeFailures(): void {
    this.failureOf = failuresOf(this.routine, this.#context.reports.takeValues() as Uint32Array);
  }

  #forgetArguments(): void {
    this.#arguments = undefined;
    this.memoryVersion++;
  }

  #hasMoreToRun(): boolean {
    const cursor = this.#cursor;
    const stall = cursor[CURSOR.stall];
    return cursor[CURSOR.next] < cursor[CURSOR.end] && (stall === 0 || stall === STALL.interrupted);
  }

  async #goOnInWorker(): Promise<Halt | undefined> {
    const cursor = this.#cursor;
    cursor[CURSOR.allowance] = WORK_PER_SLICE.worker;
    do {
      if (this.#batch.abandoned) cursor[CURSOR.end] = cursor[CURSOR.next];
      await this.#context.device.order.run((queue) => queue.launch(this.#program, 1, this.#launchArguments()));
    } while (this.#hasMoreToRun());
    return this.#outcome();
  }

  #outcome(): Halt | undefined {
    const stall = this.#cursor[CURSOR.stall];
    const { words, byteLength, isOneWay } = this.#batch;
    if (stall === 0 && !(isOneWay && this.noneFailed)) copyWords(words, this.#records, byteLength >>> 2);
    if (stall === 0 && !this.noneFailed) this.#takeFailures();
    if (stall === 0) void this.#context.reports.printLines();
    if (stall !== 0 || this.#roundState[STATUS_WORD] !== STATUS.done) {
      this.#forgetArguments();
      return stall === 0 ? 'messages' : { stall, record: this.#cursor[CURSOR.next] / 4 };
    }
    this.#endRounds();
    return undefined;
  }

  /** Hands over the events, gives whether there were any, and clears the round state. No message may be left. */
  #endRounds(): boolean {
    const { analysis, sink, outboxes } = this.#context;
    if (!analysis.hasOutput) return false;
    const bytes = this.#roundState[EVENTS_WORD] * analysis.events.stride;
    if (bytes > 0 && sink.listening)
      sink.events(analysis.events, this.#backend.view(outboxes.eventsAddress, bytes).slice());
    outboxes.countUsage(this.#roundState[ROUNDS_WORD], this.#roundState[SENDS_WORD]);
    for (let word = 0; word < ROUND_STATE_FIELDS.length; word++) this.#roundState[word] = 0;
    return bytes > 0;
  }

  #launchArguments(): LaunchArguments {
    return (this.#arguments ??= this.routine.arguments({
      ...this.#addresses,
      ...this.serialArguments(),
      records: this.#records.byteOffset,
    }));
  }

  #growRecords(byteLength: number): void {
    const bytes = 2 ** Math.ceil(Math.log2(byteLength));
    // The old memory is kept until the new is there, so that small batches still run if this fails.
    const memory = this.#backend.allocate(bytes);
    this.#recordMemory?.free();
    this.#recordMemory = memory;
    this.#arguments = undefined;
    const { buffer, byteOffset } = this.#backend.view(memory.address, bytes);
    this.#records = new Int32Array(buffer, byteOffset, bytes / 4);
    this.record = new DataView(buffer, byteOffset, bytes);
  }

  close(): void {
    this.#fixed.free();
    this.#recordMemory?.free();
  }
}

function copyWords(target: Int32Array, source: Int32Array, count: number): void {
  if (count > LOOPED_WORDS) copyBytes(bytesOf(target.subarray(0, count)), bytesOf(source.subarray(0, count)));
  else for (let i = 0; i < count; i++) target[i] = source[i];
}
