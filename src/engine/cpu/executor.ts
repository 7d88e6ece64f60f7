import type { CpuBackend } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import type { RowSource } from '../code/row-source.js';
import type { Executor, RunnerContext } from '../executor.js';
import { reusedRoutine } from '../reuse.js';
import { Scratch } from '../scratch.js';
import { CpuCalls } from './calls.js';
import { CpuRowRun } from './rows.js';
import { rowsRoutine } from './rows-kernel.js';
import { WORK_PER_SLICE, CPU_SETTINGS, type CpuSettings } from './settings.js';

export function cpuExecutor(backend: CpuBackend, context: RunnerContext, chosen?: Partial<CpuSettings>): Executor {
  const settings = { ...CPU_SETTINGS, ...chosen };
  const laneLimits = { smallRound: settings.inlineRows, allowance: WORK_PER_SLICE.here };
  const calls = new CpuCalls(backend, context, laneLimits);
  const scratch = new Scratch(backend);
  const routines = new Map<RowSource, Routine>();
  return {
    calls,
    laneLimits,
    rows: {
      async run(job) {
        if (!routines.has(job.source))
          routines.set(
            job.source,
            reusedRoutine([job.source, rowsRoutine], () => rowsRoutine(context.analysis, job.source)),
          );
        await new CpuRowRun(job, { ...context, backend, scratch, settings, routine: routines.get(job.source)! }).run();
      },
    },
    async open() {},
    async [Symbol.asyncDispose]() {
      calls[Symbol.dispose]();
      scratch[Symbol.dispose]();
      for (const routine of routines.values()) routine.unloadFrom(backend);
    },
  };
}
