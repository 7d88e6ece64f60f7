// The shards of a silo run the same handlers on the same plan, and reading those takes far longer than loading them.

import type { Routine } from '../device/routine.js';

interface Node {
  readonly objects: WeakMap<object, Node>;
  readonly others: Map<unknown, Node>;
  value?: unknown;
}

const newNode = (): Node => ({ objects: new WeakMap(), others: new Map() });
const root = newNode();

/** What `make` gave the first time for these keys. It is kept as long as the objects among them, of which one is first. */
export function reused<T>(keys: readonly [object, ...unknown[]], make: () => T): T {
  let node = root;
  for (const key of keys) {
    const children = (Object(key) === key ? node.objects : node.others) as Map<unknown, Node>;
    if (!children.has(key)) children.set(key, newNode());
    node = children.get(key)!;
  }
  return (node.value ??= make()) as T;
}

export const reusedRoutine = (keys: readonly [object, ...unknown[]], make: () => Routine): Routine =>
  reused(keys, make).twin();
