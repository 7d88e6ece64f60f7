import type { GpuBackend } from '../../device/backend.js';
import type { Routine } from '../../device/routine.js';
import type { RowSource } from '../code/row-source.js';
import type { Executor, RunnerContext } from '../executor.js';
import { reused, reusedRoutine } from '../reuse.js';
import type { RowJob } from '../row-job.js';
import { Scratch } from '../scratch.js';
import { ping, ringWorks } from './probe.js';
import { Ring } from './ring.js';
import { RingCalls } from './ring-calls.js';
import type { GpuRowContext, RowQueues } from './row-context.js';
import { rowRoutines, type RowRoutines } from './row-kernels.js';
import { GpuRowRun } from './rows.js';
import { GPU_SETTINGS, WORK_PER_POLL, type GpuSettings } from './settings.js';
import { isSmallJob, PackingBuffer, runSmallJob } from './small-job.js';
import { smallJobRoutine } from './small-job-kernel.js';

/** Single calls go through the ring, and rows through launches. They share one state, so the ring parks for those. */
export function gpuExecutor(backend: GpuBackend, context: RunnerContext, chosen?: Partial<GpuSettings>): Executor {
  const settings = { ...GPU_SETTINGS, ...chosen };
  const laneLimits = { smallRound: settings.smallRound, allowance: WORK_PER_POLL };
  const ring = new Ring(backend, context, settings, laneLimits);
  const scratch = new Scratch(backend);
  const packing = new PackingBuffer(backend);
  const smallRoutines = new Map<RowSource, Routine>();
  const largeRoutines = new Map<RowSource, RowRoutines>();
  let kept: RowQueues | undefined;
  let residency: Disposable | undefined;

  async function runSmall(job: RowJob, rowContext: GpuRowContext): Promise<void> {
    const { source } = job;
    if (!smallRoutines.has(source))
      smallRoutines.set(
        source,
        reusedRoutine([source, smallJobRoutine], () => smallJobRoutine(context.analysis, source)),
      );
    return runSmallJob(job, rowContext, smallRoutines.get(source)!, packing);
  }

  async function runLarge(job: RowJob, rowContext: GpuRowContext): Promise<void> {
    const { source } = job;
    if (!largeRoutines.has(source)) {
      const { longRun } = settings;
      const { tickets, turns, longRuns } = reused([source, rowRoutines, longRun], () =>
        rowRoutines(context.analysis, source, longRun),
      );
      largeRoutines.set(source, { tickets: tickets.twin(), turns: turns.twin(), longRuns: longRuns?.twin() });
    }
    return new GpuRowRun(job, { ...rowContext, routines: largeRoutines.get(source)! }).run();
  }

  async function run(job: RowJob): Promise<void> {
    await backend.whenLaunching?.();
    const queues = (kept ??= {
      copyIn: backend.createQueue(),
      compute: backend.createQueue(),
      copyOut: backend.createQueue(),
      urgent: backend.createQueue('urgent'),
    });
    const isSmall = isSmallJob(job, settings);
    const rowContext = { ...context, backend, queues, scratch, settings };
    const [outcome] = await Promise.allSettled([(isSmall ? runSmall : runLarge)(job, rowContext)]);

    // Whatever became of the job, nothing may still use its columns. A queue that has failed takes no more work.
    const used = isSmall ? [queues.compute] : [queues.copyIn, queues.compute, queues.copyOut];
    if (job.signal.aborted) used.push(queues.urgent);
    const drained = await Promise.allSettled(used.map((queue) => queue.finished()));
    if (drained.some(({ status }) => status === 'rejected')) kept = undefined;
    for (const each of [outcome, ...drained]) if (each.status === 'rejected') throw each.reason;
  }

  return {
    calls: new RingCalls(ring, context),
    rows: { run },
    laneLimits,
    /** Without a resident kernel, each batch launches the same one, which ends when it has served it. */
    async open() {
      // A build in the background would otherwise count against the first call's deadline.
      await ring.routine.programOn(backend).built;
      residency = backend.claimResidency(() => ring.requestPark());
      ring.idleNs = residency && (await ringWorks(ring)) ? settings.idleNs : 0;
      // An OpenCL driver may leave part of the build to the first launch.
      await backend.limitStartUp?.(() => ping(ring));
    },
    async [Symbol.asyncDispose]() {
      await ring[Symbol.asyncDispose]();
      residency?.[Symbol.dispose]();
      scratch[Symbol.dispose]();
      for (const queue of Object.values(kept ?? {}) as RowQueues['compute'][]) queue.close();
      packing[Symbol.dispose]();
      const large = [...largeRoutines.values()].flatMap(({ tickets, turns, longRuns }) => [tickets, turns, longRuns]);
      for (const routine of [...smallRoutines.values(), ...large]) routine?.unloadFrom(backend);
    },
  };
}
