import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { systemClock } from '../../../base/clock.js';
import { watch } from '../../../base/deadline.js';
import { describe } from '../../../base/describe.js';
import { invalidArgument } from '../../../base/errors.js';
import { GpuActorsError, sizeOf, struct, type Actor, type CallOptions, type Silo } from '../../../index.js';
import type { ContractOf, Signature } from './kernel.js';
import type { Health, RunningKernel, SubmittedBatch } from './types.js';

const MAX_BATCH_LENGTH = 2 ** 20;
const MAX_PENDING_BATCHES = 4096;
/** How many batches a reader may fall behind before it holds `submit` up. */
const READER_BACKLOG = 16;
const FATAL_CODES: readonly string[] = ['STOPPED', 'DEVICE_LOST'];

/** Destroys the readers whose iterators were collected, since they would hold up every later `submit`. */
const unreachable = new FinalizationRegistry<PassThrough>((reader) => reader.destroy());

export class Instance implements RunningKernel {
  readonly id: string;
  readonly #silo: Silo;
  readonly #type: Actor<ContractOf<Signature>>;
  readonly #key: number;
  readonly #onDestroyed: () => void;
  readonly #readers = new Set<PassThrough>();
  readonly #ending = new AbortController();
  readonly #startMs = performance.now();
  #endMs: number | undefined;
  #submitted = 0;
  #finished = 0;
  #delivered = 0;
  #lastError: GpuActorsError | undefined;
  #hasFailed = false;
  /** Settles when the last batch has been given to the readers. */
  #delivery: Promise<unknown> = Promise.resolve();
  #destroyed: Promise<void> | undefined;

  constructor(id: string, silo: Silo, type: Actor<ContractOf<Signature>>, key: number, onDestroyed: () => void) {
    this.id = id;
    this.#silo = silo;
    this.#type = type;
    this.#key = key;
    this.#onDestroyed = onDestroyed;
  }

  async submit(inputs: readonly object[], options?: CallOptions): Promise<SubmittedBatch> {
    this.#admit(inputs);
    const batch = this.#submitted++;
    const readers = [...this.#readers];
    const actor = this.#silo.get(this.#type, this.#key, options);
    // Single calls that are made together are one batch on the ring.
    const outcomes = Promise.allSettled(Array.from(inputs, (input) => actor.step(input as never)));
    const result = outcomes.then((settled) => this.#record(batch, settled));
    this.#delivery = this.#delivery.then(async () => {
      for (const reader of readers) await this.#deliver(reader, await result);
      await result;
      this.#delivered++;
    });
    await (readers.length > 0 ? waitFor(this.#delivery, options) : this.#delivery);
    return result;
  }

  /** Marks it failed, since its state went with the silo. Readers get what was submitted, and then end. */
  onSiloStopped(): void {
    this.#hasFailed = true;
    this.#lastError = new GpuActorsError('STOPPED', `The silo of ${this.id} has stopped. Create it on another.`);
    this.#ending.abort();
    void this.#delivery.then(() => this.#readers.forEach((reader) => reader.end()));
  }

  results(): AsyncIterableIterator<SubmittedBatch> {
    const reader = new PassThrough({ objectMode: true, highWaterMark: READER_BACKLOG / 2 });
    if (this.#ending.signal.aborted) reader.end();
    else this.#readers.add(reader.once('close', () => this.#readers.delete(reader)));
    const items = reader[Symbol.asyncIterator]();
    const stop = async (): Promise<IteratorResult<SubmittedBatch>> => {
      // The stream's own `return` does nothing before the first read, and waits for one that is under way.
      reader.end().resume();
      this.#readers.delete(reader);
      return items.return!();
    };
    return iteratorOf(reader, items, stop);
  }

  health(): Health {
    return {
      status: this.#destroyed ? 'destroyed' : this.#hasFailed ? 'failed' : 'running',
      batches: this.#finished,
      pendingBatches: this.#submitted - this.#delivered,
      uptimeMs: (this.#endMs ?? performance.now()) - this.#startMs,
      lastError: this.#lastError,
      memoryBytes: this.#destroyed ? 0 : sizeOf(struct(this.#type.contract.state)),
    };
  }

  destroy(): Promise<void> {
    return (this.#destroyed ??= this.#destroy());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.destroy();
  }

  #admit(inputs: unknown): void {
    if (this.#destroyed)
      throw new GpuActorsError('USE_AFTER_RELEASE', `${this.id} has been destroyed. Create another.`);
    if (!Array.isArray(inputs)) throw invalidArgument(`${this.id} got ${describe(inputs)}. Submit an array of inputs.`);
    if (inputs.length > MAX_BATCH_LENGTH)
      throw new GpuActorsError('LIMIT_EXCEEDED', `A batch may have ${MAX_BATCH_LENGTH} inputs. Split this one.`);
    if (this.#submitted - this.#delivered >= MAX_PENDING_BATCHES) {
      const cause = `${this.id} has ${MAX_PENDING_BATCHES} batches waiting`;
      throw new GpuActorsError('OVERLOADED', `${cause}. Await submit(), and keep reading results().`);
    }
  }

  #record(batch: number, outcomes: PromiseSettledResult<unknown>[]): SubmittedBatch {
    const errors: SubmittedBatch['errors'] = [];
    const values = outcomes.map((outcome, index) => {
      if (outcome.status === 'fulfilled') return outcome.value;
      errors.push({ index, error: (this.#lastError = outcome.reason as GpuActorsError) });
      this.#hasFailed ||= FATAL_CODES.includes(this.#lastError.code);
      return undefined;
    });
    this.#finished++;
    return { batch, values, errors };
  }

  /** Writes a batch to a reader, and waits for it to have room, unless the instance is ending. */
  async #deliver(reader: PassThrough, result: SubmittedBatch): Promise<void> {
    if (reader.writableEnded || reader.destroyed || reader.write(result)) return;
    const over = new AbortController();
    const stopWaiting = (): void => over.abort();
    const { signal } = this.#ending;
    if (signal.aborted) return;
    signal.addEventListener('abort', stopWaiting, { signal: over.signal });
    await Promise.race(['drain', 'close'].map((event) => once(reader, event, over))).catch(() => {});
    stopWaiting();
  }

  async #destroy(): Promise<void> {
    this.#ending.abort();
    const ended = this.#silo.get(this.#type, this.#key).end();
    const [outcome] = await Promise.allSettled([ended, this.#delivery]);
    this.#endMs = performance.now();
    for (const reader of this.#readers) reader.end();
    this.#onDestroyed();
    // With the silo or the device, the state has gone already.
    if (outcome.status === 'rejected' && !FATAL_CODES.includes(outcome.reason.code)) throw outcome.reason;
  }
}

/**
 * Wraps a reader's iterator. It is defined here, since the reader's listeners would otherwise keep it from being
 * collected.
 */
function iteratorOf<T>(
  reader: PassThrough,
  items: AsyncIterator<T>,
  stop: () => Promise<IteratorResult<T>>,
): AsyncIterableIterator<T> {
  const iterator: AsyncIterableIterator<T> = {
    // A step that is under way refers to the iterator, and so keeps its reader open.
    next: () => items.next().finally(() => iterator),
    return: stop,
    [Symbol.asyncIterator]: () => iterator,
  };
  unreachable.register(iterator, reader);
  return iterator;
}

/** Waits for slow readers until the call's deadline. Its inputs have run by then, so it gives up without an error. */
function waitFor(delivery: Promise<unknown>, options: CallOptions = {}): Promise<unknown> | undefined {
  if (options.signal?.aborted) return undefined;
  return new Promise(
    (resolve, reject) => void delivery.then(resolve, reject).finally(watch(systemClock, options, resolve)),
  );
}
