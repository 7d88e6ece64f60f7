import type { Builder } from '../ir/builder.js';
import { constant, mapBodies, ZERO, type Scalar, type Statement } from '../ir/typed.js';

type Attempt = Extract<Statement, { kind: 'attempt' }>;

/** Turns checks and step budgets into branches that leave their attempt. Later passes drop those that cannot fail. */
export function insertChecks(ir: Builder, body: readonly Statement[], attempt?: Attempt): Statement[] {
  function check(condition: Scalar, failure: number): void {
    const fail: Statement[] = [
      { kind: 'set', variable: attempt!.failure, value: constant(failure) },
      { kind: 'jump', label: attempt!.label },
    ];
    if (condition.is === 'constant') ir.region.statements.push(...fail);
    else ir.emit({ kind: 'if', condition, then: [], else: fail });
  }

  function step({ budget, steps }: Attempt): void {
    if (!budget) return;
    const taken = ir.get(steps);
    check(ir.op('lt', [taken, constant(budget.steps)]), budget.failure);
    ir.set(steps, ir.op('add', [taken, constant(1)]));
  }

  return ir.rewrite(body, (each) => {
    if (each.kind === 'check') return check(each.condition, each.failure);
    if (each.kind === 'step') return step(attempt!);
    if (each.kind !== 'attempt') return ir.emit(mapBodies(each, (inner) => insertChecks(ir, inner, attempt)));
    ir.set(each.failure, ZERO.number);
    ir.set(each.steps, ZERO.number);
    ir.emit({ kind: 'block', label: each.label, body: insertChecks(ir, each.body, each), attempt: true });
  });
}
