import { describe } from '../../../base/describe.js';
import { GpuActorsError, type Silo } from '../../../index.js';
import { Instance } from './instance.js';
import type { PersistentKernel, Signature } from './kernel.js';
import { Keys } from './keys.js';
import type { KernelHost } from './types.js';

const hosts = new WeakMap<Silo, KernelHost>();

/**
 * The host of a silo's persistent kernels.
 *
 * @example
 * await using silo = await startSilo({ actors: [sum] });
 * await using total = await kernelHost(silo).create(sum);
 * const { values } = await total.submit([{ x: 1 }, { x: 2 }]);
 */
export function kernelHost(silo: Silo): KernelHost {
  if (typeof silo?.get !== 'function')
    throw new GpuActorsError('INVALID_ARGUMENT', `kernelHost() got ${describe(silo)}. Pass a silo.`);
  if (!hosts.has(silo)) hosts.set(silo, newHost(silo));
  return hosts.get(silo)!;
}

function newHost(silo: Silo): KernelHost {
  const instances = new Set<Instance>();
  const keys = Keys.of(silo);
  let created = 0;
  silo.lifetime.addEventListener('abort', () => instances.forEach((instance) => instance.onSiloStopped()));

  async function create(kernel: PersistentKernel<Signature>): Promise<Instance> {
    if (typeof kernel?.handlers?.step !== 'function' || typeof kernel.handlers.end !== 'function')
      throw new GpuActorsError('INVALID_ARGUMENT', `create() got ${describe(kernel)}. Pass a persistentKernel().`);
    const key = keys.take();
    const actor = silo.get(kernel.type, key);
    try {
      // A durable silo may still have the state of an instance from before a restart.
      await Promise.all([actor.end(), actor.start()]);
    } catch (error) {
      keys.free(key);
      throw error;
    }
    const instance = new Instance(`${kernel.type.name}/${++created}`, silo, kernel.type, key, () => {
      instances.delete(instance);
      keys.free(key);
    });
    instances.add(instance);
    if (silo.lifetime.aborted) instance.onSiloStopped();
    return instance;
  }
  return { create: create as never, list: () => [...instances] };
}
