import { inspect } from 'node:util';
import type { DeviceInfo } from '../../device/backend.js';
import { describe } from '../../schema/describe.js';
import { GpuActorsError } from '../../schema/errors.js';
import { AMOUNT, FUNCTION, requireOptions, type Rule } from './checks.js';
import type { GrainType } from './grain-type.js';
import type { GrainSiloOptions } from './types.js';

type Options = NonNullable<GrainSiloOptions['grains']>;
export type Settings = Options & Required<Pick<Options, 'filters' | 'onError' | 'idleMs' | 'maxActivations'>>;

const RULES: Record<keyof Options, Rule> = {
  create: FUNCTION,
  filters: [(value) => Array.isArray(value) && value.every(FUNCTION[0]), 'an array of functions'],
  onError: FUNCTION,
  idleMs: AMOUNT,
  maxActivations: AMOUNT,
  maxHeapBytes: AMOUNT,
};

const warn: Settings['onError'] = (error, { grain, key, method }) =>
  process.emitWarning(`${grain}(${describe(key)}).${method}() failed.`, {
    type: 'GpuActorsWarning',
    detail: inspect(error),
  });

export function settingsOf(given: unknown = {}): Settings {
  const options = requireOptions<Options>(given, 'grains', RULES);
  const { filters = [], onError = warn, idleMs = 15 * 60_000, maxActivations = 1_000_000 } = options;
  return { ...options, filters: [...filters], onError, idleMs, maxActivations };
}

export function requireDevice({ id, options }: GrainType, device: DeviceInfo): void {
  const { kind = device.kind, backend = device.backend, memoryBytes = 0 } = options.device ?? {};
  if (kind === device.kind && backend === device.backend && memoryBytes <= device.memoryBytes) return;
  throw new GpuActorsError(
    'DEVICE_NOT_FOUND',
    `${id} needs the device ${describe(options.device)}, and this silo has ${device.name} (${device.backend}, ${device.memoryBytes} bytes). Pass another as startSilo({ device }).`,
  );
}
