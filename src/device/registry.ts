import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { BackendProvider } from './backend.js';

const NAME = /^[a-z][a-z0-9-]{0,31}$/;
const RESERVED = ['auto', 'remote', 'http', 'https'];

/** The providers, in the order in which `auto` tries them. Each is loaded when it is first needed. */
const providers = new Map<string, () => Promise<BackendProvider>>([
  ['cuda', async () => (await import('./cuda/provider.js')).cudaProvider],
  ['opencl', async () => (await import('./opencl/provider.js')).openclProvider],
  ['cpu', async () => (await import('./cpu/provider.js')).cpuProvider],
  ['js', async () => (await import('./cpu/provider.js')).jsProvider],
]);

/** The providers whose devices are listed. `js` is for debugging, and has to be asked for by name. */
export const providerNames = (): string[] => [...providers.keys()].filter((name) => name !== 'js');

export const loadProvider = async (name: string): Promise<BackendProvider | undefined> => providers.get(name)?.();

/** A registered provider, such as a built-in one for another to wrap. */
export async function getBackend(name: string): Promise<BackendProvider> {
  const provider = await loadProvider(name);
  if (provider) return provider;
  const message = `No provider is named ${describe(name)}. Use one of: ${providerNames().join(', ')}.`;
  throw new GpuActorsError('DEVICE_NOT_FOUND', message);
}

/**
 * Makes a provider's devices available by name, to `listDevices` and to `auto`, until the result is disposed of.
 * Devices that are open by then stay open.
 */
export function registerBackend(provider: BackendProvider): Disposable {
  if (typeof provider?.list !== 'function' || typeof provider.open !== 'function')
    throw invalidArgument(`registerBackend() got ${describe(provider)}. Pass { name, list, open }.`);
  const { name } = provider;
  if (typeof name !== 'string' || !NAME.test(name)) {
    throw invalidArgument(
      `A provider cannot be named ${describe(name)}. Use up to 32 small letters, digits and hyphens, first a letter.`,
    );
  }
  if (providers.has(name) || RESERVED.includes(name))
    throw invalidArgument(`The name '${name}' is taken. Give the provider another.`);
  const load = async (): Promise<BackendProvider> => provider;
  providers.set(name, load);
  return { [Symbol.dispose]: () => void (providers.get(name) === load && providers.delete(name)) };
}
