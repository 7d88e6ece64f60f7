// `Atomics`, `FloatAtomics` and the library's own `relaxed` and `host` accesses.

import type { ScalarShape } from '../../../schema/shape.js';
import { STORAGE } from '../../../schema/storage.js';
import { FloatAtomics } from '../../float-atomics.js';
import { host, relaxed } from '../../intrinsics.js';
import type { AtomicOp, Visibility } from '../../ir/machine.js';
import { ZERO, type Scalar } from '../../ir/typed.js';
import { eachPresent, eachTarget, eachWrittenTarget } from '../choice.js';
import type { Builtin, Builtins, Context } from '../context.js';
import { isUsers } from '../mode.js';
import { binary } from '../operators.js';
import { accessToWrite, elementPlace, readPlace, storeScalar, type Leaf } from '../places.js';
import { atRunTime, compare, toNumber, toStorable, wrap } from '../scalars.js';
import { describeValue, isScalar, UNDEFINED, type Definite, type Place, type Value } from '../values.js';

type Operation = (context: Context, element: Place, args: Value[], visibility: Visibility) => Value;

const ON_INTEGERS = { name: 'Atomics', storages: ['i32', 'u32', 'i64', 'u64'] };
const ON_FLOATS = { name: 'FloatAtomics', storages: ['f32', 'f64'] };
const OPERATORS = { add: '+', and: '&', or: '|', xor: '^' } as const;

const atomic =
  (operation: Operation, visibility: Visibility, { name, storages } = ON_INTEGERS): Builtin =>
  (context: Context, [array = UNDEFINED, index = UNDEFINED, ...args]) =>
    eachArray(context, array, operation !== load, (place) => {
      const of = place.is === 'place' && place.shape.kind === 'array' ? place.shape.of : undefined;
      if (place.is !== 'place' || of?.kind !== 'scalar' || !storages.includes(of.storage)) {
        context.error(
          `${name} cannot work on ${describeValue(place)}.`,
          'Use an array of i32, u32, i64 or u64 with Atomics, and one of f32 or f64 with FloatAtomics.',
        );
      }
      const element = elementPlace(context, place, toNumber(context, index));
      // Lanes cannot wait for each other within a phase, so order in shared memory is not worth a fence.
      const isShared = (element.leaves as Leaf).space === 'shared';
      const needed = hasOneWriter(element) ? 'plain' : isShared && isUsers(context.mode) ? 'device' : visibility;
      return operation(context, element, args, needed);
    });

const eachArray = (context: Context, array: Value, writes: boolean, use: (array: Definite) => Value): Value =>
  eachPresent(context, array, (form) =>
    writes ? eachWrittenTarget(context, form, undefined, use) : eachTarget(context, form, use),
  );

/** Whether at most one lane can write a place, such as a local array or an actor's state. It needs no atomics. */
const hasOneWriter = ({ leaves, beforeWrite, frozen }: Place): boolean =>
  Boolean(beforeWrite ?? frozen) || ('space' in leaves && leaves.space === 'local');

const load: Operation = (context, element, _, visibility) => readPlace(context, element, visibility);

const store: Operation = (context, element, [value = UNDEFINED], visibility) => {
  const stored = toStorable(context, value, element.shape as ScalarShape);
  storeScalar(context, element, stored, visibility);
  return stored;
};

/** Wraps an operand to the element's type, as JavaScript does. A check could not be atomic with the update. */
function wrapped(context: Context, element: Place, value: Value): Scalar {
  const shape = element.shape as ScalarShape;
  const { kind, bytes } = STORAGE[shape.storage];
  return eachPresent(context, value, (form) =>
    isScalar(form) && form.kind === kind
      ? wrap(context, atRunTime(context, form), bytes * 8, shape.storage.startsWith('i'))
      : toStorable(context, form, shape),
  ) as Scalar;
}

const update =
  (op: AtomicOp): Operation =>
  (context, element, [first = UNDEFINED, second = UNDEFINED], visibility) => {
    const { ir } = context;
    const storable = (value: Value): Scalar => toStorable(context, value, element.shape as ScalarShape);
    const operand = op === 'exchange' ? storable(first) : wrapped(context, element, first);
    const args = op === 'compareExchange' ? [operand, storable(second)] : [operand];
    if (visibility !== 'plain') {
      const out = ir.temp(operand.kind);
      ir.emit({ kind: 'atomic', op, out, access: accessToWrite(context, element, visibility), args });
      return out;
    }
    const old = readPlace(context, element) as Scalar;
    const write = (value: Scalar): void => storeScalar(context, element, value);
    if (op === 'exchange') write(operand);
    else if (op === 'compareExchange') ir.branch(compare(context, 'eq', old, operand), () => write(args[1]));
    else write(wrapped(context, element, binary(context, OPERATORS[op], old, operand)));
    return old;
  };

const subtract: Operation = (context, element, [value = UNDEFINED], visibility) => {
  const amount = wrapped(context, element, value);
  return update('add')(context, element, [binary(context, '-', ZERO[amount.kind], amount)], visibility);
};

const updateFloat =
  (op: keyof typeof FloatAtomics): Operation =>
  (context, element, [value = UNDEFINED], visibility) => {
    const { ir } = context;
    const operand = toNumber(context, value);
    if (visibility === 'plain') {
      const old = readPlace(context, element) as Scalar;
      storeScalar(context, element, toStorable(context, ir.op(op, [old, operand]), element.shape as ScalarShape));
      return old;
    }
    const out = ir.temp('number');
    ir.emit({ kind: 'atomic', op, out, access: accessToWrite(context, element, visibility), args: [operand] });
    return out;
  };

export function* atomicBuiltins(): Builtins {
  const updates = ['add', 'and', 'or', 'xor', 'exchange', 'compareExchange'] as const;
  const operations = { load, store, sub: subtract, ...Object.fromEntries(updates.map((op) => [op, update(op)])) };
  for (const [visibility, family] of Object.entries({ ordered: Atomics, device: relaxed, host })) {
    for (const [name, operation] of Object.entries(operations)) {
      if (name in family) yield [family[name as 'load'], atomic(operation, visibility as Visibility)];
    }
  }
  for (const op of ['add', 'min', 'max'] as const)
    yield [FloatAtomics[op], atomic(updateFloat(op), 'device', ON_FLOATS)];
}
