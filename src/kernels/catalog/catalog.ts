import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { kernelFunction } from './kernel-function.js';
import { Plan } from './plan.js';
import type { AnyCatalogEntry, Catalog } from './types.js';

const MAX_NAME_LENGTH = 200;

/**
 * An empty catalog.
 *
 * @example
 * const catalog = createCatalog();
 * const entry = catalog.register('scale', scale, { inputs: ['xs'], outputs: ['xs'] });
 * const { xs } = await entry.on(device, { factor: 2 })({ xs: Float32Array.of(1, 2) });
 */
export function createCatalog(): Catalog {
  const entries = new Map<string, AnyCatalogEntry>();
  return {
    register(name, kernel, signature) {
      if (typeof name !== 'string' || name.length === 0 || name.length > MAX_NAME_LENGTH) {
        throw invalidArgument(`A kernel's name is ${describe(name)}. Pass 1 to ${MAX_NAME_LENGTH} characters.`);
      }
      if (entries.has(name)) throw invalidArgument(`The catalog already has ${describe(name)}. Choose another name.`);
      const plan = new Plan(name, kernel, signature);
      const { inputs, outputs, elementwise, metadata } = plan;
      const on: AnyCatalogEntry['on'] = (device, constants = {}) => kernelFunction(plan, device, constants);
      const entry = Object.freeze({ name, kernel, inputs, outputs, elementwise, metadata, on });
      entries.set(name, entry);
      return entry as never;
    },
    has: (name) => entries.has(name),
    get(name) {
      const entry = entries.get(name);
      if (entry) return entry;
      throw new GpuActorsError('UNKNOWN_KERNEL', `The catalog has no ${describe(name)}. Register it, or see list().`);
    },
    list: () => [...entries.values()],
  };
}
