import { FLAG, requireOptions, type Rule } from '../base/options.js';
import type { DeviceDescription, MemoryKind, NativeLanguage } from './backend.js';
import { MEMORY_KINDS } from './block-pool.js';
import { oneOf } from './checks.js';

/** What a device has to offer. Numbers are minimums, and what is left out does not matter. */
export interface DeviceNeeds {
  readonly kind?: DeviceDescription['kind'];
  readonly memoryBytes?: number;
  readonly computeUnits?: number;
  /** `false` says that the work is all `fastMath`, so that a device without f64 may be chosen for it. */
  readonly f64?: boolean;
  /** `false` says that all kernels are `unchecked`, so that a device without 64-bit atomics may be chosen for them. */
  readonly atomics64?: boolean;
  readonly groupSize?: number;
  readonly sharedBytes?: number;
  readonly memoryKind?: MemoryKind;
  readonly nativeLanguage?: NativeLanguage;
}

/** The needs that `auto` starts from, since kernels and actors have them by default. */
export const USUAL_NEEDS: DeviceNeeds = { f64: true, atomics64: true };

interface Need<V> {
  readonly rule: Rule;
  /** Says what a device lacks, in words that follow its name, or gives false. */
  lack(device: DeviceDescription, wanted: V): string | false;
}

const atLeast = (unit: string, of: (device: DeviceDescription) => number): Need<number> => ({
  rule: [(value) => typeof value === 'number' && value >= 0, 'a number, 0 or more'],
  lack: (device, wanted) => of(device) < wanted && `has ${of(device)} ${unit}, not ${wanted}`,
});

const NEEDS: { [K in keyof Required<DeviceNeeds>]: Need<NonNullable<DeviceNeeds[K]>> } = {
  kind: {
    rule: oneOf(['gpu', 'cpu', 'accelerator']),
    lack: ({ kind }, wanted) => kind !== wanted && `is of kind '${kind}', not '${wanted}'`,
  },
  memoryBytes: atLeast('bytes of memory', (device) => device.memoryBytes),
  computeUnits: atLeast('compute units', (device) => device.computeUnits),
  f64: { rule: FLAG, lack: ({ capabilities }, wanted) => wanted && !capabilities.f64 && 'has no f64' },
  atomics64: {
    rule: FLAG,
    lack: ({ capabilities }, wanted) => wanted && capabilities.atomics64 === false && 'has no 64-bit atomics',
  },
  groupSize: atLeast('lanes in a group', (device) => device.capabilities.maxGroupSize),
  sharedBytes: atLeast('shared bytes in a group', (device) => device.capabilities.maxSharedBytes),
  memoryKind: {
    rule: oneOf(MEMORY_KINDS),
    lack: ({ capabilities }, wanted) => !capabilities.memoryKinds.includes(wanted) && `has no ${wanted} memory`,
  },
  nativeLanguage: {
    rule: oneOf(['cuda', 'ptx', 'opencl']),
    lack: ({ capabilities }, wanted) =>
      !capabilities.nativeLanguages.includes(wanted) && `cannot run '${wanted}' source`,
  },
};
const RULES = Object.fromEntries(Object.entries(NEEDS).map(([name, { rule }]) => [name, rule]));

/** Checks a user's needs, and gives a copy without those that are `undefined`. */
export const checkNeeds = (needs: DeviceNeeds = {}): DeviceNeeds =>
  Object.fromEntries(
    Object.entries(requireOptions<object>(needs, 'needs', RULES)).filter(([, value]) => value !== undefined),
  );

/** Says in a sentence which need a device does not meet, or gives nothing if it meets them all. */
export function shortfallOf(device: DeviceDescription, needs: DeviceNeeds): string | undefined {
  for (const [name, wanted] of Object.entries(needs)) {
    const lack = (NEEDS[name as keyof DeviceNeeds] as Need<unknown>).lack(device, wanted);
    if (lack) return `${device.id} (${device.name}) ${lack}.`;
  }
  return undefined;
}
