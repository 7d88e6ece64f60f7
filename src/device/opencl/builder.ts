import { Worker } from 'node:worker_threads';
import { describe } from '../../base/describe.js';
import { GpuActorsError } from '../../base/errors.js';
import { forceExitIf } from '../forced-exit.js';
import { koffiPath, libraryName, type Handle, type Status } from './library.js';

/**
 * `clBuildProgram` takes seconds, and most drivers block in it even when given a callback. It gets a thread of its own
 * rather than one of Node's pool, where it would hold up file I/O and have a stack too small for a C compiler.
 */
const WORKER_SOURCE = `
const { parentPort, workerData } = require('node:worker_threads');
const koffi = require(workerData.koffi);
koffi.config({ sync_stack_size: 16 << 20 });
const build = koffi
  .load(workerData.library)
  .func('int clBuildProgram(uintptr_t, uint, const uintptr_t *, const char *, uintptr_t, uintptr_t)');
parentPort.on('message', ({ program, device, options }) => {
  Atomics.store(workerData.isInDriver, 0, 1);
  const status = build(program, 1, [device], options, 0, 0);
  Atomics.store(workerData.isInDriver, 0, 0);
  Atomics.notify(workerData.isInDriver, 0);
  parentPort.postMessage(status);
});`;

export const LIMIT_VARIABLE = 'GPU_ACTORS_OPENCL_BUILD_MS';
const [USUAL_LIMIT_MS, MAX_TIMER_MS] = [120_000, 2 ** 31 - 1];

/** How long a driver may take over one program. */
export function buildLimitMs(): number {
  const given = process.env[LIMIT_VARIABLE];
  const limitMs = given ? Number(given) : USUAL_LIMIT_MS;
  if (limitMs >= 1 && limitMs <= MAX_TIMER_MS) return limitMs;
  const message = `${LIMIT_VARIABLE} is ${describe(given)}. Set it to milliseconds, from 1 to ${MAX_TIMER_MS}.`;
  throw new GpuActorsError('INVALID_ARGUMENT', message);
}

interface Build {
  readonly request: { program: Handle; device: Handle; options: string };
  readonly limitMs: number;
  resolve(status: Status): void;
  reject(error: Error): void;
}

let worker: Worker | undefined;
const isInDriver = new Int32Array(new SharedArrayBuffer(4));
const waiting: Build[] = [];
/** The build that the thread is on. A call into a driver cannot be stopped, so that may be one which is overdue. */
let running: { build: Build; timer: NodeJS.Timeout; unguard(): void; overdue?: GpuActorsError } | undefined;
const whenIdle: (() => void)[] = [];

/**
 * Builds run one at a time, in order, and keep the process alive. One that passes its limit rejects, as do all others
 * until the driver has ended it. After a rejection the driver may still be using the program.
 */
export function buildProgram(program: Handle, device: Handle, options: string): Promise<Status> {
  return new Promise((resolve, reject) => {
    if (running?.overdue) throw running.overdue;
    waiting.push({ request: { program, device, options }, limitMs: buildLimitMs(), resolve, reject });
    if (!running) runNext();
  });
}

/** Calls `action` once no build is running. Releasing a program may take a lock that the driver's compiler holds. */
export function afterBuilds(action: () => void): void {
  if (running) whenIdle.push(action);
  else action();
}

function runNext(): void {
  const build = waiting.shift();
  if (!build) return whenIdle.splice(0).forEach((action) => action());
  (worker ??= startWorker()).postMessage(build.request);
  const dueAtMs = performance.now() + build.limitMs;
  const isStuck = (): boolean => Atomics.wait(isInDriver, 0, 1, dueAtMs - performance.now()) === 'timed-out';
  running = { build, timer: setTimeout(giveUp, build.limitMs), unguard: forceExitIf(isStuck) };
}

function giveUp(): void {
  const { build } = running!;
  const message =
    `The OpenCL driver's compiler has spent over ${build.limitMs} ms on one program, and can build no other until it ` +
    `ends. Make the kernel or the handlers smaller, raise ${LIMIT_VARIABLE}, or use another device.`;
  const error = (running!.overdue = new GpuActorsError('COMPILE_ERROR', message));
  for (const { reject } of [build, ...waiting.splice(0)]) reject(error);
}

function end(settle: (build: Build) => void): void {
  if (!running) return;
  clearTimeout(running.timer);
  running.unguard();
  settle(running.build);
  running = undefined;
  runNext();
}

function startWorker(): Worker {
  const workerData = { koffi: koffiPath(), library: libraryName(), isInDriver };
  const started = new Worker(WORKER_SOURCE, { eval: true, execArgv: [], env: {}, workerData });
  started.on('message', (status: Status) => end(({ resolve }) => resolve(status)));
  started.on('error', (cause) => {
    worker = undefined;
    const message = `The thread that builds OpenCL programs failed (${cause.message}). Try again, or use another device.`;
    end(({ reject }) => reject(new GpuActorsError('DEVICE_ERROR', message, { cause })));
  });
  // A build's timer keeps the process alive, up to its limit.
  started.unref();
  return started;
}
