import { f32, type GrainRef } from 'gpu-actors';
import type { Handle, ResidentGrain } from 'gpu-actors/grains';
import type { diffusion } from './kernels.js';

export const RATE = 0.25;

/** Runs the steps without the temperatures leaving the device. The caller releases the handle that it gives. */
export async function spreadHeat(
  memory: GrainRef<ResidentGrain>,
  start: Float32Array,
  steps: number,
): Promise<Handle<Float32Array>> {
  let [before, after] = [await memory.allocate(f32, start.length), await memory.allocate(f32, start.length)];
  await memory.write(before, start);
  for (let step = 0; step < steps; step++) {
    await memory.run<typeof diffusion>('diffuse', { args: { before, after }, constants: { rate: RATE } });
    [before, after] = [after, before];
  }
  await memory.release(after);
  return before;
}
