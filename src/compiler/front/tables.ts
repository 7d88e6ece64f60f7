import { defineShape } from '../../schema/shape.js';
import { bytesOf, columnClass, integerBounds, storageOf, type Storage } from '../../schema/storage.js';
import type { Context } from './context.js';
import { packedPlace } from './places.js';
import type { Place, Refusal } from './values.js';

export const CAPTURED: Refusal = {
  problem: 'This is captured from the host, where device code cannot change it.',
  remedy: "Keep what changes in the actor's state, in a kernel's array, or in a local copy.",
};

export const arrayShape = (storage: Storage, length: number) =>
  defineShape({ kind: 'array', of: defineShape({ kind: 'scalar', storage }), length });

/** A copy of a captured array in the kernel's constants. Gives nothing unless its elements are scalars of one kind. */
export function tableOf(context: Context, array: ArrayLike<unknown>): Place | undefined {
  const known = context.tables.get(array);
  if (known) return known.place;
  const storage = storageOf(array) ?? narrowestStorage(Array.from(array));
  if (!storage) return undefined;
  const offset = context.reserve('constant', new (columnClass(storage))(1).byteLength * array.length);
  const column = new (columnClass(storage))(array.length);
  column.set(array as never);
  const place = { ...packedPlace(arrayShape(storage, array.length), 'constant', offset), frozen: CAPTURED };
  context.tables.set(array, { place, offset, bytes: bytesOf(column) });
  return place;
}

function narrowestStorage(elements: unknown[]): Storage | undefined {
  if (elements.every((element) => typeof element === 'boolean')) return 'bool';
  const integer = (['u8', 'i32', 'u32', 'i64', 'u64'] as const).find((storage) => {
    const { min, max } = integerBounds(storage)!;
    const whole = (element: unknown): boolean =>
      typeof min === 'bigint' ? typeof element === 'bigint' : Number.isInteger(element) && !Object.is(element, -0);
    return elements.every((element) => whole(element) && min <= (element as number) && (element as number) <= max);
  });
  return integer ?? (elements.every((element) => typeof element === 'number') ? 'f64' : undefined);
}
