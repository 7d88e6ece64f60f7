import type { Slice } from '../../examples/nexmark/model.js';
import type { QueryName } from '../../examples/nexmark/queries/index.js';
import { median } from '../measure.js';
import { openDatabase } from './database.js';
import { SQL } from './sql.js';

export interface Batch {
  readonly wallMs: number;
  readonly results: number;
}

/** DuckDB's time to make a table of each query's results, from events that it has loaded already. */
export async function measureBatches(
  slices: readonly Slice[],
  names: readonly QueryName[],
  rounds: number,
): Promise<Batch[]> {
  using database = await openDatabase(slices);
  const batches = [];
  for (const name of names) {
    const timesMs = [];
    let results = 0;
    for (let round = 0; round < rounds; round++) {
      const startMs = performance.now();
      const made = await database.runAndReadAll(`CREATE TABLE results AS ${SQL[name]}`);
      timesMs.push(performance.now() - startMs);
      results = Number(made.getRows()[0][0]);
      await database.run('DROP TABLE results');
    }
    batches.push({ wallMs: median(timesMs), results });
  }
  return batches;
}
