import type { CallOptions } from '../base/deadline.js';
import type { Engine } from '../engine/engine.js';
import type { Counters } from '../telemetry/counters.js';
import { SingleCalls, type Endpoint } from './call-batch.js';
import type { Gate } from './durable/gate.js';
import { overloaded, type Scheduler } from './scheduler.js';

const settled = Promise.resolve();

/** Gathers single calls into batches. */
export class SingleLane {
  readonly #engine: Engine;
  readonly #scheduler: Scheduler;
  readonly #gate: Gate | undefined;
  readonly #counters: Counters | undefined;
  #open: SingleCalls | undefined;
  #spare: SingleCalls | undefined;
  #waitingCalls = 0;
  #waitingBytes = 0;

  constructor(engine: Engine, scheduler: Scheduler, gate?: Gate, counters?: Counters) {
    this.#counters = counters;
    this.#gate = gate;
    this.#engine = engine;
    this.#scheduler = scheduler;
  }

  call(endpoint: Endpoint, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    const { calls, bytes } = this.#scheduler.limits;
    if (this.#waitingCalls >= calls) throw overloaded(`${calls} calls`);
    if (this.#waitingBytes >= bytes) throw overloaded(`${bytes} bytes of calls`);
    const batch = this.#open && !this.#open.begun ? this.#open : this.#openBatch();
    const reply = batch.add(endpoint, key, args, options);
    this.#waitingCalls++;
    this.#waitingBytes += endpoint.method.recordBytes;
    return reply;
  }

  /** Later calls go in a new batch. */
  readonly close = (): void => {
    this.#open = undefined;
  };

  #openBatch(): SingleCalls {
    this.#scheduler.requireRoom();
    const batch = (this.#open = this.#spare ?? new SingleCalls(this.#engine, this.#onEnd, this.#gate, this.#counters));
    this.#spare = undefined;
    // A batch ends at the microtask flush even if it cannot run then, since its calls share a time and a deadline.
    if (!this.#scheduler.isIdle) void settled.then(this.close);
    this.#scheduler.add(batch);
    return batch.open();
  }

  readonly #onEnd = (batch: SingleCalls, reusable: boolean): void => {
    this.#waitingCalls -= batch.count;
    this.#waitingBytes -= batch.byteLength;
    if (this.#open === batch) this.close();
    if (reusable) this.#spare = batch;
  };
}
