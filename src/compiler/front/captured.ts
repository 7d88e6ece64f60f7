import { defineShape } from '../../schema/shape.js';
import { INPUT_BYTES, type Reach } from '../source/inputs.js';
import type { Context } from './context.js';
import { packedPlace, readPlace } from './places.js';
import { fromHost, type Value } from './values.js';

/** What a captured value compiles to: a constant, or a load if the mode has inputs and it can be one. */
export function capturedValue(context: Context, owner: unknown, reach: Reach, name: string, value: unknown): Value {
  const { inputs } = context.mode;
  const input = Object(owner) === owner && inputs?.add(owner as object, reach, name, value);
  if (!input) return fromHost(value);
  const shape = defineShape({ kind: 'scalar', storage: input.storage });
  return readPlace(context, packedPlace(shape, inputs!.parameter, input.index * INPUT_BYTES));
}
