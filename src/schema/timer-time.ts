/**
 * The time that a timer keeps when it is set for `atMs`: a safe integer, or `Infinity` for one that is never reached.
 * It runs on the host and on devices.
 */
export function timerTimeOf(atMs: number): number {
  if (atMs > Number.MAX_SAFE_INTEGER) return Infinity;
  // Adding zero turns the -0 of a small negative time into 0.
  return atMs < Number.MIN_SAFE_INTEGER ? Number.MIN_SAFE_INTEGER : Math.ceil(atMs) + 0;
}
