import { describe } from '../base/describe.js';
import { invalidArgument, type GpuActorsError } from '../base/errors.js';
import { requireCount } from '../schema/columns.js';
import { Binding } from './binding.js';
import { extentOf, requireGroupSize, volumeOf } from './extent.js';
import { definitionOf } from './kernel-definition.js';
import type { RunOptions } from './kernel-types.js';
import { launcherOf } from './launcher.js';
import { checkOptions } from './options.js';
import { Run } from './run.js';
import type { WorkOrder } from './work-order.js';

const NO_OPTIONS: RunOptions = {};

export function runKernel(
  order: WorkOrder,
  kernel: unknown,
  size: unknown,
  args: unknown,
  options?: unknown,
): Promise<void> {
  return start(order, kernel, size, args, options, false) as Promise<void>;
}

/** Gives the milliseconds that the kernel took by the device's clock, without its transfers. */
export function timeKernel(
  order: WorkOrder,
  kernel: unknown,
  size: unknown,
  args: unknown,
  options?: unknown,
): Promise<number> {
  return start(order, kernel, size, args, options, true) as Promise<number>;
}

function start(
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
  const { timeoutMs, signal, groupSize } = checkOptions(
    options as RunOptions,
    ['timeoutMs', 'signal', 'groupSize'],
    `A run of ${name}`,
  );
  if (timeoutMs !== undefined && !(typeof timeoutMs === 'number' && timeoutMs >= 0)) {
    throw invalidArgument(`${name}: timeoutMs is ${describe(timeoutMs)}. Pass a number of milliseconds, or Infinity.`);
  }
  if (signal !== undefined && typeof signal?.addEventListener !== 'function') {
    throw invalidArgument(`${name}: signal is ${describe(signal)}. Pass an AbortSignal.`);
  }
  if (groupSize !== undefined) requireGroupSize([requireCount(groupSize, `${name}: groupSize`, 2 ** 32), 1, 1]);
  return { timeoutMs, signal, groupSize };
}
