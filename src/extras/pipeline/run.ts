import { Readable } from 'node:stream';
import { describe } from '../../base/describe.js';
import { requireOptions, SIGNAL } from '../../base/options.js';
import { GpuActorsError } from '../../index.js';
import { Intake } from './item-reader.js';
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
  const run = { signal: ending.signal, given: signal, metricsOf, rest: pacer() };
  const arrivals = Symbol.asyncIterator in source ? new Intake(cancellable(source, ending.signal)) : undefined;
  if (signal?.aborted) end();
  signal?.addEventListener('abort', end);
  try {
    const items = paced(arrivals ? until(ending.signal, arrivals) : source, run);
    yield* until(ending.signal, new Intake(flowThrough(stages, items, run)));
  } finally {
    signal?.removeEventListener('abort', end);
    end();
    // Its iterator would do this only once the chunk that it is waiting for had come. No one is left to hear an error.
    if (source instanceof Readable) source.on('error', () => {}).destroy();
    await arrivals?.close();
  }
}

/** A web stream's own iterator cannot be ended while it waits for a chunk. */
const cancellable = (source: AsyncIterable<unknown>, signal: AbortSignal): AsyncIterable<unknown> =>
  source instanceof ReadableStream ? source.pipeThrough(new TransformStream(), { signal }) : source;

function pacer(): Run['rest'] {
  let restedMs = performance.now();
  return () => {
    if (performance.now() - restedMs <= MAX_BUSY_MS) return undefined;
    return new Promise(setImmediate).then(() => void (restedMs = performance.now()));
  };
}

async function* paced(source: Source<unknown>, run: Run): AsyncGenerator<unknown> {
  run.signal.throwIfAborted();
  for await (const item of source) {
    const resting = run.rest();
    if (resting) await resting;
    run.signal.throwIfAborted();
    yield item;
  }
}

/** Ends as soon as the signal fires, even if the source or a stage is stuck. */
async function* until(signal: AbortSignal, intake: Intake): AsyncGenerator<unknown, void> {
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
