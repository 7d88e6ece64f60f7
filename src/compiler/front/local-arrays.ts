// Arrays that device code makes for itself.

import { layoutOf } from '../../schema/layout.js';
import { defineShape } from '../../schema/shape.js';
import type { Storage } from '../../schema/storage.js';
import { makeArray } from './cell.js';
import type { Context } from './context.js';
import { requireListable } from './elements.js';
import { packedPlace } from './places.js';
import { toConstantCount } from './scalars.js';
import { fitsRegisters } from './unroll.js';
import type { Place, Value } from './values.js';

export const localLength = (context: Context, length: Value): number =>
  toConstantCount(context, length, 'The length of a local array');

/** Allocates an array in the lane's own memory. Its contents start unknown. */
export function localArray(context: Context, storage: Storage, length: Value): Place {
  if (context.phaseStart === undefined) context.error('Only a phase can have a local array.', 'Use a shared array.');
  const of = defineShape({ kind: 'scalar', storage });
  const shape = defineShape({ kind: 'array', of, length: localLength(context, length) });
  const start = context.reserve('local', layoutOf(shape).bytes);
  const createdAt = context.ir.tick();
  const array = context.mode.unrolls && fitsRegisters(shape) ? { createdAt, persistent: false } : undefined;
  return { ...packedPlace(shape, 'local', start, array && { array }), createdAt };
}

/** Builds an array with a variable for each element. */
export function arrayInRegisters(context: Context, length: Value, make: (index: number) => Value): Value {
  const count = localLength(context, length);
  requireListable(context, count);
  const elements = Array.from({ length: count }, (_, index) => make(index));
  return makeArray(context, elements);
}
