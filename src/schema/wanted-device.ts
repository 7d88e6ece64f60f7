import { describe } from '../base/describe.js';
import { GpuActorsError } from '../base/errors.js';
import { COUNT, requireOptions, TEXT, type Rule } from '../base/options.js';

/** What a type of actor or a class of grain asks of the device that hosts it. */
export interface WantedDevice {
  readonly kind?: 'gpu' | 'cpu';
  readonly backend?: string;
  /** The least memory that the device has in all. */
  readonly memoryBytes?: number;
  /** A kind, a back end or a device's id. A cluster uses other devices only while it has none like that. */
  readonly prefer?: string;
}

export interface DeviceTraits {
  readonly id: string;
  readonly name: string;
  readonly kind: string;
  readonly backend: string;
  readonly memoryBytes: number;
}

const RULES: Record<keyof WantedDevice, Rule> = {
  kind: [(value) => value === 'gpu' || value === 'cpu', "'gpu' or 'cpu'"],
  backend: TEXT,
  memoryBytes: COUNT,
  prefer: TEXT,
};

/** Checks a `device` option, and returns a copy with its fields in one order, so that equal options are equal JSON. */
export function checkWantedDevice(given: unknown = {}, owner: string): WantedDevice {
  const wanted = requireOptions<WantedDevice>(given, `${owner}'s device`, RULES, 'INVALID_SCHEMA');
  const entries = Object.keys(RULES).map((name) => [name, wanted[name as keyof WantedDevice]]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

export function suits(device: DeviceTraits, wanted: WantedDevice): boolean {
  const { kind = device.kind, backend = device.backend, memoryBytes = 0 } = wanted;
  return kind === device.kind && backend === device.backend && memoryBytes <= device.memoryBytes;
}

export const isPreferred = ({ id, kind, backend }: DeviceTraits, { prefer }: WantedDevice): boolean =>
  prefer === id || prefer === kind || prefer === backend;

export function requireSuitable(owner: string, wanted: WantedDevice, device: DeviceTraits): void {
  if (suits(device, wanted)) return;
  throw new GpuActorsError(
    'DEVICE_NOT_FOUND',
    `${owner} needs the device ${describe(wanted)}, and this silo has ${device.name} (${device.backend}, ${device.memoryBytes} bytes). Pass another as startSilo({ device }).`,
  );
}
