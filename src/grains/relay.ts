import { createHistogram } from 'node:perf_hooks';
import type { Catalog, GpuActorsError, GrainContext } from '../index.js';
import type { Runner } from './runner.js';
import type { StreamSettings, StreamStats } from './stream-types.js';

export type Counts = Pick<StreamStats, 'processed' | 'failed' | 'batches'>;

export interface Job extends StreamSettings {
  batchSize: number;
  maxLatencyMs: number;
  constants?: object;
  /** The name that its position in the input is kept under. */
  consumer: string;
}

/** Carries items from one stream through a kernel to another. A batch counts as read only once its results are out. */
export class Relay {
  lastError: GpuActorsError | undefined;
  /** The reading that is under way. It never rejects. */
  running: Promise<void> | undefined;
  /** It has been told to drain, and has. */
  isDrained = false;
  readonly #parts: { context: GrainContext; catalog: Catalog; runner: Runner };
  readonly #job: Job;
  readonly #counts: Counts;
  readonly #draining = new AbortController();
  readonly #halting = new AbortController();
  readonly #latencyUs = createHistogram();

  constructor(parts: { context: GrainContext; catalog: Catalog; runner: Runner }, job: Job, counts: Counts) {
    this.#parts = parts;
    this.#job = job;
    this.#counts = counts;
  }

  get latencyMs(): StreamStats['latencyMs'] {
    const us = this.#latencyUs;
    const ms = (value: number): number => (us.count === 0 ? 0 : value / 1000);
    return { mean: ms(us.mean), p50: ms(us.percentile(50)), p99: ms(us.percentile(99)), max: ms(us.max) };
  }

  /** Starts reading, unless it already is. An error that is no item's fault ends that, and leaves the batch unread. */
  resume(): void {
    this.running ??= this.#carry()
      .catch((error: GpuActorsError) => void (this.lastError = error))
      .finally(() => (this.running = undefined));
  }

  drain(): void {
    this.#draining.abort();
  }

  /** Ends the reading for good, and leaves unread whatever has not been carried. */
  async halt(): Promise<void> {
    this.#halting.abort();
    this.drain();
    await this.running;
    this.isDrained = true;
  }

  async #carry(): Promise<void> {
    const { context, catalog, runner } = this.#parts;
    const { kernel, constants, input, output, errors, consumer, batchSize, maxLatencyMs } = this.#job;
    const { silo, lifetime } = context;
    const task = { entry: catalog.get(kernel), constants };
    const patiently = { timeoutMs: Infinity, signal: AbortSignal.any([lifetime, this.#halting.signal]) };
    const drain = this.#draining.signal;
    const batches = silo
      .stream<object>(input)
      .gather({ consumer, maxItems: batchSize, waitMs: maxLatencyMs / 2, drain, borrow: true });

    let prepared: Promise<void> | undefined;
    for await (const { items, waitedMs } of batches) {
      if (this.#halting.signal.aborted) return;
      // The kernel may have changed since the job was stored, which must stall it rather than fail every item.
      await (prepared ??= task.entry.on(silo.device, constants).prepare());
      const startMs = performance.now();
      const ran = await runner.run(task, items);
      const values = ran.errors.length > 0 ? ran.values.filter(Boolean) : ran.values;
      const failures = ran.errors.map(({ index, error }) => {
        // A device with no room for one row is full, whichever row it is.
        if (task.entry.elementwise && error.code === 'OUT_OF_MEMORY') throw error;
        return { item: items[index], error };
      });
      if (errors !== undefined && failures.length > 0) await silo.stream(errors).publishAll(failures, patiently);
      await silo.stream(output).publishAll(values, patiently);
      this.#counts.processed += values.length;
      this.#counts.failed += failures.length;
      this.#counts.batches++;
      this.lastError = failures.at(-1)?.error ?? this.lastError;
      this.#latencyUs.record(Math.ceil(1000 * (waitedMs + performance.now() - startMs)) || 1);
    }
    this.isDrained = drain.aborted && !lifetime.aborted;
  }
}
