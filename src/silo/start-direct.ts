import type { CoreSetting } from '../actors/direct/core.js';
import { startDirectSilo } from '../actors/direct/start.js';
import { Grains } from '../grains/hosting.js';
import type { Silo } from '../grains/types.js';
import { checkSiloOptions } from './options.js';
import { startGrains } from './start-grains.js';
import type { SiloOptions } from './types.js';

/** Starts a lone silo on a local device. Tests and benchmarks pass their own clock, store or sizes in `setting`. */
export async function startWith(options: SiloOptions, setting: CoreSetting): Promise<Silo> {
  const program = checkSiloOptions(options);
  const grains = new Grains(options.actors, options.grains, program.clock);
  const { silo, store } = await startDirectSilo(program, { ...options, grains }, setting);
  return startGrains(silo, grains, { ...setting, store });
}
