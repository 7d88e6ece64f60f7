import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { Backend, HostMemory } from '../device/backend.js';
import { MAX_COLUMN_ROWS, rowShapeOf } from '../device/device.js';
import { assembleColumn, requireCount, rowBytesOf } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import { typeName } from '../schema/shape.js';
import { columnClass, type TypedArray } from '../schema/storage.js';

const released = new WeakSet<TypedArray>();

/** A column in memory that the device reads in place. `whenUnused` puts off its release until the calls so far are over. */
export function makeHostColumn(
  backend: Pick<Backend, 'allocateHost'>,
  type: unknown,
  length: number,
  whenUnused: (free: () => void) => void,
): object {
  const shape = rowShapeOf(type);
  requireCount(length, "The column's length", MAX_COLUMN_ROWS);
  if (layoutOf(shape).leaves.some((leaf) => leaf.text)) {
    throw invalidArgument(
      `column() cannot hold ${typeName(shape)}, since the device cannot read strings in place. ` +
        'Pass a plain array of strings, or write them once to an array from silo.device.allocate().',
    );
  }
  const blocks: HostMemory[] = [];
  const free = (): void => blocks.forEach((block) => block.free());
  try {
    const arrays = layoutOf(shape).leaves.map((leaf) => {
      blocks.push(backend.allocateHost(length * rowBytesOf(leaf)));
      const { buffer, byteOffset } = blocks.at(-1)!.bytes;
      return new (columnClass(leaf.scalar.storage))(buffer, byteOffset, length * leaf.count);
    });
    const dispose = (): void => {
      for (const array of arrays) released.add(array);
      whenUnused(free);
    };
    return Object.defineProperty(assembleColumn(shape, arrays), Symbol.dispose, { value: dispose });
  } catch (error) {
    free();
    throw error;
  }
}

export function requireLive(array: TypedArray, what: string): void {
  if (!released.has(array)) return;
  throw new GpuActorsError(
    'USE_AFTER_RELEASE',
    `${what} is a column that has been disposed of. Keep it until its last call has been made.`,
  );
}
