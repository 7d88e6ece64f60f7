import type { Queue } from './backend.js';
import { Report, REPORTS, type Reports } from './reports.js';
import type { Run } from './run.js';
import type { WorkOrder } from './work-order.js';

const launchers = new WeakMap<WorkOrder, Launcher>();

export function launcherOf(order: WorkOrder): Launcher {
  if (!launchers.has(order)) launchers.set(order, new Launcher(order));
  return launchers.get(order)!;
}

/** Gives runs their turns on a device. Neighbours that use only device memory share one, and so one wait. */
class Launcher {
  readonly #order: WorkOrder;
  #reports: Reports | undefined;
  /** A turn that has yet to begin, and what `order.idle` is for as long as nothing has been asked for since. */
  #open: { runs: Run[]; idle: unknown } | undefined;

  constructor(order: WorkOrder) {
    this.#order = order;
  }

  add(run: Run): void {
    const open = this.#open;
    if (run.canOverlap && open?.idle === this.#order.idle && open.runs.length < REPORTS)
      return void open.runs.push(run);
    const runs = [run];
    const outcomes = new Map<Run, { error: unknown }>();
    this.#order
      .run((queue) => this.#launch(queue, runs, outcomes))
      .then(
        () => runs.forEach((each) => each.end(outcomes.get(each))),
        (error: unknown) => {
          runs.forEach((each) => each.end(outcomes.get(each) ?? { error }));
        },
      );
    this.#open = run.canOverlap ? { runs, idle: this.#order.idle } : undefined;
  }

  async #launch(queue: Queue, runs: Run[], outcomes: Map<Run, { error: unknown }>): Promise<void> {
    if (this.#open?.runs === runs) this.#open = undefined;
    const { backend } = this.#order;
    const reports = (this.#reports ??= Report.allocate(backend));
    const launched: Run[] = [];
    for (const run of runs) {
      try {
        if (run.isSettled) continue;
        const loading = run.definition.load(backend, run.variant);
        const kernel = 'launch' in loading ? loading : await loading;
        if (run.isSettled) continue;
        run.launch(queue, kernel, reports.all[launched.length]);
        launched.push(run);
      } catch (error) {
        outcomes.set(run, { error });
      }
    }
    try {
      await queue.finished();
    } catch (error) {
      // The launches may have left their reports in any state.
      this.#reports = undefined;
      reports.free();
      throw error;
    }
    for (const run of launched) {
      if (run.needsCollecting) await run.collect(queue).catch((error: unknown) => outcomes.set(run, { error }));
    }
  }
}
