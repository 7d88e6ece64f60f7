// What differs between runs, and cannot be injected since it belongs to the whole process, is patched here.

import { Serializer } from 'node:v8';
import { systemClock } from '../../../src/base/clock.js';
import { systemRandom, type Random } from '../../../src/base/random.js';
import { Inspector } from '../../../src/compiler/source/inspector.js';

const STACK_LENGTH = 1000;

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
 * Patches the process until the function that it gives is called:
 *
 * - The engine's salts come from `random`, and a real timer is reported to `onLeak`.
 * - Lengths decide when a log is compacted, so they are made to depend on values alone. Errors' stacks get one length, and
 *   what V8 serialises is padded: it writes 1 in two bytes or in nine, as its optimiser happens to hold it. Failures name no file.
 */
export function makeReplayable(random: Random, onLeak: (error: Error) => void): () => void {
  const { bytes } = systemRandom;
  const { writeValue, releaseBuffer } = Serializer.prototype;
  const realClock = { ...systemClock };
  const leak = () => (onLeak(new Error('Simulated code has set a real timer. Pass it the clock.')), () => {});
  Object.assign(systemClock, { after: leak, immediate: leak });
  const { prepareStackTrace } = Error;
  Error.prepareStackTrace = (error, frames) =>
    [error, ...frames]
      .join('\n    at ')
      .replace(/[^\n -~]/g, '?')
      .padEnd(STACK_LENGTH)
      .slice(0, STACK_LENGTH);
  const { internalProperty } = Inspector.prototype;
  Inspector.prototype.internalProperty = function (object, name) {
    return name === '[[FunctionLocation]]' ? undefined : internalProperty.call(this, object, name);
  };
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
    Object.assign(Inspector.prototype, { internalProperty });
    Error.prepareStackTrace = prepareStackTrace;
    Object.assign(systemClock, realClock);
    Object.assign(Serializer.prototype, { writeValue, releaseBuffer });
  };
}
