import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { requireOptions } from '../base/options.js';
import {
  assembleColumn,
  copyTextBack,
  newArrays,
  requireBelowCount,
  requireCount,
  rowBytesOf,
  splitColumn,
} from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import { typeName, type Shape } from '../schema/shape.js';
import { bytesOf, columnClass, type TypedArray } from '../schema/storage.js';
import type { MemoryKind, Queue } from './backend.js';
import type { Block, Lease } from './block-pool.js';
import { wholeNumber } from './checks.js';
import { copySpans, spanOf } from './copy.js';
import type { AllocateOptions, CopyRange, DeviceArray } from './device-types.js';
import { neverDrop, whenDropped } from './dropped.js';
import { matchRows, requireFit, type RowMatch } from './row-match.js';
import type { WorkOrder } from './work-order.js';

export const COPY_RULES = { offset: wholeNumber(), sourceOffset: wholeNumber(), count: wholeNumber() };

/** The `DeviceArray` of a local device: one block of the pool for each leaf of its type. */
export class DeviceColumn implements DeviceArray<unknown> {
  readonly id: number;
  readonly kind: MemoryKind;
  readonly length: number;
  readonly byteLength: number;
  readonly #order: WorkOrder;
  readonly #shape: Shape;
  readonly #lease: Lease;
  #borrowers = 0;
  #disposed = false;
  /** A view may outlive the array, so the pool must not hand its memory to another. */
  #isViewed = false;

  /** Allocates a column. It holds `length` given scalars, or zeros, or whatever its memory last held. */
  static async create(
    order: WorkOrder,
    shape: Shape,
    length: number,
    { kind = 'device', label = `${length} × ${typeName(shape)}` }: AllocateOptions = {},
    contents: TypedArray | 'zeros' | 'stale' = 'zeros',
  ): Promise<DeviceColumn> {
    const sizes = layoutOf(shape).leaves.map((leaf) => length * rowBytesOf(leaf));
    const leasing = order.pool.leaseSoon(sizes, kind, label);
    const needsZeros = ({ isReused }: Block): boolean => isReused && contents === 'zeros';
    const initialise = (queue: Queue, { blocks }: Lease): void => {
      if (typeof contents === 'object') return queue.write(blocks[0].address, bytesOf(contents));
      for (const block of blocks) if (needsZeros(block)) queue.fill(block.address, 0, block.byteLength);
    };
    try {
      if (leasing instanceof Promise) {
        // The array is queued now, to keep its place among the device's work, and a failure is handled there.
        leasing.catch(() => {});
        await order.run(async (queue) => initialise(queue, await leasing));
      } else if (typeof contents === 'object' || leasing.blocks.some(needsZeros)) {
        await order.run((queue) => initialise(queue, leasing));
      }
    } catch (error) {
      (await leasing).free();
      throw error;
    }
    return new DeviceColumn(order, shape, length, await leasing);
  }

  private constructor(order: WorkOrder, shape: Shape, length: number, lease: Lease) {
    ({ id: this.id, kind: this.kind, byteLength: this.byteLength } = lease.allocation);
    this.length = length;
    this.#order = order;
    this.#shape = shape;
    this.#lease = lease;
    whenDropped(this, order.backend, lease.free.bind(lease, true));
  }

  static orderOf(column: DeviceColumn): WorkOrder {
    return column.#order;
  }

  get shape(): Shape {
    return this.#shape;
  }

  async read(offset = 0, count?: number): Promise<never> {
    this.#requireLive('This device array');
    const rows = requireRange(this.length, offset, count);
    const arrays = hostArrays(this.#shape, rows);
    await this.#transfer(offset, (queue, address, leaf) => queue.read(bytesOf(arrays[leaf]), address));
    return assembleColumn(this.#shape, arrays) as never;
  }

  async readInto(target: unknown, offset = 0): Promise<void> {
    const { arrays, rows } = splitColumn(this.#shape, target, 'The target', true);
    requireRange(this.length, offset, rows);
    await this.#transfer(offset, (queue, address, leaf) => queue.read(bytesOf(arrays[leaf]), address));
    copyTextBack(this.#shape, arrays, target);
  }

  async write(data: unknown, offset = 0): Promise<void> {
    const { arrays, rows } = splitColumn(this.#shape, data, 'The data');
    requireRange(this.length, offset, rows);
    layoutOf(this.#shape).leaves.forEach(({ scalar }, leaf) => requireBelowCount(scalar, arrays[leaf], 'The data'));
    await this.#transfer(offset, (queue, address, leaf) => queue.write(address, bytesOf(arrays[leaf])));
  }

  async copyFrom(source: unknown, range: CopyRange = {}): Promise<void> {
    if (!(source instanceof DeviceColumn))
      throw invalidArgument(`The source is ${describe(source)}. Pass a device array, or use write().`);
    const { offset = 0, sourceOffset = 0, count } = requireOptions<CopyRange>(range, 'copyFrom()', COPY_RULES);
    using own = this.lend(this.#order, this.#shape, 'This device array');
    using from = source.lend(source.#order, this.#shape, 'The source');
    const rows = requireRange(from.rows, sourceOffset, count, 'source offset');
    requireRange(this.length, offset, rows);
    requireFit(source.#shape, from, this.#shape);

    const moves = layoutOf(this.#shape).leaves.map((leaf, i) => {
      const part = (block: Block, row: number) => spanOf(block, row * rowBytesOf(leaf), rows * rowBytesOf(leaf));
      return {
        target: part(this.#lease.blocks[own.leaves[i]], offset),
        source: part(source.#lease.blocks[from.leaves[i]], sourceOffset),
      };
    });
    await copySpans(this.#order, source.#order, moves);
  }

  view(): never {
    this.#requireLive('This device array');
    const arrays = layoutOf(this.#shape).leaves.map(({ scalar, encoded, count }, leaf) => {
      const { bytes } = this.#lease.blocks[leaf];
      if (!bytes) {
        throw invalidArgument(
          `The host cannot address ${this.kind} memory. Use read(), or allocate with kind 'pinned' or 'shared'.`,
        );
      }
      if (encoded)
        throw invalidArgument(
          `${typeName(encoded)} cannot be seen in place as ${encoded.kind === 'optional' ? 'values' : 'strings'}. Use read().`,
        );
      return new (columnClass(scalar.storage))(bytes.buffer, bytes.byteOffset, this.length * count);
    });
    this.#isViewed = true;
    neverDrop(this, this.#order.backend);
    return assembleColumn(this.#shape, arrays) as never;
  }

  #requireLive(what: string): void {
    if (!this.#disposed && !this.#order.closed) return;
    throw new GpuActorsError(
      'USE_AFTER_RELEASE',
      `${what} has been released. Keep it, and its device, until their last use.`,
    );
  }

  async #transfer(row: number, copy: (queue: Queue, address: number, leaf: number) => void): Promise<void> {
    using loan = this.lend(this.#order, this.#shape, 'This device array');
    await this.#order.run((queue) =>
      layoutOf(this.#shape).leaves.forEach((leaf, i) => copy(queue, loan.addresses[i] + row * rowBytesOf(leaf), i)),
    );
  }

  /** Borrows the array as rows of `shape`. Its memory is kept until the loan is disposed of. */
  lend(order: WorkOrder, shape: Shape, what: string): Loan {
    this.#requireLive(what);
    if (order !== this.#order)
      throw invalidArgument(`${what} is on another device. Copy it to an array on this one with copyFrom().`);
    const { leaves, rows } = matchRows(this, shape, what);
    this.#borrowers++;
    const end = (): void => {
      this.#borrowers--;
      this.#freeIfUnused();
    };
    const addresses = leaves.map((leaf) => this.#lease.blocks[leaf].address);
    return { addresses, leaves, rows, kind: this.kind, [Symbol.dispose]: end };
  }

  [Symbol.dispose](): void {
    this.#disposed = true;
    this.#freeIfUnused();
  }

  #freeIfUnused(): void {
    if (!this.#disposed || this.#borrowers > 0) return;
    neverDrop(this, this.#order.backend);
    this.#lease.free(!this.#isViewed);
  }
}

function hostArrays(shape: Shape, rows: number): TypedArray[] {
  try {
    return newArrays(shape, rows);
  } catch (cause) {
    const message = `The host has no room for ${rows} rows. Read fewer at a time.`;
    throw new GpuActorsError('OUT_OF_MEMORY', message, { cause });
  }
}

export interface Loan extends RowMatch, Disposable {
  readonly addresses: readonly number[];
  readonly kind: MemoryKind;
}

/** Checks a range of rows in an array of `length`, and gives its count. The default count is the rest. */
export function requireRange(length: number, offset: number, count: number | undefined, offsetName = 'offset'): number {
  requireCount(offset, `The ${offsetName}`, Number.MAX_SAFE_INTEGER);
  const rows = requireCount(count ?? Math.max(length - offset, 0), 'The count', Number.MAX_SAFE_INTEGER);
  if (offset + rows <= length) return rows;
  throw new GpuActorsError(
    'OUT_OF_BOUNDS',
    `${rows} rows at ${offsetName} ${offset} do not fit in a device array of ${length}. Keep within its length.`,
  );
}
