import { throwIfIncomplete } from '../base/add-ons.js';
import { GpuActorsError } from '../base/errors.js';
import type { DeviceDescription } from './backend.js';
import { checkNeeds, shortfallOf, type DeviceNeeds } from './needs.js';
import { loadProvider, providerNames } from './registry.js';

/** The devices that could be opened now and meet the needs, in the order in which `auto` prefers them. */
export async function listDevices(needs?: DeviceNeeds): Promise<DeviceDescription[]> {
  const found: DeviceDescription[] = [];
  for await (const device of candidates(checkNeeds(needs), [])) found.push(device);
  return found;
}

/**
 * The devices that meet the needs: GPUs, then the CPU, then the rest, which are often emulators. A provider is loaded
 * only once those before it have been passed over. `problems` gets a sentence for each provider and device that is of
 * no use.
 */
export async function* candidates(needs: DeviceNeeds, problems: string[]): AsyncGenerator<DeviceDescription> {
  const meetsNeeds = (device: DeviceDescription): boolean => {
    const shortfall = shortfallOf(device, needs);
    if (shortfall) problems.push(shortfall);
    return !shortfall;
  };
  const others: DeviceDescription[] = [];
  for (const name of providerNames().filter((name) => name !== 'cpu')) {
    const devices = await devicesOf(name, problems);
    const gpus = devices.filter(({ kind }) => kind === 'gpu');
    if (devices.length > 0 && gpus.length === 0) problems.push(`The ${name} back end has no GPU.`);
    others.push(...devices.filter(({ kind }) => kind !== 'gpu'));
    for (const device of gpus) if (meetsNeeds(device)) yield device;
  }
  // The CPU is always there, so a failure to list it is a wrong setting that the caller has to hear of.
  const cpus = await (await loadProvider('cpu'))!.list();
  for (const device of [...cpus, ...others]) if (meetsNeeds(device)) yield device;
}

async function devicesOf(name: string, problems: string[]): Promise<DeviceDescription[]> {
  try {
    const devices = (await (await loadProvider(name))?.list()) ?? [];
    if (devices.length === 0) problems.push(`The ${name} back end sees no device.`);
    return devices;
  } catch (error) {
    throwIfIncomplete(error);
    problems.push(problemOf(name, error));
    return [];
  }
}

/** An error's message without its last sentence, which is the remedy. */
export function problemOf(name: string, error: unknown): string {
  if (!(error instanceof GpuActorsError)) return `The ${name} back end failed (${String(error)}).`;
  return /^(.*\.) [A-Z]/s.exec(error.message)?.[1] ?? error.message;
}
