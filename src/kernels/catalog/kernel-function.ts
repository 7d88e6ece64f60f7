import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { filling } from '../../device/binding.js';
import { LocalDevice } from '../../device/device.js';
import type { DeviceArray } from '../../device/device-types.js';
import type { RunOptions } from '../../device/kernel-types.js';
import { decoderOf } from '../../schema/codec.js';
import { assembleColumn, newArrays, splitColumn } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import type { Type } from '../../schema/types.js';
import { isDeviceArray, type Named, type Plan } from './plan.js';
import { runRows } from './rows.js';
import type { AnyCatalogEntry, OnDeviceOptions, Results } from './types.js';

type Target = Parameters<AnyCatalogEntry['on']>[0];

/** How many of a batch's calls run at once: enough to overlap, without binding all the batch's inputs together. */
const CALLS_IN_FLIGHT = 256;

export function kernelFunction(plan: Plan, device: Target, given: unknown): ReturnType<AnyCatalogEntry['on']> {
  const constants = plan.pick(given, plan.constants, 'the constants');
  const argsOf = (input: unknown): Named => ({ ...constants, ...plan.pick(input, plan.inputs, 'the input') });

  async function onHost(input: unknown, options?: RunOptions): Promise<Named> {
    const args = argsOf(input);
    const { size, lengthOf } = plan.measure(args);
    const outputs: Named = {};
    const filled: TypedArray[] = [];
    for (const name of plan.outputs) {
      const { of } = plan.arrayOf(name);
      const start = args[name];
      const column = isDeviceArray(start) ? await start.read() : start;
      const arrays = plan.inputs.includes(name)
        ? splitColumn(of, column, `${plan.name}: args.${name}`).arrays.map((array) => array.slice())
        : newArrays(of, lengthOf(name));
      outputs[name] = assembleColumn(of, arrays);
      if (size === lengthOf(name) && plan.fills(name)) filled.push(...arrays);
    }
    await filling(filled, () => device.run(plan.kernel, size, { ...args, ...outputs } as never, options));
    return outputs;
  }

  async function onDevice(columns: unknown, given?: OnDeviceOptions): Promise<Record<string, DeviceArray<unknown>>> {
    const { preserve, ...options } = given ?? {};
    const args = argsOf(columns);
    const { size, lengthOf } = plan.measure(args);
    const outputs = plan.pick(columns, plan.outputs, 'the input');
    const made: DeviceArray<unknown>[] = [];
    try {
      for (const [name, start] of Object.entries(outputs)) {
        const isOnDevice = isDeviceArray(start);
        if (isOnDevice && !preserve) continue;
        const isInput = plan.inputs.includes(name);
        if (!isInput && !isOnDevice && start !== undefined) {
          throw invalidArgument(`${plan.name}: ${name} is ${describe(start)}. Pass a device array, or leave it out.`);
        }
        const [{ of }, length] = [plan.arrayOf(name), lengthOf(name)];
        // No one else has the array until the run has succeeded, so one that the kernel fills needs no zeros.
        const isFilled = device instanceof LocalDevice && size === length && plan.fills(name);
        const array = await (isFilled
          ? LocalDevice.allocateStale(device, of, length)
          : device.allocate(of as Type, length));
        made.push(array);
        outputs[name] = array;
        if (isOnDevice) await array.copyFrom(start);
        else if (isInput) await array.write(start);
      }
      await device.run(plan.kernel, size, { ...args, ...outputs } as never, options);
      return outputs as Record<string, DeviceArray<unknown>>;
    } catch (error) {
      for (const array of made) array[Symbol.dispose]();
      throw error;
    }
  }

  async function batch(inputs: readonly unknown[], options?: RunOptions): Promise<Results<Named>> {
    if (!Array.isArray(inputs)) throw invalidArgument(`${plan.name}: the batch is ${describe(inputs)}. Pass an array.`);
    if (plan.elementwise) return runRows(plan, inputs, (columns) => onHost(columns, options));
    const results: Results<Named> = { values: [], errors: [] };
    for (let first = 0; first < inputs.length; first += CALLS_IN_FLIGHT) {
      const calls = Array.from(inputs.slice(first, first + CALLS_IN_FLIGHT), (input) => onHost(input, options));
      for (const outcome of await Promise.allSettled(calls)) {
        if (outcome.status === 'rejected') results.errors.push({ index: results.values.length, error: outcome.reason });
        results.values.push(outcome.status === 'fulfilled' ? outcome.value : undefined);
      }
    }
    return results;
  }

  async function call(input: unknown, options?: RunOptions): Promise<Named> {
    const { values, errors } = await batch([input], options);
    if (errors.length > 0) throw errors[0].error;
    return values[0]!;
  }

  async function prepare(): Promise<void> {
    plan.requireOnlyOutputsWritten();
    const blanks = [...plan.inputs, ...plan.outputs].map((name) => [name, blankOf(plan.shapeOf(name))]);
    await device.run(plan.kernel, 0, { ...constants, ...Object.fromEntries(blanks) } as never);
  }
  return Object.assign(call, { batch, onDevice, prepare });
}

/** The smallest valid argument for a parameter. */
function blankOf(shape: Shape): unknown {
  if (shape.kind === 'array') return assembleColumn(shape.of, newArrays(shape.of, shape.length ?? 0));
  if (shape.kind !== 'struct') return decoderOf(shape)(new DataView(new ArrayBuffer(layoutOf(shape).bytes)), 0);
  return Object.fromEntries(Object.entries(shape.fields).map(([name, field]) => [name, blankOf(field)]));
}
