import { availableParallelism, cpus } from 'node:os';
import { GpuActorsError } from 'gpu-actors';
import { findGpu } from '../src/device/cuda/discover.js';
import { measureInChild } from './isolate.js';
import type { Outcome } from './measure.js';
import type { Row, Setting, Sizes } from './row.js';

export interface Machine {
  readonly cpu: string;
  readonly cores: number;
  readonly node: string;
  readonly gpu: { readonly name: string } | { readonly missing: string };
}

export interface Result extends Outcome, Pick<Row, 'device' | 'measure' | 'unit' | 'goal' | 'absolute'> {
  readonly against?: { readonly name: string; readonly description: string };
}

/** All that a run found. `--json` prints it as it is. */
export interface Report {
  readonly machine: Machine;
  readonly sizes: Sizes;
  readonly results: readonly Result[];
}

export async function reportOn(
  rows: readonly Row[],
  where: Pick<Setting, 'sizes' | 'programs'>,
  onStart?: (row: Row) => void,
): Promise<Report> {
  const machine = await describeMachine();
  function outcomeOf(row: Row): Outcome {
    if (row.device === 'cuda' && 'missing' in machine.gpu)
      return { verdict: 'not measured', reason: machine.gpu.missing };
    onStart?.(row);
    return measureInChild(row, where);
  }
  const results = rows.map((row): Result => {
    const { device, measure, unit, baseline, goal, absolute } = row;
    const against = baseline && { name: baseline.name, description: baseline.description };
    return { device, measure, unit, against, goal, absolute, ...outcomeOf(row) };
  });
  return { machine, sizes: where.sizes, results };
}

async function describeMachine(): Promise<Machine> {
  const gpu = await findGpu(0).then(
    ({ name }) => ({ name }),
    (error) => {
      if (error instanceof GpuActorsError) return { missing: error.message };
      throw error;
    },
  );
  return { cpu: cpus()[0]?.model.trim() ?? 'unknown', cores: availableParallelism(), node: process.version, gpu };
}
