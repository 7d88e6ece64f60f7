import type { SiloOptions } from 'gpu-actors';
import type { Program } from '../../src/actors/program.js';
import { reused } from '../../src/engine/reuse.js';
import { pinned } from '../../src/silo/devices.js';
import { checkSiloOptions } from '../../src/silo/options.js';

/** One program for all silos that list the same actors, so that they share compiled kernels and captured values. */
export function sharedProgram(options: SiloOptions): Program {
  const program = checkSiloOptions(options);
  const actors = options.actors.filter((entry) => typeof entry !== 'function');
  return reused([sharedProgram, ...actors, JSON.stringify([options.seed, options.limits, options.clock])], () =>
    pinned(program),
  );
}
