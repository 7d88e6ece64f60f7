// Two things that differ between runs come from the whole process, and cannot be injected. So they are patched.

import { Serializer } from 'node:v8';
import { systemClock } from '../../../src/base/clock.js';
import { systemRandom, type Random } from '../../../src/base/random.js';

/** No less than V8 writes for a value, whichever way it has stored it. */
function maxBytesOf(value: unknown, seen: Set<object>): number {
  if (typeof value === 'string') return 8 + 2 * value.length;
  if (typeof value !== 'object' || value === null || seen.has(value)) return 12;
  if (ArrayBuffer.isView(value)) return 12 + value.byteLength;
  seen.add(value);
  let sum = 12;
  if (Array.isArray(value) || value instanceof Map || value instanceof Set)
    for (const item of value) sum += 4 + maxBytesOf(item, seen);
  else for (const key in value) sum += 4 + key.length + maxBytesOf((value as Record<string, unknown>)[key], seen);
  return sum;
}

/**
 * Until the function that it gives is called, the engine's salts come from `random`, and what V8 serialises is padded to a
 * length that depends on the value alone. V8 writes 1 in two bytes or in nine, as its optimiser happens to hold it, and
 * lengths decide when a log is compacted. Any use of a real timer is reported to `onLeak`.
 */
export function makeReplayable(random: Random, onLeak: (error: Error) => void): () => void {
  const { bytes } = systemRandom;
  const { writeValue, releaseBuffer } = Serializer.prototype;
  const realClock = { ...systemClock };
  const leak = () => (onLeak(new Error('Simulated code has set a real timer. Pass it the clock.')), () => {});
  Object.assign(systemClock, { after: leak, immediate: leak });
  type Sized = Serializer & { maxBytes?: number };
  systemRandom.bytes = random.bytes;
  Serializer.prototype.writeValue = function (this: Sized, value) {
    const isWritten = writeValue.call(this, value);
    this.maxBytes = (this.maxBytes ?? 0) + maxBytesOf(value, new Set());
    return isWritten;
  };
  Serializer.prototype.releaseBuffer = function (this: Sized) {
    const buffer = releaseBuffer.call(this);
    return Buffer.concat([buffer], Math.max(buffer.length, this.maxBytes ?? 0));
  };
  return () => {
    systemRandom.bytes = bytes;
    Object.assign(systemClock, realClock);
    Object.assign(Serializer.prototype, { writeValue, releaseBuffer });
  };
}
