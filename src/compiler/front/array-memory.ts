// The elements of a plain array that is kept in a lane's memory, or on the heap. One cell stands for them all, and each of that cell's
// variables is a column with a value for each element. So an element can take any form that a variable can.

import { MAX_ELEMENTS } from '../../schema/collections.js';
import { roundUp } from '../../schema/layout.js';
import { overCapacity } from '../../schema/problems.js';
import { defineShape } from '../../schema/shape.js';
import { STORAGE, type Storage } from '../../schema/storage.js';
import type { Space } from '../ir/machine.js';
import { constant, ZERO, type Kind, type Scalar, type Variable } from '../ir/typed.js';
import { cellOf, readField, TaggedCell, type Slots, type SlotUse } from './cell.js';
import { conditional } from './choice.js';
import type { Context } from './context.js';
import { multiplyAdd, packedPlace, readPlace, storeScalar, type Leaf } from './places.js';
import { compare, isWhole, wrap } from './scalars.js';
import type { ArrayMemory, Cell, LocalObject, Place, Value } from './values.js';

/** The greatest offset or index of a place. */
const MAX_ADDRESS = 2 ** 48;

/** About how many elements an array on the heap first has room for. */
const FIRST_ELEMENTS = 8;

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

/** Where an array's columns are. */
interface Room {
  addColumn(storage: Storage): Place;
  placeIn(column: Place, index: Scalar): Place;
}

const columnAt = (storage: Storage, space: Space, displacement: number): Place =>
  packedPlace(defineShape({ kind: 'scalar', storage }), space, displacement, { hidesBits: true });

class Columns implements Slots {
  /** The element that the cell stands for at the moment. */
  index: Scalar = ZERO.number;
  readonly #context: Context;
  readonly #room: Room;
  readonly #columns = new Map<Variable, Column>();

  constructor(context: Context, room: Room) {
    this.#context = context;
    this.#room = room;
  }

  variable(kind: Kind, createdAt: number, use?: SlotUse): Variable {
    const reserve = (storage: Storage): Place => ({ ...this.#room.addColumn(storage), createdAt });
    const variable = this.#context.ir.variable(kind, createdAt);
    const [values, signs] = [reserve(STORAGE_FOR[use ?? kind]), kind === 'bigint' ? reserve('bool') : undefined];
    this.#columns.set(variable, { values, signs, use });
    return variable;
  }

  get(variable: Variable): Scalar {
    const context = this.#context;
    const { values, signs, use } = this.#columns.get(variable)!;
    const load = (column: Place): Scalar => readPlace(context, this.#room.placeIn(column, this.index)) as Scalar;
    const value = load(values);
    if (use === 'address') return context.ir.op('assume', [value, ZERO.number, constant(MAX_ADDRESS)]);
    if (!signs) return value;
    const signed = (): Scalar => wrap(context, value, 64, true);
    return conditional(context, load(signs), signed, () => value) as Scalar;
  }

  set(variable: Variable, value: Scalar): void {
    const context = this.#context;
    const { values, signs } = this.#columns.get(variable)!;
    const store = (column: Place, part: Scalar): void =>
      storeScalar(context, this.#room.placeIn(column, this.index), part);
    store(values, signs ? wrap(context, value, 64, false) : value);
    if (signs) store(signs, compare(context, 'lt', value, ZERO.bigint));
  }
}

/** Checks the length of a local array that is known only at run time, and returns it as an integer. */
export function checkLength(context: Context, length: Scalar, capacity: number): Scalar {
  const { ir } = context;
  context.checkValues(
    ir.all(
      isWhole(context, length),
      compare(context, 'le', ZERO.number, length),
      compare(context, 'le', length, constant(capacity)),
    ),
    overCapacity,
    length,
    constant(capacity),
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

/** Gives the cell of the element at an index. */
function elementsIn(context: Context, room: Room, capacity: number): (index: Scalar) => Cell {
  const { ir } = context;
  const columns = new Columns(context, room);
  const element = new TaggedCell(context, 'variable', ir.tick(), 0, columns);
  return (index) => {
    const last = constant(Math.max(capacity - 1, 0));
    // Unchecked code can have a constant past the end in a branch that never runs.
    const isPastEnd = index.is === 'constant' && Number(index.value) >= capacity;
    columns.index = isPastEnd ? last : index.is === 'constant' ? index : ir.op('assume', [index, ZERO.number, last]);
    return element;
  };
}

/** Makes the memory of an empty array. One that is `full` has its capacity as its length, once it has been filled. */
export function arrayMemory(context: Context, capacity: number, kind: 'full' | 'partial' | 'resizable'): ArrayMemory {
  const room: Room = {
    addColumn: (storage) => columnAt(storage, 'local', context.reservePersistent(capacity * STORAGE[storage].bytes)),
    placeIn: (column, index) => ({ ...column, index }),
  };
  const at = elementsIn(context, room, capacity);
  const count = new Count(context, capacity);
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

/** The same on a turn's heap, where it grows as needed. Each element has its columns' values side by side. */
export function heapMemory(context: Context, heap: LocalObject, resizable: boolean): ArrayMemory {
  const { ir } = context;
  const { space } = (readField(context, heap, 'memory') as Place).leaves as Leaf;
  const [start, capacity] = [cellOf(context, ZERO.number), cellOf(context, ZERO.number)];
  // Columns are added as the elements take new forms, so this constant is right only once the kernel is translated.
  const stride = constant(0);
  const bytesOf = (elements: Value): Scalar => ir.op('mul', [elements as Scalar, stride]);
  let usedBytes = 0;
  const room: Room = {
    addColumn(storage) {
      const offset = roundUp(usedBytes, STORAGE[storage].bytes);
      usedBytes = offset + STORAGE[storage].bytes;
      Object.assign(stride, { value: roundUp(usedBytes, 8) });
      return columnAt(storage, space, offset);
    },
    placeIn: (column, index) => ({
      ...column,
      offset: multiplyAdd(context, start.read() as Scalar, 1, bytesOf(index)),
    }),
  };
  const at = elementsIn(context, room, MAX_ELEMENTS);
  const count = new Count(context, MAX_ELEMENTS);

  function resize(length: Scalar): void {
    const before = count.read();
    count.write(length);
    ir.branch(compare(context, 'lt', capacity.read() as Scalar, count.read()), () => {
      capacity.write(multiplyAdd(context, count.read(), 2, constant(FIRST_ELEMENTS)));
      const args = [start.read(), bytesOf(before), bytesOf(capacity.read())];
      start.write(context.whileComparing(undefined, () => context.call(readField(context, heap, 'reallocate'), args)));
    });
  }

  return {
    capacity: MAX_ELEMENTS,
    resizable,
    length: () => count.read(),
    resize,
    read: (index) => at(index).read(),
    write: (index, value: Value) => at(index).write(value),
    append(value) {
      const index = count.read();
      resize(multiplyAdd(context, index, 1, constant(1)));
      at(index).write(value);
    },
  };
}
