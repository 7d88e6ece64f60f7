import { createHistogram } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import type { Catalog, Gathered, GpuActorsError, GrainContext } from '../../index.js';
import type { Runner, Task } from './runner.js';
import type { StreamSettings, StreamStats } from './stream-types.js';

/** How long the batch in hand may still take to be published, once its grain deactivates or halts. */
const GRACE_MS = 2000;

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

  /** When it has to end, it finishes the batch in hand, whose results would otherwise be written again by the next relay. */
  async #carry(): Promise<void> {
    const { context, catalog } = this.#parts;
    const { kernel, constants, input, consumer, batchSize, maxLatencyMs } = this.#job;
    const { silo, lifetime } = context;
    const entry = catalog.get(kernel);
    const [drain, endings] = [this.#draining.signal, [lifetime, this.#halting.signal]];
    const mustEnd = (): boolean => endings.some(({ aborted }) => aborted);
    if (mustEnd()) return;
    const options = {
      consumer,
      maxItems: batchSize,
      waitMs: maxLatencyMs / 2,
      drain,
      borrow: true,
      keepOpen: true,
    };
    const batches = silo.stream<object>(input).gather(options);
    const overdue = new AbortController();
    let isInHand = false;
    let grace: NodeJS.Timeout | undefined;
    const end = (): void => {
      if (isInHand) grace ??= setTimeout(() => overdue.abort(), GRACE_MS);
      else batches.return!().catch(() => {});
    };
    for (const signal of endings) signal.addEventListener('abort', end);
    try {
      let prepared: Promise<void> | undefined;
      for await (const batch of batches) {
        if (mustEnd()) return;
        isInHand = true;
        // The kernel may have changed since the job was stored, which must stall it rather than fail every item.
        await (prepared ??= entry.on(silo.device, constants).prepare());
        await this.#carryBatch({ entry, constants }, batch, overdue.signal);
        isInHand = false;
        // Asking for the next batch is what marks this one as read.
        if (mustEnd()) return void batches.next().catch(() => {});
      }
      this.isDrained = drain.aborted && !lifetime.aborted;
    } finally {
      clearTimeout(grace);
      for (const signal of endings) signal.removeEventListener('abort', end);
    }
  }

  async #carryBatch(task: Task, { items, waitedMs }: Gathered<object>, signal: AbortSignal): Promise<void> {
    const { silo } = this.#parts.context;
    const { output, errors } = this.#job;
    const patiently = { timeoutMs: Infinity, signal };
    const startMs = performance.now();
    const ran = await this.#parts.runner.run(task, items);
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
}
