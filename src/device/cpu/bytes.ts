// Fast copies and fills of shared memory. There V8's `set` and `fill`, and `Buffer.copy`, move single words or bytes
// with relaxed atomics. Filling a Buffer from an array is a plain `memcpy`, which is 2 to 20 times as fast.

/** Below this, the call into Node costs more than it saves. */
const MEMCPY_FROM_BYTES = 256;

const repeat = (target: Uint8Array, pattern: Uint8Array): unknown =>
  Buffer.from(target.buffer, target.byteOffset, target.byteLength).fill(pattern);

/** Copies between arrays of the same length that do not overlap. */
export function copyBytes(target: Uint8Array, source: Uint8Array): void {
  if (target.length < MEMCPY_FROM_BYTES) target.set(source);
  else repeat(target, source);
}

export function fillBytes(target: Uint8Array, byte: number): void {
  if (target.length < MEMCPY_FROM_BYTES) target.fill(byte);
  else repeat(target, Uint8Array.of(byte));
}
