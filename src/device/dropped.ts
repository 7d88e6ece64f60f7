// Releases the device resources of objects that were garbage collected without being disposed of.

import type { Backend } from './backend.js';

/** Each backend has a registry of its own, so that an object which outlives its device does not keep that alive. */
const registries = new WeakMap<Backend, FinalizationRegistry<() => void>>();

/** Calls `release` once `owner` has been collected. `release` must not refer to `owner`, so make it with `bind`. */
export function whenDropped(owner: object, backend: Backend, release: () => void): void {
  if (!registries.has(backend)) registries.set(backend, new FinalizationRegistry((each) => each()));
  registries.get(backend)!.register(owner, release, owner);
}

/** Cancels `whenDropped`. */
export const neverDrop = (owner: object, backend: Backend): void => void registries.get(backend)?.unregister(owner);
