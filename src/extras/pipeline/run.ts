// Runs a pipeline's stages over a source, and ends both when the run ends.
import { Readable } from 'node:stream';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { requireOptions, SIGNAL } from '../../base/options.js';
import { GpuActorsError } from '../../index.js';
import { ItemReader } from './item-reader.js';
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
    throw invalidArgument(`The inputs are ${describe(source)}. Pass an array, an async iterable or a stream.`);
  const ending = new AbortController();
  const end = (): void =>
    ending.abort(new GpuActorsError('ABORTED', "The pipeline's run was aborted.", { cause: signal?.reason }));
  const run = { signal: ending.signal, callerSignal: signal, metricsOf, pause: pacer() };
  const arrivals = Symbol.asyncIterator in source ? new ItemReader(cancellable(source, ending.signal)) : undefined;
  if (signal?.aborted) end();
  signal?.addEventListener('abort', end);
  try {
    const items = paced(arrivals ? until(ending.signal, arrivals) : source, run);
    yield* until(ending.signal, new ItemReader(flowThrough(stages, items, run)));
  } finally {
    signal?.removeEventListener('abort', end);
    end();
    // Its iterator would do this only once the chunk that it is waiting for had come. No one is left to hear an error.
    if (source instanceof Readable) source.on('error', () => {}).destroy();
    await arrivals?.close();
  }
}

/** Makes a web stream end with the signal, since its own iterator cannot be ended while it waits for a chunk. */
const cancellable = (source: AsyncIterable<unknown>, signal: AbortSignal): AsyncIterable<unknown> =>
  source instanceof ReadableStream ? source.pipeThrough(new TransformStream(), { signal }) : source;

function pacer(): Run['pause'] {
  let pausedAtMs = performance.now();
  return () => {
    if (performance.now() - pausedAtMs <= MAX_BUSY_MS) return undefined;
    return new Promise(setImmediate).then(() => void (pausedAtMs = performance.now()));
  };
}

async function* paced(source: Source<unknown>, run: Run): AsyncGenerator<unknown> {
  run.signal.throwIfAborted();
  for await (const item of source) {
    const pausing = run.pause();
    if (pausing) await pausing;
    run.signal.throwIfAborted();
    yield item;
  }
}

/** Yields a reader's items, and ends as soon as the signal fires, even if the source or a stage is stuck. */
async function* until(signal: AbortSignal, reader: ItemReader): AsyncGenerator<unknown, void> {
  signal.addEventListener('abort', reader.wake);
  try {
    for (;;) {
      signal.throwIfAborted();
      const arrival = reader.poll();
      if (arrival === undefined) await reader.changed();
      else if (arrival === 'ended') return;
      else if ('error' in arrival) throw arrival.error;
      else yield arrival.item;
    }
  } finally {
    await reader.close();
  }
}
