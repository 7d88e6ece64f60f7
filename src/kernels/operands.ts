// What the built-in kernels have in common: typed arrays or device arrays in, and the same out.

import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { requireOptions, type Rule } from '../base/options.js';
import type { Device, DeviceArray } from '../device/device-types.js';
import { columnClass, storageOf } from '../schema/storage.js';
import { f32, f64, i32, u32, type Type } from '../schema/types.js';
import type { Numbers, Operand } from './operand-types.js';

/** The type of an operand's elements. Each kernel is written once for all of them. */
export type Element = Type<number, Numbers> & { readonly storage: 'f32' | 'f64' | 'i32' | 'u32' };
export const FLOATS: readonly Element[] = [f32, f64];
export const NUMBERS: readonly Element[] = [f32, f64, i32, u32];

export const MAX_ELEMENTS = 2 ** 31 - 1;

export interface Checked {
  readonly data: Operand;
  readonly type: Element;
  readonly length: number;
}

const isOnDevice = (value: unknown): value is DeviceArray<Numbers> =>
  typeof (value as DeviceArray<Numbers> | undefined)?.readInto === 'function';

const emptyColumns = new WeakMap<object, unknown>();

/** A typed array with the value's element type. A device array shows its type only in what is read from it. */
async function columnOf(value: unknown): Promise<unknown> {
  if (!isOnDevice(value)) return value;
  if (!emptyColumns.has(value)) emptyColumns.set(value, await value.read(0, 0));
  return emptyColumns.get(value);
}

export async function check(
  value: unknown,
  what: string,
  types: readonly Element[],
  length?: number,
): Promise<Checked> {
  const column = await columnOf(value);
  const type = types.find(({ storage }) => storage === storageOf(column));
  if (!type) {
    const given = isOnDevice(value) ? 'a device array of another type' : describe(value);
    const classes = types.map(({ storage }) => columnClass(storage).name).join(', ');
    throw invalidArgument(`${what} is ${given}. Pass one of ${classes}, or a device array that holds one.`);
  }
  const data = value as Operand;
  const found = data.byteLength / (column as Numbers).BYTES_PER_ELEMENT;
  if (length !== undefined && found !== length) throw invalidArgument(`${what} has ${found} elements. Pass ${length}.`);
  return { data, type, length: requireAtMost(found, MAX_ELEMENTS, what) };
}

export function requireAtMost(elements: number, limit: number, what: string): number {
  if (elements <= limit) return elements;
  throw new GpuActorsError('LIMIT_EXCEEDED', `${what} has ${elements} elements, and the limit is ${limit}. Split it.`);
}

/** Checks a built-in kernel's options. Any `into` passes here: `Workspace.produce` checks it against the result. */
export const checkOptions = <O extends object>(options: O, what: string, others?: Record<string, Rule>): O =>
  requireOptions<O>(options, what, { into: [() => true, 'an array'], ...others } as Record<keyof O, Rule>);

/** Makes a kernel once for each set of arguments. */
export function perVariant<A extends unknown[], K>(make: (...variant: A) => K): (...variant: A) => K {
  const made = new Map<string, K>();
  return (...variant) => {
    const key = JSON.stringify(variant);
    if (!made.has(key)) made.set(key, make(...variant));
    return made.get(key)!;
  };
}

/** The temporary device arrays of one call, which are released when it ends. */
export class Workspace implements Disposable {
  readonly device: Device;
  readonly #owned = new Set<Disposable>();

  constructor(device: Device) {
    if (typeof device?.run !== 'function') {
      throw invalidArgument(`Expected a device, but got ${describe(device)}. Pass one from openDevice() first.`);
    }
    this.device = device;
  }

  async allocate<C>(type: Type<unknown, C>, length: number): Promise<DeviceArray<C>> {
    const array = await this.device.allocate(type, length);
    this.#owned.add(array);
    return array;
  }

  /** Uploads an operand if it is on the host, so that several kernels can read one copy. */
  async resident({ data, type, length }: Checked): Promise<DeviceArray<Numbers>> {
    return isOnDevice(data) ? data : this.copy({ data, type, length }, await this.allocate(type, length));
  }

  async copy({ data }: Checked, target: DeviceArray<Numbers>): Promise<DeviceArray<Numbers>> {
    await (isOnDevice(data) ? target.copyFrom(data) : target.write(data));
    return target;
  }

  /** Has `fill` compute a result, and gives it in `into`, or else in a new array in the same place as `like`. */
  async produce<R>(
    like: Omit<Checked, 'data'> & { data: unknown },
    into: unknown,
    fill: (output: DeviceArray<Numbers>) => Promise<void>,
  ): Promise<R> {
    const given = into === undefined ? undefined : (await check(into, 'into', [like.type], like.length)).data;
    const output = isOnDevice(given) ? given : await this.allocate(like.type, like.length);
    await fill(output);
    if (given && !isOnDevice(given)) await output.readInto(given);
    if (given) return given as R;
    if (!isOnDevice(like.data)) return (await output.read()) as R;
    this.#owned.delete(output);
    return output as R;
  }

  [Symbol.dispose](): void {
    for (const array of this.#owned) array[Symbol.dispose]();
  }
}
