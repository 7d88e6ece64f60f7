import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { COUNT, FLAG, OBJECT, requireOptions, TEXT, type Rule } from '../../base/options.js';
import { type AnyCatalogEntry } from '../../index.js';
import type { Entry, InputOf, OptionsParameter, OutputOf, WithConstants } from '../../kernels/catalog/entry-types.js';
import type { BatchObserver, BatchOptions, BatchProgress, BatchResult } from './batch-types.js';
import { KernelGrain } from './kernel-grain.js';
import { Runner, type BatchOutcome, type Task } from './runner.js';

/** An array of 16,384 rows is just large enough for V8 to ask the system for fresh pages. */
const DEFAULT_BATCH_SIZE = { rows: 16_000, launches: 64 };

type Options = BatchOptions & { constants?: object };

const RULES: Record<keyof Options, Rule> = {
  constants: OBJECT,
  batchSize: COUNT,
  device: TEXT,
  profile: FLAG,
  observer: [
    (value) => typeof value === 'string' || typeof (value as BatchObserver | null)?.onProgress === 'function',
    "a stream's name, or a reference to a grain with an async onProgress()",
  ],
};

/**
 * Runs the catalog kernel that its key names on a list of inputs.
 *
 * @example
 * const { values, errors } = await silo.get(BatchGrain<typeof convert>, 'convert').run(rows, { constants: { rate } });
 */
export class BatchGrain<E extends Entry = AnyCatalogEntry> extends KernelGrain {
  static readonly id = 'gpu-actors.Batch';
  static readonly options = { reentrant: true, borrows: ['run'] };
  #entry!: AnyCatalogEntry;
  #runner!: Runner;

  /** Runs the kernel on each input. The inputs are borrowed until it settles, and a failed one fails alone. */
  async run(
    inputs: readonly InputOf<E>[],
    ...[options]: OptionsParameter<BatchOptions<OutputOf<E>> & WithConstants<E>>
  ): Promise<BatchResult<OutputOf<E>>> {
    const startMs = performance.now();
    const what = `BatchGrain(${describe(this.context.key)}).run()`;
    if (!Array.isArray(inputs)) throw invalidArgument(`${what} got ${describe(inputs)}. Pass an array of inputs.`);
    const { batchSize, observer, constants, ...hints } = requireOptions<Options>(options ?? {}, what, RULES);
    const task = { ...hints, constants, entry: this.#entry, signal: this.context.signal };
    const size = batchSize ?? DEFAULT_BATCH_SIZE[task.entry.elementwise ? 'rows' : 'launches'];
    let observe = observer === undefined ? undefined : this.#observerOf(observer);
    await task.entry.on(this.context.silo.device, constants).prepare();

    const result: BatchResult = { values: new Array(inputs.length), errors: [], elapsedMs: 0, batches: [] };
    for await (const { first, elapsedMs, outcome } of this.#inOrder(task, inputs, size)) {
      const { values, device, retries, kernelMs } = outcome;
      const timing = { first, count: values.length, device, elapsedMs, retries, ...(task.profile && { kernelMs }) };
      const errors = outcome.errors.map(({ index, error }) => ({ index: first + index, error }));
      copyInto(result.values, first, values);
      for (const failure of errors) result.errors.push(failure);
      result.batches.push(timing);
      try {
        await observe?.({ ...timing, done: first + values.length, total: inputs.length, values, errors });
      } catch (error) {
        [result.observerError, observe] = [error, undefined];
      }
    }
    result.elapsedMs = performance.now() - startMs;
    return result as BatchResult<OutputOf<E>>;
  }

  protected override async onActivate(): Promise<void> {
    this.#entry = this.hosting.catalog.get(this.context.key);
    this.#runner = await Runner.open(this.context.silo.device, this.hosting);
  }

  protected override onDeactivate(): Promise<void> {
    return this.#runner.close();
  }

  #observerOf(observer: BatchObserver | string): (progress: BatchProgress) => Promise<unknown> {
    if (typeof observer !== 'string') return (progress) => observer.onProgress(progress);
    const stream = this.context.silo.stream(observer);
    const { signal } = this.context;
    return (progress) => stream.publish(progress, { signal });
  }

  /** Runs batches concurrently, and yields their results in order. It ends only once none is reading the inputs. */
  async *#inOrder(
    task: Task,
    inputs: readonly object[],
    size: number,
  ): AsyncGenerator<{ first: number; elapsedMs: number; outcome: BatchOutcome }> {
    const start = async (first: number) => {
      const startMs = performance.now();
      const outcome = await this.#runner.run(task, inputs.slice(first, first + size));
      return { first, elapsedMs: performance.now() - startMs, outcome };
    };
    const running: ReturnType<typeof start>[] = [];
    try {
      for (let first = 0; first < inputs.length || running.length > 0;) {
        for (; first < inputs.length && running.length < this.#runner.maxConcurrent; first += size) {
          running.push(start(first));
          running.at(-1)!.catch(() => {});
        }
        yield await running.shift()!;
      }
    } finally {
      await Promise.allSettled(running);
    }
  }
}

/** A function of its own, which V8 optimises far sooner than the method that calls it. */
function copyInto<T>(target: T[], first: number, values: readonly T[]): void {
  for (let i = 0; i < values.length; i++) target[first + i] = values[i];
}
