/** One listener per signal, however many calls share it. Node warns past ten, and removes each in linear time. */
const watchers = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `action` when the signal fires, unless the function that it gives is called first. */
export function onAbort(signal: AbortSignal, action: () => void): () => void {
  if (!watchers.has(signal)) {
    watchers.set(signal, new Set());
    signal.addEventListener('abort', () => watchers.get(signal)!.forEach((each) => each()), { once: true });
  }
  watchers.get(signal)!.add(action);
  return () => watchers.get(signal)!.delete(action);
}
