// Runs rows one after another within a time limit, and keeps the report up to date while they run.
import { appendFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Finding, StepName, Task } from './plan.js';

export const NOT_STARTED = 'The run ended before it started.';

/** No row does anything useful in less. */
const MIN_LIMIT_MS = 2000;
/** How often what a running row has printed is saved. */
const SAVE_MS = 2000;
const TAIL_LINES = 6;

export interface Scheduled extends Task {
  readonly step: StepName;
}

export interface RowResult extends Finding {
  readonly step: StepName;
  readonly name: string;
  readonly seconds: number;
  /** The file in the archive that holds its output. */
  readonly log?: string;
}

export interface Schedule {
  /** Where the logs go. */
  readonly folder: string;
  /** How long all the rows may take. */
  readonly limitMs: number;
  /** What each row's limit is multiplied by. */
  readonly stretch: number;
  /** Gets every row's result so far, whenever one changes. They are true even if nothing more is run. */
  save(results: readonly RowResult[]): void;
  onEnd(result: RowResult): void;
}

/** Runs every row that there is time for, whatever becomes of those before it. */
export async function runRows(tasks: readonly Scheduled[], schedule: Schedule): Promise<RowResult[]> {
  const deadlineMs = performance.now() + schedule.limitMs;
  const results = tasks.map(({ step, name, lacks = NOT_STARTED }): RowResult => {
    return { step, name, verdict: 'not measured', detail: lacks, seconds: 0 };
  });
  mkdirSync(join(schedule.folder, 'logs'), { recursive: true });
  schedule.save(results);

  for (const [at, task] of tasks.entries()) {
    const leftMs = deadlineMs - performance.now();
    if (task.lacks || leftMs < MIN_LIMIT_MS) continue;
    // Where there is more time than the remaining rows ask for, as when a step runs alone, they share it.
    const askedMs = tasks.slice(at).reduce((sum, { lacks, limitMs }) => sum + (lacks ? 0 : limitMs), 0);
    const limitMs = Math.min(leftMs, task.limitMs * Math.max(schedule.stretch, leftMs / askedMs));
    const log = `logs/${String(at + 1).padStart(2, '0')}-${task.step}.log`;
    const startMs = performance.now();
    await runRow(task, limitMs, join(schedule.folder, log), (finding) => {
      results[at] = { ...results[at], ...finding, seconds: Math.round(performance.now() - startMs) / 1e3, log };
      schedule.save(results);
    });
    schedule.onEnd(results[at]);
  }
  return results;
}

async function runRow(task: Task, limitMs: number, logFile: string, save: (finding: Finding) => void): Promise<void> {
  let [output, savedLength] = ['', -1];
  function onOutput(text: string): void {
    output += text;
    appendFileSync(logFile, text);
  }
  function saveSoFar(): void {
    if (output.length === savedLength) return;
    savedLength = output.length;
    const { verdict, detail } = (task.soFar ?? lastLinesOf)(output);
    save({ verdict, detail: `The run ended during it. ${detail}`.trim() });
  }

  onOutput('');
  saveSoFar();
  const timer = setInterval(saveSoFar, SAVE_MS);
  const finding = await task
    .run({ limitMs, onOutput })
    .catch((error): Finding => ({ verdict: 'failed', detail: String(error) }));
  clearInterval(timer);
  save(finding);
}

const lastLinesOf = (output: string): Finding => ({
  verdict: 'not measured',
  detail: output.trim().split('\n').slice(-TAIL_LINES).join('\n'),
});
