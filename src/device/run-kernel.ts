import type { GpuActorsError } from '../base/errors.js';
import { COUNT, requireOptions, SIGNAL, TIMEOUT } from '../base/options.js';
import { Binding } from './binding.js';
import { extentOf, requireGroupSize, volumeOf } from './extent.js';
import { definitionOf } from './kernel-definition.js';
import type { RunOptions } from './kernel-types.js';
import { launcherOf } from './launcher.js';
import { Run } from './run.js';
import type { WorkOrder } from './work-order.js';

const NO_OPTIONS: RunOptions = {};
const RULES = { timeoutMs: TIMEOUT, signal: SIGNAL, groupSize: COUNT };

/** Checks and queues one run. A timed one gives the milliseconds that the kernel took by the device's clock. */
export function runKernel(
  order: WorkOrder,
  kernel: unknown,
  count: unknown,
  args: unknown,
  given: unknown,
  isTimed: boolean,
): Promise<number | void> {
  const binding = new Binding(order);
  try {
    order.requireOpen();
    const definition = definitionOf(kernel);
    const size = extentOf(count, 'The number of lanes or groups');
    const options = given === undefined ? NO_OPTIONS : checkRunOptions(given, definition.name);
    binding.bind(definition, args);
    const run = new Run(definition, size, binding, options, isTimed);
    if (volumeOf(size) > 0 && !run.isSettled) launcherOf(order).add(run);
    else run.end();
    return run.done;
  } catch (error) {
    binding[Symbol.dispose]();
    return Promise.reject(error as GpuActorsError);
  }
}

export function checkRunOptions(options: unknown, name: string): RunOptions {
  const { timeoutMs, signal, groupSize } = requireOptions<RunOptions>(options, `A run of ${name}`, RULES);
  if (groupSize !== undefined) requireGroupSize([groupSize, 1, 1]);
  return { timeoutMs, signal, groupSize };
}
