import { Worker } from 'node:worker_threads';
import { GpuActorsError } from '../../base/errors.js';
import type { LaunchArguments, Memory } from '../backend.js';
import { WORKER_LIMITS } from './address-space.js';
import type { Heap } from './heap.js';
import { kernelFailure, PARAMETER_BYTES, type CpuProgram } from './program.js';
import { COMPLETED, CONTROL_WORDS, SIGNAL, SLOT, slotOf, SLOTS, SUBMITTED, WORKER_SOURCE } from './worker.js';

/** `Atomics.waitAsync`, which Node 20 has though TypeScript's ES2023 library does not. */
const { waitAsync } = Atomics as unknown as {
  waitAsync(words: Int32Array, index: number, expected: number): { value: Promise<unknown> | string };
};

/** Worker threads that run launches in the order submitted. After one failure the whole pool is ended for good. */
export class WorkerPool {
  /** Set once the pool is ending. It resolves with the reason once all workers have gone. */
  ending: Promise<GpuActorsError> | undefined;
  readonly #heap: Heap;
  readonly #threads: number;
  readonly #control = new Int32Array(new SharedArrayBuffer(CONTROL_WORDS * 4));
  readonly #words: DataView;
  readonly #workers: Worker[] = [];
  readonly #sent = new Set<CpuProgram>();
  readonly #waiters = new Set<() => void>();
  #submitted = 0;
  #claimEnd = 0;
  #watching = false;

  /** `parameters` has `PARAMETER_BYTES` for each of the `SLOTS`. */
  constructor(heap: Heap, parameters: Memory, threads: number) {
    this.#heap = heap;
    this.#threads = threads;
    this.#words = new DataView(heap.memory.buffer, parameters.address, parameters.byteLength);
    const shared = { threads, memory: heap.memory, control: this.#control, parameters: parameters.address };
    try {
      for (let index = 0; index < threads; index++) this.#startWorker({ ...shared, index });
    } catch (cause) {
      const message = `Cannot start ${threads} worker threads: ${String(cause)}. Allow workers, or use fewer threads.`;
      void this.end(new GpuActorsError('DEVICE_ERROR', message, { cause }));
    }
  }

  /** Gives nothing if `submit` may be called now, and otherwise a promise after which to ask again. */
  waitForRoom(): Promise<unknown> | undefined {
    return this.#running < SLOTS ? undefined : this.waitFor(this.#submitted - SLOTS / 2);
  }

  /** Submits a launch of at least one group, and gives its number. */
  submit(program: CpuProgram, groups: number, args: LaunchArguments): number {
    if (!this.#sent.has(program)) {
      this.#sent.add(program);
      this.#broadcast(program.image);
    }
    const launch = this.#submitted++;
    const control = this.#control;
    const slot = slotOf(launch);
    // With one group for each worker, each takes its own and nothing is claimed.
    if (groups !== this.#threads) this.#claimEnd = (this.#claimEnd + groups) | 0;
    program.writeArguments(this.#words, (launch % SLOTS) * PARAMETER_BYTES, args);
    control[slot + SLOT.program] = program.image.id;
    control[slot + SLOT.groups] = groups;
    control[slot + SLOT.claimEnd] = this.#claimEnd;
    control[slot + SLOT.unfinished] = groups;
    control[slot + SLOT.pages] = this.#heap.pages;
    Atomics.store(control, SUBMITTED, this.#submitted);
    // Otherwise the worker that ends the launch before this one wakes the rest.
    if (this.#running === 1) this.#signal(groups);
    if (!this.#watching) void this.#watch();
    return launch;
  }

  /** Gives nothing if the launch has ended, or a promise after which to ask again. That rejects if it never will. */
  waitFor(launch: number): Promise<unknown> | undefined {
    const index = slotOf(launch) + SLOT.unfinished;
    while (launch >= this.#submitted - this.#running) {
      if (this.ending) return this.ending.then((error) => Promise.reject(error));
      const { value } = waitAsync(this.#control, index, Atomics.load(this.#control, index));
      if (typeof value === 'string') continue;
      if (launch >= this.#submitted - this.#running) return this.#keepAliveFor(value);
      // The launch ended as the wait began, so its one notification may have come too early to remove the waiter.
      Atomics.notify(this.#control, index);
    }
    return undefined;
  }

  /** Has the workers drop a program, of which no launch may be left to run. */
  forget(program: CpuProgram): void {
    if (!this.#sent.delete(program)) return;
    this.#broadcast({ id: program.image.id });
    this.#signal();
  }

  /** Stops the workers wherever they are. Launches that have not ended fail with `reason`. */
  async end(reason: GpuActorsError): Promise<void> {
    this.ending ??= Promise.all(this.#workers.map((worker) => worker.terminate())).then(() => reason);
    for (let launch = 0; launch < SLOTS; launch++) Atomics.notify(this.#control, slotOf(launch) + SLOT.unfinished);
    for (const wake of this.#waiters) wake();
    await this.ending;
  }

  /** How many submitted launches have not ended. */
  get #running(): number {
    return (this.#submitted - Atomics.load(this.#control, COMPLETED)) | 0;
  }

  #startWorker(workerData: object): void {
    // The parent's flags and NODE_OPTIONS could make the source a module, or preload code that takes long to start.
    const options = { eval: true, execArgv: [], env: {}, workerData, resourceLimits: WORKER_LIMITS };
    const worker = new Worker(WORKER_SOURCE, options);
    worker.on('error', (cause) => void this.end(kernelFailure(cause)));
    worker.on('exit', (code) => void this.end(kernelFailure(`its worker thread exited with code ${code}`)));
    worker.unref();
    this.#workers.push(worker);
  }

  #broadcast(message: { readonly id: number }): void {
    for (const worker of this.#workers) worker.postMessage(message);
  }

  #signal(workers = Infinity): void {
    Atomics.add(this.#control, SIGNAL, 1);
    Atomics.notify(this.#control, SIGNAL, workers);
  }

  /** Waiting on shared memory does not keep a process alive, so one worker does for as long as anything waits. */
  #keepAliveFor(notified: Promise<unknown>): Promise<void> {
    const [worker] = this.#workers;
    if (this.#waiters.size === 0) worker.ref();
    return new Promise((resolve) => {
      const wake = () => {
        this.#waiters.delete(wake);
        if (this.#waiters.size === 0 && !this.ending) worker.unref();
        resolve();
      };
      this.#waiters.add(wake);
      void notified.then(wake);
    });
  }

  /** Keeps the process alive for launches that nobody else waits for. */
  async #watch(): Promise<void> {
    this.#watching = true;
    while (!this.ending && this.#running > 0) await this.waitFor(this.#submitted - 1);
    this.#watching = false;
  }
}
