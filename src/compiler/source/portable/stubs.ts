import { GpuActorsError } from '../../../base/errors.js';
import type { DeviceFunction } from '../../../schema/actor.js';

/** What the compiler reads from a stub, where it would inspect a real function. */
interface StubContents {
  readonly source?: string;
  readonly scope?: Record<string, unknown>;
  readonly builtin?: unknown;
}

const stubs = new WeakMap<object, StubContents>();

export const stubContentsOf = (fn: unknown): StubContents | undefined => stubs.get(fn as object);

/** Makes a stub for a function from another process. It inherits nothing, so none of its fields leads into this one. */
export function makeStub(name: string, stub: StubContents): DeviceFunction {
  const fn = (): never => {
    throw new GpuActorsError('UNSUPPORTED', 'A function from another process can be compiled, but not called.');
  };
  stubs.set(fn, stub);
  return Object.setPrototypeOf(Object.defineProperty(fn, 'name', { value: name }), null) as DeviceFunction;
}
