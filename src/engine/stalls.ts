import type { GpuActorsError } from '../base/errors.js';
import { isOutOfMemory } from '../device/allocator.js';
import { KEY_OFFSET, METHOD_WORD, SKIPPED } from './call-record.js';
import type { BulkCall, CallBatch, RowFailure } from './engine.js';
import type { Executor, Halt, RunnerContext } from './executor.js';
import type { TypePlan } from './plan.js';
import { makeHeapRoom, type RowJob } from './row-job.js';
import { STALL } from './stall.js';
import { storedKeys } from './store/stored-keys.js';

/** Makes the room that calls on one lane have stalled for, and has that lane go on. */
export class Stalls {
  /** The error of each type that had no room for a new actor, in the last batch of calls that needed the host. */
  readonly shortages = new Map<TypePlan, GpuActorsError>();
  readonly #context: RunnerContext;
  readonly #executor: Executor;

  constructor(context: RunnerContext, executor: Executor) {
    this.#context = context;
    this.#executor = executor;
  }

  /** Runs the rest of a batch's single calls, and gives whether messages that they sent are left. */
  async finishCalls(batch: CallBatch, first: Halt | Promise<Halt | undefined>): Promise<boolean> {
    this.shortages.clear();
    let halt = await first;
    for (let previous = -1; typeof halt === 'object';) {
      const { stall, record } = halt;
      let isCleared = true;
      if (stall === STALL.noSlot) isCleared = await this.#findSlot(batch, record, record === previous);
      else if (stall === STALL.heapFull) await this.#makeHeapRoom(batch, record);
      else await this.#makeOutboxRoom(stall);
      previous = record;
      halt = await this.#executor.calls.resume(!isCleared);
    }
    return halt === 'messages';
  }

  /**
   * Goes on with a small bulk call from `progress.rows`, for as long as room is all that it lacks. That saves compiling
   * the kernel for large calls, which runs whatever is left then, and which alone can bring cold actors back.
   */
  async resumeBulk(call: BulkCall, job: RowJob, progress: { rows: number }, errors: RowFailure[]): Promise<void> {
    const [{ stores }, { calls, smallBulk }] = [this.#context, this.#executor];
    const store = stores[call.method.type.id];
    for (let previous = -1; smallBulk && store.window === Infinity && !call.signal.aborted;) {
      const rows = (progress.rows = smallBulk.run(call, call.replies, call.now, errors, progress.rows));
      const { stall } = smallBulk;
      if (stall === 0 || stall === STALL.interrupted || rows === previous) return;
      if (stall === STALL.noSlot) await store.makeRoom(false, job);
      else if (stall === STALL.heapFull) await makeHeapRoom(stores);
      else await this.#makeOutboxRoom(stall);
      previous = rows;
      await calls.pause();
    }
  }

  async #makeHeapRoom(batch: CallBatch, record: number): Promise<void> {
    const { stores } = this.#context;
    await makeHeapRoom(stores);
    for (const store of stores) await store.prefetch(() => this.#keysFrom(batch, record, store.type, store.window));
  }

  async #makeOutboxRoom(stall: number): Promise<void> {
    const { outboxes } = this.#context;
    await outboxes.readState();
    await outboxes.makeRoom(stall);
    await outboxes.writeState();
  }

  /** The keys of up to `most` calls to a type, from a record on. */
  #keysFrom({ words, byteLength }: CallBatch, record: number, type: TypePlan, most: number): Uint32Array {
    const offsets: number[] = [];
    for (let at = record; at * 4 < byteLength && offsets.length < most;) {
      const method = this.#context.analysis.plan.methods[words[at + METHOD_WORD] & ~SKIPPED]!;
      if (method.type === type) offsets.push(4 * at + KEY_OFFSET);
      at += method.recordBytes / 4;
    }
    return storedKeys(type, words, offsets);
  }

  /** Makes room for a stalled call's actor, and gives whether it could. If not, only calls to new actors fail. */
  async #findSlot(batch: CallBatch, record: number, again: boolean): Promise<boolean> {
    const { type } = this.#context.analysis.plan.methods[batch.words[record + METHOD_WORD]]!;
    const store = this.#context.stores[type.id];
    // Admit the later calls' actors together with this one's. If memory is short, try this one alone.
    for (const alone of this.shortages.has(type) ? [true] : [false, true]) {
      if (alone && store.window === Infinity) break;
      try {
        await store.makeRoom(again);
        await store.admit(
          () => this.#keysFrom(batch, record, type, alone ? 1 : store.window),
          !this.shortages.has(type),
        );
        return true;
      } catch (error) {
        if (!isOutOfMemory(error)) throw error;
        this.shortages.set(type, error as GpuActorsError);
      }
    }
    return false;
  }
}
