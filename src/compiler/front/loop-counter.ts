// Works out the values of a `for` loop's counter while compiling, so that the loop can be unrolled.

import type * as acorn from 'acorn';
import { constant, type Scalar } from '../ir/typed.js';
import type { Context } from './context.js';
import { condition, evaluate } from './expressions.js';
import { findBinding, readName, withConstant, type Frame } from './frame.js';
import { binary } from './operators.js';
import { isCode } from './references/flow.js';
import { MAX_ELEMENTS } from './unroll.js';
import type { Value } from './values.js';

/** The counter of a `for` loop that is about to start, if it has one variable and only the update assigns that. */
export function counterOf(
  frame: Frame,
  { init, test, update }: acorn.ForStatement,
): { name: string; values(): Scalar[] | undefined } | undefined {
  if (!frame.context.mode.unrolls || init?.type !== 'VariableDeclaration' || init.kind !== 'let') return undefined;
  if (!test || (update?.type !== 'UpdateExpression' && update?.type !== 'AssignmentExpression')) return undefined;
  const target = update.type === 'UpdateExpression' ? update.argument : update.left;
  if (target.type !== 'Identifier' || frame.scope!.bindings.size !== 1 || !frame.scope!.bindings.has(target.name)) {
    return undefined;
  }
  const { name } = target;
  const first = readName(frame, name);
  if (findBinding(frame.scope, name)!.declaration.assignments !== 1 || first.is !== 'constant') return undefined;
  if (first.kind !== 'number' || /&&|\|\||\?\?/.test(update.operator)) return undefined;

  const { context } = frame;
  const next = (at: Frame, value: Scalar): Value => {
    if (update.type === 'UpdateExpression') return binary(context, update.operator[0] as '+', value, constant(1));
    const operand = evaluate(at, update.right);
    return update.operator === '=' ? operand : binary(context, update.operator.slice(0, -1) as '+', value, operand);
  };
  const list = (): Scalar[] | undefined => {
    const values: Scalar[] = [];
    for (let value: Value = first; value.is === 'constant' && values.length <= MAX_ELEMENTS;) {
      const at = withConstant(frame, name, value);
      const goesOn = condition(at, test);
      if (goesOn.is !== 'constant') return undefined;
      if (!goesOn.value) return values;
      values.push(value);
      value = next(at, value);
    }
    return undefined;
  };
  return { name, values: () => withoutEffects(context, list) };
}

/** The result of `build`, or undefined if it emits code. It runs as in a loop, where no variable is a constant. */
function withoutEffects<T>({ ir }: Context, build: () => T): T | undefined {
  let result: T | undefined;
  ir.loops.push({ label: ir.tick(), stale: false });
  const { region } = ir.nest(() => (result = build()));
  ir.loops.pop();
  return region.statements.some(isCode) ? undefined : result;
}
