import { invalidArgument } from '../../base/errors.js';
import { COUNT, FLAG, FUNCTION, OBJECT, requireOptions, type Rule } from '../../base/options.js';
import { type GrainClass } from '../../index.js';
import { BatchGrain } from './batch.js';
import { ResidentGrain } from './resident.js';
import type { KernelGrainOptions } from './runner.js';
import { StreamGrain } from './stream.js';

const RULES: Record<keyof KernelGrainOptions, Rule> = {
  catalog: OBJECT,
  devices: [(value) => Array.isArray(value) && value.every((device) => device?.info), 'an array of open devices'],
  maxConcurrent: COUNT,
  fallback: [(value) => FLAG[0](value) || FUNCTION[0](value), 'true, or a function that takes the reports'],
};

/**
 * The batch, stream and resident grains, for a silo to host.
 *
 * @example
 * await using silo = await startSilo({ actors: kernelGrains({ catalog }) });
 * const { values } = await silo.get(BatchGrain, 'double').run([{ x: 1 }, { x: 2 }]);
 */
export function kernelGrains(options: KernelGrainOptions): GrainClass[] {
  const setup = { ...requireOptions<KernelGrainOptions>(options, 'kernelGrains()', RULES) };
  if (typeof setup.catalog?.get !== 'function')
    throw invalidArgument('kernelGrains() has no catalog. Pass { catalog: createCatalog() }.');
  return [
    class extends BatchGrain {
      protected override readonly setup = setup;
    },
    class extends StreamGrain {
      protected override readonly setup = setup;
    },
    class extends ResidentGrain {
      protected override readonly setup = setup;
    },
  ];
}
