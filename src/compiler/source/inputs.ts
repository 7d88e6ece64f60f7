import type { Storage } from '../../schema/storage.js';
import { getOrAdd } from '../maps.js';

/** How a captured value is reached: as a free variable of a function, or as a field or an element of an object. */
export type Reach = 'variable' | 'field';

export interface Input {
  readonly index: number;
  readonly storage: Storage;
  readonly value: number | bigint;
}

export const INPUT_BYTES = 8;

/** The type of the input that can hold a value, if one can. */
export function inputStorageOf(value: unknown): Storage | undefined {
  if (typeof value === 'number') return 'f64';
  if (typeof value !== 'bigint') return undefined;
  return BigInt.asIntN(64, value) === value ? 'i64' : BigInt.asUintN(64, value) === value ? 'u64' : undefined;
}

/**
 * The captured numbers and bigints that a kernel loads from memory, where it would otherwise have constants. The same
 * kernel then serves for other values of them.
 */
export class Inputs {
  /** The position of the pointer parameter at which they lie, end to end. */
  readonly parameter: number;
  readonly list: Input[] = [];
  readonly #byOwner = new Map<object, Map<string, Input>>();

  constructor(parameter: number) {
    this.parameter = parameter;
  }

  find(owner: object, reach: Reach, name: string): Input | undefined {
    return this.#byOwner.get(owner)?.get(`${reach} ${name}`);
  }

  /** Gives the input for a captured value, or nothing if that has to be a constant. */
  add(owner: object, reach: Reach, name: string, value: unknown): Input | undefined {
    const storage = inputStorageOf(value);
    if (!storage) return undefined;
    const ofOwner = getOrAdd(this.#byOwner, owner, () => new Map());
    return getOrAdd(ofOwner, `${reach} ${name}`, () => {
      this.list.push({ index: this.list.length, storage, value: value as Input['value'] });
      return this.list.at(-1)!;
    });
  }
}

export function writeInputs(target: DataView, offset: number, values: readonly Input['value'][]): void {
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    if (typeof value === 'number') target.setFloat64(offset + i * INPUT_BYTES, value, true);
    else target.setBigUint64(offset + i * INPUT_BYTES, value, true);
  }
}
