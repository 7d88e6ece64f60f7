import { GpuActorsError } from '../../../base/errors.js';
import type { DeviceFunction } from '../../../schema/actor.js';

/** What the compiler finds in a stand-in, where it would look into a real function. */
export interface Likeness {
  readonly source?: string;
  readonly scope?: Record<string, unknown>;
  readonly builtin?: unknown;
}

const likenesses = new WeakMap<object, Likeness>();

export const likenessOf = (fn: unknown): Likeness | undefined => likenesses.get(fn as object);

/** Takes the place of a function from another process. It inherits nothing, so no field of it leads into this one. */
export function standIn(name: string, likeness: Likeness): DeviceFunction {
  const fn = (): never => {
    throw new GpuActorsError('UNSUPPORTED', 'A function from another process can be compiled, but not called.');
  };
  likenesses.set(fn, likeness);
  return Object.setPrototypeOf(Object.defineProperty(fn, 'name', { value: name }), null) as DeviceFunction;
}
