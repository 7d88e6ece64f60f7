import { GpuActorsError } from '../../base/errors.js';
import type { Memory } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { prefixSumBytes, queuePrefixSums } from '../../kernels/prefix-sum.js';
import { bytesOf } from '../../schema/storage.js';
import { deliveryRoutine, MAX_LETTERS } from '../code/tray.js';
import { reusedRoutine } from '../reuse.js';
import { Scratch } from '../scratch.js';
import type { Workbench } from '../workbench.js';

/** Capacities are multiples of this, and so of the blocks in which lanes take places. */
export const TRAY_BLOCK = 64;
const FIRST_BYTES = 64 << 10;
const QUADRUPLE_BELOW_BYTES = 64 << 20;

/** The host's side of a tray. Its counts are all zero between chunks. */
export class TrayBuffer implements Disposable {
  capacity = 0;
  readonly #bench: Workbench;
  readonly #stride: number;
  readonly #counts: Scratch;
  readonly #sums: Scratch;
  #memory: Memory | undefined;
  #delivery: Routine | undefined;

  constructor(bench: Workbench, stride: number) {
    this.#bench = bench;
    this.#stride = stride;
    this.#counts = new Scratch(bench.backend);
    this.#sums = new Scratch(bench.backend);
  }

  /** The `Tray` that a kernel takes for a chunk. */
  argument(rows: number, room: number): object {
    if (!this.#memory) {
      this.capacity = TRAY_BLOCK * Math.ceil(FIRST_BYTES / this.#stride / TRAY_BLOCK);
      this.#memory = this.#allocate(this.capacity);
    }
    const { address } = this.#memory;
    return {
      origins: address,
      letters: address + 8 * this.capacity,
      counts: this.#counts.reserve(4 * rows),
      capacity: this.capacity,
      room,
    };
  }

  /** Makes it larger, and keeps its letters. */
  async grow(): Promise<void> {
    const [old, before] = [this.#memory!, this.capacity];
    const capacity = before * (old.byteLength < QUADRUPLE_BELOW_BYTES ? 4 : 2);
    if (capacity > MAX_LETTERS)
      throw new GpuActorsError(
        'OUT_OF_MEMORY',
        'Too many messages or events were made at once. Make fewer in each batch.',
      );
    await this.#bench.backend.whenLaunching?.();
    const { address } = (this.#memory = this.#allocate(capacity));
    this.capacity = capacity;
    await this.#bench.order
      .run((queue) => {
        queue.copy(address, old.address, 8 * before);
        queue.copy(address + 8 * capacity, old.address + 8 * before, before * this.#stride);
      })
      .finally(() => old.free());
  }

  /** Vacates the places of turns that are to run again, or their letters would be delivered twice. */
  async dropUncommitted(taken: number): Promise<void> {
    const [delivery, unused] = [this.#deliveryRoutine(), this.#memory!.address];
    const values = {
      tray: this.argument(0, 0),
      taken,
      starts: { withinTile: unused, beforeTile: unused },
      target: unused,
    };
    await this.#bench.run(8 * taken, (launch) => launch(delivery, Math.ceil(taken / delivery.groupSize), values));
  }

  /** Copies a chunk's letters to `target` in message order, up to `room` of them, and gives how many that was. */
  async deliver(rows: number, taken: number, room: number, target: number): Promise<number> {
    const delivery = this.#deliveryRoutine();
    await this.#bench.backend.whenLaunching?.();
    const [tray, counts, memory] = [
      this.argument(rows, room),
      this.#counts.reserve(4 * rows),
      this.#sums.reserve(prefixSumBytes(rows)),
    ];
    const count = new Uint32Array(1);
    await this.#bench.run(4 * rows + taken * this.#stride, (launch, queue) => {
      const { sums, total } = queuePrefixSums(launch, counts, rows, memory);
      launch(delivery, Math.ceil(taken / delivery.groupSize), { tray, taken, starts: sums, target });
      queue.read(bytesOf(count), total);
      queue.fill(counts, 0, 4 * rows);
    });
    return Math.min(count[0], room);
  }

  /** Gives its memory back. It can still be used. */
  [Symbol.dispose](): void {
    this.#memory?.free();
    this.#memory = undefined;
    this.#counts[Symbol.dispose]();
    this.#sums[Symbol.dispose]();
    this.#delivery?.unloadFrom(this.#bench.backend);
  }

  #deliveryRoutine(): Routine {
    return (this.#delivery ??= reusedRoutine([deliveryRoutine, this.#stride], () => deliveryRoutine(this.#stride)));
  }

  #allocate(capacity: number): Memory {
    return this.#bench.backend.allocate((8 + this.#stride) * capacity);
  }
}
