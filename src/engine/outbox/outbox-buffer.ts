import { GpuActorsError } from '../../base/errors.js';
import type { Memory } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { prefixSumBytes, queuePrefixSums } from '../../kernels/prefix-sum.js';
import { bytesOf } from '../../schema/storage.js';
import { deliveryRoutine, MAX_RECORDS } from '../code/outbox-buffer.js';
import { reusedRoutine } from '../reuse.js';
import { Scratch } from '../scratch.js';
import type { EngineDevice } from '../engine-device.js';

/** Capacities are multiples of this, and so of the blocks in which lanes take places. */
export const OUTBOX_BLOCK = 64;
const FIRST_BYTES = 64 << 10;
const QUADRUPLE_BELOW_BYTES = 64 << 20;

/** The host's side of a buffer. Its counts are all zero between chunks. */
export class OutboxBuffer implements Disposable {
  capacity = 0;
  readonly #device: EngineDevice;
  readonly #stride: number;
  readonly #counts: Scratch;
  readonly #sums: Scratch;
  #memory: Memory | undefined;
  #delivery: Routine | undefined;

  constructor(device: EngineDevice, stride: number) {
    this.#device = device;
    this.#stride = stride;
    this.#counts = new Scratch(device.backend);
    this.#sums = new Scratch(device.backend);
  }

  /** The `OutboxBufferView` that a kernel takes for a chunk. */
  argument(rows: number, room: number): object {
    if (!this.#memory) {
      this.capacity = OUTBOX_BLOCK * Math.ceil(FIRST_BYTES / this.#stride / OUTBOX_BLOCK);
      this.#memory = this.#allocate(this.capacity);
    }
    const { address } = this.#memory;
    return {
      origins: address,
      records: address + 8 * this.capacity,
      counts: this.#counts.reserve(4 * rows),
      capacity: this.capacity,
      room,
    };
  }

  /** Makes it larger, and keeps its records. */
  async grow(): Promise<void> {
    const [old, before] = [this.#memory!, this.capacity];
    const capacity = before * (old.byteLength < QUADRUPLE_BELOW_BYTES ? 4 : 2);
    if (capacity > MAX_RECORDS)
      throw new GpuActorsError(
        'OUT_OF_MEMORY',
        'Too many messages or events were made at once. Make fewer in each batch.',
      );
    await this.#device.backend.whenLaunching?.();
    const { address } = (this.#memory = this.#allocate(capacity));
    this.capacity = capacity;
    await this.#device.order
      .run((queue) => {
        queue.copy(address, old.address, 8 * before);
        queue.copy(address + 8 * capacity, old.address + 8 * before, before * this.#stride);
      })
      .finally(() => old.free());
  }

  /** Vacates the places of turns that are to run again, or their records would be delivered twice. */
  async dropUncommitted(taken: number): Promise<void> {
    const [delivery, unused] = [this.#deliveryRoutine(), this.#memory!.address];
    const values = {
      buffer: this.argument(0, 0),
      taken,
      starts: { withinTile: unused, beforeTile: unused },
      target: unused,
    };
    await this.#device.run(8 * taken, (launch) => launch(delivery, Math.ceil(taken / delivery.groupSize), values));
  }

  /** Copies a chunk's records to `target` in message order, up to `room` of them, and gives how many that was. */
  async deliver(rows: number, taken: number, room: number, target: number): Promise<number> {
    const delivery = this.#deliveryRoutine();
    await this.#device.backend.whenLaunching?.();
    const [buffer, counts, memory] = [
      this.argument(rows, room),
      this.#counts.reserve(4 * rows),
      this.#sums.reserve(prefixSumBytes(rows)),
    ];
    const count = new Uint32Array(1);
    await this.#device.run(4 * rows + taken * this.#stride, (launch, queue) => {
      const { sums, total } = queuePrefixSums(launch, counts, rows, memory);
      launch(delivery, Math.ceil(taken / delivery.groupSize), { buffer, taken, starts: sums, target });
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
    this.#delivery?.unloadFrom(this.#device.backend);
  }

  #deliveryRoutine(): Routine {
    return (this.#delivery ??= reusedRoutine([deliveryRoutine, this.#stride], () => deliveryRoutine(this.#stride)));
  }

  #allocate(capacity: number): Memory {
    return this.#device.backend.allocate((8 + this.#stride) * capacity);
  }
}
