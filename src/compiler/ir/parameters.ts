import { roundUp } from '../../schema/layout.js';
import { limitExceeded } from '../../schema/shape.js';
import type { MachineKernel } from './machine.js';

/** The most bytes of parameters that CUDA allows. The CPU enforces it too, so that what loads there loads on a GPU. */
export const MAX_PARAMETER_BYTES = 4096;

export const bytesOfParameter = (type: MachineKernel['parameters'][number]): 4 | 8 =>
  type === 'i32' || type === 'f32' ? 4 : 8;

/** The size of a kernel's parameters on CUDA, where they lie in order, each aligned to its size. */
export const parameterBytesOf = ({ parameters }: MachineKernel): number =>
  parameters.map(bytesOfParameter).reduce((end: number, bytes) => roundUp(end, bytes) + bytes, 0);

export function checkParameterBytes(kernel: MachineKernel): void {
  const bytes = parameterBytesOf(kernel);
  if (bytes <= MAX_PARAMETER_BYTES) return;
  throw limitExceeded(
    `A kernel has ${bytes} bytes of parameters, and the limit is ${MAX_PARAMETER_BYTES}. Pass fewer.`,
  );
}
