// Measures Nexmark's queries on the CPU, in processes of their own.
import { totalmem } from 'node:os';
import type { QueryName } from '../../examples/nexmark/queries/index.js';
import { explain, resultIn } from '../../scripts/limited.js';
import { runProgram } from '../isolate.js';
import { describeHost } from '../machine.js';
import type { Batch } from './batch.js';
import type { Cold } from './cold.js';
import type { Scaled } from './scale.js';
import type { Side } from './sides.js';
import type { WarmFigures } from './warm.js';

export interface NexmarkSetting {
  readonly events: number;
  readonly rounds: number;
  readonly programs: string;
}

export interface Measured {
  readonly name: QueryName;
  readonly warm: WarmFigures;
  readonly cold: Record<Exclude<Side, 'durable'>, Cold>;
  /** It is missing if DuckDB failed. */
  readonly batch?: Batch;
}

/** All that a run found. `--json` prints it as it is. */
export interface NexmarkReport extends Omit<NexmarkSetting, 'programs'> {
  readonly machine: ReturnType<typeof describeHost>;
  readonly queries: readonly Measured[];
  readonly failures: readonly string[];
}

/** Plain JavaScript keeps its state on V8's heap, whose default limit is too low for some queries. */
const LIMITS = {
  limitMs: 3_600_000,
  variables: { NODE_OPTIONS: `--max-old-space-size=${Math.floor(totalmem() / 2 ** 20)}` },
};

async function figuresOf<Figures>(programs: string, program: string, args: readonly unknown[]): Promise<Figures> {
  const ending = await runProgram(programs, program, args, LIMITS);
  if (ending.problem) throw new Error(explain(ending));
  return resultIn(ending);
}

/** The queries share one process, since generating ten times the events takes longer than most of them do. */
export const measureScales = (names: readonly QueryName[], { events, programs }: NexmarkSetting): Promise<Scaled[]> =>
  figuresOf(programs, 'nexmark-scale', [{ events: 10 * events }, names]);

export async function measureNexmark(
  names: readonly QueryName[],
  { events, rounds, programs }: NexmarkSetting,
  onStart?: (what: string) => void,
): Promise<NexmarkReport> {
  const failures: string[] = [];

  const ask = <Figures>(program: string, ...args: unknown[]): Promise<Figures> =>
    figuresOf(programs, program, [{ events }, ...args]);

  async function attempt<T>(what: string, work: () => Promise<T>): Promise<T | undefined> {
    onStart?.(what);
    return work().catch((error) => void failures.push(`${what}: ${error.message}`));
  }

  async function measureQuery(name: QueryName, batch: Batch | undefined): Promise<Measured> {
    const warm = await ask<WarmFigures>('nexmark-warm', name, 'cpu', ['actors', 'durable'], rounds);
    const cold = {
      plain: await ask<Cold>('nexmark-cold', name, 'plain'),
      actors: await ask<Cold>('nexmark-cold', name, 'actors'),
    };
    const wrong = [cold.plain, cold.actors, batch].find((other) => other && other.results !== warm.results);
    if (wrong) throw new Error(`A cold run or DuckDB gave ${wrong.results} results, and not ${warm.results}.`);
    return { name, warm, cold, batch };
  }

  const batches = await attempt('DuckDB', () => ask<Batch[]>('nexmark-batch', names, rounds));
  const queries = [];
  for (const [at, name] of names.entries()) {
    const measured = await attempt(name, () => measureQuery(name, batches?.[at]));
    if (measured) queries.push(measured);
  }
  return { machine: describeHost(), events, rounds, queries, failures };
}
