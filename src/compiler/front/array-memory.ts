// The elements of a plain array that is kept in a lane's memory. One cell stands for them all, and each of that cell's
// variables is a column with a value for each element. So an element can take any form that a variable can.

import { defineShape } from '../../schema/shape.js';
import { STORAGE, type Storage } from '../../schema/storage.js';
import { constant, ZERO, type Kind, type Scalar, type Variable } from '../ir/typed.js';
import { cellOf, TaggedCell, type Slots, type SlotUse } from './cell.js';
import { conditional } from './choice.js';
import type { Context } from './context.js';
import { multiplyAdd, packedPlace, readPlace, storeScalar } from './places.js';
import { compare, wrap } from './scalars.js';
import type { ArrayMemory, Cell, Place, Value } from './values.js';

/** The greatest offset or index of a place. */
const MAX_ADDRESS = 2 ** 48;

const STORAGE_FOR: Record<SlotUse | Kind, Storage> = {
  selector: 'u16',
  word: 'u32',
  address: 'f64',
  number: 'f64',
  boolean: 'bool',
  bigint: 'u64',
};

/** A variable's values. A bigint has 64 bits and a sign. */
interface Column {
  readonly values: Place;
  readonly signs: Place | undefined;
  readonly use: SlotUse | undefined;
}

class Columns implements Slots {
  /** The element that the cell stands for at the moment. */
  index: Scalar = ZERO.number;
  readonly #context: Context;
  readonly #capacity: number;
  readonly #columns = new Map<Variable, Column>();

  constructor(context: Context, capacity: number) {
    this.#context = context;
    this.#capacity = capacity;
  }

  variable(kind: Kind, createdAt: number, use?: SlotUse): Variable {
    const reserve = (storage: Storage): Place => {
      const start = this.#context.reservePersistent(this.#capacity * STORAGE[storage].bytes);
      return {
        ...packedPlace(defineShape({ kind: 'scalar', storage }), 'local', start, { hidesBits: true }),
        createdAt,
      };
    };
    const variable = this.#context.ir.variable(kind, createdAt);
    const [values, signs] = [reserve(STORAGE_FOR[use ?? kind]), kind === 'bigint' ? reserve('bool') : undefined];
    this.#columns.set(variable, { values, signs, use });
    return variable;
  }

  get(variable: Variable): Scalar {
    const context = this.#context;
    const { values, signs, use } = this.#columns.get(variable)!;
    const load = (column: Place): Scalar => readPlace(context, { ...column, index: this.index }) as Scalar;
    const value = load(values);
    if (use === 'address') return context.ir.op('assume', [value, ZERO.number, constant(MAX_ADDRESS)]);
    if (!signs) return value;
    const signed = (): Scalar => wrap(context, value, 64, true);
    return conditional(context, load(signs), signed, () => value) as Scalar;
  }

  set(variable: Variable, value: Scalar): void {
    const context = this.#context;
    const { values, signs } = this.#columns.get(variable)!;
    const store = (column: Place, part: Scalar): void => storeScalar(context, { ...column, index: this.index }, part);
    store(values, signs ? wrap(context, value, 64, false) : value);
    if (signs) store(signs, compare(context, 'lt', value, ZERO.bigint));
  }
}

/** Checks the length of a local array that is known only at run time, and returns it as an integer. */
export function checkLength(context: Context, length: Scalar, capacity: number): Scalar {
  const { ir } = context;
  const whole = length.is === 'constant' ? constant(Number.isInteger(length.value)) : ir.op('isInteger', [length]);
  context.check(
    ir.all(whole, compare(context, 'le', ZERO.number, length), compare(context, 'le', length, constant(capacity))),
    'INDEX_OUT_OF_RANGE',
    `the length is not a whole number up to ${capacity}, which is the most that this temporary array can hold`,
    'Keep fewer elements, or use a typed array of fixed length and a count.',
  );
  return length.is === 'constant' ? length : ir.op('assume', [length, ZERO.number, constant(capacity)]);
}

/** The length of a local array that is being filled, or that can change. */
export class Count {
  readonly #context: Context;
  readonly #capacity: number;
  readonly #cell: Cell;

  constructor(context: Context, capacity: number) {
    this.#context = context;
    this.#capacity = capacity;
    this.#cell = cellOf(context, ZERO.number);
  }

  read(): Scalar {
    return this.#cell.read() as Scalar;
  }

  write(length: Scalar): void {
    this.#cell.write(checkLength(this.#context, length, this.#capacity));
  }

  /** Adds one, and returns the index of the new element. */
  next(): Scalar {
    const index = this.read();
    this.write(multiplyAdd(this.#context, index, 1, constant(1)));
    return index;
  }
}

/** Makes the memory of an empty array. One that is `full` has its capacity as its length, once it has been filled. */
export function arrayMemory(context: Context, capacity: number, kind: 'full' | 'partial' | 'resizable'): ArrayMemory {
  const { ir } = context;
  const columns = new Columns(context, capacity);
  const element = new TaggedCell(context, 'variable', ir.tick(), 0, columns);
  const count = new Count(context, capacity);
  const at = (index: Scalar): Cell => {
    const last = constant(Math.max(capacity - 1, 0));
    // Unchecked code can have a constant past the end in a branch that never runs.
    const isPastEnd = index.is === 'constant' && Number(index.value) >= capacity;
    columns.index = isPastEnd ? last : index.is === 'constant' ? index : ir.op('assume', [index, ZERO.number, last]);
    return element;
  };
  return {
    capacity,
    resizable: kind === 'resizable',
    length: () => (kind === 'full' ? constant(capacity) : count.read()),
    resize: (length) => count.write(length),
    read: (index) => at(index).read(),
    write: (index, value: Value) => at(index).write(value),
    append: (value) => at(count.next()).write(value),
  };
}
