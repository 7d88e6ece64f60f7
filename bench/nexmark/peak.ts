import { readFileSync, writeFileSync } from 'node:fs';

/** Linux's high-water mark of resident memory. Unlike `maxRSS` it can be reset, and is not inherited from the parent. */
const highWaterBytes = (): number =>
  1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))![1]);

/** Collects garbage, and gives a function that says by how much resident memory has risen at most since then. */
export function watchPeak(): () => number {
  globalThis.gc?.();
  writeFileSync('/proc/self/clear_refs', '5');
  const beforeBytes = highWaterBytes();
  return () => highWaterBytes() - beforeBytes;
}
