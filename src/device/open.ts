import { throwIfIncomplete } from '../base/add-ons.js';
import { describe } from '../base/describe.js';
import { GpuActorsError } from '../base/errors.js';
import { OBJECT, requireOptions, TEXT } from '../base/options.js';
import { fallbacks } from '../telemetry/fallbacks.js';
import type { AnyBackend, DeviceDescription } from './backend.js';
import { descriptions, LocalDevice } from './device.js';
import type { Device, DeviceName, OpenOptions } from './device-types.js';
import { candidates, problemOf } from './discovery.js';
import { checkNeeds, shortfallOf, USUAL_NEEDS, type DeviceNeeds } from './needs.js';
import { checkPoolLimits } from './pool.js';
import { loadProvider, providerNames } from './registry.js';
import { WorkOrder } from './work-order.js';

const MAX_IDLE_BYTES = 256 * 2 ** 20;

export const OPEN_RULES = { needs: OBJECT, pool: OBJECT, token: TEXT };

interface Opened {
  readonly backend: AnyBackend;
  readonly reason: string;
}

export const notFound = (message: string): GpuActorsError => new GpuActorsError('DEVICE_NOT_FOUND', message);

/** Opens a device for kernels and device arrays. One that is asked for by name and is missing is an error. */
export async function openDevice(name?: DeviceName, options: OpenOptions = {}): Promise<Device> {
  const { needs, pool = {} } = requireOptions<OpenOptions>(options, 'openDevice()', OPEN_RULES);
  const { limitBytes, maxIdleBytes = MAX_IDLE_BYTES } = checkPoolLimits(pool);
  const { backend, reason } = await openBackend(name, checkNeeds(needs));
  const order = new WorkOrder(backend);
  order.pool.configure({ limitBytes, maxIdleBytes });
  return new LocalDevice(order, reason);
}

export async function openBackend(asked: DeviceName | undefined, needs: DeviceNeeds = {}): Promise<Opened> {
  const name: unknown = asked ?? (process.env.GPU_ACTORS_DEVICE || 'auto');
  if (name === 'auto') return openBest(needs);
  const reason = asked === undefined ? 'named by GPU_ACTORS_DEVICE' : 'asked for by name';
  return { backend: await openNamed(name, reason, needs), reason };
}

async function openBest(needs: DeviceNeeds): Promise<Opened> {
  const problems: string[] = [];
  for await (const device of candidates({ ...USUAL_NEEDS, ...needs }, problems)) {
    try {
      const backend = await openNamed(device.id, 'listed by its provider', needs, device);
      if (device.backend === 'cpu') fallbacks.device++;
      return { backend, reason: [choiceOf(device, Object.keys(needs).length > 0), ...problems].join(' ') };
    } catch (error) {
      throwIfIncomplete(error);
      if (device.backend === 'cpu') throw error;
      problems.push(problemOf(device.backend, error));
    }
  }
  throw notFound(['No device meets the needs.', ...problems, 'Ask for less, or see listDevices().'].join(' '));
}

function choiceOf({ id, backend, kind }: DeviceDescription, hasNeeds: boolean): string {
  const suits = hasNeeds ? 'meets the needs' : 'can be used';
  if (backend === 'cpu') return `auto chose the CPU, because no GPU ${suits}.`;
  return `auto chose ${id}, the first ${kind === 'gpu' ? 'GPU' : 'device'} that ${suits}.`;
}

async function openNamed(
  name: unknown,
  reason: string,
  needs: DeviceNeeds,
  known?: DeviceDescription,
): Promise<AnyBackend> {
  const [, family = '', number = 0] = (typeof name === 'string' && /^([^:]+)(?::(\d{1,6}))?$/.exec(name)) || [];
  const provider = await loadProvider(family);
  if (!provider) {
    throw notFound(
      `There is no device ${describe(name)}, ${reason}. ` +
        `Use auto, ${[...providerNames(), 'js'].sort().join(', ')}, or one of those with a number, such as cuda:1.`,
    );
  }
  const id = `${family}:${Number(number)}`;
  const backend = await provider.open(Number(number));
  try {
    const description = known ?? (await provider.list()).find((device) => device.id === id);
    if (!description) throw notFound(`The ${family} back end does not list '${id}'. Use one from listDevices().`);
    const shortfall = shortfallOf(description, needs);
    if (shortfall) throw notFound(`${shortfall} Ask for less, or use another device.`);
    descriptions.set(backend, description);
    return backend;
  } catch (error) {
    await backend.close();
    throw error;
  }
}
