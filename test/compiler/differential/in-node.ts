import { integerBounds, type Storage } from '../../../src/schema/storage.js';
import { TYPES, type Primitive } from './edges.js';

/**
 * A function as source text, and the arguments to call it with. It may use:
 * - `show(value, label)`, which adds a value to its trace;
 * - `slot`, a zeroed struct in memory with a field named after each type;
 * - `at(index)`, around an index into an array of four;
 * - `fit(bigint)`, around a result that the device may refuse if it is past 64 bits.
 */
export interface Case {
  readonly source: string;
  readonly types: Storage[];
  readonly rows: Primitive[][];
  /** Other names that it may use. All the cases of one kernel have the same. */
  readonly captured?: object;
}

export interface Outcome {
  readonly trace: { value: Primitive; label?: string }[];
  /** The code of the error that ends it. */
  failure?: string;
  /** How long the trace was when a bigint first went past 64 bits. From there on the device may fail. */
  overflowAt?: number;
}

class Failure extends Error {}
class Runaway extends Error {}

const isPast64Bits = (x: Primitive) => typeof x === 'bigint' && (x < -(2n ** 63n) || x >= 2n ** 64n);

function stored(type: Storage, value: Primitive): Primitive {
  const bounds = integerBounds(type);
  if (!bounds) return type === 'f32' ? Math.fround(value as number) : value;
  const fits = Number.isInteger(Number(value)) && value >= bounds.min && value <= bounds.max;
  if (!fits) throw new Failure('VALUE_OUT_OF_RANGE');
  return value === 0 ? 0 : value;
}

const ZEROS = Object.fromEntries(TYPES.map((type) => [type, type === 'bool' ? false : /[iu]64/.test(type) ? 0n : 0]));

function zeroedSlot(): object {
  const fields = { ...ZEROS };
  return new Proxy(fields, { set: (_, type: Storage, value) => Reflect.set(fields, type, stored(type, value)) });
}

/** Runs a case as plain JavaScript, with the documented failures. A row whose bigints grow without bound gives nothing. */
export function runInNode({ source, rows, captured = {} }: Case): (Outcome | undefined)[] {
  const make = new Function('show', 'slot', 'at', 'fit', ...Object.keys(captured), `return ${source}`);
  return rows.map((row) => {
    const outcome: Outcome = { trace: [] };
    const show = (value: Primitive, label?: string) => {
      if (isPast64Bits(value)) throw new Failure('VALUE_OUT_OF_RANGE');
      outcome.trace.push({ value, label });
    };
    const at = (index: number) => {
      if (![0, 1, 2, 3].includes(index)) throw new Failure('INDEX_OUT_OF_RANGE');
      return index;
    };
    const fit = (value: bigint) => {
      if (isPast64Bits(value)) outcome.overflowAt ??= outcome.trace.length;
      if (BigInt.asIntN(4096, value) !== value) throw new Runaway();
      return value;
    };
    try {
      make(show, zeroedSlot(), at, fit, ...Object.values(captured))(...row);
    } catch (error) {
      if (error instanceof Runaway) return undefined;
      if (!(error instanceof Failure || error instanceof RangeError)) throw error;
      outcome.failure = error instanceof Failure ? error.message : 'VALUE_OUT_OF_RANGE';
    }
    return outcome;
  });
}
