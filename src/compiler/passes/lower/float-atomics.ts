// Atomic updates of floats: a compare-and-exchange loop for every target, and the hardware's add where that is right.

import type { Address, Operand, Visibility } from '../../ir/machine.js';
import { immediate, type Assembler } from './assembler.js';
import { convert, withCanonicalNaN, type NumberArg } from './numbers.js';

export interface FloatUpdate {
  readonly op: 'add' | 'min' | 'max';
  readonly address: Address;
  readonly visibility: Visibility;
  readonly nextLabel: () => number;
}

/**
 * The least addend for a GPU's atomic f32 add, which takes subnormals for zero. From here up that cannot show: a
 * subnormal is less than half the gap to the addend's neighbours, and no sum with it is subnormal.
 */
const MIN_F32_ADDEND = 2 ** -101;

/** Emits an atomic update of a float, and returns the old value. */
export function updateFloat(code: Assembler, update: FloatUpdate, value: NumberArg): Operand {
  const { op, address, visibility, nextLabel } = update;
  const [type, integer] = address.storage === 'f32' ? (['f32', 'i32'] as const) : (['f64', 'i64'] as const);
  /** The same memory, as an integer. */
  const word = { address: { ...address, storage: integer }, visibility };
  const old = code.register(type);
  const operand = convert(code, value, value.range.single ? type : 'f64');

  const resized = (from: Operand, to: Operand['type']) => (from.type === to ? from : code.typed(to, 'resize', [from]));
  const bitsOf = (float: Operand): Operand => code.typed(integer, 'bitcast', [float]);
  const when = (condition: Operand, build: () => void): void => code.branch(condition, code.nest(build));

  /** Emits a compare-and-exchange loop. `onConflict` emits what happens when another lane got there first. */
  function exchange(onConflict = (retry: () => void): void => retry()): void {
    const label = nextLabel();
    const [seen, found] = [code.register(integer), code.register(integer)];
    code.emit({ kind: 'load', out: found, ...word });
    const body = code.nest(() => {
      code.move(seen, found);
      code.emit({ kind: 'op', op: 'bitcast', out: old, args: [seen] });
      const stored = bitsOf(withCanonicalNaN(code, resized(code.op(op, resized(old, operand.type), operand), type)));
      // An update that changes nothing took place at the load, and gets in no other lane's way.
      when(code.op('ne', stored, seen), () => {
        code.emit({ kind: 'atomic', op: 'compareExchange', out: found, args: [seen, stored], ...word });
        when(code.op('ne', found, seen), () => onConflict(() => code.emit({ kind: 'jump', label })));
      });
    });
    code.emit({ kind: 'loop', label, body });
  }

  function add(addend: Operand): void {
    code.emit({ kind: 'atomic', op: 'add', out: old, address, args: [addend], visibility });
    // The hardware's NaN has bits of its own. Every update of a NaN leaves a NaN, so this store can undo none.
    const sum = code.op('add', old, addend);
    when(code.op('ne', sum, sum), () => code.emit({ kind: 'store', value: bitsOf(immediate(type, NaN)), ...word }));
  }

  function addInHardware(): void {
    if (type === 'f64') return add(operand);
    const addend = resized(operand, 'f32');
    const size = code.op('abs', addend);
    const isLarge = code.op('le', immediate('f32', MIN_F32_ADDEND), size);
    const isSafe = code.logic('and', isLarge, code.op('lt', size, immediate('f32', Infinity)));
    const addNow = (): void => add(addend);
    const addOr = (otherwise: () => void): void => code.branch(isSafe, code.nest(addNow), code.nest(otherwise));
    // Rounding a double first can move the sum's last bit, which the manual allows only where lanes contend.
    if (operand.type === 'f64') exchange(addOr);
    else addOr(exchange);
  }

  const body = code.nest(exchange);
  const withFloatAdd = op === 'add' ? code.nest(addInHardware) : undefined;
  code.emit({ kind: 'block', label: nextLabel(), body, withFloatAdd });
  return old;
}
