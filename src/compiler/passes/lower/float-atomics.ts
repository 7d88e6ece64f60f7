import type { Address, Operand, Visibility } from '../../ir/machine.js';
import { immediate, type Assembler } from './assembler.js';
import { convert, type NumberArg } from './numbers.js';

export interface FloatUpdate {
  readonly op: 'add' | 'min' | 'max';
  readonly address: Address;
  readonly visibility: Visibility;
  readonly label: number;
}

/**
 * Retries a compare-and-exchange of the float's bits, and gives the old value. A GPU's own float atomics flush
 * subnormals and treat NaN otherwise than JavaScript does.
 */
export function updateFloat(
  code: Assembler,
  { op, address, visibility, label }: FloatUpdate,
  value: NumberArg,
): Operand {
  const [float, integer] = address.storage === 'f32' ? (['f32', 'i32'] as const) : (['f64', 'i64'] as const);
  const word = { ...address, storage: integer };
  const operand = convert(code, value, value.range.single ? float : 'f64');
  const resized = (from: Operand, type = from.type): Operand =>
    from.type === type ? from : code.typed(type, 'resize', [from]);

  const [seen, found] = [code.register(integer), code.register(integer)];
  code.emit({ kind: 'load', out: found, address: word, visibility });
  const body = code.nest(() => {
    code.move(seen, found);
    const old = code.typed(float, 'bitcast', [seen]);
    const result = resized(code.op(op, resized(old, operand.type), operand), float);
    const stored = code.select(code.op('eq', result, result), result, immediate(float, NaN));
    const args = [seen, code.typed(integer, 'bitcast', [stored])];
    code.emit({ kind: 'atomic', op: 'compareExchange', out: found, address: word, args, visibility });
    code.emit({ kind: 'if', condition: code.op('ne', found, seen), then: [{ kind: 'jump', label }], else: [] });
  });
  code.emit({ kind: 'loop', label, body });
  return code.typed(float, 'bitcast', [found]);
}
