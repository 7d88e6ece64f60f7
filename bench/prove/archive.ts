import { execFileSync } from 'node:child_process';
import { renameSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { worstOf, type Plan } from './plan.js';
import { fullReport } from './report.js';
import type { RowResult } from './schedule.js';

export const writeJson = (file: string, value: unknown): void =>
  writeFileSync(file, `${JSON.stringify(value, undefined, 2)}\n`);

/** Writes the report, and archives the folder of results. The new archive replaces the old in one step, so it is always whole. */
export function saveResults(plan: Plan, rows: readonly RowResult[], archive: string): void {
  const { folder, machine, generated, sizes, sweepSizes, soakCalls } = plan;
  writeFileSync(join(folder, 'report.txt'), fullReport(plan, rows));
  writeJson(join(folder, 'report.json'), {
    verdict: worstOf(rows),
    machine,
    generated,
    sizes,
    sweepSizes,
    soakCalls,
    rows,
  });
  writeFileSync(
    `${archive}.partial`,
    execFileSync('tar', ['-czf', '-', basename(folder)], { cwd: dirname(folder), maxBuffer: Infinity }),
  );
  renameSync(`${archive}.partial`, archive);
}
