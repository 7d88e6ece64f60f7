import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { COUNT, FLAG, OBJECT, requireOptions, TEXT, TIMEOUT } from '../../base/options.js';
import { GpuActorsError, type AnyCatalogEntry } from '../../index.js';
import type { Entry, WithConstants } from '../../kernels/catalog/entry-types.js';
import { KernelGrain } from './kernel-grain.js';
import { StreamProcessor, type Counts, type Job } from './stream-processor.js';
import { Runner } from './runner.js';
import type { StreamSettings, StreamStats } from './stream-types.js';

/** The reminder that keeps the grain active, wakes it after a crash or a move, and retries after a stall. */
const REMINDER = { name: 'resume', periodMs: 1000 };
const NO_COUNTS: Counts = { processed: 0, failed: 0, batches: 0 };
const NO_LATENCY = { mean: 0, p50: 0, p99: 0, max: 0 };

type Settings = StreamSettings & { constants?: object };

const RULES = {
  kernel: TEXT,
  input: TEXT,
  output: TEXT,
  errors: TEXT,
  constants: OBJECT,
  batchSize: COUNT,
  maxLatencyMs: TIMEOUT,
};

interface State {
  /** The settings, which are kept after a stop with `keepPosition`. */
  job: Job | undefined;
  phase: 'running' | 'stopping' | 'stopped';
  keepsPosition: boolean;
  counts: Counts;
}

/**
 * Reads a stream, runs a kernel on micro-batches of its items, and writes the results to another, in order.
 *
 * @example
 * await silo.get(StreamGrain, 'pricing').start({ kernel: 'price', input: 'orders', output: 'quotes' });
 */
export class StreamGrain<E extends Entry = AnyCatalogEntry> extends KernelGrain<State> {
  static readonly id = 'gpu-actors.Stream';
  protected override state: State = {
    job: undefined,
    phase: 'stopped',
    keepsPosition: false,
    counts: { ...NO_COUNTS },
  };
  #runner!: Runner;
  #processor: StreamProcessor | undefined;
  #savedBatches = 0;

  /** Starts to process the items published from now on. Starting again with the same settings does nothing. */
  async start(settings: StreamSettings & WithConstants<E>): Promise<void> {
    const { silo } = this.context;
    const previous = this.state.job;
    const job = await this.#jobOf(settings);
    if (previous?.input === job.input) job.consumer = previous.consumer;
    if (this.state.phase !== 'stopped') {
      if (this.state.phase === 'running' && isDeepStrictEqual(job, previous)) return this.#keepPosition();
      const cause = this.state.phase === 'running' ? 'is running with other settings' : 'is still draining';
      const remedy = 'Await stop() first, or stop({ drain: false, keepPosition: true })';
      throw invalidArgument(`${this.#name} ${cause}. ${remedy}.`);
    }
    if (previous && previous.consumer !== job.consumer) await silo.stream(previous.input).forget(previous.consumer);
    // In this order, a crash leaves no position that no grain will come back to.
    await this.context.setReminder(REMINDER.name, { periodMs: REMINDER.periodMs });
    this.state = { job, phase: 'running', keepsPosition: false, counts: { ...NO_COUNTS } };
    await this.context.save();
    this.#begin(job);
    await this.#keepPosition();
  }

  /**
   * Processes the items published so far, and stops. With `keepPosition`, later ones are kept for the next start. If
   * its caller gives up, the draining goes on. With `drain: false` it stops at once, as a stalled grain needs.
   */
  async stop(options: { keepPosition?: boolean; drain?: boolean } = {}): Promise<StreamStats> {
    requireOptions(options, `${this.#name}.stop()`, { keepPosition: FLAG, drain: FLAG });
    this.state.keepsPosition = options.keepPosition ?? false;
    if (options.drain === false) await this.#processor?.close();
    else if (this.state.phase !== 'stopped') {
      const processor = this.#processor!;
      const givenUp = once(this.context.signal, 'abort');
      this.state.phase = 'stopping';
      await this.context.save();
      processor.drain();
      if (!processor.isDrained) processor.resume();
      await Promise.race([processor.running, givenUp]);
      if (!processor.isDrained)
        throw processor.lastError ?? new GpuActorsError('STOPPED', `${this.#name} has not drained.`);
    }
    await this.#finish();
    return this.stats();
  }

  async stats(): Promise<StreamStats> {
    const { phase, counts } = this.state;
    const { running, latencyMs = NO_LATENCY, lastError } = this.#processor ?? {};
    return { status: phase === 'running' && !running ? 'stalled' : phase, ...counts, latencyMs, lastError };
  }

  protected override async onActivate(): Promise<void> {
    this.#runner = await Runner.open(this.context.silo.device, this.hosting);
    if (this.state.phase !== 'stopped') this.#begin(this.state.job!);
  }

  protected override async onReminder(): Promise<void> {
    if (this.state.phase === 'stopped') return this.context.cancelReminder(REMINDER.name);
    if (this.#processor!.isDrained) return this.#finish();
    this.#processor!.resume();
    await this.#saveCounts();
  }

  protected override async onDeactivate(): Promise<void> {
    await this.#processor?.running;
    await this.#runner.close();
    if (this.#processor) await this.#saveCounts();
  }

  get #name(): string {
    return `StreamGrain(${describe(this.context.key)})`;
  }

  async #jobOf(given: unknown): Promise<Job> {
    const what = `${this.#name}.start()`;
    const settings = requireOptions<Settings>(given, what, RULES);
    const { kernel, input, output, errors, constants, batchSize = 4096, maxLatencyMs = 20 } = settings;
    const refuse = (problem: string): Error => invalidArgument(`${what} ${problem}`);
    if (!kernel || !input || !output) throw refuse(`got ${describe(given)}. Pass { kernel, input, output }.`);
    if (input === output || input === errors) throw refuse('would write to its own input. Use another stream.');
    const { silo } = this.context;
    // Taking a stream checks its name.
    for (const name of [input, output, errors ?? output]) silo.stream(name);
    await this.hosting.catalog.get(kernel).on(silo.device, constants).prepare();
    return { kernel, input, output, errors, constants, batchSize, maxLatencyMs, consumer: randomUUID() };
  }

  #begin(job: Job): void {
    const resources = { context: this.context, catalog: this.hosting.catalog, runner: this.#runner };
    this.#processor = new StreamProcessor(resources, job, this.state.counts);
    if (this.state.phase === 'stopping') this.#processor.drain();
    this.#processor.resume();
  }

  /** Waits until the consumer's position is stored, by publishing nothing: that settles only once consumers are. */
  #keepPosition(): Promise<void> {
    return this.context.silo.stream(this.state.job!.input).publishAll([]);
  }

  async #saveCounts(): Promise<void> {
    if (this.#savedBatches === this.state.counts.batches) return;
    this.#savedBatches = this.state.counts.batches;
    await this.context.save();
  }

  async #finish(): Promise<void> {
    const { job, keepsPosition } = this.state;
    if (!job) return;
    if (!keepsPosition) await this.context.silo.stream(job.input).forget(job.consumer);
    this.state = { ...this.state, job: keepsPosition ? job : undefined, phase: 'stopped' };
    await this.context.save();
    await this.context.cancelReminder(REMINDER.name);
  }
}
