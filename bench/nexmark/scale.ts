import type { QueryName } from '../../examples/nexmark/queries/index.js';
import type { Slice } from '../../examples/nexmark/model.js';
import { countOf } from '../../examples/nexmark/results.js';
import { watchPeak } from './peak.js';
import { sharingKernels } from './shared-kernels.js';
import { runOnce, type Start } from './sides.js';

interface Run {
  readonly wallMs: number;
  readonly peakBytes: number;
}

/** A query on the first tenth of the events, and on all of them. */
export interface Scaled {
  readonly name: QueryName;
  readonly tenth: Run;
  readonly all: Run;
}

async function measureRun(name: QueryName, slices: readonly Slice[], start: Start): Promise<Run> {
  const peakBytes = watchPeak();
  let results = 0;
  const { wallMs } = await runOnce(
    'actors',
    { name, device: 'cpu', slices },
    (given) => (results += countOf(given)),
    start,
  );
  if (results === 0) throw new Error(`${name} gave no results.`);
  return { wallMs, peakBytes: peakBytes() };
}

/** One run at each size, after one of warm-up. Plain JavaScript takes no part, so the results are not compared. */
export async function measureScale(name: QueryName, slices: readonly Slice[]): Promise<Scaled> {
  const [start, first] = [sharingKernels(), slices.slice(0, Math.ceil(slices.length / 10))];
  await measureRun(name, first, start);
  return { name, tenth: await measureRun(name, first, start), all: await measureRun(name, slices, start) };
}
