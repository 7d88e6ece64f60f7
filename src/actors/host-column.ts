import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { Backend, HostMemory } from '../device/backend.js';
import { MAX_COLUMN_ROWS, rowShapeOf } from '../device/device.js';
import { assembleColumn, requireCount, rowBytesOf } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import { typeName } from '../schema/shape.js';
import { columnClass, type TypedArray } from '../schema/storage.js';

let released: WeakSet<TypedArray> | undefined;

/** Turns a failure to allocate on the host into an error that says what to do. */
export function onHost<T>(what: string, allocate: () => T): T {
  try {
    return allocate();
  } catch (cause) {
    const message = `${what}: the host has no room for this call's columns. Split it into smaller calls.`;
    throw new GpuActorsError('OUT_OF_MEMORY', message, { cause });
  }
}

type Block = Pick<HostMemory, 'bytes' | 'free'>;

const ordinaryBlock = (length: number): Block => ({
  bytes: onHost('column()', () => new Uint8Array(length)),
  free() {},
});

/** A column in memory that the device reads in place, or else in ordinary memory. */
export function makeHostColumn(device: Partial<Pick<Backend, 'allocateHost'>>, type: unknown, length: number): object {
  const shape = rowShapeOf(type);
  requireCount(length, "The column's length", MAX_COLUMN_ROWS);
  if (layoutOf(shape).leaves.some((leaf) => leaf.encoded)) {
    throw invalidArgument(
      `column() cannot hold ${typeName(shape)}, since the device cannot read strings or optionals in place. ` +
        'Pass a plain array of strings or optionals, or write them once to an array from silo.device.allocate().',
    );
  }
  const blocks: Block[] = [];
  const free = (): void => blocks.splice(0).forEach((block) => block.free());
  try {
    const arrays = layoutOf(shape).leaves.map((leaf) => {
      const byteLength = length * rowBytesOf(leaf);
      blocks.push(device.allocateHost?.(byteLength) ?? ordinaryBlock(byteLength));
      const { buffer, byteOffset } = blocks.at(-1)!.bytes;
      return new (columnClass(leaf.scalar.storage))(buffer, byteOffset, length * leaf.count);
    });
    const dispose = (): void => {
      for (const array of arrays) (released ??= new WeakSet()).add(array);
      free();
    };
    return Object.defineProperty(assembleColumn(shape, arrays), Symbol.dispose, { value: dispose });
  } catch (error) {
    free();
    throw error;
  }
}

export const isLive = (array: TypedArray): boolean => !released?.has(array);

export function requireLive(array: TypedArray, what: string): void {
  if (isLive(array)) return;
  throw new GpuActorsError(
    'USE_AFTER_RELEASE',
    `${what} is a column that has been disposed of. Keep it until its last call has been made.`,
  );
}
