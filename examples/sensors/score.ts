import { f64, GpuActorsError, type Silo, u32 } from 'gpu-actors';
import type { Detector } from './detectors.js';
import type { ScoreFile } from './output.js';
import type { Source } from './source.js';
import { type Anomaly, Top } from './top.js';

export interface Job {
  detector: Detector;
  source: Source;
  top: number;
  output?: ScoreFile;
  /** Gets the sensors of each batch, once it has been scored. */
  onBatch?(keys: Uint32Array): Promise<void>;
  onProgress(rows: number): void;
}

export interface Result {
  rows: number;
  /** The time spent awaiting bulk calls. */
  scoringMs: number;
  anomalies: readonly Anomaly[];
}

/** Sends every reading to its sensor's actor, a batch at a time. */
export async function scoreAll(silo: Silo, { detector, source, output, ...job }: Job): Promise<Result> {
  // The device reads these columns where they are. The silo frees them when it stops.
  const keys = silo.column(u32, source.batchRows);
  const values = silo.column(f64, source.batchRows);
  const observe = detector.connect(silo, source.batchRows);
  const top = new Top(job.top);
  let rows = 0;
  let scoringMs = 0;

  for await (const length of source.batches(keys, values)) {
    const startMs = performance.now();
    const { score, sigmas, errors } = await observe(keys.subarray(0, length), values.subarray(0, length));
    scoringMs += performance.now() - startMs;

    // A turn that throws fails alone, and the call lists it by row.
    if (errors.length > 0) {
      const [{ index, error }] = errors;
      const problem = `${values[index]} cannot be scored: ${error.reason ?? error.message}`;
      const message = `${source.label(index).origin}: ${problem}. Correct the row, or remove it.`;
      throw new GpuActorsError(error.code, message, { reason: error.reason, cause: error });
    }
    for (let row = 0; row < length; row++) {
      if (sigmas[row] <= top.threshold) continue;
      top.add({ ...source.label(row), value: values[row], score: score[row], sigmas: sigmas[row] });
    }
    await output?.append(source, values, score);
    await job.onBatch?.(keys.subarray(0, length));
    job.onProgress((rows += length));
  }
  return { rows, scoringMs, anomalies: top.ranked() };
}
