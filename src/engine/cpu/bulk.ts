import type { CpuBackend } from '../../device/backend.js';
import { copyBytes } from '../../device/cpu/bytes.js';
import type { Routine } from '../../device/routine.js';
import type { WorkOrder } from '../../device/work-order.js';
import { requireBelowCount } from '../../schema/columns.js';
import type { ActorStore } from '../actor-store.js';
import {
  chunksOf,
  columnArguments,
  FailureList,
  hostBytes,
  mapStrands,
  type Chunk,
  type Strand,
  type Strands,
} from '../bulk-layout.js';
import { FAILURES_HEADER_WORDS } from '../code/bulk-rows.js';
import type { BulkCall, RowFailure } from '../engine.js';
import { undoBytesOf } from '../plan.js';
import type { Scratch } from '../scratch.js';
import { ALLOWANCE, PROGRESS } from './kernels.js';

export interface CpuBulkSizes {
  /** About how many bytes of columns make a chunk. */
  readonly chunkBytes: number;
  /** Up to this many rows start on the calling thread. */
  readonly inlineRows: number;
}
export const CPU_BULK_SIZES: CpuBulkSizes = { chunkBytes: 4 << 20, inlineRows: 8192 };

/** Where a strand is in the backend's memory: all of it, or one chunk at a time in each of two staging buffers. */
type Placed = Strand & ({ readonly address: number } | { readonly staging: readonly number[] });

export interface CpuBulkContext {
  readonly backend: CpuBackend;
  readonly order: WorkOrder;
  readonly scratch: Scratch;
  readonly sizes: CpuBulkSizes;
  readonly store: ActorStore;
  readonly routine: Routine;
}

/** One bulk call. While the workers run a chunk, the calling thread copies the last one out and the next one in. */
export class CpuBulkRun {
  readonly #call: BulkCall;
  readonly #context: CpuBulkContext;
  readonly #chunks: Chunk[];
  readonly #strands: Strands<Placed>;
  readonly #addresses: { progress: number; failures: number; undo: number };
  readonly #progress: Uint32Array;
  readonly #failures: FailureList;

  constructor(call: BulkCall, context: CpuBulkContext) {
    const { backend, scratch, sizes, routine } = context;
    this.#call = call;
    this.#context = context;
    this.#failures = new FailureList(routine);
    let rowBytes = 0;
    mapStrands(call, (strand) => (rowBytes += strand.perRow ? strand.rowBytes : 0));
    const chunkRows = Math.min(call.rows, Math.ceil(sizes.chunkBytes / rowBytes));
    this.#chunks = chunksOf(call.rows, chunkRows);

    const laid = scratch.carve((take) => ({
      progress: take(backend.threads * PROGRESS.words * 4),
      failures: take((FAILURES_HEADER_WORDS + 2 * chunkRows) * 4),
      undo: take(routine.uses('undo') ? backend.threads * undoBytesOf(call.method.type) : 0),
      strands: mapStrands(call, (strand): Placed => {
        const address = typeof strand.part === 'number' ? strand.part : backend.addressOf(strand.part);
        if (address !== undefined) return { ...strand, address };
        return { ...strand, staging: [0, 1].map(() => take(strand.rowBytes * (strand.perRow ? chunkRows : 1))) };
      }),
    }));
    this.#strands = laid.strands;
    this.#addresses = laid;
    this.#progress = this.#words(laid.progress, backend.threads * PROGRESS.words);
  }

  async run(): Promise<RowFailure[]> {
    const { method, keys, rows, signal } = this.#call;
    const { type, label } = method;
    if (type.hashed) await this.#secureRoom();
    else requireBelowCount(type.actor.key, typeof keys === 'number' ? this.#words(keys, rows) : keys, `${label}: keys`);

    const inputs = [this.#strands.keys, ...this.#strands.args.flat()];
    const last = this.#chunks.length - 1;
    this.#copy(inputs, 0, 'in');
    for (let index = 0; index <= last && !signal.aborted; index++) {
      const counter = this.#words(this.#addresses.failures, 1).fill(0);
      this.#progress.fill(0);
      let outcome = await this.#advance(index, false, () => {
        if (index > 0) this.#copy(this.#strands.replies, index - 1, 'out');
        if (index < last) this.#copy(inputs, index + 1, 'in');
      });
      while (outcome === 'blocked') {
        await this.#context.store.makeRoom();
        outcome = await this.#advance(index, false);
      }
      const entries = this.#words(this.#addresses.failures + 4 * FAILURES_HEADER_WORDS, 2 * counter[0]);
      this.#failures.add(entries, this.#chunks[index].first);
    }
    this.#copy(this.#strands.replies, last, 'out');
    return this.#failures.rows;
  }

  /** A call that runs out of memory must change nothing. Where it could, every key is entered before any row runs. */
  async #secureRoom(): Promise<void> {
    const { backend, store } = this.#context;
    const most = this.#words(store.counters.address, 1)[0] + this.#call.rows;
    if (most <= store.limit || store.bytesToHold(most + backend.threads) <= backend.availableBytes) return;
    for (let index = 0, tries = 0; index < this.#chunks.length && !this.#call.signal.aborted; index++) {
      this.#copy([this.#strands.keys], index, 'in');
      this.#progress.fill(0);
      if ((await this.#advance(index, true)) === 'done') continue;
      await store.makeRoom(tries++ > 0);
      index = -1;
    }
  }

  /** Goes on with a chunk from where each lane stopped, and calls `meanwhile` once. */
  async #advance(index: number, claimOnly: boolean, meanwhile?: () => void): Promise<'done' | 'blocked'> {
    const { backend, order, routine, sizes, store } = this.#context;
    const { rows } = this.#chunks[index];
    const progress = this.#progress;
    const program = routine.programOn(backend);
    const columns = columnArguments(this.#call, this.#strands, (strand) => this.#addressIn(strand, index));
    const args = (allowance: number) =>
      routine.arguments({ ...columns, ...this.#addresses, store: store.argument, rows, allowance, claimOnly });
    const lanes = Array.from({ length: backend.threads }, (_, lane) => lane * PROGRESS.words);
    const nextOf = (lane: number): number => progress[lane + PROGRESS.next];
    const isBlocked = (): boolean => lanes.some((lane) => progress[lane + PROGRESS.blocked]);

    for (const lane of lanes) progress[lane + PROGRESS.blocked] = 0;
    // One lane can stand in for all only while they are level.
    if (this.#call.rows <= sizes.inlineRows && lanes.every((lane) => nextOf(lane) === nextOf(0))) {
      backend.runHere(program, 1, args(ALLOWANCE.here));
      for (const lane of lanes) progress[lane + PROGRESS.next] = nextOf(0);
    }
    while (!isBlocked() && lanes.some((lane) => nextOf(lane) < rows) && !this.#call.signal.aborted) {
      await order.run((queue) => {
        queue.launch(program, backend.threads, args(ALLOWANCE.worker));
        meanwhile?.();
        meanwhile = undefined;
      });
    }
    meanwhile?.();
    return isBlocked() ? 'blocked' : 'done';
  }

  #addressIn(strand: Placed, index: number): number {
    if ('staging' in strand) return strand.staging[index % 2];
    return strand.address + (strand.perRow ? this.#chunks[index].first * strand.rowBytes : 0);
  }

  #copy(strands: readonly Placed[], index: number, direction: 'in' | 'out'): void {
    // The caller has its columns back.
    if (this.#call.signal.aborted) return;
    for (const strand of strands.filter((each) => 'staging' in each)) {
      const host = hostBytes(strand, this.#chunks[index]);
      const staged = this.#context.backend.view(this.#addressIn(strand, index), host.length);
      if (direction === 'in') copyBytes(staged, host);
      else copyBytes(host, staged);
    }
  }

  #words(address: number, count: number): Uint32Array {
    const { buffer, byteOffset } = this.#context.backend.view(address, count * 4);
    return new Uint32Array(buffer, byteOffset, count);
  }
}
