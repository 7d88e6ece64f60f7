import { Captures } from '../../compiler/source/closure.js';
import type { GpuBackend } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import { WorkOrder } from '../../device/work-order.js';
import type { GpuActorsError } from '../../schema/errors.js';
import { bytesOf } from '../../schema/storage.js';
import type { BulkCall, CallBatch, Engine, RowFailure } from '../engine.js';
import type { Method, Plan } from '../plan.js';
import { Scratch } from '../scratch.js';
import { StoreSet } from '../store-set.js';
import { applyRoutine, ticketRoutine } from './bulk-kernels.js';
import { GPU_BULK_SIZES, GpuBulkRun, type BulkQueues, type GpuBulkSizes } from './bulk.js';
import { ringWorks } from './probe.js';
import { RingCalls } from './ring-calls.js';
import { ringRoutine } from './ring-kernel.js';
import { ringLayoutOf } from './ring-layout.js';
import { Ring, RING_SETTINGS, type RingSettings } from './ring.js';

export type GpuSettings = GpuBulkSizes & RingSettings;

export async function createGpuEngine(
  backend: GpuBackend,
  plan: Plan,
  settings: Partial<GpuSettings> = {},
): Promise<Engine> {
  const engine = new GpuEngine(backend, plan, { ...GPU_BULK_SIZES, ...RING_SETTINGS, ...settings });
  try {
    await engine.start();
  } catch (error) {
    await engine.close();
    throw error;
  }
  return engine;
}

/** Single calls go through the ring, and bulk calls through launches. They share one state, so the ring parks for those. */
class GpuEngine implements Engine {
  readonly #backend: GpuBackend;
  readonly #settings: GpuSettings;
  readonly #stores: StoreSet;
  readonly #ring: Ring;
  readonly #calls: RingCalls;
  readonly #scratch: Scratch;
  /** By the id of a method, and of a type. */
  readonly #applyRoutines: (Routine | undefined)[];
  readonly #ticketRoutines: Routine[] = [];
  #queues: BulkQueues | undefined;
  #residency: Disposable | undefined;

  constructor(backend: GpuBackend, plan: Plan, settings: GpuSettings) {
    const captures = new Captures();
    const layout = ringLayoutOf(plan, settings.maxBurst);
    const serveRing = ringRoutine(plan, layout, captures);
    this.#applyRoutines = plan.methods.map((method) => method && applyRoutine(method, captures));
    this.#backend = backend;
    this.#settings = settings;
    this.#stores = new StoreSet(plan, new WorkOrder(backend), serveRing);
    this.#ring = new Ring(backend, serveRing, layout, this.#stores, settings);
    this.#calls = new RingCalls(this.#ring, plan, this.#stores);
    this.#scratch = new Scratch(backend);
    serveRing.programOn(backend);
  }

  /** Without a resident kernel, each batch launches the same one, which ends when it has served it. */
  async start(): Promise<void> {
    this.#residency = this.#backend.claimResidency(() => this.#ring.requestPark());
    const resident = this.#residency !== undefined && (await ringWorks(this.#ring));
    this.#ring.idleNs = resident ? this.#settings.idleNs : 0;
  }

  runCalls(batch: CallBatch): Promise<void> | undefined {
    return this.#calls.run(batch);
  }

  callError(failure: number, method: Method): GpuActorsError {
    return this.#stores.callError(failure, method);
  }

  async runBulk(call: BulkCall): Promise<RowFailure[]> {
    await this.#ring.park();
    const backend = this.#backend;
    const { id, type } = call.method;
    const store = this.#stores.of(type);
    const queues = (this.#queues ??= {
      copyIn: backend.createQueue(),
      compute: backend.createQueue(),
      copyOut: backend.createQueue(),
      urgent: backend.createQueue(),
    });
    const ticket = (this.#ticketRoutines[type.id] ??= ticketRoutine(type));
    const context = {
      backend,
      queues,
      scratch: this.#scratch,
      sizes: this.#settings,
      store,
      ticket,
      apply: this.#applyRoutines[id]!,
    };
    try {
      return await new GpuBulkRun(call, context).run();
    } finally {
      await this.#drain(queues, call);
    }
  }

  /** Whatever became of a call, nothing may still use its columns, and the ring has to know how full the table is. */
  async #drain(queues: BulkQueues, { method: { type }, signal }: BulkCall): Promise<void> {
    const claimed = new Uint32Array(1);
    if (type.hashed) queues.compute.read(bytesOf(claimed), this.#stores.of(type).counters.address);
    const used = [queues.copyIn, queues.compute, queues.copyOut, ...(signal.aborted ? [queues.urgent] : [])];
    const outcomes = await Promise.allSettled(used.map((queue) => queue.finished()));
    const failed = outcomes.some(({ status }) => status === 'rejected');
    // A queue that has failed takes no more work. With the count unknown, the table is rebuilt before the next call.
    if (failed) this.#queues = undefined;
    this.#calls.setClaimed(type, failed ? Infinity : claimed[0]);
  }

  async close(): Promise<void> {
    // A device that has faulted has no kernel left to park.
    await this.#ring.park().catch(() => {});
    this.#residency?.[Symbol.dispose]();
  }
}
