// The errors and checks that all back ends share.
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { Rule } from '../base/options.js';
import type { MachineKernel } from '../compiler/ir/machine.js';
import type { LaunchArguments } from './backend.js';

export const MAX_GROUPS = 2 ** 31 - 1;

/** The rule for an option that has a few possible values. */
export const oneOf = (choices: readonly unknown[]): Rule => [
  (value) => choices.includes(value),
  `one of: ${choices.join(', ')}`,
];

export const wholeNumber = (min = 0, max = Infinity): Rule => [
  (value) => Number.isSafeInteger(value) && Number(value) >= min && Number(value) <= max,
  max === Infinity ? `a whole number, ${min} or more` : `a whole number from ${min} to ${max}`,
];

export const hasCode = (error: unknown, ...codes: string[]): error is GpuActorsError =>
  error instanceof GpuActorsError && codes.includes(error.code);

/** The error for a driver that has no usable device. */
export const noDevice = (problem: string, remedy: string, cause?: Error): GpuActorsError =>
  new GpuActorsError('DEVICE_NOT_FOUND', `${problem} ${remedy}, or use device 'cpu'.`, cause && { cause });

export const outOfMemory = (problem: string): GpuActorsError =>
  new GpuActorsError('OUT_OF_MEMORY', `${problem} Release memory, or use a device that has more.`);

const RELEASED = {
  device: 'This device has been closed. Open another.',
  queue: 'This queue has been closed. Create another.',
  program: 'This kernel has been released. Load it again.',
};

export const released = (what: keyof typeof RELEASED): GpuActorsError =>
  new GpuActorsError('USE_AFTER_RELEASE', RELEASED[what]);

/** What a queue fails with when its work throws `cause`. */
export const queueFailure = (cause: unknown): GpuActorsError =>
  cause instanceof GpuActorsError
    ? cause
    : new GpuActorsError(
        'DEVICE_ERROR',
        `Queued work failed: ${String(cause)}. Keep host arrays intact until the queue has finished.`,
        { cause },
      );

export function requireByteLength(byteLength: number): number {
  if (Number.isInteger(byteLength) && byteLength >= 0) return byteLength;
  throw invalidArgument(`Cannot allocate ${describe(byteLength)} bytes. Give a whole number.`);
}

export function requireGroups(count: number, limit = MAX_GROUPS, along = ''): void {
  if (Number.isInteger(count) && count >= 0 && count <= limit) return;
  throw invalidArgument(`A launch takes from 0 to ${limit} groups${along}, not ${describe(count)}.`);
}

export function requireArguments(types: MachineKernel['parameters'], args: LaunchArguments): void {
  let fits = args.length === types.length;
  for (let index = 0; fits && index < types.length; index++)
    fits = types[index] === 'i64' ? typeof args[index] === 'bigint' : typeof args[index] === 'number';
  if (fits) return;
  throw invalidArgument(`The kernel takes ${types.length} arguments (${types.join(', ')}), and got ${describe(args)}.`);
}

/** Zeroed host memory that the garbage collector owns, and that never moves. */
export function sharedBytes(byteLength: number): Uint8Array<SharedArrayBuffer> {
  try {
    return new Uint8Array(new SharedArrayBuffer(byteLength));
  } catch (cause) {
    const message = `The host could not allocate ${byteLength} bytes. Release memory, or ask for less at a time.`;
    throw new GpuActorsError('OUT_OF_MEMORY', message, { cause });
  }
}
