import type { CpuBackend, LaunchArguments, Program } from '../../device/backend.js';
import { copyBytes } from '../../device/cpu/bytes.js';
import type { Routine } from '../../device/routine.js';
import type { WorkOrder } from '../../device/work-order.js';
import { bytesOf } from '../../schema/storage.js';
import { FAILURE_WORD, METHOD_WORD, NO_ROOM } from '../call-record.js';
import type { CallBatch } from '../engine.js';
import { undoBytesOf, type Plan } from '../plan.js';
import { Scratch } from '../scratch.js';
import type { StoreSet } from '../store-set.js';
import { ALLOWANCE, PROGRESS } from './kernels.js';

const FIRST_RECORD_BYTES = 64 << 10;
/** Up to here a loop copies sooner than a view can be made. */
const LOOPED_WORDS = 64;

/** Runs batches of single calls: on the calling thread, unless one turns out to be long. */
export class CpuCalls {
  readonly #backend: CpuBackend;
  readonly #order: WorkOrder;
  readonly #plan: Plan;
  readonly #stores: StoreSet;
  readonly #routine: Routine;
  readonly #program: Program;
  readonly #scratch: Scratch;
  readonly #addresses: { progress: number; now: number; undo: number };
  readonly #progress: Uint32Array;
  readonly #now: Float64Array;
  #records = new Int32Array<ArrayBufferLike>(new ArrayBuffer(0));
  /** Kept, since making them would cost more than a call does. */
  #arguments: { list: LaunchArguments; generation: number } | undefined;

  constructor(backend: CpuBackend, order: WorkOrder, plan: Plan, stores: StoreSet, routine: Routine) {
    this.#backend = backend;
    this.#order = order;
    this.#plan = plan;
    this.#stores = stores;
    this.#routine = routine;
    this.#program = routine.programOn(backend);
    this.#scratch = new Scratch(backend);
    this.#addresses = new Scratch(backend).carve((take) => ({
      progress: take(PROGRESS.words * 4),
      now: take(8),
      undo: take(Math.max(0, ...plan.types.map(undoBytesOf))),
    }));
    const { buffer } = backend.view(this.#addresses.progress, 512);
    this.#progress = new Uint32Array(buffer, this.#addresses.progress, PROGRESS.words);
    this.#now = new Float64Array(buffer, this.#addresses.now, 1);
    // Taken now, so that actors can still be called once the device is full.
    this.#growRecords(FIRST_RECORD_BYTES);
  }

  run(batch: CallBatch): Promise<void> | undefined {
    const progress = this.#progress;
    if (batch.byteLength > this.#records.byteLength) this.#growRecords(batch.byteLength);
    copyWords(this.#records, batch.words, batch.byteLength >>> 2);
    this.#now[0] = batch.now;
    progress[PROGRESS.next] = 0;
    progress[PROGRESS.end] = batch.byteLength;
    progress[PROGRESS.allowance] = ALLOWANCE.here;
    this.#backend.runHere(this.#program, 1, this.#launchArguments());
    if (progress[PROGRESS.next] < batch.byteLength) return this.#finish(batch);
    copyWords(batch.words, this.#records, batch.byteLength >>> 2);
    return undefined;
  }

  async #finish(batch: CallBatch): Promise<void> {
    const progress = this.#progress;
    const exhausted = new Set<number>();
    while (progress[PROGRESS.next] < batch.byteLength && !batch.abandoned) {
      if (progress[PROGRESS.blocked]) {
        const record = progress[PROGRESS.next] >>> 2;
        const { type, recordBytes } = this.#plan.methods[this.#records[record + METHOD_WORD]]!;
        if (exhausted.has(type.id) || (await this.#stores.tryMakeRoom(type)) === undefined) {
          exhausted.add(type.id);
          this.#records[record + FAILURE_WORD] = NO_ROOM;
          progress[PROGRESS.next] += recordBytes;
        }
        progress[PROGRESS.allowance] = ALLOWANCE.here;
        this.#backend.runHere(this.#program, 1, this.#launchArguments());
      } else {
        progress[PROGRESS.allowance] = ALLOWANCE.worker;
        await this.#order.run((queue) => queue.launch(this.#program, 1, this.#launchArguments()));
      }
    }
    copyWords(batch.words, this.#records, batch.byteLength >>> 2);
  }

  #launchArguments(): LaunchArguments {
    const { generation } = this.#stores;
    if (this.#arguments?.generation !== generation) {
      const values = { ...this.#addresses, stores: this.#stores.arguments(), records: this.#records.byteOffset };
      this.#arguments = { list: this.#routine.arguments(values), generation };
    }
    return this.#arguments.list;
  }

  #growRecords(byteLength: number): void {
    const bytes = Math.max(FIRST_RECORD_BYTES, 2 ** Math.ceil(Math.log2(byteLength)));
    // The old memory is gone even if there turns out to be no new.
    this.#records = this.#records.subarray(0, 0);
    this.#arguments = undefined;
    const { buffer, byteOffset } = this.#backend.view(this.#scratch.reserve(bytes), bytes);
    this.#records = new Int32Array(buffer, byteOffset, bytes / 4);
  }
}

function copyWords(target: Int32Array, source: Int32Array, count: number): void {
  if (count > LOOPED_WORDS) copyBytes(bytesOf(target.subarray(0, count)), bytesOf(source.subarray(0, count)));
  else for (let i = 0; i < count; i++) target[i] = source[i];
}
