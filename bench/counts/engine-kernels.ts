// The kernels that the engine makes for a GPU, compiled with no device.
import { actorPrograms } from '../../src/cli/programs/programs.js';
import type { MachineKernel } from '../../src/compiler/ir/machine.js';
import { outlinePlan } from '../../src/engine/plan.js';
import { analysePlan, type Analysis } from '../../src/engine/analysis.js';
import { behaviourOf } from '../../src/schema/actor.js';

export const analysisOf = (implementation: unknown): Analysis =>
  analysePlan(outlinePlan([behaviourOf(implementation)]));

/** By the names that `gpu-actors compile` gives them, such as `silo.calls` and `Sensor.observe`. */
export function gpuKernelsOf(implementation: unknown): Map<string, () => MachineKernel> {
  const programs = actorPrograms(analysisOf(implementation), 'gpu');
  return new Map(programs.map(({ name, machine }) => [name, machine]));
}

/** All the kernels that run the bulk calls of one message, which is named as in `Sensor.observe`. */
export const bulkKernelsOf = (implementation: unknown, message: string): MachineKernel[] =>
  [...gpuKernelsOf(implementation)]
    .filter(([name]) => name === message || name.startsWith(`${message}.`))
    .map(([, machine]) => machine());
