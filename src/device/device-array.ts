import { invalidArgument } from '../schema/codec.js';
import {
  assembleColumn,
  newArrays,
  requireBelowCount,
  requireCount,
  rowBytesOf,
  splitColumn,
} from '../schema/columns.js';
import { GpuActorsError } from '../schema/errors.js';
import { layoutOf } from '../schema/layout.js';
import { typeName, type Shape } from '../schema/shape.js';
import { bytesOf, columnClass, type TypedArray } from '../schema/storage.js';
import type { Memory, Queue } from './backend.js';
import type { DeviceArray } from './device-types.js';
import type { WorkOrder } from './work-order.js';

/** A column in device memory: one block for each leaf of its type. */
export class DeviceColumn implements DeviceArray<unknown> {
  readonly length: number;
  readonly #order: WorkOrder;
  readonly #shape: Shape;
  readonly #blocks: Memory[] = [];
  #borrowers = 0;
  #disposed = false;

  constructor(order: WorkOrder, shape: Shape, length: number) {
    this.length = length;
    this.#order = order;
    this.#shape = shape;
    try {
      for (const leaf of layoutOf(shape).leaves) this.#blocks.push(order.backend.allocate(length * rowBytesOf(leaf)));
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
  }

  async read(offset = 0, count?: number): Promise<never> {
    requireCount(offset, 'The offset', this.length);
    const rows = requireCount(count ?? this.length - offset, 'The count', this.length - offset);
    const arrays = hostArrays(this.#shape, rows);
    await this.#transfer(offset, (queue, address, leaf) => queue.read(bytesOf(arrays[leaf]), address));
    return assembleColumn(this.#shape, arrays) as never;
  }

  async write(data: unknown, offset = 0): Promise<void> {
    const { arrays, rows } = splitColumn(this.#shape, data, 'The data');
    if (requireCount(offset, 'The offset', this.length) + rows > this.length) {
      throw invalidArgument(
        `${rows} rows at offset ${offset} do not fit in a device array of ${this.length}. Write fewer.`,
      );
    }
    layoutOf(this.#shape).leaves.forEach(({ scalar }, leaf) => requireBelowCount(scalar, arrays[leaf], 'The data'));
    await this.#transfer(offset, (queue, address, leaf) => queue.write(address, bytesOf(arrays[leaf])));
  }

  async #transfer(row: number, copy: (queue: Queue, address: number, leaf: number) => void): Promise<void> {
    using loan = this.lend(this.#order, this.#shape, 'This device array');
    await this.#order.run((queue) =>
      layoutOf(this.#shape).leaves.forEach((leaf, i) => copy(queue, loan.addresses[i] + row * rowBytesOf(leaf), i)),
    );
  }

  /** Keeps the memory until the loan ends, and gives it as rows of `shape`, whose typed arrays have to be the same. */
  lend(order: WorkOrder, shape: Shape, what: string): Loan {
    if (this.#disposed || this.#order.closed) {
      throw new GpuActorsError(
        'USE_AFTER_RELEASE',
        `${what} has been released. Keep it, and its device, until their last use.`,
      );
    }
    if (order !== this.#order)
      throw invalidArgument(`${what} is on another device. Read it, and upload it to this one.`);
    const [own, wanted] = [layoutOf(this.#shape).leaves, layoutOf(shape).leaves];
    const rows = wanted.length > 0 ? (this.length * own[0]?.count) / wanted[0].count : this.length;
    const sources = wanted.map(({ path, scalar, text, count }) =>
      own.findIndex(
        (leaf) =>
          JSON.stringify(leaf.path) === JSON.stringify(path) &&
          columnClass(leaf.scalar.storage) === columnClass(scalar.storage) &&
          leaf.text?.maxBytes === text?.maxBytes &&
          this.length * leaf.count === rows * count,
      ),
    );
    if (!Number.isInteger(rows) || sources.includes(-1)) {
      throw invalidArgument(
        `${what} holds ${this.length} × ${typeName(this.#shape)}, not rows of ${typeName(shape)}. Allocate it with that type.`,
      );
    }
    this.#borrowers++;
    const end = (): void => {
      this.#borrowers--;
      this.#freeIfUnused();
    };
    return { addresses: sources.map((source) => this.#blocks[source].address), rows, [Symbol.dispose]: end };
  }

  [Symbol.dispose](): void {
    this.#disposed = true;
    this.#freeIfUnused();
  }

  #freeIfUnused(): void {
    if (this.#disposed && this.#borrowers === 0) for (const block of this.#blocks) block.free();
  }
}

function hostArrays(shape: Shape, rows: number): TypedArray[] {
  try {
    return newArrays(shape, rows);
  } catch (cause) {
    throw new GpuActorsError('OUT_OF_MEMORY', `The host has no room for ${rows} rows. Read fewer at a time.`, {
      cause,
    });
  }
}

export interface Loan extends Disposable {
  readonly addresses: readonly number[];
  readonly rows: number;
}
