import { availableParallelism, cpus } from 'node:os';
import { findGpu } from '../src/device/cuda/discover.js';
import { GpuActorsError } from '../src/schema/errors.js';

export interface Machine {
  readonly cpu: string;
  readonly cores: number;
  readonly node: string;
  readonly gpu: { readonly name: string } | { readonly missing: string };
}

export async function describeMachine(): Promise<Machine> {
  const gpu = await findGpu(0).then(
    ({ name }) => ({ name }),
    (error) => {
      if (error instanceof GpuActorsError) return { missing: error.message };
      throw error;
    },
  );
  return { cpu: cpus()[0]?.model.trim() ?? 'unknown', cores: availableParallelism(), node: process.version, gpu };
}
