import type { GpuBackend } from '../../device/backend.js';
import type { Executor, RunnerContext } from '../executor.js';
import type { RowJob } from '../row-job.js';
import { Scratch } from '../scratch.js';
import { ping, ringWorks } from './probe.js';
import { Ring } from './ring.js';
import { RingCalls } from './ring-calls.js';
import type { RowQueues } from './row-context.js';
import { runLargeJob } from './rows.js';
import { GPU_SETTINGS, WORK_PER_POLL, type GpuSettings } from './settings.js';
import { isSmallJob, runSmallJob } from './small-job.js';

/** Runs single calls through the ring, and rows through launches. Both use the same actors, so the ring parks for rows. */
export async function gpuExecutor(
  backend: GpuBackend,
  context: RunnerContext,
  chosen?: Partial<GpuSettings>,
): Promise<Executor> {
  const { device, resources } = context;
  const settings = { ...GPU_SETTINGS, ...chosen };
  const laneLimits = { smallRound: settings.smallRound, allowance: WORK_PER_POLL };
  const [scratch, packing] = [resources.use(new Scratch(backend)), resources.use(new Scratch(backend, 'pinned'))];
  let kept: RowQueues | undefined;
  let residency: Disposable | undefined;
  resources.defer(() => {
    residency?.[Symbol.dispose]();
    for (const queue of Object.values(kept ?? {}) as RowQueues['compute'][]) queue.close();
  });
  const ring = await Ring.open(context, settings, laneLimits);

  async function runRows(job: RowJob): Promise<void> {
    const queues = (kept ??= await device.whenReady(() => ({
      copyIn: backend.createQueue(),
      compute: backend.createQueue(),
      copyOut: backend.createQueue(),
      urgent: backend.createQueue('urgent'),
    })));
    const isSmall = isSmallJob(job, settings);
    const rowContext = { ...context, backend, queues, scratch, packing, settings };
    const [outcome] = await Promise.allSettled([(isSmall ? runSmallJob : runLargeJob)(job, rowContext)]);

    // Even after a failure, the queues must be done with the caller's columns. A queue that has failed is replaced.
    const used = isSmall ? [queues.compute] : [queues.copyIn, queues.compute, queues.copyOut];
    if (job.signal.aborted) used.push(queues.urgent);
    const drained = await Promise.allSettled(used.map((queue) => queue.finished()));
    if (drained.some(({ status }) => status === 'rejected')) kept = undefined;
    for (const each of [outcome, ...drained]) if (each.status === 'rejected') throw each.reason;
  }

  return {
    calls: new RingCalls(ring, context),
    runRows,
    laneLimits,
    sendsAsRows: settings.smallRound + 1,
    timersAtOnce: Math.floor((64 * settings.chunkRows) / context.analysis.messages.stride),
    async open() {
      // A build in the background would otherwise count against the first call's deadline.
      await ring.routine.programOn(backend).built;
      residency = backend.claimResidency(() => ring.requestPark());
      // If the kernel cannot stay resident, each batch launches it, and it ends when it has served that batch.
      ring.idleNs = residency && (await ringWorks(ring)) ? settings.idleNs : 0;
      // An OpenCL driver may leave part of the build to the first launch.
      await backend.limitStartUp?.(() => ping(ring));
    },
  };
}
