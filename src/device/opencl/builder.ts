// Runs OpenCL's slow calls off the event loop. `clBuildProgram` takes seconds, and most drivers block in it even when
// they are given a callback.
import { KEEP_ALIVE, systemClock } from '../../base/clock.js';
import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import type { Handle, Status } from '../c-library.js';
import type { Thread } from '../library-thread.js';
import { startDriverThread, type SlowCalls } from './library.js';

export const LIMIT_VARIABLE = 'GPU_ACTORS_OPENCL_BUILD_MS';
const DEFAULT_LIMIT_MS = 120_000;

/** How long a driver may take over one program. */
export function buildLimitMs(): number {
  const given = process.env[LIMIT_VARIABLE];
  const limitMs = given ? Number(given) : DEFAULT_LIMIT_MS;
  if (limitMs >= 1) return limitMs;
  throw invalidArgument(`${LIMIT_VARIABLE} is ${describe(given)}. Set it to milliseconds, 1 or more.`);
}

interface Build {
  readonly args: Parameters<SlowCalls['clBuildProgram']>;
  readonly limitMs: number;
  resolve(status: Status): void;
  reject(error: unknown): void;
}

let buildThread: Thread<SlowCalls> | undefined;
let spareThread: Thread<SlowCalls> | undefined;
/** The first is running. */
const builds: Build[] = [];
/** Set while the running build is past its limit: a call into a driver cannot be interrupted. */
let overdue: GpuActorsError | undefined;
const whenIdle: (() => void)[] = [];

/** A thread on which no build is in the way. */
export const idleThread = (): Thread<SlowCalls> =>
  builds.length === 0 ? (buildThread ??= startDriverThread()) : (spareThread ??= startDriverThread());

/**
 * Builds a program, after those that were asked for before it. One that passes its limit rejects, as do all others until
 * the driver has ended it. After a rejection the driver may still be using the program.
 */
export function buildProgram(program: Handle, device: Handle, options: string): Promise<Status> {
  return new Promise((resolve, reject) => {
    if (overdue) throw overdue;
    builds.push({ args: [program, 1, [device], options, 0, 0], limitMs: buildLimitMs(), resolve, reject });
    if (builds.length === 1) void runBuilds();
  });
}

/** Calls `action` once no build is running. Releasing a program may take a lock that the driver's compiler holds. */
export function afterBuilds(action: () => void): void {
  if (builds.length > 0) whenIdle.push(action);
  else action();
}

async function runBuilds(): Promise<void> {
  for (; builds.length > 0; builds.shift()) {
    const { args, limitMs, resolve, reject } = builds[0];
    const cancel = systemClock.after(limitMs, () => giveUp(limitMs), KEEP_ALIVE);
    try {
      resolve(await (buildThread ??= startDriverThread()).clBuildProgram(...args));
    } catch (error) {
      buildThread = undefined;
      reject(error);
    }
    cancel();
    overdue = undefined;
  }
  for (const action of whenIdle.splice(0)) action();
}

function giveUp(limitMs: number): void {
  const message =
    `The OpenCL driver's compiler has spent over ${limitMs} ms on one program, and can build no other until it ` +
    `ends. Make the kernel or the handlers smaller, raise ${LIMIT_VARIABLE}, or use another device.`;
  overdue = new GpuActorsError('COMPILE_ERROR', message);
  buildThread!.unref();
  for (const { reject } of [builds[0], ...builds.splice(1)]) reject(overdue);
}
