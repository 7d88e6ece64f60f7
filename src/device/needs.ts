import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import type { DeviceDescription, MemoryKind, NativeLanguage } from './backend.js';
import { MEMORY_KINDS } from './block-pool.js';
import { checkOptions } from './options.js';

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

/** What kernels and actors need unless their options say otherwise, and so what `auto` asks for unless told not to. */
export const USUAL_NEEDS: DeviceNeeds = { f64: true, atomics64: true };

interface Rule<V> {
  /** The values that it can have. Without them, it is a number. */
  readonly choices?: readonly V[];
  /** What is wrong with a device, to follow its name, if anything is. */
  fault(device: DeviceDescription, wanted: V): string | false;
}

const atLeast = (unit: string, of: (device: DeviceDescription) => number): Rule<number> => ({
  fault: (device, wanted) => of(device) < wanted && `has ${of(device)} ${unit}, not ${wanted}`,
});

const RULES: { [K in keyof Required<DeviceNeeds>]: Rule<NonNullable<DeviceNeeds[K]>> } = {
  kind: {
    choices: ['gpu', 'cpu', 'accelerator'],
    fault: ({ kind }, wanted) => kind !== wanted && `is of kind '${kind}', not '${wanted}'`,
  },
  memoryBytes: atLeast('bytes of memory', (device) => device.memoryBytes),
  computeUnits: atLeast('compute units', (device) => device.computeUnits),
  f64: { choices: [true, false], fault: ({ capabilities }, wanted) => wanted && !capabilities.f64 && 'has no f64' },
  atomics64: {
    choices: [true, false],
    fault: ({ capabilities }, wanted) => wanted && capabilities.atomics64 === false && 'has no 64-bit atomics',
  },
  groupSize: atLeast('lanes in a group', (device) => device.capabilities.maxGroupSize),
  sharedBytes: atLeast('shared bytes in a group', (device) => device.capabilities.maxSharedBytes),
  memoryKind: {
    choices: MEMORY_KINDS,
    fault: ({ capabilities }, wanted) => !capabilities.memoryKinds.includes(wanted) && `has no ${wanted} memory`,
  },
  nativeLanguage: {
    choices: ['cuda', 'ptx', 'opencl'],
    fault: ({ capabilities }, wanted) =>
      !capabilities.nativeLanguages.includes(wanted) && `cannot run '${wanted}' source`,
  },
};
const NAMES = Object.keys(RULES) as (keyof DeviceNeeds)[];

/** Gives a copy, without the needs that are `undefined`. */
export function checkNeeds(needs: DeviceNeeds = {}): DeviceNeeds {
  checkOptions(needs, NAMES, 'needs');
  const given = NAMES.filter((name) => needs[name] !== undefined).map((name) => [name, needs[name]] as const);
  for (const [name, value] of given) {
    const { choices } = RULES[name] as Rule<unknown>;
    if (choices ? choices.includes(value) : typeof value === 'number' && value >= 0) continue;
    const remedy = choices ? `one of: ${choices.join(', ')}` : 'a number, 0 or more';
    throw invalidArgument(`needs.${name} is ${describe(value)}. Pass ${remedy}.`);
  }
  return Object.fromEntries(given);
}

/** A sentence on why a device will not do, or nothing if it will. */
export function shortfallOf(device: DeviceDescription, needs: DeviceNeeds): string | undefined {
  for (const [name, wanted] of Object.entries(needs)) {
    const fault = (RULES[name as keyof DeviceNeeds] as Rule<unknown>).fault(device, wanted);
    if (fault) return `${device.id} (${device.name}) ${fault}.`;
  }
  return undefined;
}
