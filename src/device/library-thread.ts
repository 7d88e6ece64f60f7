// Calls a C library on a worker thread, for driver calls that may block.
import { Worker } from 'node:worker_threads';
import { GpuActorsError } from '../base/errors.js';
import { koffiPath, type Bindings } from './c-library.js';
import { guardExit, unguardExit } from './forced-exit.js';

/**
 * C functions that run on a thread of their own, one at a time and in the order called. Arguments are copied to the
 * thread, so a function writes only to shared buffers and to `Out` arrays.
 */
export type Thread<Calls> = {
  readonly [Name in keyof Calls]: Calls[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Result>
    : never;
} & {
  /** Stops the calls in progress from keeping the process alive, for a caller that has given up on them. */
  unref(): void;
};

/** The thread's program. It is text, so that no bundler or coverage tool can rewrite it. */
const SOURCE = `
const { parentPort, workerData } = require('node:worker_threads');
const koffi = require(workerData.koffi);
koffi.config({ sync_stack_size: 16 * 2 ** 20 });
const functions = {};
for (const { library, structs = {}, prototypes } of workerData.bindings) {
  const loaded = koffi.load(library);
  for (const [name, fields] of Object.entries(structs)) koffi.struct(name, fields);
  for (const [name, prototype] of Object.entries(prototypes)) functions[name] = loaded.func(prototype);
}
parentPort.on('message', ({ name, args }) => {
  const result = functions[name](...args);
  parentPort.postMessage({ result, outs: args.filter(Array.isArray) });
  Atomics.sub(workerData.unfinished, 0, 1);
  Atomics.notify(workerData.unfinished, 0);
});`;

interface Reply {
  readonly result: unknown;
  readonly outs: unknown[][];
}

/** How long an exit waits for a call in progress, before it ends the process without Node's clean-up. */
const EXIT_WAIT_MS = 500;

/**
 * Starts a thread for calls that may take long. Node's own pool will not do: there koffi gives a call 128 KiB of stack,
 * and any of several threads may take it, though a CUDA context is current on one. Only a call in progress keeps the
 * process alive, and none can keep it from exiting. If a library cannot be bound, every call rejects.
 */
export function startThread<Calls>(...bindings: Bindings[]): Thread<Calls> {
  const unfinished = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { koffi: koffiPath(), bindings, unfinished };
  const worker = new Worker(SOURCE, { eval: true, execArgv: [], env: {}, workerData });
  const pending: { resolve(reply: Reply): void; reject(error: Error): void }[] = [];
  let failure: GpuActorsError | undefined;

  worker.on('message', (reply: Reply) => {
    pending.shift()?.resolve(reply);
    if (pending.length > 0) return;
    worker.unref();
    unguardExit(isStuck);
  });
  worker.on('error', (cause) => {
    const problem = `The thread that calls ${bindings[0].library} failed (${cause.message}).`;
    failure = new GpuActorsError('DEVICE_ERROR', `${problem} Check that library, and restart the process.`, { cause });
    for (const { reject } of pending.splice(0)) reject(failure);
    unguardExit(isStuck);
  });
  worker.unref();

  async function call(name: string, ...args: unknown[]): Promise<unknown> {
    if (failure) throw failure;
    Atomics.add(unfinished, 0, 1);
    worker.ref();
    guardExit(isStuck);
    worker.postMessage({ name, args });
    const { result, outs } = await new Promise<Reply>((resolve, reject) => pending.push({ resolve, reject }));
    args.filter(Array.isArray).forEach((out, index) => (out[0] = outs[index][0]));
    return result;
  }

  function isStuck(): boolean {
    for (let count; !failure && (count = Atomics.load(unfinished, 0)) > 0;) {
      if (Atomics.wait(unfinished, 0, count, EXIT_WAIT_MS) === 'timed-out') return true;
    }
    return false;
  }

  const names = bindings.flatMap(({ prototypes }) => Object.keys(prototypes));
  const calls = Object.fromEntries(names.map((name) => [name, call.bind(null, name)]));
  return { ...calls, unref: () => worker.unref() } as Thread<Calls>;
}
