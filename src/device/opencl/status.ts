// Turns OpenCL's status codes into errors, and reads the answers to its queries.
import { GpuActorsError } from '../../base/errors.js';
import type { Handle, Out, Status } from '../c-library.js';
import { outOfMemory } from '../checks.js';

const NAMES: Record<Status, string> = {
  [-2]: 'DEVICE_NOT_AVAILABLE',
  [-3]: 'COMPILER_NOT_AVAILABLE',
  [-4]: 'MEM_OBJECT_ALLOCATION_FAILURE',
  [-5]: 'OUT_OF_RESOURCES',
  [-6]: 'OUT_OF_HOST_MEMORY',
  [-11]: 'BUILD_PROGRAM_FAILURE',
  [-12]: 'MAP_FAILURE',
  [-14]: 'EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST',
  [-30]: 'INVALID_VALUE',
  [-36]: 'INVALID_COMMAND_QUEUE',
  [-43]: 'INVALID_BUILD_OPTIONS',
  [-51]: 'INVALID_ARG_SIZE',
  [-54]: 'INVALID_WORK_GROUP_SIZE',
  [-61]: 'INVALID_BUFFER_SIZE',
  [-63]: 'INVALID_GLOBAL_WORK_SIZE',
};
const SHORTAGES: ReadonlySet<Status> = new Set([-4, -6, -12, -61]);

export const describeStatus = (status: Status): string =>
  status in NAMES ? `CL_${NAMES[status]} (${status})` : `error ${status}`;

/** OpenCL has no status for a watchdog's reset of the GPU. These are the ones that drivers give for it. */
const AFTER_WATCHDOG: ReadonlySet<Status> = new Set([-5, -14, -36]);

/** A sentence on the watchdog, to follow another, if a command may have ended in this status because of it. */
export const watchdogHint = (status: Status): string =>
  AFTER_WATCHDOG.has(status)
    ? ' If it is a GPU that drives a display, its watchdog may have ended a kernel that ran for more than a few seconds: ' +
      'use smaller launches or bulk calls, or a GPU with no display.'
    : '';

export function failureOf(action: string, status: Status, hint = ''): GpuActorsError {
  const problem = `OpenCL could not ${action}: ${describeStatus(status)}.`;
  if (SHORTAGES.has(status)) return outOfMemory(problem);
  return new GpuActorsError('DEVICE_ERROR', `${problem}${hint} Open the device again, or use another.`);
}

export function check(action: string, status: Status): void {
  if (status !== 0) throw failureOf(action, status);
}

/** Makes a call that gives a handle, and checks its status. */
export function create(action: string, call: (status: Out) => Handle): Handle {
  const status: Out = [0];
  const handle = call(status);
  check(action, status[0]);
  return handle;
}

/** One of the `clGet…Info` calls, with all but its last three arguments given. */
export type Inquiry = (byteLength: number, answer: Uint8Array | null, length: Out | null) => Status;

export function askBytes(inquiry: Inquiry): Buffer {
  const length: Out = [0];
  check('answer a query', inquiry(0, null, length));
  const answer = Buffer.alloc(Math.max(length[0], 8));
  check('answer a query', inquiry(answer.length, answer, null));
  return answer;
}

/** Reads an unsigned integer of any width, or the first of a list of sizes. */
export const askNumber = (inquiry: Inquiry): number => Number(askBytes(inquiry).readBigUInt64LE());

export const askText = (inquiry: Inquiry): string => askBytes(inquiry).toString().split('\0')[0].trim();
