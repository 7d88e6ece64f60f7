import { describe } from '../../../base/describe.js';
import { invalidArgument } from '../../../base/errors.js';
import { randomBelow, systemRandom } from '../../../base/random.js';
import { type Silo } from '../../../index.js';
import { Instance } from './instance.js';
import type { PersistentKernel, Signature } from './kernel.js';
import type { KernelHost } from './types.js';

const hosts = new WeakMap<Silo, KernelHost>();
/** The unused keys for each silo's instances. They go by its `lifetime`, which the silos that its grains see share. */
const keysBySilo = new WeakMap<AbortSignal, { next: number; readonly freed: number[] }>();

/**
 * The host of a silo's persistent kernels.
 *
 * @example
 * await using silo = await startSilo({ actors: [sum] });
 * await using total = await kernelHost(silo).create(sum);
 * const { values } = await total.submit([{ x: 1 }, { x: 2 }]);
 */
export function kernelHost(silo: Silo): KernelHost {
  if (typeof silo?.get !== 'function') throw invalidArgument(`kernelHost() got ${describe(silo)}. Pass a silo.`);
  if (!hosts.has(silo)) hosts.set(silo, newHost(silo));
  return hosts.get(silo)!;
}

function newHost(silo: Silo): KernelHost {
  const instances = new Set<Instance>();
  // A lone silo starts from 0, and so takes over the actors that it left in storage. A cluster's silos start far apart.
  const keys = keysBySilo.get(silo.lifetime) ?? {
    next: silo.isClustered ? randomBelow(systemRandom, 2 ** 32) : 0,
    freed: [],
  };
  keysBySilo.set(silo.lifetime, keys);
  let created = 0;
  silo.lifetime.addEventListener('abort', () => instances.forEach((instance) => instance.onSiloStopped()));

  async function create(kernel: PersistentKernel<Signature>): Promise<Instance> {
    if (typeof kernel?.handlers?.step !== 'function' || typeof kernel.handlers.end !== 'function')
      throw invalidArgument(`create() got ${describe(kernel)}. Pass a persistentKernel().`);
    const key = keys.freed.pop() ?? keys.next++ % 2 ** 32;
    const actor = silo.get(kernel.type, key);
    try {
      // A durable silo may still have the state of an instance from before a restart.
      await Promise.all([actor.end(), actor.start()]);
    } catch (error) {
      keys.freed.push(key);
      throw error;
    }
    const instance = new Instance(`${kernel.type.name}/${++created}`, silo, kernel.type, key, () => {
      instances.delete(instance);
      keys.freed.push(key);
    });
    instances.add(instance);
    if (silo.lifetime.aborted) instance.onSiloStopped();
    return instance;
  }
  return { create: create as never, list: () => [...instances] };
}
