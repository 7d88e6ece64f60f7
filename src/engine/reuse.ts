// Caches for kernels and analyses. A silo's shards run the same handlers on the same plan, and translating those takes
// far longer than loading them.

import type { Backend } from '../device/backend.js';
import type { MakeHost, Routine } from '../device/routine.js';

type Keys = readonly [object, ...unknown[]];

interface Node {
  readonly objects: WeakMap<object, Node>;
  readonly others: Map<unknown, Node>;
  value?: unknown;
}

const newNode = (): Node => ({ objects: new WeakMap(), others: new Map() });
const root = newNode();

/** Memoises `make` by a list of keys, for the whole process. The result lives as long as the objects among the keys. */
export function reused<T>(keys: Keys, make: () => T): T {
  let node = root;
  for (const key of keys) {
    const children = (Object(key) === key ? node.objects : node.others) as Map<unknown, Node>;
    if (!children.has(key)) children.set(key, newNode());
    node = children.get(key)!;
  }
  return (node.value ??= make()) as T;
}

/** Memoises a function that makes a routine, so that each routine is translated when it is first needed. */
export const lazily =
  <A extends unknown[]>(make: (...args: A) => Routine) =>
  (...args: A): Routine =>
    reused([make, ...args], () => make(...args));

/** One owner's copies of shared routines, so that it can unload them without affecting other engines on the device. */
export class LoadedRoutines {
  readonly #backend: Backend;
  readonly #makeHost: MakeHost | undefined;
  readonly #copies = new Map<Routine, Routine>();

  constructor(backend: Backend, makeHost?: MakeHost) {
    this.#backend = backend;
    this.#makeHost = makeHost;
  }

  copyOf(shared: Routine): Routine {
    if (!this.#copies.has(shared)) this.#copies.set(shared, shared.clone(this.#makeHost));
    return this.#copies.get(shared)!;
  }

  /** This owner's copy of the routine that `reused` has for these keys. */
  get(keys: Keys, make: () => Routine): Routine {
    return this.copyOf(reused(keys, make));
  }

  /** Unloads them all. A later `get` loads again. */
  close(): void {
    for (const routine of this.#copies.values()) routine.unloadFrom(this.#backend);
    this.#copies.clear();
  }
}
