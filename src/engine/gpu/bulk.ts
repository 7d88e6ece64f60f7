import type { GpuBackend, Marker, Queue } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { queueSort, sortInput, sortScratchBytes } from '../../kernels/radix-sort.js';
import { invalidArgument } from '../../schema/codec.js';
import { requireBelowCount } from '../../schema/columns.js';
import { bytesOf } from '../../schema/storage.js';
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
import { CONTROL, GROUP_SIZE } from './bulk-kernels.js';

export interface GpuBulkSizes {
  /** Small enough that a chunk's tickets stay in the L2 cache, and large enough to hide the launches. */
  readonly chunkRows: number;
  /** The most that all lanes' undo logs may take together. */
  readonly undoBytes: number;
}
export const GPU_BULK_SIZES: GpuBulkSizes = { chunkRows: 1 << 20, undoBytes: 256 << 20 };

export interface BulkQueues {
  readonly copyIn: Queue;
  readonly compute: Queue;
  readonly copyOut: Queue;
  /** For what must not wait behind the others. */
  readonly urgent: Queue;
}

export interface GpuBulkContext {
  readonly backend: GpuBackend;
  readonly queues: BulkQueues;
  readonly scratch: Scratch;
  readonly sizes: GpuBulkSizes;
  readonly store: ActorStore;
  readonly ticket: Routine;
  readonly apply: Routine;
}

type Placed = Strand & { readonly address: number };

/**
 * One bulk call, in two sweeps over its chunks. The first copies keys in while earlier ones are looked up and sorted,
 * and changes no actor, so a bad key or a lack of memory refuses the whole call. The second runs the turns while later
 * arguments come in and earlier replies go out. The bus is busy throughout.
 */
export class GpuBulkRun {
  readonly #call: BulkCall;
  readonly #context: GpuBulkContext;
  readonly #chunks: Chunk[];
  readonly #lanes: number;
  readonly #strands: Strands<Placed>;
  readonly #addresses: { control: number; failures: number; tickets: number; sortScratch: number; undo: number };

  constructor(call: BulkCall, context: GpuBulkContext) {
    const { scratch, sizes, apply } = context;
    const { rows } = call;
    this.#call = call;
    this.#context = context;
    const chunkRows = Math.min(rows, sizes.chunkRows);
    const undoBytes = apply.uses('undo') ? undoBytesOf(call.method.type) : 0;
    this.#chunks = chunksOf(rows, chunkRows);
    this.#lanes = Math.max(1, Math.min(chunkRows, Math.floor(sizes.undoBytes / undoBytes)));
    const laid = scratch.carve((take) => ({
      control: take(CONTROL.words * 4),
      failures: take((FAILURES_HEADER_WORDS + 2 * rows) * 4),
      tickets: take(rows * 8),
      sortScratch: take(sortScratchBytes(chunkRows)),
      undo: take(this.#lanes * undoBytes),
      strands: mapStrands(call, (strand) => ({
        ...strand,
        address: typeof strand.part === 'number' ? strand.part : take(strand.rowBytes * (strand.perRow ? rows : 1)),
      })),
    }));
    this.#strands = laid.strands;
    this.#addresses = laid;
  }

  /** It may leave work in the queues when it throws. */
  async run(): Promise<RowFailure[]> {
    const { queues, backend, apply } = this.#context;
    const { compute, urgent } = queues;
    // Loading waits for running kernels, so it comes before them.
    apply.programOn(backend);
    compute.fill(this.#addresses.control, 0, CONTROL.words * 4);
    for (const chunk of this.#chunks) {
      compute.waitFor(this.#copyIn([this.#strands.keys], chunk));
      this.#issueTickets(chunk, true);
    }
    const argumentsIn = this.#chunks.map((chunk) => this.#copyIn(this.#strands.args.flat(), chunk));
    if (await this.#wasRefused()) await this.#recover();

    const { signal } = this.#call;
    if (signal.aborted) return [];
    // A copy, because the driver may run a fill as a kernel, which would wait for room beside the one it is to stop.
    const stop = (): void => urgent.write(this.#addresses.control + 4 * CONTROL.stop, Uint8Array.of(1, 0, 0, 0));
    signal.addEventListener('abort', stop);
    try {
      return await this.#runTurns(argumentsIn);
    } finally {
      signal.removeEventListener('abort', stop);
    }
  }

  #copyIn(strands: readonly Placed[], chunk: Chunk): Marker {
    const { copyIn } = this.#context.queues;
    for (const strand of strands) {
      if (typeof strand.part === 'number' || (!strand.perRow && chunk.first > 0)) continue;
      copyIn.write(strand.address + chunk.first * strand.rowBytes, hostBytes(strand, chunk));
    }
    return copyIn.mark();
  }

  #issueTickets({ first, rows }: Chunk, sorted: boolean): void {
    const { backend, queues, store, ticket } = this.#context;
    const { control, tickets, sortScratch } = this.#addresses;
    const lastSlot = store.capacity - (store.type.hashed ? 0 : 1);
    const sort = { count: rows, bits: 32 - Math.clz32(lastSlot), target: tickets + first * 8, scratch: sortScratch };
    const values = {
      store: store.argument,
      keys: this.#strands.keys.address,
      first,
      tickets: sortInput(sort),
      rows,
      control,
    };
    queues.compute.launch(ticket.programOn(backend), Math.ceil(rows / GROUP_SIZE), ticket.arguments(values));
    if (sorted) queueSort(backend, queues.compute, sort);
  }

  async #wasRefused(): Promise<boolean> {
    const [refused] = await this.#read(this.#addresses.control + 4 * CONTROL.refused, 1);
    return refused !== 0;
  }

  /** Grows the table until it takes every key. A dense type has none to grow, so one of its keys is out of range. */
  async #recover(): Promise<void> {
    const { queues, store } = this.#context;
    const { method, rows, signal } = this.#call;
    if (!store.type.hashed) {
      requireBelowCount(
        store.type.actor.key,
        await this.#read(this.#strands.keys.address, rows),
        `${method.label}: keys`,
      );
      throw invalidArgument(`${method.label}: the keys changed during the call. Leave columns alone until it settles.`);
    }
    let tries = 0;
    do {
      await store.makeRoom(tries++ > 0);
      queues.compute.fill(this.#addresses.control, 0, CONTROL.words * 4);
      for (const chunk of this.#chunks) this.#issueTickets(chunk, false);
    } while ((await this.#wasRefused()) && !signal.aborted);
    for (const chunk of this.#chunks) this.#issueTickets(chunk, true);
  }

  async #runTurns(argumentsIn: readonly Marker[]): Promise<RowFailure[]> {
    const { backend, queues, store, apply } = this.#context;
    const { compute, copyOut } = queues;
    const { failures, tickets } = this.#addresses;
    const columns = columnArguments(this.#call, this.#strands, (strand) => strand.address);
    compute.fill(failures, 0, 4);
    this.#chunks.forEach((chunk, i) => {
      const lanes = Math.min(this.#lanes, chunk.rows);
      const values = {
        ...columns,
        ...this.#addresses,
        store: store.argument,
        tickets: tickets + chunk.first * 8,
        rows: chunk.rows,
        lanes,
      };
      compute.waitFor(argumentsIn[i]);
      compute.launch(apply.programOn(backend), Math.ceil(lanes / GROUP_SIZE), apply.arguments(values));
      copyOut.waitFor(compute.mark());
      for (const strand of this.#strands.replies) {
        if (typeof strand.part !== 'number')
          copyOut.read(hostBytes(strand, chunk), strand.address + chunk.first * strand.rowBytes);
      }
    });
    const [[failed]] = await Promise.all([this.#read(failures, 1), copyOut.finished()]);
    const list = new FailureList(apply);
    if (failed > 0) list.add(await this.#read(failures + 4 * FAILURES_HEADER_WORDS, 2 * failed), 0);
    return list.rows;
  }

  /** Words from the device, as they are once all the computing so far is done. */
  async #read(address: number, count: number): Promise<Uint32Array> {
    const { compute } = this.#context.queues;
    const words = new Uint32Array(count);
    compute.read(bytesOf(words), address);
    await compute.finished();
    return words;
  }
}
