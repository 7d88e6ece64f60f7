// Atomic updates of floats: a compare-and-exchange loop for every target, and the hardware's add where that is right.

import type { Address, Operand, Register, Visibility } from '../../ir/machine.js';
import { immediate, type Assembler } from './assembler.js';
import { convert, type NumberArg } from './numbers.js';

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
  const element = new Element(code, update);
  const operand = convert(code, value, value.range.single ? element.type : 'f64');
  const body = code.nest(() => element.exchange(operand));
  const withFloatAdd = update.op === 'add' ? code.nest(() => addInHardware(code, element, operand)) : undefined;
  code.emit({ kind: 'block', label: update.nextLabel(), body, withFloatAdd });
  return element.old;
}

function addInHardware(code: Assembler, element: Element, operand: Operand): void {
  if (element.type === 'f64') return element.add(operand);
  const addend = resized(code, operand, 'f32');
  const size = code.op('abs', addend);
  const isLarge = code.op('le', immediate('f32', MIN_F32_ADDEND), size);
  const isSafe = code.logic('and', isLarge, code.op('lt', size, immediate('f32', Infinity)));
  const add = (): void => element.add(addend);
  const addOr = (otherwise: () => void): void => code.branch(isSafe, code.nest(add), code.nest(otherwise));
  // Rounding a double first can move the sum's last bit, which the manual allows only where lanes contend.
  if (operand.type === 'f64') element.exchange(operand, addOr);
  else addOr(() => element.exchange(operand));
}

const resized = (code: Assembler, from: Operand, type: Operand['type']): Operand =>
  from.type === type ? from : code.typed(type, 'resize', [from]);

/** The float in memory, and the two ways to update it. Each leaves what it held before in `old`. */
class Element {
  readonly type: 'f32' | 'f64';
  readonly old: Register;
  readonly #code: Assembler;
  readonly #update: FloatUpdate;
  readonly #integer: 'i32' | 'i64';
  /** The same memory, as an integer. */
  readonly #word: { address: Address; visibility: Visibility };

  constructor(code: Assembler, update: FloatUpdate) {
    const { address, visibility } = update;
    this.#code = code;
    this.#update = update;
    [this.type, this.#integer] = address.storage === 'f32' ? ['f32', 'i32'] : ['f64', 'i64'];
    this.old = code.register(this.type);
    this.#word = { address: { ...address, storage: this.#integer }, visibility };
  }

  /** Emits a compare-and-exchange loop. `onConflict` emits what happens when another lane got there first. */
  exchange(operand: Operand, onConflict = (retry: () => void): void => retry()): void {
    const code = this.#code;
    const label = this.#update.nextLabel();
    const [seen, found] = [code.register(this.#integer), code.register(this.#integer)];
    code.emit({ kind: 'load', out: found, ...this.#word });
    const body = code.nest(() => {
      code.move(seen, found);
      code.emit({ kind: 'op', op: 'bitcast', out: this.old, args: [seen] });
      const result = resized(code, code.op(this.#update.op, resized(code, this.old, operand.type), operand), this.type);
      const stored = this.#bitsOf(code.select(code.op('eq', result, result), result, immediate(this.type, NaN)));
      // An update that changes nothing took place at the load, and gets in no other lane's way.
      this.#when(code.op('ne', stored, seen), () => {
        code.emit({ kind: 'atomic', op: 'compareExchange', out: found, args: [seen, stored], ...this.#word });
        this.#when(code.op('ne', found, seen), () => onConflict(() => code.emit({ kind: 'jump', label })));
      });
    });
    code.emit({ kind: 'loop', label, body });
  }

  add(addend: Operand): void {
    const code = this.#code;
    const { address, visibility } = this.#update;
    code.emit({ kind: 'atomic', op: 'add', out: this.old, address, args: [addend], visibility });
    // The hardware's NaN has bits of its own. Every update of a NaN leaves a NaN, so this store can undo none.
    const sum = code.op('add', this.old, addend);
    this.#when(code.op('ne', sum, sum), () =>
      code.emit({ kind: 'store', value: this.#bitsOf(immediate(this.type, NaN)), ...this.#word }),
    );
  }

  #bitsOf(value: Operand): Operand {
    return this.#code.typed(this.#integer, 'bitcast', [value]);
  }

  #when(condition: Operand, build: () => void): void {
    this.#code.branch(condition, this.#code.nest(build));
  }
}
