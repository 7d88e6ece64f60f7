// The ways of running a query that are compared, and how one run is timed.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Silo, SiloOptions } from 'gpu-actors';
import type { Slice } from '../../examples/nexmark/model.js';
import type { QueryName } from '../../examples/nexmark/queries/index.js';
import { follow, replay } from '../../examples/nexmark/query.js';
import type { Results } from '../../examples/nexmark/results.js';
import { PLAIN } from './plain/index.js';

/** Plain JavaScript, actors in memory, and actors with `storage`. */
export type Side = 'plain' | 'actors' | 'durable';

/** How many slices are in flight with `storage`. One at a time would each wait for a sync of the disk. */
const DURABLE_SLICES = 32;

export interface Job {
  readonly name: QueryName;
  readonly device: 'cpu' | 'cuda';
  readonly slices: readonly Slice[];
}

export type Start = (options: SiloOptions) => Promise<Silo>;

export interface Times {
  readonly wallMs: number;
  /** Of all the process's threads. */
  readonly cpuMs: number;
}

async function timed(work: () => unknown): Promise<Times> {
  const [startMs, usage] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(usage);
  return { wallMs: performance.now() - startMs, cpuMs: (user + system) / 1e3 };
}

/** Runs a query from empty state. The times are from its first slice to its last result, and `startMs` is what came before. */
export async function runOnce(
  side: Side,
  { name, device, slices }: Job,
  give: (results: Results) => void,
  start?: Start,
): Promise<Times & { startMs: number }> {
  if (side === 'plain') return { startMs: 0, ...(await timed(() => PLAIN[name](slices, give))) };

  const beganMs = performance.now();
  // The library is imported only now, so that a cold run pays for its time and its memory.
  start ??= (await import('gpu-actors')).startSilo;
  const query = (await import('../../examples/nexmark/queries/index.js')).QUERIES[name];
  const storage = side === 'durable' ? mkdtempSync(join(tmpdir(), 'nexmark-')) : undefined;
  try {
    await using silo = await start({ actors: query.actors, device, storage, clock: 'manual' });
    // A lone silo has given its last events when its last call settles, so stopping it need not be timed.
    const fed = new AbortController();
    const run = () =>
      Promise.all([
        follow(query, silo, give, fed.signal),
        replay(query, silo, slices, give, storage ? DURABLE_SLICES : 1).finally(() => fed.abort()),
      ]);
    return { startMs: performance.now() - beganMs, ...(await timed(run)) };
  } finally {
    if (storage) rmSync(storage, { recursive: true });
  }
}
