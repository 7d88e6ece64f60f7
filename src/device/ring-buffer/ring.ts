import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { elementDecoderOf, elementEncoderOf, type Decoder, type Encoder } from '../../schema/codec.js';
import { assembleColumn, newArrays, requireBelowCount, requireCount, splitColumn } from '../../schema/columns.js';
import { layoutOf, type Leaf } from '../../schema/layout.js';
import { typeName, type ArrayShape } from '../../schema/shape.js';
import { columnClass, type TypedArray } from '../../schema/storage.js';
import { Cursor, CURSOR_BYTES } from './cursor.js';
import type { RingBuffer, RingLoan, SharedRing } from './types.js';

const HEADER_BYTES = 2 * CURSOR_BYTES;

export const ringBytesOf = (slots: ArrayShape): number => HEADER_BYTES + layoutOf(slots).bytes;

/**
 * A `RingBuffer` whose slots are laid out as a column. Positions run over two laps, which tells a full ring from an
 * empty one.
 */
export class Ring implements RingBuffer<unknown> {
  readonly capacity: number;
  readonly #slots: ArrayShape;
  readonly #bytes: Uint8Array;
  readonly #memory: Disposable | undefined;
  readonly #writers: Cursor;
  readonly #readers: Cursor;
  readonly #view: DataView;
  readonly #leaves: readonly Leaf[];
  readonly #arrays: TypedArray[];
  readonly #encode: Encoder;
  readonly #decode: Decoder;
  #isDisposed = false;

  constructor(slots: ArrayShape, bytes: Uint8Array, memory?: Disposable) {
    const start = bytes.byteOffset + HEADER_BYTES;
    this.capacity = slots.length!;
    this.#slots = slots;
    this.#bytes = bytes;
    this.#memory = memory;
    this.#writers = new Cursor(bytes);
    this.#readers = new Cursor(bytes.subarray(CURSOR_BYTES));
    this.#view = new DataView(bytes.buffer, start, layoutOf(slots).bytes);
    this.#leaves = layoutOf(slots.of).leaves;
    this.#arrays = layoutOf(slots).leaves.map(
      ({ scalar, offset, count }) => new (columnClass(scalar.storage))(bytes.buffer, start + offset, count),
    );
    this.#encode = elementEncoderOf(slots, 'The value');
    this.#decode = elementDecoderOf(slots);
  }

  get length(): number {
    // Read in this order the difference cannot be negative, but writes in between can make it too large.
    const read = this.#readers.position;
    return Math.min(this.#distance(read, this.#writers.position), this.capacity);
  }

  get overruns(): number {
    return this.#writers.misses;
  }

  get underruns(): number {
    return this.#readers.misses;
  }

  tryWrite(value: unknown): boolean {
    return this.#write(1, (slot) => this.#encode(this.#view, 0, value, slot)) === 1;
  }

  tryWriteBatch(column: unknown): number {
    const { arrays, rows } = splitColumn(this.#slots.of, column, 'The batch');
    this.#leaves.forEach(({ scalar }, leaf) => requireBelowCount(scalar, arrays[leaf], 'The batch'));
    return this.#write(rows, (slot, count) => {
      const first = Math.min(count, this.capacity - slot);
      this.#copy(this.#arrays, slot, arrays, 0, first);
      this.#copy(this.#arrays, 0, arrays, first, count - first);
    });
  }

  tryRead(): never {
    return this.#read(1, (slot) => {
      const value = this.#decode(this.#view, 0, slot);
      this.#advance(this.#readers, 1);
      return value;
    }) as never;
  }

  tryReadBatch(maxCount = this.capacity): never {
    return this.#read(requireMaxCount(maxCount), (slot, count) => {
      const arrays = newArrays(this.#slots.of, count);
      const first = Math.min(count, this.capacity - slot);
      this.#copy(arrays, 0, this.#arrays, slot, first);
      this.#copy(arrays, first, this.#arrays, 0, count - first);
      this.#advance(this.#readers, count);
      return assembleColumn(this.#slots.of, arrays);
    }) as never;
  }

  tryBorrow(maxCount = this.capacity): RingLoan<unknown> | undefined {
    return this.#read(requireMaxCount(maxCount), (slot, count) => {
      const length = Math.min(count, this.capacity - slot);
      const column = assembleColumn(this.#slots.of, this.#rows(this.#arrays, slot, length)) as never;
      let isOver = false;
      const giveBack = (): void => {
        if (isOver || (this.#isDisposed && this.#memory)) return;
        isOver = true;
        this.#advance(this.#readers, length);
        this.#readers.isLent = false;
      };
      this.#readers.isLent = true;
      return { length, column, [Symbol.dispose]: giveBack };
    });
  }

  share(): SharedRing {
    this.#requireLive();
    if (this.#bytes.buffer instanceof SharedArrayBuffer)
      return { type: typeName(this.#slots.of), capacity: this.capacity, bytes: this.#bytes };
    throw new GpuActorsError(
      'UNSUPPORTED',
      "This device's pinned memory cannot be shared. Use a ring that is not pinned.",
    );
  }

  [Symbol.dispose](): void {
    this.#isDisposed = true;
    this.#memory?.[Symbol.dispose]();
  }

  #write(wanted: number, fill: (slot: number, count: number) => void): number {
    this.#requireLive();
    const writers = this.#writers;
    writers.lock();
    try {
      const { position } = writers;
      const count = Math.min(wanted, this.capacity - this.#distance(this.#readers.position, position));
      if (count > 0) fill(position % this.capacity, count);
      if (count < wanted) writers.miss(wanted - count);
      this.#advance(writers, count);
      return count;
    } finally {
      writers.unlock();
    }
  }

  #read<R>(wanted: number, take: (slot: number, count: number) => R): R | undefined {
    this.#requireLive();
    const readers = this.#readers;
    readers.lock();
    try {
      const count = readers.isLent ? 0 : Math.min(wanted, this.#distance(readers.position, this.#writers.position));
      if (count > 0) return take(readers.position % this.capacity, count);
      readers.miss(1);
      return undefined;
    } finally {
      readers.unlock();
    }
  }

  #distance(from: number, to: number): number {
    return to >= from ? to - from : to - from + 2 * this.capacity;
  }

  #advance(cursor: Cursor, count: number): void {
    cursor.position = (cursor.position + count) % (2 * this.capacity);
  }

  #rows(arrays: TypedArray[], first: number, length: number): TypedArray[] {
    return this.#leaves.map(({ count }, leaf) => arrays[leaf].subarray(first * count, (first + length) * count));
  }

  #copy(target: TypedArray[], targetRow: number, source: TypedArray[], sourceRow: number, length: number): void {
    this.#rows(source, sourceRow, length).forEach((rows, leaf) =>
      target[leaf].set(rows as never, targetRow * this.#leaves[leaf].count),
    );
  }

  #requireLive(): void {
    if (this.#isDisposed)
      throw new GpuActorsError('USE_AFTER_RELEASE', 'This ring buffer has been released. Keep it until its last use.');
  }
}

function requireMaxCount(maxCount: number): number {
  if (maxCount === Infinity || requireCount(maxCount, 'maxCount', Number.MAX_SAFE_INTEGER) > 0) return maxCount;
  throw invalidArgument('maxCount is 0. Ask for at least one value.');
}
