/** The value that a `Map` or a `WeakMap` has for a key. If it has none yet, it gets the one that `make` returns. */
export function getOrAdd<K, V>(map: Map<K, V> | WeakMap<K & object, V>, key: K, make: () => NoInfer<V>): V {
  const entries = map as Map<K, V>;
  let value = entries.get(key);
  if (value === undefined && !entries.has(key)) entries.set(key, (value = make()));
  return value!;
}
