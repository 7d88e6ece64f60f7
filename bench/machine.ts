import { availableParallelism, cpus } from 'node:os';
import { findGpu } from '../src/device/cuda/discover.js';
import { GpuActorsError } from '../src/base/errors.js';

export interface Machine {
  readonly cpu: string;
  readonly cores: number;
  readonly node: string;
  readonly gpu: { readonly name: string } | { readonly missing: string };
  /** What ran in a GPU's place, if anything did. No figure is then a GPU's. */
  readonly standIn?: string;
}

export const describeHost = (): Omit<Machine, 'gpu'> => ({
  cpu: cpus()[0]?.model.trim() ?? 'unknown',
  cores: availableParallelism(),
  node: process.version,
});

export async function describeMachine(): Promise<Machine> {
  const gpu = await findGpu(0).then(
    ({ name }) => ({ name }),
    (error) => {
      if (error instanceof GpuActorsError) return { missing: error.message };
      throw error;
    },
  );
  return { ...describeHost(), gpu };
}
