import { measureInChild } from './isolate.js';
import { describeMachine, type Machine } from './machine.js';
import type { Outcome } from './measure.js';
import type { Row, Setting, Sizes } from './row.js';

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
  const results: Result[] = [];
  for (const row of rows) {
    if (row.device === 'cuda' && 'missing' in machine.gpu) {
      results.push(resultOf(row, { verdict: 'not measured', reason: machine.gpu.missing }));
    } else {
      onStart?.(row);
      results.push(resultOf(row, await measureInChild(row, where)));
    }
  }
  return { machine, sizes: where.sizes, results };
}

export function resultOf({ device, measure, unit, baseline, goal, absolute }: Row, outcome: Outcome): Result {
  const against = baseline && { name: baseline.name, description: baseline.description };
  return { device, measure, unit, against, goal, absolute, ...outcome };
}
