import { Worker } from 'node:worker_threads';
import { GpuActorsError } from '../../schema/errors.js';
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
  parentPort.postMessage(build(program, 1, [device], options, 0, 0));
});`;

interface Build {
  resolve(status: Status): void;
  reject(error: Error): void;
}

let worker: Worker | undefined;
const pending: Build[] = [];

/** Builds run one at a time, in order, and keep the process alive. */
export function buildProgram(program: Handle, device: Handle, options: string): Promise<Status> {
  return new Promise((resolve, reject) => {
    worker ??= startWorker();
    worker.ref();
    worker.postMessage({ program, device, options });
    pending.push({ resolve, reject });
  });
}

function startWorker(): Worker {
  const workerData = { koffi: koffiPath(), library: libraryName() };
  const started = new Worker(WORKER_SOURCE, { eval: true, execArgv: [], env: {}, workerData });
  started.on('message', (status: Status) => {
    pending.shift()!.resolve(status);
    if (pending.length === 0) started.unref();
  });
  started.on('error', (cause) => {
    worker = undefined;
    const message = `The thread that builds OpenCL programs failed (${cause.message}). Try again, or use another device.`;
    for (const { reject } of pending.splice(0)) reject(new GpuActorsError('DEVICE_ERROR', message, { cause }));
  });
  return started;
}
