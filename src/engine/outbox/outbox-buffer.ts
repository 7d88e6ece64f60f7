import { GpuActorsError } from '../../base/errors.js';
import type { Memory } from '../../device/backend.js';
import { prefixSumBytes, queuePrefixSums } from '../../kernels/prefix-sum.js';
import { bytesOf } from '../../schema/storage.js';
import { groupsFor } from '../code/item-kernel.js';
import { deliveryRoutine, MAX_RECORDS, OUTBOX_BLOCK } from '../code/outbox-buffer.js';
import type { EngineDevice } from '../engine-device.js';
import { Scratch } from '../scratch.js';

const FIRST_BYTES = 64 << 10;
const QUADRUPLE_BELOW_BYTES = 64 << 20;

/** The host's side of the buffer in which rows leave their records in any order. Its counts are zero between chunks. */
export class OutboxBuffer {
  capacity = 0;
  readonly #device: EngineDevice;
  readonly #stride: number;
  readonly #counts: Scratch;
  readonly #sums: Scratch;
  #memory: Memory | undefined;

  constructor(device: EngineDevice, stride: number) {
    this.#device = device;
    this.#stride = stride;
    this.#counts = new Scratch(device.backend);
    this.#sums = new Scratch(device.backend);
  }

  /** The `OutboxBufferView` that a kernel takes for a chunk. It allocates the buffer when first asked. */
  async argument(rows: number, room: number) {
    if (!this.#memory) await this.#allocate(OUTBOX_BLOCK * Math.ceil(FIRST_BYTES / this.#stride / OUTBOX_BLOCK));
    const [{ address }, { capacity }] = [this.#memory!, this];
    const counts = await this.#counts.reserve(4 * rows);
    return { origins: address, records: address + 8 * capacity, counts, capacity, room };
  }

  /** Makes the buffer larger, and keeps its records. */
  async grow(): Promise<void> {
    const [old, before] = [this.#memory!, this.capacity];
    const capacity = before * (old.byteLength < QUADRUPLE_BELOW_BYTES ? 4 : 2);
    if (capacity > MAX_RECORDS)
      throw new GpuActorsError(
        'OUT_OF_MEMORY',
        'Too many messages or events were made at once. Make fewer in each batch.',
      );
    const address = await this.#allocate(capacity);
    await this.#device.order
      .run((queue) => {
        queue.copy(address, old.address, 8 * before);
        queue.copy(address + 8 * capacity, old.address + 8 * before, before * this.#stride);
      })
      .finally(() => old.free());
  }

  /** Discards the records of turns that are to run again, which would otherwise be delivered twice. */
  async dropUncommitted(taken: number): Promise<void> {
    const [unused, buffer] = [this.#memory!.address, await this.argument(0, 0)];
    const values = { buffer, count: taken, starts: { withinTile: unused, beforeTile: unused }, target: unused };
    await this.#device.runItems(deliveryRoutine(this.#stride), values, 8 * taken);
  }

  /** Copies up to `room` of a chunk's records to `target` in message order, and gives how many there were. */
  async deliver(rows: number, taken: number, room: number, target: number): Promise<number> {
    const buffer = await this.argument(rows, room);
    const memory = await this.#sums.reserve(prefixSumBytes(rows));
    const count = new Uint32Array(1);
    await this.#device.run(4 * rows + taken * this.#stride, (launch, queue) => {
      const { sums, total } = queuePrefixSums(launch, buffer.counts, rows, memory);
      launch(deliveryRoutine(this.#stride), groupsFor(taken), { buffer, count: taken, starts: sums, target });
      queue.read(bytesOf(count), total);
      queue.fill(buffer.counts, 0, 4 * rows);
    });
    return count[0];
  }

  /** Frees the memory. The next chunk allocates it again. */
  close(): void {
    this.#memory?.free();
    this.#memory = undefined;
    this.#counts.close();
    this.#sums.close();
  }

  async #allocate(capacity: number): Promise<number> {
    this.#memory = await this.#device.allocate((8 + this.#stride) * capacity);
    this.capacity = capacity;
    return this.#memory.address;
  }
}
