import { createHistogram } from 'node:perf_hooks';
import { KEEP_ALIVE, systemClock } from '../../base/clock.js';
import type { Catalog, Gathered, GpuActorsError, GrainContext } from '../../index.js';
import type { Runner, Task } from './runner.js';
import type { StreamSettings, StreamStats } from './stream-types.js';

/** How long the current batch may still take to be published, once its grain deactivates or stops without draining. */
const GRACE_MS = 2000;

/** How far behind its publishers the grain may be on rows. More only adds latency, and objects for the collector to move. */
const backlogBytesFor = (batchSize: number): number => Math.min(4 << 20, Math.max(1 << 20, 256 * batchSize));

export type Counts = Pick<StreamStats, 'processed' | 'failed' | 'batches'>;

export interface Job extends StreamSettings {
  batchSize: number;
  maxLatencyMs: number;
  constants?: object;
  /** The consumer's name, under which its position in the input is stored. */
  consumer: string;
}

/**
 * Reads one stream, runs a kernel on its items, and writes to another. A batch counts as read only once its results are
 * published.
 */
export class StreamProcessor {
  lastError: GpuActorsError | undefined;
  /** The read loop, while it runs. It never rejects. */
  running: Promise<void> | undefined;
  /** Set once it has finished draining. */
  isDrained = false;
  readonly #resources: { context: GrainContext; catalog: Catalog; runner: Runner };
  readonly #job: Job;
  readonly #counts: Counts;
  readonly #draining = new AbortController();
  readonly #closing = new AbortController();
  readonly #latencyUs = createHistogram();

  constructor(resources: { context: GrainContext; catalog: Catalog; runner: Runner }, job: Job, counts: Counts) {
    this.#resources = resources;
    this.#job = job;
    this.#counts = counts;
  }

  get latencyMs(): StreamStats['latencyMs'] {
    const us = this.#latencyUs;
    const ms = (value: number): number => (us.count === 0 ? 0 : value / 1000);
    return { mean: ms(us.mean), p50: ms(us.percentile(50)), p99: ms(us.percentile(99)), max: ms(us.max) };
  }

  /** Starts the read loop, unless it is running. An error that is not an item's ends it, and leaves the batch unread. */
  resume(): void {
    this.running ??= this.#process()
      .catch((error: GpuActorsError) => void (this.lastError = error))
      .finally(() => (this.running = undefined));
  }

  drain(): void {
    this.#draining.abort();
  }

  /** Ends the read loop for good, and leaves the remaining items unread. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.drain();
    await this.running;
    this.isDrained = true;
  }

  /**
   * The read loop. Told to end, it first finishes its current batch, whose results the next processor would otherwise
   * write again.
   */
  async #process(): Promise<void> {
    const { context, catalog } = this.#resources;
    const { kernel, constants, input, consumer, batchSize, maxLatencyMs } = this.#job;
    const { silo, lifetime } = context;
    const entry = catalog.get(kernel);
    const [drain, endings] = [this.#draining.signal, [lifetime, this.#closing.signal]];
    const mustEnd = (): boolean => endings.some(({ aborted }) => aborted);
    if (mustEnd()) return;
    const options = { consumer, maxItems: batchSize, waitMs: maxLatencyMs / 2, drain, borrow: true, keepOpen: true };
    const bufferBytes = entry.elementwise ? backlogBytesFor(batchSize) : undefined;
    const batches = silo.stream<object>(input).gather({ ...options, bufferBytes });
    const overdue = new AbortController();
    let hasBatch = false;
    let cancelGrace: (() => void) | undefined;
    const end = (): void => {
      if (hasBatch) cancelGrace ??= systemClock.after(GRACE_MS, () => overdue.abort(), KEEP_ALIVE);
      else batches.return!().catch(() => {});
    };
    for (const signal of endings) signal.addEventListener('abort', end);
    try {
      let prepared: Promise<void> | undefined;
      for await (const batch of batches) {
        if (mustEnd()) return;
        hasBatch = true;
        // The kernel may have changed since the job was stored, which must stall it rather than fail every item.
        await (prepared ??= entry.on(silo.device, constants).prepare());
        await this.#processBatch({ entry, constants }, batch, overdue.signal);
        hasBatch = false;
        // Asking for the next batch is what marks this one as read.
        if (mustEnd()) return void batches.next().catch(() => {});
      }
      this.isDrained = drain.aborted && !lifetime.aborted;
    } finally {
      cancelGrace?.();
      for (const signal of endings) signal.removeEventListener('abort', end);
    }
  }

  async #processBatch(task: Task, { items, waitedMs }: Gathered<object>, signal: AbortSignal): Promise<void> {
    const { silo } = this.#resources.context;
    const { output, errors } = this.#job;
    const untimed = { timeoutMs: Infinity, signal };
    const startMs = performance.now();
    const outcome = await this.#resources.runner.run(task, items);
    const values = outcome.errors.length > 0 ? outcome.values.filter(Boolean) : outcome.values;
    const failures = outcome.errors.map(({ index, error }) => {
      // A device with no room for one row is full, whichever row it is.
      if (task.entry.elementwise && error.code === 'OUT_OF_MEMORY') throw error;
      return { item: items[index], error };
    });
    if (errors !== undefined && failures.length > 0) await silo.stream(errors).publishAll(failures, untimed);
    await silo.stream(output).publishAll(values, untimed);
    this.#counts.processed += values.length;
    this.#counts.failed += failures.length;
    this.#counts.batches++;
    this.lastError = failures.at(-1)?.error ?? this.lastError;
    this.#latencyUs.record(Math.ceil(1000 * (waitedMs + performance.now() - startMs)) || 1);
  }
}
