import { Readable } from 'node:stream';
import { GpuActorsError } from '../index.js';
import { describe } from '../schema/describe.js';
import { requireOptions, SIGNAL } from '../schema/options.js';
import { Intake } from './intake.js';
import { flowThrough, type Run, type Stage } from './stage.js';
import type { PipelineRunOptions, Source } from './types.js';

/** How long a run may keep timers and I/O waiting, such as those that would abort it. */
const MAX_BUSY_MS = 10;

export async function* runStages(
  stages: readonly Stage[],
  metricsOf: Run['metricsOf'],
  source: Source<unknown>,
  options: PipelineRunOptions = {},
): AsyncGenerator<unknown, void> {
  const { signal } = requireOptions<PipelineRunOptions>(options, 'A run', { signal: SIGNAL });
  if (typeof source !== 'object' || source === null || !(Symbol.asyncIterator in source || Symbol.iterator in source))
    throw new GpuActorsError(
      'INVALID_ARGUMENT',
      `The inputs are ${describe(source)}. Pass an array, an async iterable or a stream.`,
    );
  const ending = new AbortController();
  const end = (): void =>
    ending.abort(new GpuActorsError('ABORTED', "The pipeline's run was aborted.", { cause: signal?.reason }));
  const run = { signal: ending.signal, given: signal, metricsOf };
  if (signal?.aborted) end();
  signal?.addEventListener('abort', end);
  try {
    yield* until(ending.signal, flowThrough(stages, itemsOf(source, ending.signal), run));
  } finally {
    signal?.removeEventListener('abort', end);
    end();
    // Its iterator would do this only once the chunk that it is waiting for had come.
    if (source instanceof Readable) source.destroy();
  }
}

async function* itemsOf(source: Source<unknown>, signal: AbortSignal): AsyncGenerator<unknown> {
  let [count, restedMs] = [0, performance.now()];
  signal.throwIfAborted();
  for await (const item of source) {
    if (count++ % 64 === 0 && performance.now() - restedMs > MAX_BUSY_MS) {
      await new Promise(setImmediate);
      restedMs = performance.now();
    }
    signal.throwIfAborted();
    yield item;
  }
}

/** Ends as soon as the signal fires, even if the source or a stage is stuck. */
async function* until(signal: AbortSignal, items: AsyncIterable<unknown>): AsyncGenerator<unknown, void> {
  const intake = new Intake(items);
  signal.addEventListener('abort', intake.wake);
  try {
    for (;;) {
      signal.throwIfAborted();
      const arrival = intake.poll();
      if (arrival === undefined) await intake.changed();
      else if (arrival === 'ended') return;
      else if ('error' in arrival) throw arrival.error;
      else yield arrival.item;
    }
  } finally {
    await intake.close();
  }
}
