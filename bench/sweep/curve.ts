// The keyed workload's rate at each batch size, for one way of running it.
import { dense, listDevices, startSilo, type DeviceName } from 'gpu-actors';
import { median, requireReplies, type Figure } from '../measure.js';
import { sensorsKeyedBy } from '../sensors.js';
import { observeAll, uniformWorkload, type Workload } from '../workload.js';

export const RUNNERS = ['loop', 'cpu', 'cuda', 'opencl'] as const;
export type Runner = (typeof RUNNERS)[number];

export const FULL_SWEEP = {
  actors: 2 ** 20,
  batchSizes: Array.from({ length: 12 }, (_, power) => 4 ** power),
  warmUpRounds: 2,
  rounds: 9,
  /** A round has calls enough to last this long, unless it runs out of rows. */
  roundMs: 40,
};
export type SweepSizes = typeof FULL_SWEEP;

export const QUICK_SWEEP: SweepSizes = {
  actors: 256,
  batchSizes: [1, 16, 256],
  warmUpRounds: 1,
  rounds: 1,
  roundMs: 1,
};

/** The most calls in a round. Each call's columns are views that are made beforehand, and more would fill the heap. */
const MAX_CALLS = 2 ** 15;

export interface Point extends Figure {
  readonly batchSize: number;
}

export interface Curve {
  readonly runner: Runner;
  readonly verdict: 'passed' | 'failed' | 'not measured';
  readonly reason?: string;
  /** A GPU's name. */
  readonly hardware?: string;
  /** In million messages a second, by rising batch size. */
  readonly points: readonly Point[];
}

interface Batch {
  readonly keys: Uint32Array;
  readonly values: Float32Array;
  replies: Float32Array;
}

/** Runs the batches in order, and leaves each one's replies in it. */
type RunAll = (batches: readonly Batch[]) => unknown;

/** A wrong reply makes it reject. */
export async function measureCurve(runner: Runner, sizes: SweepSizes): Promise<Curve> {
  if (runner === 'loop') return { runner, verdict: 'passed', points: await measurePoints(plainly(sizes), sizes) };

  const gpus = runner === 'cpu' ? [] : (await listDevices()).filter(({ kind }) => kind === 'gpu');
  const device = gpus.find(({ backend }) => backend === runner);
  if (runner !== 'cpu' && !device)
    return { runner, verdict: 'not measured', reason: `The ${runner} back end sees no GPU.`, points: [] };

  const sensors = sensorsKeyedBy(dense(sizes.actors));
  const silo = await startSilo({ actors: [sensors], device: (device?.id ?? runner) as DeviceName });
  const inSilo: RunAll = async (batches) => {
    for (const batch of batches)
      batch.replies = (await silo.many(sensors.type, batch.keys).observe({ value: batch.values })).values;
  };
  const points = await measurePoints(inSilo, sizes, plainly(sizes)).finally(() => silo.stop());
  return { runner, verdict: 'passed', hardware: device?.name, points };
}

function plainly({ actors }: SweepSizes): RunAll {
  const state = new Float32Array(4 * actors);
  return (batches) => batches.forEach(({ keys, values, replies }) => observeAll(state, keys, values, replies));
}

async function measurePoints(runAll: RunAll, sizes: SweepSizes, reference?: RunAll): Promise<Point[]> {
  const rows = Math.max(...sizes.batchSizes);
  const take = batchesOf(uniformWorkload(sizes.actors, rows));

  async function timeMs(batchSize: number, calls: number): Promise<number> {
    const expected = take(batchSize, calls);
    const batches = expected.map((batch) => ({ ...batch }));
    const startMs = performance.now();
    await runAll(batches);
    const elapsedMs = performance.now() - startMs;
    if (reference) {
      reference(expected);
      batches.forEach(({ replies }, call) => requireReplies('The silo', replies, expected[call].replies));
    }
    return elapsedMs;
  }

  const points: Point[] = [];
  // The largest goes first, so that no small batch pays for the first touch of the state's pages.
  for (const batchSize of sizes.batchSizes.toSorted((a, b) => b - a)) {
    const mostCalls = Math.min(MAX_CALLS, rows / batchSize);
    let calls = 1;
    for (let round = 0; round < sizes.warmUpRounds; round++)
      while ((await timeMs(batchSize, calls)) < sizes.roundMs && 2 * calls <= mostCalls) calls *= 2;
    const rounds: number[] = [];
    for (let round = 0; round < sizes.rounds; round++) {
      globalThis.gc?.();
      rounds.push((batchSize * calls) / (await timeMs(batchSize, calls)) / 1e3);
    }
    points.unshift({ batchSize, median: median(rounds), rounds });
  }
  return points;
}

/** Each round goes on where the last one stopped, so that small batches do not find their actors in the cache. */
function batchesOf({ keys, values }: Workload): (batchSize: number, calls: number) => Batch[] {
  const replies = new Float32Array(keys.length);
  let next = 0;
  return (batchSize, calls) => {
    if (next + batchSize * calls > keys.length) next = 0;
    return Array.from({ length: calls }, () => {
      const span = [next, (next += batchSize)] as const;
      return { keys: keys.subarray(...span), values: values.subarray(...span), replies: replies.subarray(...span) };
    });
  };
}
