import type { Analysis } from '../analysis.js';
import type { BulkRows, ColumnPart, InlineRunner, RowFailure } from '../engine.js';
import type { Method } from '../plan.js';
import type { CpuCalls } from './calls.js';
import type { CpuSmallBulk } from './small-bulk.js';

/** Runs calls outside any batch, with the kernels that small batches use. */
export class CpuInline implements InlineRunner {
  readonly takes: readonly boolean[];
  work = 0;
  readonly #calls: CpuCalls;
  readonly #smallBulk: CpuSmallBulk;

  constructor({ isSelfContained }: Analysis, calls: CpuCalls, smallBulk: CpuSmallBulk) {
    this.takes = isSelfContained;
    this.#calls = calls;
    this.#smallBulk = smallBulk;
  }

  get record(): DataView {
    return this.#calls.record;
  }

  get noneFailed(): boolean {
    return this.#calls.noneFailed;
  }

  runCall(method: Method): number {
    const failure = this.#calls.runCall(method);
    this.work = this.#calls.work;
    return failure;
  }

  runRows(call: BulkRows, replies: readonly ColumnPart[], errors: RowFailure[]): number {
    const rows = this.#smallBulk.run(call, replies, 0, errors);
    this.work = this.#smallBulk.work;
    return rows;
  }

  runSends(words: Int32Array, byteLength: number, now: number): number {
    const bytes = this.#calls.runSends(words, byteLength, now);
    this.work = this.#calls.work;
    return bytes;
  }
}
