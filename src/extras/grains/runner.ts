import type { BrokerOptions } from '../../device/broker/types.js';
import { openBroker } from '../../index.js';
import type { AnyCatalogEntry, Broker, Catalog, Device, GpuActorsError, Results } from '../../index.js';

export interface KernelGrainOptions extends Pick<BrokerOptions, 'fallback'> {
  readonly catalog: Catalog;
  /** Devices to use beside the silo's own, which the caller closes. The resident grain does not use them. */
  readonly devices?: readonly Device[];
  /** How many batches one batch grain runs at once, over all its calls. The default is two for each device. */
  readonly maxConcurrent?: number;
}

export interface Task {
  readonly entry: AnyCatalogEntry;
  readonly constants: object | undefined;
  /** A device's id, back end or kind. */
  readonly device?: string;
  readonly profile?: boolean;
  readonly signal?: AbortSignal;
}

export interface BatchOutcome extends Results<Record<string, unknown>> {
  /** The id of the device that it ended on. */
  device: string;
  kernelMs: number;
  /** How often it was run again for want of memory. */
  retries: number;
}

const MAX_QUEUED = 16_384;

const codeOf = (error: unknown): string | undefined => (error as GpuActorsError | undefined)?.code;

/** Runs lists of inputs on a grain's devices, in whatever pieces fit. */
export class Runner {
  readonly maxConcurrent: number;
  readonly #broker: Broker;

  static async open(own: Device, options: KernelGrainOptions): Promise<Runner> {
    const devices = [own, ...(options.devices ?? [])];
    const { fallback, maxConcurrent = 2 * devices.length } = options;
    return new Runner(await openBroker({ devices, fallback, maxConcurrent, maxQueued: MAX_QUEUED }), maxConcurrent);
  }

  private constructor(broker: Broker, maxConcurrent: number) {
    this.#broker = broker;
    this.maxConcurrent = maxConcurrent;
  }

  /** Runs one batch. It rejects only if no device could be had or its device failed: other errors are an input's. */
  async run(task: Task, inputs: readonly object[]): Promise<BatchOutcome> {
    const outcome: BatchOutcome = { values: [], errors: [], device: '', kernelMs: 0, retries: 0 };
    let unfitted: BatchOutcome['errors'] | undefined;
    const job = async (device: Device): Promise<void> => {
      outcome.device = device.info.id;
      unfitted = await runWhatFits(task, device, inputs, unfitted, outcome);
      // Throwing `OUT_OF_MEMORY` makes the broker try the CPU.
      if (unfitted.length > 0) throw unfitted[0].error;
    };
    const options = { label: task.entry.name, signal: task.signal };
    const device = this.#preferred(task.device);
    try {
      await this.#broker.submit(job, { ...options, device }).catch((error: unknown) => {
        const isUnusable =
          codeOf(error) === 'OUT_OF_MEMORY' || (codeOf(error) === 'DEVICE_LOST' && outcome.device === '');
        if (device && isUnusable) return this.#broker.submit(job, options);
        throw error;
      });
    } catch (error) {
      if (codeOf(error) !== 'OUT_OF_MEMORY' || !unfitted) throw error;
    }
    outcome.errors = [...outcome.errors, ...unfitted!].sort((a, b) => a.index - b.index);
    return outcome;
  }

  close(): Promise<void> {
    return this.#broker.close();
  }

  #preferred(name: string | undefined): Device | undefined {
    return this.#broker.devices.find(({ info }) => name === info.id || name === info.backend || name === info.kind);
  }
}

/** Runs the inputs, halving the batch while memory is short, and gives those that do not fit even alone. */
async function runWhatFits(
  { entry, constants, profile, signal }: Task,
  device: Device,
  inputs: readonly object[],
  only: BatchOutcome['errors'] | undefined,
  outcome: BatchOutcome,
): Promise<BatchOutcome['errors']> {
  const timed: Pick<Device, 'allocate' | 'run'> = {
    allocate: (...args) => device.allocate(...args),
    run: (...args) => device.time(...args).then((ms) => void (outcome.kernelMs += ms)),
  };
  const { batch } = entry.on(profile ? timed : device, constants);
  let unfitted: BatchOutcome['errors'] = [];
  const classify = (errors: BatchOutcome['errors']): void => {
    for (const failure of errors) {
      if (DEVICE_FAILURES.includes(failure.error.code)) throw failure.error;
      (failure.error.code === 'OUT_OF_MEMORY' ? unfitted : outcome.errors).push(failure);
    }
  };
  if (only) unfitted = only;
  else {
    const { values, errors } = await batch(inputs, { signal });
    [outcome.values, outcome.errors] = [values, []];
    classify(errors);
  }
  // What another device had no room for is first tried whole.
  for (let size = only ? 2 * only.length : inputs.length; unfitted.length > 0 && size > 1;) {
    const positions = unfitted.map(({ index }) => index);
    size = Math.ceil(size / 2);
    if (size < positions.length) outcome.retries++;
    unfitted = [];
    for (let first = 0; first < positions.length; first += size) {
      const part = positions.slice(first, first + size);
      // Rows are all of one size, so where some did not fit, as many others would not either.
      if (entry.elementwise && unfitted.length > 0)
        part.forEach((index) => unfitted.push({ index, error: unfitted[0].error }));
      else {
        const { values, errors } = await batch(
          part.map((position) => inputs[position]),
          { signal },
        );
        values.forEach((value, i) => (outcome.values[part[i]] = value));
        classify(errors.map(({ index, error }) => ({ index: part[index], error })));
      }
    }
  }
  return unfitted;
}

const DEVICE_FAILURES: readonly unknown[] = ['DEVICE_LOST', 'DEVICE_ERROR', 'OVERLOADED', 'USE_AFTER_RELEASE'];
