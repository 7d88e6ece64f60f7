import type { CpuBackend } from '../../device/backend.js';
import type { Executor, RunnerContext } from '../executor.js';
import { Scratch } from '../scratch.js';
import { CpuCalls } from './calls.js';
import { CpuInline } from './inline.js';
import { runCpuRows } from './rows.js';
import { rowsRoutine } from './rows-kernel.js';
import { CPU_SETTINGS, WORK_PER_SLICE, type CpuSettings } from './settings.js';
import { CpuSmallBulk } from './small-bulk.js';
import { trySweep } from './sweep.js';

/** Runs turns as WebAssembly: short work on the calling thread, and the rest on the backend's workers. */
export async function cpuExecutor(
  backend: CpuBackend,
  context: RunnerContext,
  chosen?: Partial<CpuSettings>,
): Promise<Executor> {
  const { analysis, resources, routines } = context;
  const settings = { ...CPU_SETTINGS, ...chosen };
  const laneLimits = { smallRound: settings.inlineRows, allowance: WORK_PER_SLICE.here };
  const scratch = resources.use(new Scratch(backend));
  const calls = resources.use(new CpuCalls(backend, context, laneLimits));
  const smallBulk = resources.use(new CpuSmallBulk(backend, context, calls, 2 * settings.inlineRows));
  return {
    calls,
    smallBulk,
    inline: new CpuInline(analysis, calls, smallBulk),
    laneLimits,
    sendsAsRows: Infinity,
    timersAtOnce: Math.floor((8 * settings.chunkBytes) / analysis.messages.stride),
    async runRows(job) {
      if (job.hasDistinctKeys && job.rows > settings.inlineRows && (await trySweep(job, backend, context, scratch)))
        return;
      const routine = routines.get([job.source, rowsRoutine], () => rowsRoutine(analysis, job.source));
      await runCpuRows(job, { ...context, backend, scratch, spare: smallBulk.memory, settings, routine });
    },
  };
}
